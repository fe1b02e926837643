"""Checks every path that a command would write, before the command starts.

Each path on the command line is declared in its annotation as `READ` or `Written(kind)`. The rules
for where a file may be written are in `files/destinations.py`.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

from inspect_proctor.errors import InputError
from inspect_proctor.files import destinations
from inspect_proctor.files.kinds import FileKind, FolderKind


@dataclass(frozen=True)
class Read:
    """Marks a path that the command reads. It may update a vault or a run, in their own formats."""


@dataclass(frozen=True)
class Written:
    """Marks a path at which the command writes a file or a folder of this kind."""

    kind: FileKind | FolderKind


READ = Read()


def declared_paths(command: Callable[..., object]) -> dict[str, Read | Written]:
    """Returns the declarations in a command's annotations, by the name of the parameter."""
    declarations = {}
    for name, hint in get_type_hints(command, include_extras=True).items():
        for annotation in getattr(hint, "__metadata__", ()):
            if isinstance(annotation, Read | Written):
                declarations[name] = annotation
    return declarations


def check_paths(
    command: Callable[..., object], values: Mapping[str, Any], labels: Mapping[str, str]
) -> None:
    """Raises `InputError` if an output may not be written, or clashes with another path.

    `values` are the command's arguments, and `labels` are what the user calls each parameter.
    """
    in_use: dict[Path, str] = {}
    output_folders: dict[Path, FolderKind] = {}
    output_files: list[tuple[str, Path, FileKind]] = []
    for name, declaration in declared_paths(command).items():
        value = values.get(name)
        if not value:
            continue
        if isinstance(declaration, Read):
            for path in _input_paths(value):
                in_use[_real_path(path)] = f"{path}, which the command reads"
        elif isinstance(declaration.kind, FolderKind):
            destinations.check_folder(labels[name], Path(value), declaration.kind)
            output_folders[_real_path(value)] = declaration.kind
        else:
            output_files.append((labels[name], Path(value), declaration.kind))

    for flag, file, kind in output_files:
        if destinations.is_stream(file):
            continue
        other_use = in_use.get(_real_path(file))
        if other_use:
            raise InputError(f"{flag} {file} would be written over {other_use}. Name another file.")
        destinations.check_file(flag, file, kind, output_folders)
        in_use[_real_path(file)] = f"the file of {flag}"


def stdout_is_free(files: Mapping[str, Path | None], *, as_json: bool) -> bool:
    """Tells whether standard output is left for the summary. `files` are by their flags.

    It raises `InputError` if two outputs were sent there.
    """
    printed = [
        flag for flag, file in files.items() if file and destinations.is_standard_output(file)
    ]
    if as_json:
        printed.append("--json")
    if len(printed) > 1:
        raise InputError(f"{' and '.join(printed)} cannot share standard output. Name a file.")
    return not printed


def _input_paths(value: object) -> Iterator[str]:
    """Yields each path that an argument may mean. A task may be named as FILE@NAME."""
    items = value if isinstance(value, list | tuple) else [value]
    for item in items:
        yield str(item)
        yield str(item).partition("@")[0]


def _real_path(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
