"""The key that a file of remembered queries is hashed with."""

import os
import secrets
from pathlib import Path

from inspect_proctor.errors import InputError, describe
from inspect_proctor.files.locks import lock_file


def key_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.key")


def key_beside(file: Path) -> bytes:
    """Made if there is none yet."""
    path = key_file(file)
    try:
        if not path.exists() and file.exists() and file.stat().st_size:
            raise InputError(f"{file} cannot be read without its key, {path}.")
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as stream:
            lock_file(stream)
            if not (key := stream.read(200).strip()):
                stream.write(key := secrets.token_hex(32).encode())
    except OSError as error:
        raise InputError(f"leaks.queries: {describe(error)}.") from error
    return key[:64]
