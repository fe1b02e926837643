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

from inspect_ai import Task, TaskInfo, list_tasks
from inspect_ai.util import registry_create, registry_info

import inspect_proctor
from inspect_proctor import inspect_compat
from inspect_proctor.errors import InputError, ProctorError, describe, suggestion
from inspect_proctor.files.python import import_python_file
from inspect_proctor.harbor import folders, task_policy, to_inspect
from inspect_proctor.policy import Policy

_PACKAGE_FOLDER = Path(inspect_proctor.__file__).parent
_UNEXPECTED_ARGUMENT = re.compile(r"unexpected keyword argument '(\w+)'")


@dataclass(frozen=True)
class TaskSource:
    """Says where a task comes from, and makes the task when it is given its arguments."""

    name: str
    """This is the task's name in Inspect's registry."""
    file: Path | None = None
    """This is None for a task from an installed package."""
    named_in: Path | None = None
    """An installed package's task has its policy here, or else in the working folder."""

    def create(self, args: Mapping[str, object]) -> Task:
        """Calls the `@task` function. Raises `InputError` if that fails."""
        with _running_task_code(self.file, self.name):
            try:
                return registry_create("task", self.name, **args)
            except LookupError as error:
                if self.file or not inspect_compat.is_missing_from_registry(error):
                    raise
                raise _no_such_task(self.name) from error
            except TypeError as error:
                found = _UNEXPECTED_ARGUMENT.search(str(error))
                if found and found[1] in args:
                    raise InputError(f"-T {found[1]}: {self.name} has no such argument.") from error
                raise

    @property
    def is_built_in(self) -> bool:
        """Returns whether the task's file is part of Proctor itself."""
        return self.file is not None and self.file.is_relative_to(_PACKAGE_FOLDER)

    @property
    def folder(self) -> Path:
        """Returns the folder that the task's own paths are relative to."""
        return self.file.parent if self.file else Path.cwd()

    @property
    def policy_file(self) -> Path:
        """Returns where the task's own policy is, if it has one."""
        return (self.named_in or self.folder) / "proctor.toml"

    def fitted(self, policy: Policy, args: Mapping[str, object]) -> Policy:
        """Returns the policy with the task's own settings added. Only a Harbor task has any."""
        return policy


@dataclass(frozen=True, kw_only=True)
class HarborSource(TaskSource):
    """Stands for one Harbor task, or a folder of them, as one Inspect task."""

    root: Path
    _tasks_by_args: dict[str, list[folders.HarborTask]] = field(default_factory=dict, compare=False)

    def tasks(self, args: Mapping[str, object]) -> list[folders.HarborTask]:
        """Returns the Harbor tasks that the arguments select. It reads them only once."""
        key = repr(dict(args))
        if key not in self._tasks_by_args:
            self._tasks_by_args[key] = to_inspect.read_tasks(self.root, args)
        return self._tasks_by_args[key]

    def create(self, args: Mapping[str, object]) -> Task:
        return to_inspect.task_of(self.root, self.tasks(args))

    @property
    def policy_file(self) -> Path:
        """Returns the task's own file. One task of a folder that has none shares the folder's."""
        own_file = self.root / "proctor.toml"
        shared_file = self.root.parent / "proctor.toml"
        is_single_task = (self.root / "task.toml").exists()
        if is_single_task and shared_file.exists() and not own_file.exists():
            return shared_file
        return own_file

    def fitted(self, policy: Policy, args: Mapping[str, object]) -> Policy:
        return task_policy.with_task_settings(policy, self.tasks(args))


def find(spec: str, named_in: Path | None = None) -> TaskSource:
    """Returns the source of the task that the user named, or raises `InputError`.

    It imports the task's file, which may also register the model that the task is run with.
    """
    path, name = spec, ""
    if "@" in spec and not Path(spec).exists():
        path, _, name = spec.rpartition("@")
    file = Path(path)

    if not name:
        harbor_root = folders.harbor_root_of(file)
        if harbor_root:
            return HarborSource(harbor_root.name, root=harbor_root)
    if not file.exists():
        if name or file.suffix == ".py":
            raise _no_such_task(path)
        return TaskSource(spec, named_in=named_in)

    chosen = _choose_task(_tasks_in(path), path, name)
    task_file = Path(chosen.file).resolve()
    return TaskSource(_registry_name(import_file(task_file), chosen.name), task_file)


def _tasks_in(path: str) -> list[TaskInfo]:
    """Returns the `@task` functions of a file or folder. Raises `InputError` if it has none."""
    file = Path(path)
    if file.is_dir():
        folder, pattern = file, "."
    else:
        folder, pattern = file.parent, file.name
    with _running_task_code(None, path):
        found = list_tasks(pattern, absolute=True, root_dir=folder.absolute())
    if found:
        return found
    if file.is_dir():
        raise InputError(f"{path} has no @task function, and is no Harbor task.")
    if file.is_file():
        if file.suffix != ".py":
            raise InputError(f"{path} is not a Python file.")
        import_file(file.resolve())  # This raises the file's own error, if it has one.
    raise InputError(f"{path} has no @task function.")


def _choose_task(found: list[TaskInfo], path: str, name: str) -> TaskInfo:
    """Returns the task with this name, or the only task if the name is empty."""
    matching = [info for info in found if name in ("", info.name)]
    if not matching:
        advice = suggestion(name, (info.name for info in found))
        raise InputError(f'{path} has no task "{name}". {advice}')
    if len(matching) > 1:
        if Path(path).is_file():
            specs = [f"{path}@{info.name}" for info in matching[:10]]
        else:
            specs = [f"{info.file}@{info.name}" for info in matching[:10]]
        raise InputError(f"{path} has {len(matching)} tasks. Name one: {', '.join(specs)}.")
    return matching[0]


def _registry_name(module: ModuleType, name: str) -> str:
    """Returns a task's name in Inspect's registry, which may begin with its package's name."""
    for value in vars(module).values():
        registered = _task_name(value)
        if registered and registered.split("/")[-1] == name:
            return registered
    return name


def _no_such_task(spec: str) -> InputError:
    return InputError(
        f"There is no task {spec}. Give a file (task.py), a task in a file (task.py@name), "
        "a task of an installed package (package/name), or the folder of a Harbor task."
    )


def _task_name(value: object) -> str | None:
    """Returns the registered name of a `@task` function, or None for anything else."""
    if not callable(value):
        return None
    try:
        info = registry_info(value)
    except ValueError:
        return None
    return info.name if info.type == "task" else None


def import_file(file: Path) -> ModuleType:
    """Imports a task's file, or one that registers models, as Inspect would."""
    with _running_task_code(file, file.name):
        return import_python_file(file)


@contextmanager
def _running_task_code(file: Path | None, name: str) -> Iterator[None]:
    """Runs a task's code in its own folder, as Inspect does, and reports its errors by line."""
    folder = str(file.parent if file else Path.cwd())
    sys.path.insert(0, folder)
    try:
        with chdir(folder):
            yield
    except ProctorError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if file and frame.filename == str(file)]
        place = str(file or name)
        if lines:
            place += f", line {lines[-1]}"
        raise InputError(f"{place}: {describe(error)}") from error
    finally:
        sys.path.remove(folder)
