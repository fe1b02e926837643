"""Each path on the command line is declared as read or as written.

Before a command starts, every path that it would write is held to `files.destinations`.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

from inspect_proctor.errors import InputError
from inspect_proctor.files import destinations
from inspect_proctor.files.kinds import FileKind, FolderKind


@dataclass(frozen=True)
class Read:
    """The command takes what is there. It may update a vault or a run, in their own formats."""


@dataclass(frozen=True)
class Written:
    kind: FileKind | FolderKind


READ = Read()


def declared_paths(command: Callable[..., object]) -> dict[str, Read | Written]:
    """Returns the declarations in a command's annotations, by the name of the parameter."""
    return {
        name: each
        for name, hint in get_type_hints(command, include_extras=True).items()
        for each in getattr(hint, "__metadata__", ())
        if isinstance(each, Read | Written)
    }


def check_paths(
    command: Callable[..., object], values: Mapping[str, Any], labels: Mapping[str, str]
) -> None:
    """Raises `InputError` if an output may not be written, or clashes with another path.

    `values` are the command's arguments, and `labels` are what the user calls each parameter.
    """
    taken: dict[Path, str] = {}
    folders: dict[Path, FolderKind] = {}
    files: list[tuple[str, Path, FileKind]] = []
    for name, use in declared_paths(command).items():
        if not (value := values.get(name)):
            continue
        if isinstance(use, Read):
            for each in value if isinstance(value, list | tuple) else [value]:
                # A task may be named as FILE@NAME.
                for path in (str(each), str(each).partition("@")[0]):
                    taken[_real(path)] = f"{path}, which the command reads"
        elif isinstance(use.kind, FolderKind):
            destinations.check_folder(labels[name], Path(value), use.kind)
            folders[_real(value)] = use.kind
        else:
            files.append((labels[name], Path(value), use.kind))

    for flag, file, kind in files:
        if destinations.is_stream(file):
            continue
        if what := taken.get(_real(file)):
            raise InputError(f"{flag} {file} would be written over {what}. Name another file.")
        destinations.check_file(flag, file, kind, folders)
        taken[_real(file)] = f"the file of {flag}"


def screen_is_free(files: Mapping[str, Path | None], *, as_json: bool) -> bool:
    """Whether standard output is left for the terminal's view. `files` are by their flags."""
    printed = [
        flag for flag, file in files.items() if file and destinations.is_standard_output(file)
    ]
    if as_json:
        printed.append("--json")
    if len(printed) > 1:
        raise InputError(f"{' and '.join(printed)} cannot share standard output. Name a file.")
    return not printed


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
