"""Loads the Python function that `--candidate` names, and identifies it for the run's record."""

import importlib
import inspect
import re
import sys
from collections.abc import Awaitable, Callable
from functools import partial, reduce
from pathlib import Path
from types import ModuleType

from inspect_proctor.errors import InputError, describe, suggestion
from inspect_proctor.files.python import import_python_file

Candidate = Callable[[str], str | Awaitable[str]]
"""A candidate function takes a prompt's text, and returns the reply's."""


def load(spec: str) -> Candidate:
    """Returns the function at `file.py@name` or `package.module@name`. A colon works for the @."""
    separator = "@" if "@" in spec else ":"
    location, _, name = spec.rpartition(separator)
    if not location or not name:
        raise InputError(f'--candidate takes file.py@function or module@function, not "{spec}".')
    module = _import(location)
    try:
        found = reduce(getattr, name.split("."), module)
    except AttributeError:
        message = f'--candidate: {location} has no "{name}".'
        known = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        if known:
            message += f" {suggestion(name, known)}"
        raise InputError(message.strip()) from None
    if not callable(found):
        raise InputError(f'--candidate: "{name}" in {location} cannot be called.')
    return found


def name_of(candidate: Candidate) -> str:
    return str(getattr(_definition_of(candidate), "__name__", "candidate"))


def code_of(candidate: Candidate) -> str:
    """Returns the function's source and its file's, so a resumed run can refuse a changed one."""
    definition = _definition_of(candidate)
    bound_arguments = repr(candidate) if isinstance(candidate, partial) else ""
    try:
        file_text = Path(inspect.getfile(definition)).read_text(errors="replace")
        parts = [bound_arguments, file_text, inspect.getsource(definition)]
    except (TypeError, OSError):
        # A function that was typed at a prompt has no source, so its constants stand in.
        code = getattr(definition, "__code__", None)
        parts = [bound_arguments, repr(getattr(code, "co_consts", ""))]
    # An object's address differs in every process.
    return re.sub(r" at 0x\w+", "", "\n".join(parts))


def _import(location: str) -> ModuleType:
    """Imports a file or a module.

    Its folder stays on `sys.path`, since the function may import its neighbours when it is called.
    """
    is_file = location.endswith(".py")
    if is_file and not Path(location).is_file():
        raise InputError(f"--candidate: there is no file {location}.")
    try:
        if is_file:
            file = Path(location).resolve()
            sys.path.insert(0, str(file.parent))
            return import_python_file(file)
        sys.path.insert(0, str(Path.cwd()))
        return importlib.import_module(location)
    except (Exception, SystemExit) as error:
        raise InputError(f"--candidate: {location}: {describe(error)}.") from error


def _definition_of(candidate: Callable[..., object]) -> Callable[..., object]:
    """Returns the function or class behind partials, decorators and callable objects."""
    while isinstance(candidate, partial):
        candidate = candidate.func
    if inspect.isroutine(candidate) or inspect.isclass(candidate):
        definition: Callable[..., object] = inspect.unwrap(candidate)
        return definition
    return type(candidate)
