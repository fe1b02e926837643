"""The files that sealed tasks are made of, which their agents must not see."""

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
_private: set[Path] = set()


def conceal(*paths: Path | None) -> None:
    _private.update(path.absolute() for path in paths if path is not None)


def concealed() -> set[Path]:
    return set(_private)


def conceal_code(file: Path | None, function: object = None) -> None:
    conceal(*_with_bytecode([file, _file_of(function)]))


def conceal_task(task: Task, policy: Policy) -> None:
    """Remembers the task's code and data, and the code that is sealing it."""
    files = [_file_of(part) for part in (task.solver, task.cleanup, *(task.scorer or ()))]
    files += inspect_compat.calling_files()
    conceal(*_with_bytecode(files), file_of(policy), *policy.leaks.files)
    conceal(policy.network.record, policy.network.replay)
    if queries := policy.leaks.queries:
        conceal(queries, key_file(queries))
    if (data := task.dataset.location) and os.path.isfile(data):
        conceal(Path(data))


def privacy(policy: Policy, task_file: Path | None) -> HiddenPaths:
    if task_file is None:
        return HiddenPaths(_private)
    shown = (policy.sandbox.workspace, *policy.sandbox.mounts)
    code = _with_bytecode(local_modules(task_file, [path for path in shown if path]))
    return HiddenPaths([*_private, *code], task_folders=[task_file.absolute().parent])


def local_modules(task_file: Path, shown: Iterable[Path] = ()) -> list[Path]:
    """Returns the task's file and the modules beside it, apart from those in `shown` folders."""
    folder = task_file.resolve().parent
    inner = [path.resolve() for path in shown if folder in path.resolve().parents]
    files = {Path(name) for name in loaded_files() if name.startswith(f"{folder}/")}
    own = (file for file in files if is_own(file) and not any(map(file.is_relative_to, inner)))
    return sorted({task_file.resolve(), *own})


def loaded_files() -> list[str]:
    """Returns the files of all the modules that have been imported."""
    names = (getattr(x, "__dict__", {}).get("__file__") for x in list(sys.modules.values()))
    return [name for name in names if isinstance(name, str)]


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _file_of(part: object) -> Path | None:
    code = getattr(inspect.unwrap(part), "__code__", None) if callable(part) else None
    return Path(code.co_filename) if code else None


def is_own(file: Path) -> bool:
    """Returns whether a file is the user's own code.

    Python's library is not, as the sandbox may share it. Nor is a package, which is hidden whole.
    """
    elsewhere = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))
    return (
        file.is_file() and not is_installed(file) and not any(map(file.is_relative_to, elsewhere))
    )


def _with_bytecode(files: Iterable[Path | None]) -> Iterator[Path]:
    for file in set(files):
        if file is not None and is_own(file):
            yield from (file, file.parent / "__pycache__")
