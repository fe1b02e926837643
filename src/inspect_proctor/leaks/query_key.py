"""Keeps the key with which `query_store.py` hashes queries, in a file beside the store's own."""

import secrets
from pathlib import Path

from inspect_proctor.errors import InputError, describe
from inspect_proctor.files.locks import lock_file
from inspect_proctor.files.privacy import open_for_owner

_KEY_CHARACTERS = 64
_MAX_READ_BYTES = 200


def key_file(file: Path) -> Path:
    """Returns where the key for a file of remembered queries lies."""
    return file.with_name(f"{file.name}.key")


def key_beside(file: Path) -> bytes:
    """Returns the key for a file of remembered queries, and makes one if there is none yet."""
    path = key_file(file)
    try:
        if not path.exists() and file.exists() and file.stat().st_size:
            raise InputError(f"{file} cannot be read without its key, {path}.")
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "a+b", opener=open_for_owner) as stream:
            lock_file(stream)
            stream.seek(0)
            key = stream.read(_MAX_READ_BYTES).strip()
            if not key:
                key = secrets.token_hex(_KEY_CHARACTERS // 2).encode()
                stream.write(key)
    except OSError as error:
        raise InputError(f"leaks.queries: {describe(error)}.") from error
    return key[:_KEY_CHARACTERS]
