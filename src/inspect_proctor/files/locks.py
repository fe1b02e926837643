"""Locks files and folders between processes.

A lock is held until its descriptor is closed or its process ends, so a kill never leaves one.
"""

import fcntl
import os
from pathlib import Path
from typing import IO, Any


def lock_file(file: int | IO[Any], *, shared: bool = False, wait: bool = True) -> None:
    """Locks an open file. Several processes can hold a `shared` lock at once.

    Without `wait`, it raises `BlockingIOError` if another process is in the way.
    """
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    fcntl.flock(file, operation)


def lock_folder(folder: Path, *, wait: bool) -> int:
    """Locks a folder as `lock_file` does, and returns the descriptor that holds the lock."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        lock_file(descriptor, wait=wait)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor
