"""Finds a task as `inspect eval` would: `file.py`, `file.py@name` or `package/name`.

A Harbor task, or a folder of them, is found by its path.
"""

import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from inspect_ai import Task, list_tasks
from inspect_ai.util import registry_create, registry_info

import inspect_proctor
from inspect_proctor import inspect_compat
from inspect_proctor.errors import InputError, ProctorError, describe, suggestion
from inspect_proctor.files.python import import_python_file
from inspect_proctor.harbor import folders, task_policy
from inspect_proctor.harbor import to_inspect as tasks
from inspect_proctor.policy import Policy

_PACKAGE = Path(inspect_proctor.__file__).parent
_UNEXPECTED = re.compile(r"unexpected keyword argument '(\w+)'")


@dataclass(frozen=True)
class TaskSource:
    name: str
    """In Inspect's registry."""
    file: Path | None = None
    """None for a task from an installed package."""
    named_in: Path | None = None
    """Where an installed package's task has its policy. By default, the working folder."""

    def create(self, args: Mapping[str, object]) -> Task:
        with _loading(self.file, self.name):
            try:
                return registry_create("task", self.name, **args)
            except LookupError as error:
                if self.file or not inspect_compat.is_missing_from_registry(error):
                    raise
                raise _missing(self.name) from error
            except TypeError as error:
                if (found := _UNEXPECTED.search(str(error))) and found[1] in args:
                    raise InputError(f"-T {found[1]}: {self.name} has no such argument.") from error
                raise

    @property
    def is_built_in(self) -> bool:
        """Whether the task's file is part of Proctor itself."""
        return self.file is not None and self.file.is_relative_to(_PACKAGE)

    @property
    def folder(self) -> Path:
        """What the task's own paths are relative to."""
        return self.file.parent if self.file else Path.cwd()

    @property
    def policy_file(self) -> Path:
        """The task's own policy is here, if it has one."""
        return (self.named_in or self.folder) / "proctor.toml"

    def fitted(self, policy: Policy, args: Mapping[str, object]) -> Policy:
        """The policy, with what the task itself lays down."""
        return policy


@dataclass(frozen=True, kw_only=True)
class HarborSource(TaskSource):
    root: Path
    _read: dict[str, list[folders.HarborTask]] = field(default_factory=dict, compare=False)

    def tasks(self, args: Mapping[str, object]) -> list[folders.HarborTask]:
        if (key := repr(dict(args))) not in self._read:
            self._read[key] = tasks.read(self.root, args)
        return self._read[key]

    def create(self, args: Mapping[str, object]) -> Task:
        return tasks.task_of(self.root, self.tasks(args))

    @property
    def policy_file(self) -> Path:
        """One task of a folder shares that folder's, unless it has its own."""
        own, shared = self.root / "proctor.toml", self.root.parent / "proctor.toml"
        is_one = (self.root / "task.toml").exists()
        return shared if is_one and shared.exists() and not own.exists() else own

    def fitted(self, policy: Policy, args: Mapping[str, object]) -> Policy:
        return task_policy.fitted(policy, self.tasks(args))


def find(spec: str, named_in: Path | None = None) -> TaskSource:
    """Import the task's file, which may also register the model that it is run with."""
    path, _, name = (
        spec.rpartition("@") if "@" in spec and not Path(spec).exists() else (spec, "", "")
    )
    file = Path(path)
    if not name and (root := folders.root_of(file)):
        return HarborSource(root.name, root=root)
    if not file.exists():
        if name or file.suffix == ".py":
            raise _missing(path)
        return TaskSource(spec, named_in=named_in)
    with _loading(None, path):
        found = list_tasks(
            "." if file.is_dir() else file.name,
            absolute=True,
            root_dir=(file if file.is_dir() else file.parent).absolute(),
        )
    if file.is_file() and not found:
        if file.suffix != ".py":
            raise InputError(f"{path} is not a Python file.")
        import_file(file.resolve())  # For its error, if it has one.
    chosen = [info for info in found if name in ("", info.name)]
    if not found:
        harbor = ", and is no Harbor task" if file.is_dir() else ""
        raise InputError(f"{path} has no @task function{harbor}.")
    if not chosen:
        raise InputError(
            f'{path} has no task "{name}". {suggestion(name, (i.name for i in found))}'
        )
    if len(chosen) > 1:
        names = ", ".join(f"{path if file.is_file() else i.file}@{i.name}" for i in chosen[:10])
        raise InputError(f"{path} has {len(chosen)} tasks. Name one: {names}.")
    source = Path(chosen[0].file).resolve()
    registered = (_task_name(value) for value in vars(import_file(source)).values())
    names_here = [each for each in registered if each and each.split("/")[-1] == chosen[0].name]
    return TaskSource(next(iter(names_here), chosen[0].name), source)


def _missing(spec: str) -> InputError:
    return InputError(
        f"There is no task {spec}. Give a file (task.py), a task in a file (task.py@name), "
        "a task of an installed package (package/name), or the folder of a Harbor task."
    )


def _task_name(value: object) -> str | None:
    try:
        info = registry_info(value) if callable(value) else None
    except ValueError:
        return None
    return info.name if info and info.type == "task" else None


def import_file(file: Path) -> ModuleType:
    """Imports a task's file, or one that registers models, as Inspect would."""
    with _loading(file, file.name):
        return import_python_file(file)


@contextmanager
def _loading(file: Path | None, name: str) -> Iterator[None]:
    """Run a task's code in its own folder, as Inspect does, and report its errors by line."""
    folder = str(file.parent if file else Path.cwd())
    sys.path.insert(0, folder)
    try:
        with chdir(folder):
            yield
    except ProctorError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if file and frame.filename == str(file)]
        place = f"{file}, line {own[-1].lineno}" if own else file or name
        raise InputError(f"{place}: {describe(error)}") from error
    finally:
        sys.path.remove(folder)
