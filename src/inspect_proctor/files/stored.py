"""What run folders and experiment folders share, and the version check of every stored format.

Such a folder has a marker, which is a JSON file that says what the folder is, and a journal in JSON
Lines. One process at a time may write to it. Reading takes no lock.
"""

import json
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from inspect_proctor.errors import InputError, MachineError, describe
from inspect_proctor.files import jsonl, locks, write
from inspect_proctor.files.kinds import FolderKind

JOURNAL_NAME = "journal.jsonl"

_Record = TypeVar("_Record", bound=BaseModel)


def check_format(source: str | Path, version: object, newest: int) -> None:
    """Raises `InputError` if `source` was written in a later format than this release reads.

    A version that is no whole number passes, so that the caller can report it as damage.
    """
    if isinstance(version, int) and version > newest:
        raise InputError(f"{source} has format {version}. Upgrade Proctor to open it.")


def read_record(
    file: Path, model: type[_Record], newest: int, *, needs_format: bool = False
) -> _Record | None:
    """Returns the record in a JSON file, or None if there is no such file. Raises `InputError`."""
    if not file.exists():
        return None
    try:
        stored = json.loads(file.read_bytes())
        if needs_format or "format" in stored:
            if not isinstance(stored["format"], int):
                raise TypeError('"format" should be a whole number')
            check_format(file, stored["format"], newest)
        return model.model_validate(stored)
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is damaged: {describe(error)[:200]}") from error


def read_journal(file: Path, take: Callable[[object], None]) -> None:
    """Hands `take` each entry of a journal, which need not exist yet.

    `take` raises `ValueError` or `IndexError` for an entry that makes no sense.
    """
    if not file.exists():
        return
    with file.open("rb") as stream:
        for number, line in enumerate(jsonl.whole_lines(stream), 1):
            try:
                if line.decode("utf-8-sig").strip():
                    take(json.loads(line))
            except (ValueError, IndexError, RecursionError) as error:
                raise InputError(
                    f"{file}: line {number} is damaged. Nothing was changed."
                ) from error


def append_to_journal(file: Path, entry: object) -> None:
    """Appends one entry. It survives a kill, but is not synced, since a run writes thousands."""
    try:
        jsonl.append(file, [entry], mode=0o644)
    except OSError as error:
        raise MachineError(f"{file}: {error.strerror}.") from error


class StoredFolder:
    """The marker, the journal and the lock of one folder. Making this object touches nothing."""

    def __init__(self, path: Path, kind: FolderKind) -> None:
        self.path = path
        self.kind = kind
        self.marker = path / kind.marker
        self.journal = path / JOURNAL_NAME
        self.is_new = False
        """Whether `lock` had to make the folder."""
        self._descriptor: int | None = None

    def read_marker(self, model: type[_Record], newest: int) -> _Record | None:
        """Returns the marker's record, or None if the folder has not been begun."""
        return read_record(self.marker, model, newest, needs_format=True)

    def lock(self) -> None:
        """Makes the folder if need be, and keeps other writers out until `unlock`."""
        try:
            self.is_new = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            self._descriptor = locks.lock_folder(self.path, wait=False)
        except BlockingIOError:
            raise InputError(
                f"{self.path} is in use by another process. Wait for it, or choose another --out."
            ) from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(
                f"--out {self.path} cannot be {self.kind.name}: {error.strerror}."
            ) from error
        except OSError as error:
            raise MachineError(f"Cannot lock the folder {self.path}: {error.strerror}.") from error

    def unlock(self) -> None:
        """Lets other writers in. A folder that `lock` made is removed if it is still empty."""
        if self._descriptor is None:
            return
        try:
            if self.is_new and is_empty_folder(self.path):
                self.path.rmdir()
        finally:
            os.close(self._descriptor)
            self._descriptor = None

    def require_empty(self, own_names: Collection[str] = ()) -> None:
        """Raises `InputError` if a folder that has no marker holds someone else's files.

        Empty folders, drafts that a kill left behind and `own_names` do not count.
        """
        for entry in self.path.iterdir():
            if entry.name in own_names or write.is_draft(entry) or is_empty_folder(entry):
                continue
            raise InputError(
                f"{self.path} holds {entry.name} and no {self.kind.marker}, so it is not "
                f"{self.kind.name}. Choose an empty or new folder for --out."
            )


def is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())
