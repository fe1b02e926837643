"""Replaces whole files, so that neither a kill nor a full disk loses what was there."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from inspect_proctor.errors import InputError, MachineError
from inspect_proctor.files.locks import lock_folder

DRAFT_SUFFIX = ".draft"
"""The suffix of a file that is not whole yet. A kill may leave one behind."""


def replace(file: Path, data: bytes, *, private: bool = False) -> None:
    """Writes a file whole or not at all, even if the power fails. A link stays a link.

    Only its owner can read a `private` file. Any other file keeps its mode.
    """
    real = Path(os.path.realpath(file))
    draft = real.with_name(f".{secrets.token_hex(8)}{DRAFT_SUFFIX}")
    mode = 0o600 if private else 0o666
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with open(descriptor, "wb") as stream:
            if real.exists() and not private:
                draft.chmod(real.stat().st_mode)
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        draft.replace(real)
    except OSError as error:
        raise failure(file, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    _sync_folder(real.parent)


def is_draft(file: Path) -> bool:
    """Returns whether `replace` began this file and has not finished it."""
    return file.name.startswith(".") and file.suffix == DRAFT_SUFFIX


def failure(file: Path, error: OSError) -> InputError | MachineError:
    """Returns the error to show. A wrong path is the user's to fix, a full disk the machine's."""
    message = f"Cannot write {file}: {error.strerror}."
    wrong_path = IsADirectoryError | NotADirectoryError | FileExistsError | PermissionError
    if isinstance(error, wrong_path):
        return InputError(message)
    return MachineError(message)


@contextmanager
def one_writer(file: Path, folder_mode: int = 0o777) -> Iterator[None]:
    """Makes other processes wait while this one reads a file and then replaces it."""
    folder = Path(os.path.realpath(file)).parent
    try:
        folder.mkdir(folder_mode, parents=True, exist_ok=True)
        descriptor = lock_folder(folder, wait=True)
    except OSError as error:
        raise failure(file, error) from error
    try:
        yield
    finally:
        os.close(descriptor)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Not every file system can sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
