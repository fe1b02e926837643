"""Keeps the code of a vault's generators in the vault, so that a clone makes the same items.

`import_code.py` imports that code again, in the generator's process.
"""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path

from msgspec.structs import replace

from inspect_proctor.errors import InputError
from inspect_proctor.vault.generators import process, seeds
from inspect_proctor.vault.generators.make_items import Batch, file_of, make
from inspect_proctor.vault.storage.contents import Contents, Recipe, add_file

_ITEMS_TO_CHECK = 5


def check_and_store(recipe: Recipe, vault: Path, contents: Contents) -> Recipe:
    """Tries a generator, stores its code in `contents`, and returns the recipe with its version."""
    batch = _check(recipe, vault)
    recipe = replace(recipe, version=batch.version)
    file = file_of(recipe, vault)
    if file:
        if batch.modules:  # An edit to one of them makes a new version too.
            digests = [process.digest_of(file.parent / name) for name in batch.modules]
            recipe.version += "+" + hashlib.sha256("".join(digests).encode()).hexdigest()[:8]
        _store_code(contents, recipe, file, batch.modules)
    return recipe


def code_of(contents: Contents, recipe: Recipe) -> dict[str, str]:
    """Returns the source that the vault holds of a generator, by path from its folder."""
    tree = contents.head.code.get(_code_key(recipe), {})
    return {name: decode_source(contents.files[digest]) for name, digest in tree.items()}


def take_in_old_code(contents: Contents, vault: Path) -> bool:
    """Stores each generator of format 1 whose file is unchanged. Returns whether there was one."""
    count_before = len(contents.head.code)
    for recipe in contents.recipes():
        file = file_of(recipe, vault)
        if file is None or _code_key(recipe) in contents.head.code:
            continue
        with suppress(OSError):  # A run of the generator refuses, and says why.
            if process.digest_of(file) == recipe.version:
                _store_code(contents, recipe, file, ())
    return len(contents.head.code) > count_before


def _check(recipe: Recipe, vault: Path) -> Batch:
    """Makes a few items. Refuses a generator that could not be resumed, or is never fresh."""
    few = replace(recipe, count=min(recipe.count, _ITEMS_TO_CHECK))

    def make_few(seed: str) -> Batch:
        return make(few, seed, vault, use_cache=False)

    seed = seeds.new_seed()
    with ThreadPoolExecutor() as pool:
        first, same_seed, other_seed = pool.map(make_few, [seed, seed, seeds.new_seed()])
    if first != same_seed:
        raise InputError(
            f"The generator {recipe.name} gave different items for one seed, so a run could not "
            "be resumed or verified. Draw only from its rng or seed."
        )
    if first == other_seed and few.count == _ITEMS_TO_CHECK:
        raise InputError(f"The generator {recipe.name} gives the same items for every seed.")
    return first


def _code_key(recipe: Recipe) -> str:
    return f"{recipe.source} {recipe.version}"


def _store_code(contents: Contents, recipe: Recipe, file: Path, modules: Sequence[str]) -> None:
    tree = {}
    for name in (file.name, *modules):
        tree[name] = add_file(contents.files, (file.parent / name).read_bytes())
    contents.head.code[_code_key(recipe)] = tree
