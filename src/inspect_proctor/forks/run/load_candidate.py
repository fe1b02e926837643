"""Finds a Python callable by name, and says which one it is."""

import importlib.util
import inspect
import re
import sys
from collections.abc import Awaitable, Callable
from functools import partial, reduce
from pathlib import Path

from inspect_proctor.errors import InputError, describe, suggestion
from inspect_proctor.files.python import import_python_file

Candidate = Callable[[str], str | Awaitable[str]]


def load(spec: str) -> Candidate:
    """`file.py@name` or `package.module@name`, with a colon for the @ if you like."""
    place, _, name = spec.rpartition("@" if "@" in spec else ":")
    if not place or not name:
        raise InputError(f'--candidate takes file.py@function or module@function, not "{spec}".')
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise InputError(f"--candidate: there is no file {place}.")
    # Left in place, since the function may import what lies beside it when it is called.
    sys.path.insert(0, str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        module = (
            import_python_file(Path(place).resolve()) if is_file else importlib.import_module(place)
        )
    except (Exception, SystemExit) as error:
        raise InputError(f"--candidate: {place}: {describe(error)}.") from error
    try:
        found = reduce(getattr, name.split("."), module)
    except AttributeError:
        known = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        advice = suggestion(name, known) if known else ""
        raise InputError(f'--candidate: {place} has no "{name}". {advice}'.strip()) from None
    if not callable(found):
        raise InputError(f'--candidate: "{name}" in {place} cannot be called.')
    return found


def name_of(candidate: Candidate) -> str:
    return str(getattr(_inner(candidate), "__name__", "candidate"))


def code_of(candidate: Candidate) -> str:
    """Its source and its file's, so that a resumed run can refuse a changed one."""
    inner = _inner(candidate)
    parts = [repr(candidate) if isinstance(candidate, partial) else ""]
    try:
        parts += [
            Path(inspect.getfile(inner)).read_text(errors="replace"),
            inspect.getsource(inner),
        ]
    except (TypeError, OSError):
        parts.append(repr(getattr(getattr(inner, "__code__", None), "co_consts", "")))
    return re.sub(r" at 0x\w+", "", "\n".join(parts))


def _inner(candidate: Callable[..., object]) -> Callable[..., object]:
    while isinstance(candidate, partial):
        candidate = candidate.func
    is_named = inspect.isroutine(candidate) or inspect.isclass(candidate)
    return inspect.unwrap(candidate) if is_named else type(candidate)
