"""From a generator's name to its items for one seed."""

import hashlib
import json
import os
import random
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from inspect_proctor.errors import InputError, MachineError
from inspect_proctor.leaks.vault_labels import RECIPE_KEY
from inspect_proctor.vault.generators import process, seeds
from inspect_proctor.vault.generators.process import GYM, Function
from inspect_proctor.vault.items.read_items import Entry, generated_entry
from inspect_proctor.vault.named_files.read_files import FileReader
from inspect_proctor.vault.storage import keys
from inspect_proctor.vault.storage.contents import Contents, Fields, Recipe

DEFAULT_COUNT = 100
MAX_COUNT = 1_000_000


class Batch(NamedTuple):
    entries: list[Entry]
    version: str
    modules: Sequence[str] = ()
    """What a generator's file imported from its own folder, by path from there."""


def recipe_of(
    given: str, args: Fields, count: int, vault: Path, *, is_needed: bool = True
) -> Recipe:
    """A file is stored by its path from the vault, so that a clone finds it too.

    Unless the generator `is_needed`, its file may be gone.
    """
    if file := re.fullmatch(r"(.+\.py)(?:(?:@|::?)(\w+))?", given):
        if is_needed and not os.path.isfile(file[1]):
            raise InputError(f"There is no generator file {file[1]}.")
        path = os.path.relpath(os.path.realpath(file[1]), os.path.realpath(vault))
        name, source = file[2] or Path(path).stem, f"{path}@{file[2] or ''}"
    elif named := re.fullmatch(r"(?i:reasoning[-_]?gym[:/.])?(\w+)", given):
        name, source = named[1], GYM + named[1]
    elif module := re.fullmatch(r"([\w.]+)[:@](\w+)", given):
        name, source = module[2], f"{module[1]}:{module[2]}"
    else:
        raise InputError(
            f'"{given}" is no generator. Give FILE.py@FUNCTION, MODULE:FUNCTION, or the name of '
            "one in reasoning-gym."
        )
    return Recipe(name, source, checked_count(count), json.loads(process.as_json(args)))


def checked_count(count: object) -> int:
    if not isinstance(count, int) or not 1 <= count <= MAX_COUNT:
        raise InputError(f"A generator makes from 1 to {MAX_COUNT:,} items.")
    return count


def file_of(recipe: Recipe, vault: Path) -> Path | None:
    path, at, _ = recipe.source.rpartition("@")
    return Path(os.path.normpath(Path(os.path.realpath(vault), path))) if at else None


def make(
    recipe: Recipe,
    seed: str,
    vault: Path,
    code: dict[str, str] | None = None,
    *,
    anew: bool = False,
) -> Batch:
    """Runs the `code` that the vault holds, or else the file on disk.

    A run may build its task twice, so the last few answers are kept, unless asked for `anew`.
    """
    source, file = recipe.source, file_of(recipe, vault)
    if file and not code and not file.is_file():
        raise InputError(f"The file of the generator {recipe.name} is gone: {file}.")
    order = msgspec.structs.asdict(recipe) | {"seed": seed, "path": [*sys.path, os.getcwd()]}
    if file:
        order["source"] = f"{file}@{source.rpartition('@')[2]}"
        order |= {"code": code} if code else {"now": process.digest_of(file)}
    answer = json.loads((_ask if anew else _ask_once)(json.dumps(order), recipe.name))
    if "error" in answer:
        raise InputError(answer["error"])
    batch = _batch(answer["items"], recipe, answer["version"])
    return batch._replace(modules=answer.get("modules", ()))


def with_files(entries: Sequence[Entry], recipe: Recipe, vault: Path) -> list[Entry]:
    """Reads the files that generated items name, beside the generator or in the working folder."""
    file = file_of(recipe, vault)
    reader = FileReader([file.parent, Path.cwd()] if file else [Path.cwd()])
    return [reader.entry(entry) for entry in entries]


def code_of(contents: Contents, recipe: Recipe) -> dict[str, str]:
    """Returns the source that the vault holds of a generator, by path from its folder."""
    tree = contents.head.code.get(_code_key(recipe), {})
    return {name: decode_source(contents.files[digest]) for name, digest in tree.items()}


def take_in_code(contents: Contents, vault: Path) -> bool:
    """Stores each generator of format 1 whose file is unchanged. Returns whether there was one."""
    count = len(contents.head.code)
    for recipe in (x for release in contents.head.releases for x in release.generators):
        file = file_of(recipe, vault)
        if file is None or _code_key(recipe) in contents.head.code:
            continue
        with suppress(OSError):  # A run of the generator refuses, and says why.
            if process.digest_of(file) == recipe.version:
                _store_code(contents, recipe, file, ())
    return len(contents.head.code) > count


def _code_key(recipe: Recipe) -> str:
    return f"{recipe.source} {recipe.version}"


def _store_code(contents: Contents, recipe: Recipe, file: Path, modules: Sequence[str]) -> None:
    tree = {}
    for name in (file.name, *modules):
        data = (file.parent / name).read_bytes()
        tree[name] = hashlib.sha256(data).hexdigest()
        contents.files[tree[name]] = data
    contents.head.code[_code_key(recipe)] = tree


def _ask(order: str, name: str) -> bytes:
    settings = {key: value for key, value in os.environ.items() if key != keys.VARIABLE}
    # The seed goes through a pipe, since any user can read a command line.
    done = subprocess.run(
        [sys.executable, "-B", "-P", "-m", process.__name__],
        input=order.encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=settings | {"PYTHONHASHSEED": "0"},
    )
    if done.returncode or not done.stdout:
        raise MachineError(f"The generator {name} ended with status {done.returncode}.")
    return done.stdout


_ask_once = lru_cache(maxsize=16)(_ask)


def make_here(function: Function, recipe: Recipe, seed: str) -> Batch:
    """For a function that a task hands over, which another process could not load."""
    try:
        with _globals_kept():
            items = process.from_function(function, recipe.args, seed, recipe.name, recipe.count)
    except InputError:
        raise
    except Exception as error:
        raise process.failure(error, recipe.name) from None
    return _batch(json.loads(process.as_json(items)), recipe, process.version_of(function))


def tried(recipe: Recipe, vault: Path, contents: Contents) -> Recipe:
    """Returns the recipe with its version, and stores its code in `contents`.

    Refuses a generator that could not be resumed, or is never fresh.
    """
    few, seed = msgspec.structs.replace(recipe, count=min(recipe.count, 5)), seeds.fresh()
    with ThreadPoolExecutor() as pool:
        thrice = seed, seed, seeds.fresh()
        first, again, other = pool.map(lambda x: make(few, x, vault, anew=True), thrice)
    if first != again:
        raise InputError(
            f"The generator {recipe.name} gave different items for one seed, so a run could not "
            "be resumed or verified. Draw only from its rng or seed."
        )
    if first == other and few.count == 5:
        raise InputError(f"The generator {recipe.name} gives the same items for every seed.")
    recipe = msgspec.structs.replace(recipe, version=first.version)
    if file := file_of(recipe, vault):
        if first.modules:  # An edit to one of them makes a new version too.
            digests = [process.digest_of(file.parent / name) for name in first.modules]
            recipe.version += "+" + hashlib.sha256("".join(digests).encode()).hexdigest()[:8]
        _store_code(contents, recipe, file, first.modules)
    return recipe


def _batch(items: list[dict[str, Any]], recipe: Recipe, version: str) -> Batch:
    told = msgspec.structs.asdict(recipe) | {"version": version}
    entries = []
    for number, item in enumerate(items, 1):
        own = {"entry": item.pop("entry")} if recipe.source.startswith(GYM) else {}
        entry = generated_entry(item, place := f"The generator {recipe.name}, item {number}")
        entry.fields.setdefault("metadata", {})[RECIPE_KEY] = told | own
        entries.append(entry._replace(place=place, id=None, split=""))
    return Batch(entries, version)


@contextmanager
def _globals_kept() -> Iterator[None]:
    """Else the task's own shuffles would follow from the seed, and tell of it."""
    import numpy

    ours, numpys = random.getstate(), numpy.random.get_state()
    try:
        yield
    finally:
        random.setstate(ours)
        numpy.random.set_state(numpys)
