"""Keeps the list of files that sealed tasks are made of, which their agents must not see.

Whatever reads a task's code, data or answers calls `conceal`. Each sandbox then hides those files.
"""

import inspect
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from inspect_ai import Task

from inspect_proctor import inspect_compat
from inspect_proctor.leaks.query_key import key_file
from inspect_proctor.policy.schema import Policy, file_of
from inspect_proctor.sandbox.hidden_paths import HiddenPaths

# This is for the whole process. Files are read before there is a `Task` to note them on, and one
# task's answers must be hidden from every other task's agent too.
_concealed: set[Path] = set()


def conceal(*paths: Path | None) -> None:
    """Hides these paths from every sandbox that this process starts from now on."""
    _concealed.update(path.absolute() for path in paths if path is not None)


def concealed() -> set[Path]:
    """Returns the paths that have been concealed so far."""
    return set(_concealed)


def conceal_code(file: Path | None, function: object = None) -> None:
    """Conceals a Python file and the file that defines a function, with their bytecode."""
    conceal(*_with_bytecode([file, _file_of(function)]))


def conceal_task(task: Task, policy: Policy) -> None:
    """Conceals the task's code and data, the policy's files, and the code that is sealing it."""
    files = [_file_of(part) for part in (task.solver, task.cleanup, *(task.scorer or ()))]
    files += inspect_compat.calling_files()
    conceal(*_with_bytecode(files), file_of(policy), *policy.leaks.files)
    conceal(policy.network.record, policy.network.replay)
    queries = policy.leaks.queries
    if queries:
        conceal(queries, key_file(queries))
    dataset_file = task.dataset.location
    if dataset_file and os.path.isfile(dataset_file):
        conceal(Path(dataset_file))


def hidden_paths() -> HiddenPaths:
    """Returns the paths that were passed to `conceal`, without any task's modules."""
    return HiddenPaths(_concealed)


def hidden_paths_for(policy: Policy, task_file: Path | None) -> HiddenPaths:
    """Returns all that a task's sandboxes hide: the concealed paths, and the task's modules."""
    if task_file is None:
        return hidden_paths()
    shown = (policy.sandbox.workspace, *policy.sandbox.mounts)
    code = _with_bytecode(local_modules(task_file, [path for path in shown if path]))
    return HiddenPaths([*_concealed, *code], task_folders=[task_file.absolute().parent])


def local_modules(task_file: Path, shown: Iterable[Path] = ()) -> list[Path]:
    """Returns the task's file and the loaded modules under its folder, but not those in `shown`."""
    folder = task_file.resolve().parent
    shown_inside = [path.resolve() for path in shown if folder in path.resolve().parents]
    beside = {Path(name) for name in loaded_files() if name.startswith(f"{folder}/")}
    modules = {task_file.resolve()}
    for file in beside:
        if is_user_code(file) and not any(file.is_relative_to(path) for path in shown_inside):
            modules.add(file)
    return sorted(modules)


def loaded_files() -> list[str]:
    """Returns the files of all the modules that have been imported."""
    names = (
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    )
    return [name for name in names if isinstance(name, str)]


def is_installed(path: Path) -> bool:
    """Returns whether a path is part of an installed package."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _file_of(function: object) -> Path | None:
    """Returns the file that defines a function, or None for anything else."""
    if not callable(function):
        return None
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Path(code.co_filename) if code else None


def is_user_code(file: Path) -> bool:
    """Returns whether a file is the user's own code.

    Python's library is not, as the sandbox may share it. Nor is an installed package, since
    every sandbox already hides the harness's whole environment.
    """
    if not file.is_file() or is_installed(file):
        return False
    standard_library, proctor = sysconfig.get_path("stdlib"), Path(__file__).parents[1]
    return not file.is_relative_to(standard_library) and not file.is_relative_to(proctor)


def _with_bytecode(files: Iterable[Path | None]) -> Iterator[Path]:
    """Yields each file that is the user's own code, and the folder that caches its bytecode."""
    for file in set(files):
        if file is not None and is_user_code(file):
            yield from (file, file.parent / "__pycache__")
