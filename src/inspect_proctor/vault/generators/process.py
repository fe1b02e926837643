"""Calls a generator. As a program, it reads a request on standard input and writes the items.

A process of its own can fix Python's hash seed. Several of reasoning-gym's generators, and any
function that walks a set, would otherwise give other items each time that a run is resumed.
"""

import hashlib
import inspect
import json
import os
import random
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from inspect_proctor.errors import InputError, describe, suggestion
from inspect_proctor.files.python import import_python_file
from inspect_proctor.vault.generators import import_code, seeds

GYM_PREFIX = "reasoning-gym:"
"""The source of a generator from reasoning-gym begins with this."""

Function = Callable[..., object]
RawItem = dict[str, Any]
"""Holds one item's columns as its generator gave them."""

_NUMBER_NAMES = ("number", "index", "idx", "i")
_RANDOM_NAMES = ("rng", "random", "rand", "rnd", "r")


def _import_gym() -> Any:
    try:
        return import_module("reasoning_gym")
    except ImportError:
        raise InputError(
            "This needs reasoning-gym: pip install reasoning-gym. "
            "A generator of your own is named as FILE.py@FUNCTION."
        ) from None


def gym_dataset(source: str, args: Mapping[str, object], seed: int, size: int) -> Any:
    """Returns one of reasoning-gym's datasets, which both makes items and scores answers."""
    name = source.removeprefix(GYM_PREFIX)
    factory = _import_gym().factory
    if name not in factory.DATASETS:
        advice = suggestion(name, factory.DATASETS)
        raise InputError(f'reasoning-gym has no generator "{name}". {advice}')
    _, config_class = factory.DATASETS[name]
    settings = set(inspect.signature(config_class).parameters) - {"seed", "size"}
    for key in args:
        if key not in settings:
            raise InputError(f'{name} has no setting "{key}". {suggestion(key, settings)}')
    given = dict(args)
    parts = given.get("datasets")
    try:
        if name == "composite" and isinstance(parts, list):
            spec = import_module("reasoning_gym.composite").DatasetSpec
            given["datasets"] = [spec(**{"weight": 1, "config": {}, **part}) for part in parts]
        return factory.create_dataset(name, seed=seed, size=size, **given)
    except (AssertionError, TypeError, ValueError) as error:
        raise InputError(f"{name} refuses its settings: {describe(error)[:300]}") from None


def from_gym(
    source: str, args: Mapping[str, object], seed: str, name: str, count: int
) -> list[RawItem]:
    def entries(base: int) -> Iterator[RawItem]:
        dataset = gym_dataset(source, args, base, count)
        for number in range(count):
            _seed_globals(base + number)
            entry = dataset[number]
            answer = "" if entry["answer"] is None else str(entry["answer"])
            yield {"input": entry["question"], "target": answer, "entry": packed(entry)}

    base = seeds.of_item(seed, name, 0) >> 1
    try:
        return list(entries(base))
    except ValueError as error:
        if "2**32" not in str(error):
            raise
        return list(entries(base % 2**31))  # It hands the seed to NumPy's old interface.


def from_function(
    function: Function, args: Mapping[str, object], seed: str, name: str, count: int
) -> list[RawItem]:
    """Calls the function once for each item, with a seed that follows from the run's `seed`."""
    parameters = _parameters_to_fill(function, args, name)
    items = []
    for number in range(1, count + 1):
        item_seed = seeds.of_item(seed, name, number)
        _seed_globals(item_seed)
        offered = {"seed": item_seed, "rng": random.Random(item_seed), "number": number}
        filled = {parameter: offered[wanted] for parameter, wanted in parameters.items()}
        items.append(_raw_item(function(**filled, **args), name))
    return items


def failure_of(error: BaseException, name: str) -> InputError:
    """Says where a generator failed. The exception's words are left out: they may hold an item."""
    message = f"The generator {name} raised {type(error).__name__}"
    stack = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in stack if frame.filename != __file__]
    if frames:
        message += f" at {frames[-1].filename}, line {frames[-1].lineno}"
    return InputError(f"{message}.")


def version_of(function: Function) -> str:
    """Returns the digest of the function's file, which is empty if it has none."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code and os.path.isfile(code.co_filename):
        return digest_of(Path(code.co_filename))
    return ""


def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


def packed(value: Any) -> object:
    """Returns JSON that keeps tuples, sets and keys that are no strings, as scorers need."""
    if isinstance(value, tuple):
        return {"()": [packed(member) for member in value]}
    if isinstance(value, set | frozenset):
        return {"{}": sorted(map(packed, value), key=repr)}
    if isinstance(value, list):
        return [packed(member) for member in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: packed(member) for key, member in value.items()}
    if isinstance(value, dict):
        return {"{:}": [[packed(key), packed(member)] for key, member in value.items()]}
    return value


def unpacked(value: Any) -> Any:
    """Returns the value that `packed` was given."""
    match value:
        case list():
            return [unpacked(member) for member in value]
        case {"()": list(members)}:
            return tuple(unpacked(members))
        case {"{}": list(members)}:
            return set(unpacked(members))
        case {"{:}": list(pairs)}:
            return dict(unpacked(pairs))
        case dict():
            return {key: unpacked(member) for key, member in value.items()}
    return value


def as_json(value: object) -> str:
    """Encodes whatever a generator returned, such as sets and NumPy's arrays."""
    return json.dumps(value, default=_in_json_types)


def _in_json_types(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value)


def _parameters_to_fill(
    function: Function, args: Mapping[str, object], name: str
) -> dict[str, str]:
    """Returns what each parameter is to be given: "rng", "number" or "seed"."""
    wants: dict[str, str] = {}
    signature = inspect.signature(function)
    for key, parameter in signature.parameters.items():
        if key in args or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if key in _RANDOM_NAMES or "Random" in str(parameter.annotation):
            wants[key] = "rng"
        elif key in _NUMBER_NAMES:
            wants[key] = "number"
        elif key == "seed" or (not wants and parameter.default is parameter.empty):
            wants[key] = "seed"
    try:
        signature.bind(**wants, **args)
    except TypeError as error:
        raise InputError(
            f"Cannot call {name}: {error}. It may take rng, seed, number and its -G settings."
        ) from None
    return wants


def _raw_item(value: Any, name: str) -> RawItem:
    if isinstance(value, tuple | list) and len(value) == 2:
        return {"input": value[0], "target": value[1]}
    if hasattr(value, "model_dump"):  # Such as Inspect's Sample.
        value = value.model_dump(mode="json", exclude_none=True)
        if isinstance(value.get("input"), list):
            for message in value["input"]:
                message.pop("id", None)  # Inspect draws it at random.
    if not isinstance(value, Mapping):
        raise InputError(
            f"The generator {name} returned {type(value).__name__}. It should return a question "
            "and its answer: as a pair, a dict or a Sample."
        )
    return dict(value)


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    numpy = sys.modules.get("numpy")
    if numpy:
        numpy.random.seed([seed % 2**32, seed >> 32])


def _load_function(source: str, code: Mapping[str, str]) -> Function:
    """Imports `FILE@FUNCTION` or `MODULE:FUNCTION`. A file with one function need not name it."""
    is_file = "@" in source
    if is_file:
        place, _, name = source.rpartition("@")
    else:
        place, _, name = source.partition(":")
    try:
        module = _import_file(Path(place), code) if is_file else import_module(place)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {place}: {describe(error)[:300]}") from None
    public_names = _public_functions(module)
    if not name and len(public_names) == 1:
        name = public_names[0]
    function: Function | None = getattr(module, name, None)
    if callable(function):
        return function
    message = f'{place} has no function "{name}".' if name else f"{place} needs @FUNCTION."
    if public_names:
        message += f" {suggestion(name, public_names)}"
    raise InputError(message)


def _import_file(file: Path, code: Mapping[str, str]) -> ModuleType:
    sys.path.insert(0, str(file.parent))
    if code:
        return import_code.import_from_vault(file, code)
    return import_python_file(file, name=file.stem)


def _public_functions(module: ModuleType) -> list[str]:
    return [
        name
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and name[0] != "_"
    ]


def _reply_to(request: dict[str, Any]) -> dict[str, object]:
    """Returns the items and their generator's version, or else an error for the user."""
    source, name, args = request["source"], request["name"], request["args"]
    seed, count = request["seed"], request["count"]
    try:
        if source.startswith(GYM_PREFIX):
            items = from_gym(source, args, seed, name, count)
            return {"items": items, "version": metadata.version("reasoning-gym")}
        function = _load_function(source, request.get("code", {}))
        items = from_function(function, args, seed, name, count)
        if "code" in request:
            return {"items": items, "version": request["version"]}
        file = source.rpartition("@")[0]
        if file:
            modules = import_code.modules_beside(Path(file))
            return {"items": items, "version": digest_of(Path(file)), "modules": modules}
        return {"items": items, "version": version_of(function)}
    except InputError as error:
        return {"error": str(error)}
    except (Exception, SystemExit) as error:
        return {"error": str(failure_of(error, name))}


if __name__ == "__main__":
    with open(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # What a generator prints must not get into the reply.
        given = json.load(sys.stdin)
        sys.path[:] = given["path"]
        answer.write(as_json(_reply_to(given)))
