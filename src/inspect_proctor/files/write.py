"""Writes files so that neither a kill nor a full disk loses what was there."""

import fcntl
import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from inspect_proctor.errors import InputError, MachineError

DRAFT = ".draft"
"""The ending of a file that is not whole yet. A kill may leave one behind."""

PRIVATE = {
    "PRIVATE.txt": (
        "This run holds private items from a vault, in the clear. Only its owner can read the\n"
        "folder, and git ignores it. To share the result, report it with --public.\n"
    ),
    ".gitignore": "# Holds private items from a vault.\n*\n",
}


def replace(file: Path, data: bytes, *, private: bool = False) -> None:
    """Whole or not at all, also if the power fails. A link is followed, and stays a link.

    A `private` file can be read by its owner alone. Any other keeps its mode.
    """
    real = Path(os.path.realpath(file))
    draft = real.with_name(f".{secrets.token_hex(8)}{DRAFT}")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
        with open(fd, "wb") as stream:
            if real.exists() and not private:
                draft.chmod(real.stat().st_mode)
            stream.write(data)
            stream.flush()
            os.fsync(fd)
        draft.replace(real)
    except OSError as error:
        raise failure(file, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    with suppress(OSError):  # Not every file system can do this for a folder.
        folder = os.open(real.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def failure(file: Path, error: OSError) -> InputError | MachineError:
    """A path that cannot be written is the user's to mend, and a full disk is the machine's."""
    wrong_path = IsADirectoryError | NotADirectoryError | FileExistsError | PermissionError
    kind = InputError if isinstance(error, wrong_path) else MachineError
    return kind(f"Cannot write {file}: {error.strerror}.")


def make_private(folder: Path) -> None:
    """For a folder that is about to hold a vault's items in the clear."""
    folder.chmod(0o700)
    for name, text in PRIVATE.items():
        replace(folder / name, text.encode())


def restrict_to_owner(file: Path) -> None:
    """For a file that is about to have private items added to it. It is made if it is not there."""
    try:
        file.touch(0o600)
        file.chmod(0o600)
    except OSError as error:
        raise failure(file, error) from error


def open_for_owner(file: str | Path, flags: int) -> int:
    """An `opener` for `open`, with which a new file can be read by its owner alone."""
    return os.open(file, flags, 0o600)


def lock(folder: Path, *, wait: bool = False) -> int:
    """Held until the descriptor is closed, or the process ends, however it ends.

    Without `wait`, raises `BlockingIOError` where another process holds it.
    """
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BaseException:
        os.close(fd)
        raise
    return fd


@contextmanager
def one_writer(file: Path, folder_mode: int = 0o777) -> Iterator[None]:
    """For reading a file and then replacing it. Waits for any other process that does so."""
    folder = Path(os.path.realpath(file)).parent
    try:
        folder.mkdir(folder_mode, parents=True, exist_ok=True)
        fd = lock(folder, wait=True)
    except OSError as error:
        raise failure(file, error) from error
    try:
        yield
    finally:
        os.close(fd)


class JsonLines:
    """JSON Lines that one process adds to. A line that was cut short is written over."""

    def __init__(self, file: Path, take: Callable[[object], None]) -> None:
        """Hands `take` each value that is there. A `ValueError` or `IndexError` means damage."""
        self.file = file
        self._whole = 0
        """The length of the complete lines."""
        self._owed = b""
        """The end of the last line, where only that is missing."""
        if file.exists():
            self._read(take)

    def append(self, value: object) -> None:
        line = self._owed + json.dumps(value).encode() + b"\n"
        try:
            fd = os.open(self.file, os.O_WRONLY | os.O_CREAT, 0o644)
            try:
                os.ftruncate(fd, self._whole)
                written = 0
                while written < len(line):
                    written += os.pwrite(fd, line[written:], self._whole + written)
            finally:
                os.close(fd)
        except OSError as error:
            raise MachineError(f"{self.file}: {error.strerror}.") from error
        self._whole += len(line)
        self._owed = b""

    def _read(self, take: Callable[[object], None]) -> None:
        with self.file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                # A file that was saved with bare carriage returns is no line that was cut short.
                if not line.endswith(b"\n") and b"\r" not in line.rstrip() and not _is_json(line):
                    break
                try:
                    if line.decode("utf-8-sig").strip():
                        take(json.loads(line))
                except (ValueError, IndexError, RecursionError) as error:
                    raise InputError(
                        f"{self.file}: line {number} is damaged. Nothing was changed."
                    ) from error
                self._whole += len(line)
                self._owed = b"" if line.endswith(b"\n") else b"\n"


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
