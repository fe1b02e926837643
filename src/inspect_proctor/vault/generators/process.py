"""Calls generators. As a program, it takes an order on standard input and writes the items out.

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
from typing import Any

from inspect_proctor.errors import InputError, describe, suggestion
from inspect_proctor.files.python import import_python_file
from inspect_proctor.vault.generators import seeds, stored_code

GYM = "reasoning-gym:"

Function = Callable[..., object]
Made = dict[str, Any]

_NUMBER_NAMES = ("number", "index", "idx", "i")
_RANDOM_NAMES = ("rng", "random", "rand", "rnd", "r")


def gym() -> Any:
    try:
        return import_module("reasoning_gym")
    except ImportError:
        raise InputError(
            "This needs reasoning-gym: pip install reasoning-gym. "
            "A generator of your own is named as FILE.py@FUNCTION."
        ) from None


def gym_dataset(source: str, args: Mapping[str, object], seed: int, size: int) -> Any:
    name, factory = source.removeprefix(GYM), gym().factory
    if name not in factory.DATASETS:
        advice = suggestion(name, factory.DATASETS)
        raise InputError(f'reasoning-gym has no generator "{name}". {advice}')
    settings = set(inspect.signature(factory.DATASETS[name][1]).parameters) - {"seed", "size"}
    for key in args.keys() - settings:
        raise InputError(f'{name} has no setting "{key}". {suggestion(key, settings)}')
    given = dict(args)
    try:
        if isinstance(parts := given.get("datasets"), list) and name == "composite":
            spec = import_module("reasoning_gym.composite").DatasetSpec
            given["datasets"] = [spec(**{"weight": 1, "config": {}, **each}) for each in parts]
        return factory.create_dataset(name, seed=seed, size=size, **given)
    except (AssertionError, TypeError, ValueError) as error:
        raise InputError(f"{name} refuses its settings: {describe(error)[:300]}") from None


def from_gym(
    source: str, args: Mapping[str, object], seed: str, name: str, count: int
) -> list[Made]:
    def entries(base: int) -> Iterator[Made]:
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
) -> list[Made]:
    wants = _wants(function, args, name)
    made = []
    for number in range(1, count + 1):
        _seed_globals(own := seeds.of_item(seed, name, number))
        offered = {"seed": own, "rng": random.Random(own), "number": number}
        made.append(_plain(function(**{k: offered[v] for k, v in wants.items()}, **args), name))
    return made


def failure(error: BaseException, name: str) -> InputError:
    """Without the exception's words, which may hold an item or its seed."""
    frames = [x for x in traceback.extract_tb(error.__traceback__) if x.filename != __file__]
    place = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
    return InputError(f"The generator {name} raised {type(error).__name__}{place}.")


def version_of(function: Function) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return digest_of(Path(code.co_filename)) if code and os.path.isfile(code.co_filename) else ""


def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


def packed(value: Any) -> object:
    """As JSON that keeps tuples, sets and keys that are no strings, on which scorers rely."""
    if isinstance(value, tuple):
        return {"()": [packed(each) for each in value]}
    if isinstance(value, set | frozenset):
        return {"{}": sorted(map(packed, value), key=repr)}
    if isinstance(value, list):
        return [packed(each) for each in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: packed(each) for key, each in value.items()}
    if isinstance(value, dict):
        return {"{:}": [[packed(key), packed(each)] for key, each in value.items()]}
    return value


def unpacked(value: Any) -> Any:
    match value:
        case list():
            return [unpacked(each) for each in value]
        case {"()": list(members)}:
            return tuple(unpacked(members))
        case {"{}": list(members)}:
            return set(unpacked(members))
        case {"{:}": list(pairs)}:
            return dict(unpacked(pairs))
        case dict():
            return {key: unpacked(each) for key, each in value.items()}
    return value


def as_json(value: object) -> str:
    def other(each: object) -> object:
        if isinstance(each, set | frozenset):
            return sorted(each, key=repr)
        return each.tolist() if hasattr(each, "tolist") else str(each)

    return json.dumps(value, default=other)


def _wants(function: Function, args: Mapping[str, object], name: str) -> dict[str, str]:
    """What to give each parameter."""
    wants: dict[str, str] = {}
    signature = inspect.signature(function)
    for key, each in signature.parameters.items():
        if key in args or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        if key in _RANDOM_NAMES or "Random" in str(each.annotation):
            wants[key] = "rng"
        elif key in _NUMBER_NAMES:
            wants[key] = "number"
        elif key == "seed" or (not wants and each.default is each.empty):
            wants[key] = "seed"
    try:
        signature.bind(**wants, **args)
    except TypeError as error:
        raise InputError(
            f"Cannot call {name}: {error}. It may take rng, seed, number and its -G settings."
        ) from None
    return wants


def _plain(value: Any, name: str) -> Made:
    if isinstance(value, tuple | list) and len(value) == 2:
        return {"input": value[0], "target": value[1]}
    if hasattr(value, "model_dump"):  # Such as Inspect's Sample.
        value = value.model_dump(mode="json", exclude_none=True)
        for message in value["input"] if isinstance(value.get("input"), list) else ():
            message.pop("id", None)  # Drawn at random.
    if not isinstance(value, Mapping):
        raise InputError(
            f"The generator {name} returned {type(value).__name__}. It should return a question "
            "and its answer: as a pair, a dict or a Sample."
        )
    return dict(value)


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed([seed % 2**32, seed >> 32])


def _load(source: str, code: Mapping[str, str]) -> Function:
    path, at, name = source.rpartition("@")
    try:
        if at:
            sys.path.insert(0, str(Path(path).parent))
            if code:
                module = stored_code.import_held(Path(path), code)
            else:
                module = import_python_file(Path(path), name=Path(path).stem)
        else:
            path, _, name = source.partition(":")
            module = import_module(path)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {path}: {describe(error)[:300]}") from None
    own = {
        key: each
        for key, each in vars(module).items()
        if inspect.isfunction(each) and each.__module__ == module.__name__ and key[0] != "_"
    }
    function: Function | None = getattr(module, name or next(iter(own), ""), None)
    if not callable(function) or (not name and len(own) > 1):
        what = f'has no function "{name}"' if name else "needs @FUNCTION"
        raise InputError(f"{path} {what}. {suggestion(name, own) if own else ''}".strip())
    return function


def _fill(order: dict[str, Any]) -> dict[str, object]:
    source, name = order["source"], order["name"]
    rest = order["args"], order["seed"], name, order["count"]
    try:
        if source.startswith(GYM):
            items = from_gym(source, *rest)
            return {"items": items, "version": metadata.version("reasoning-gym")}
        function = _load(source, order.get("code", {}))
        items = from_function(function, *rest)
        if "code" in order:
            return {"items": items, "version": order["version"]}
        if file := source.rpartition("@")[0]:
            modules = stored_code.modules_beside(Path(file))
            return {"items": items, "version": digest_of(Path(file)), "modules": modules}
        return {"items": items, "version": version_of(function)}
    except InputError as error:
        return {"error": str(error)}
    except (Exception, SystemExit) as error:
        return {"error": str(failure(error, name))}


if __name__ == "__main__":
    with open(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # Generators print.
        given = json.load(sys.stdin)
        sys.path[:] = given["path"]
        answer.write(as_json(_fill(given)))
