"""Imports a user's Python file by its path."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from inspect_proctor.errors import InputError


def import_python_file(file: Path, name: str | None = None) -> ModuleType:
    """Runs the file as a new module, and lets through whatever its code raises.

    The module is named for its path by default, so that two files called `task.py` do not clash.
    """
    spec = importlib.util.spec_from_file_location(name or str(file), file)
    if spec is None or spec.loader is None:
        raise InputError(f"{file} is not a Python file.")
    module = importlib.util.module_from_spec(spec)
    # Dataclasses and pickle look a class's module up here, even while it is being imported.
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module
