"""Turns a generator's name into a recipe, and makes that recipe's items for one seed."""

import json
import os
import random
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from inspect_proctor.errors import InputError, MachineError
from inspect_proctor.leaks.vault_labels import RECIPE_KEY
from inspect_proctor.vault.generators import process
from inspect_proctor.vault.generators.process import GYM_PREFIX, Function
from inspect_proctor.vault.items.read_items import Entry, generated_entry
from inspect_proctor.vault.named_files.read_files import FileReader
from inspect_proctor.vault.storage import keys
from inspect_proctor.vault.storage.contents import Fields, Recipe

DEFAULT_COUNT = 100
MAX_COUNT = 1_000_000

_IN_FILE = re.compile(r"(?P<file>.+\.py)(?:(?:@|::?)(?P<function>\w+))?")
_IN_GYM = re.compile(r"(?i:reasoning[-_]?gym[:/.])?(?P<name>\w+)")
_IN_MODULE = re.compile(r"(?P<module>[\w.]+)[:@](?P<function>\w+)")


class Batch(NamedTuple):
    """Holds the items that a generator made, and the version of it that made them."""

    entries: list[Entry]
    version: str
    modules: Sequence[str] = ()
    """The generator's file imported these modules, whose paths start at its own folder."""


def recipe_of(
    given: str, args: Fields, count: int, vault: Path, *, is_needed: bool = True
) -> Recipe:
    """Returns the recipe for a generator as the user named it.

    A file is stored by its path from the vault, so that a clone finds it too. Unless the generator
    `is_needed`, its file may be gone.
    """
    in_file = _IN_FILE.fullmatch(given)
    in_gym = _IN_GYM.fullmatch(given)
    in_module = _IN_MODULE.fullmatch(given)
    if in_file:
        if is_needed and not os.path.isfile(in_file["file"]):
            raise InputError(f"There is no generator file {in_file['file']}.")
        path = os.path.relpath(os.path.realpath(in_file["file"]), os.path.realpath(vault))
        function = in_file["function"] or ""
        name = function or Path(path).stem
        source = f"{path}@{function}"
    elif in_gym:
        name = in_gym["name"]
        source = GYM_PREFIX + name
    elif in_module:
        name = in_module["function"]
        source = f"{in_module['module']}:{name}"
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
    """Returns the generator's file, or None for one in reasoning-gym or an installed module."""
    if "@" not in recipe.source:
        return None
    path = recipe.source.rpartition("@")[0]
    return Path(os.path.normpath(Path(os.path.realpath(vault), path)))


def make(
    recipe: Recipe,
    seed: str,
    vault: Path,
    code: dict[str, str] | None = None,
    *,
    use_cache: bool = True,
) -> Batch:
    """Runs the generator in its own process: the `code` that the vault holds, or else its file.

    A run may build its task twice, so the last few replies are cached.
    """
    file = file_of(recipe, vault)
    if file and not code and not file.is_file():
        raise InputError(f"The file of the generator {recipe.name} is gone: {file}.")
    request = msgspec.structs.asdict(recipe) | {"seed": seed, "path": [*sys.path, os.getcwd()]}
    if file:
        request["source"] = f"{file}@{recipe.source.rpartition('@')[2]}"
        if code:
            request["code"] = code
        else:
            request["file_digest"] = process.digest_of(file)  # An edit then misses the cache.
    run_process = _run_process_cached if use_cache else _run_process
    reply = json.loads(run_process(json.dumps(request), recipe.name))
    if "error" in reply:
        raise InputError(reply["error"])
    batch = _batch(reply["items"], recipe, reply["version"])
    return batch._replace(modules=reply.get("modules", ()))


def with_files(entries: Sequence[Entry], recipe: Recipe, vault: Path) -> list[Entry]:
    """Reads the files that generated items name, beside the generator or in the working folder."""
    file = file_of(recipe, vault)
    reader = FileReader([file.parent, Path.cwd()] if file else [Path.cwd()])
    return [reader.with_files(entry) for entry in entries]


def _run_process(request: str, name: str) -> bytes:
    environment = {key: value for key, value in os.environ.items() if key != keys.KEY_VARIABLE}
    # The seed goes through a pipe, since any user can read a command line.
    done = subprocess.run(
        [sys.executable, "-B", "-P", "-m", process.__name__],
        input=request.encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment | {"PYTHONHASHSEED": "0"},
    )
    if done.returncode or not done.stdout:
        raise MachineError(f"The generator {name} ended with status {done.returncode}.")
    return done.stdout


_run_process_cached = lru_cache(maxsize=16)(_run_process)


def make_in_this_process(function: Function, recipe: Recipe, seed: str) -> Batch:
    """Calls a function that a task hands over, which another process could not load."""
    try:
        with _random_state_restored():
            items = process.from_function(function, recipe.args, seed, recipe.name, recipe.count)
    except InputError:
        raise
    except Exception as error:
        raise process.failure_of(error, recipe.name) from None
    return _batch(json.loads(process.as_json(items)), recipe, process.version_of(function))


def _batch(items: list[dict[str, Any]], recipe: Recipe, version: str) -> Batch:
    recipe_fields = msgspec.structs.asdict(recipe) | {"version": version}
    entries = []
    for number, item in enumerate(items, 1):
        origin = dict(recipe_fields)
        if recipe.source.startswith(GYM_PREFIX):
            origin["entry"] = item.pop("entry")  # The generator's scorer needs it.
        place = f"The generator {recipe.name}, item {number}"
        entry = generated_entry(item, place)
        entry.fields.setdefault("metadata", {})[RECIPE_KEY] = origin
        entries.append(entry._replace(place=place, id=None, split=""))
    return Batch(entries, version)


@contextmanager
def _random_state_restored() -> Iterator[None]:
    """Keeps the task's own shuffles from following from the seed, and so giving it away."""
    import numpy

    python_state = random.getstate()
    numpy_state = numpy.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        numpy.random.set_state(numpy_state)
