"""Decides where a command may write, by one rule for all commands.

An output may be a new file, an empty one, a pipe, a device, or an earlier output of its own kind.
It may not lie among the records of a vault, a run or an experiment, nor in the folder of keys.
One that is made from private items must also be where git ignores it.
"""

import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from platformdirs import user_config_path, user_data_path

from inspect_proctor.errors import InputError
from inspect_proctor.files import kinds
from inspect_proctor.files.kinds import FileKind, FolderKind
from inspect_proctor.files.privacy import git_would_take

_RESERVED_NAMES = {
    "*.eval": "an Inspect log",
    "*.reviews.jsonl": "a log's reviews",
    "proctor.toml": kinds.POLICY.name,
    **{kind.marker: f"the marker of {kind.name}" for kind in kinds.FOLDER_KINDS},
}
"""Proctor takes a file with such a name for one of these, wherever it lies."""
_MAX_NAMES_TRIED = 20


def keys_folder() -> Path:
    """Returns the folder in which the keys of vaults are kept by default."""
    return user_config_path("proctor") / "keys"


def is_standard_output(file: Path) -> bool:
    return str(file) in ("-", "/dev/stdout")


def is_stream(file: Path) -> bool:
    """Returns whether this is standard output, a pipe or a device, where nothing can be lost."""
    if is_standard_output(file):
        return True
    return os.path.exists(file) and not os.path.isfile(file) and not os.path.isdir(file)


def check_file(
    flag: str, file: Path, kind: FileKind, planned: Mapping[Path, FolderKind] | None = None
) -> None:
    """Raises `InputError` unless an output of this kind may be written to `file`.

    `flag` is what named it. `planned` are the folders that the same command is about to make.
    """
    objection = _objection_to_file(file, kind, planned or {})
    if objection:
        raise InputError(f"{flag} {file} {objection}. Nothing was written. Name another file.")


def check_private(flag: str, file: Path, kind: FileKind, source: Path | None = None) -> None:
    """Raises `InputError`, with a path that works, if git would take this file of private items.

    `source` is the run that it is made from, whose folder is offered first.
    """
    if is_stream(file) or not git_would_take(file):
        return
    safe = shlex.quote(str(usable_path(file.name, kind, private=True, source=source)))
    raise InputError(
        f"{flag} {file} would hold private items, and git does not ignore it. Nothing was written. "
        f"Name a file that git ignores, such as: {flag} {safe}"
    )


def check_folder(flag: str, folder: Path, kind: FolderKind) -> None:
    """Raises `InputError` if a folder of this kind would harm what is in that place.

    Whoever makes the folder also refuses one that holds other files, once it has the lock.
    """
    objection = _objection_to_folder(Path(os.path.realpath(folder)), kind)
    if objection:
        raise InputError(
            f"{flag} {folder} cannot be {kind.name}: it {objection}. Choose an empty or new folder."
        )


def usable_path(name: str, kind: FileKind, *, private: bool, source: Path | None = None) -> Path:
    """Returns a path with this name, or one like it, that the rule allows."""
    for folder in _folders_to_offer(private, source):
        for file in _numbered(folder / name):
            if _objection_to_file(file, kind, {}) or is_stream(file):
                continue
            if not (private and git_would_take(file)):
                return file
            if not os.path.exists(file):
                break  # It is the folder that git would take, whatever the number.
    return Path(tempfile.mkdtemp(prefix="proctor-"), name)


def _folders_to_offer(private: bool, source: Path | None) -> Iterator[Path]:
    if private and source and os.path.isdir(source):
        yield source
    yield Path()
    yield user_data_path("proctor") / "outputs"


def _numbered(file: Path) -> Iterator[Path]:
    yield file
    for number in range(2, _MAX_NAMES_TRIED):
        yield file.with_name(f"{file.stem}-{number}{file.suffix}")


def _objection_to_file(
    file: Path, kind: FileKind, planned: Mapping[Path, FolderKind]
) -> str | None:
    """Returns why a file may not be written, as words that follow its name in a message."""
    if is_stream(file):
        return None
    real = Path(os.path.realpath(file))
    if os.path.isdir(real) or real in planned:
        return "is a folder"
    if kind is kinds.KEY and os.path.exists(real):
        return None  # A key that is there is used, and never written.
    try:
        status = real.stat() if os.path.lexists(real) else None
        has_content = bool(status and status.st_size)
        objection = _objection_to_place(real, kind, planned)
        if objection:
            return objection
        if has_content and not kind.matches(real):
            return f"would be written over {kinds.description_of(real)}, which is not {kind.name}"
    except OSError as error:
        return f"cannot be read, so what it holds is not known ({error.strerror})"
    if status and not has_content and status.st_nlink > 1 and kind.is_added_to:
        return "is a hard link, so another file would change with it"
    return _objection_to_parent(real)


def _objection_to_folder(real: Path, kind: FolderKind) -> str | None:
    objection = _objection_to_place(real, kind, {})
    if objection:
        return objection
    if os.path.exists(real) and not os.path.isdir(real):
        return "is a file"
    for other in kinds.FOLDER_KINDS:
        if other is not kind and os.path.isfile(real / other.marker):
            return f"is {other.name}"
    return None


def _objection_to_place(
    real: Path, kind: FileKind | FolderKind, planned: Mapping[Path, FolderKind]
) -> str | None:
    """Judges by where the path lies, so that even a record that does not exist yet is safe."""
    if kind is not kinds.KEY and real.is_relative_to(os.path.realpath(keys_folder())):
        return "is a key, or would lie in the folder of keys"
    for folder in real.parents:
        name = real.relative_to(folder).parts[0].lower()
        for owner in kinds.FOLDER_KINDS:
            if planned.get(folder) is not owner and not os.path.isfile(folder / owner.marker):
                continue
            is_record = any(fnmatchcase(name, pattern.lower()) for pattern in owner.records)
            if owner is kinds.VAULT and kind is kinds.KEY:
                return f"is inside the vault {folder}, and would be published with it"
            if owner is kinds.VAULT and (is_record or not _is_worked_in(folder)):
                return f"would change the files of the vault {folder}"
            if is_record:
                return f"would be written over a run's records, in {folder}"
    for pattern, what in _RESERVED_NAMES.items():
        if fnmatchcase(real.name, pattern) and what != kind.name:
            return f"has the name of {what}"
    return None


def _is_worked_in(folder: Path) -> bool:
    """A vault may be the root of a project, whose tasks, runs and reports then lie beside it."""
    return Path.cwd().is_relative_to(folder)


def _objection_to_parent(real: Path) -> str | None:
    parent = next(folder for folder in real.parents if os.path.lexists(folder))
    if not os.path.isdir(parent):
        return f"cannot be made, since {parent} is not a folder"
    if not os.access(parent, os.W_OK | os.X_OK):
        return f"cannot be written, since you may not write in {parent}"
    return None
