"""Keeps a node's copy of the driver's files, in a private temporary folder.

The node's workers share the folder, and it is deleted when the last of them has ended.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import Any

from inspect_proctor.errors import MachineError
from inspect_proctor.files.locks import lock_file
from inspect_proctor.sandbox.worker_paths import DRIVER_FILES_FOLDER

UNPACK_LOCK = "unpacking"

# This program deletes the folder once no worker holds its lock, however each worker ended. It
# forks so that it is no worker's child. It has no site-packages, and so no `lock_file`.
_CLEANUP_PROGRAM = """
import fcntl, os, subprocess, sys
if not os.fork():
    fcntl.flock(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_EX)
    subprocess.run(["chmod", "-R", "u+rwx", sys.argv[1]])
    subprocess.run(["rm", "-rf", sys.argv[1]])
"""


class LocalFiles:
    """Unpacks the driver's file bundles, and says where each of the driver's paths is here."""

    def __init__(self, driver_token: str) -> None:
        self.folder = Path(tempfile.gettempdir()).resolve() / f"tmp{driver_token}"
        self._root = self.folder / DRIVER_FILES_FOLDER
        while not self._try_to_hold_folder():
            pass

    def local_path(self, driver_path: Path) -> Path:
        """Returns where one of the driver's absolute paths is on this node."""
        return self._root / os.path.abspath(driver_path).lstrip("/")

    @contextmanager
    def node_lock(self, name: str) -> Iterator[Path]:
        """Admits one of the node's workers at a time. Yields a path for a marker of its work."""
        with (self.folder / f"{name}.lock").open("w") as lock:
            lock_file(lock)
            yield self.folder / name

    def unpack(self, bundle_id: int, fetch: Callable[[int], bytes]) -> None:
        """Unpacks a bundle, unless another worker has. `fetch` returns the chunk at an offset."""
        with self.node_lock(UNPACK_LOCK) as unfinished_marker:
            done_marker = self.folder / f"bundle-{bundle_id}"
            if done_marker.exists():
                return
            # Files that exist are in use, unless a worker was killed while it wrote them.
            overwrite = unfinished_marker.exists()
            unfinished_marker.touch()
            with tarfile.open(fileobj=BufferedReader(_ChunkReader(fetch)), mode="r|") as tar:
                tar.extraction_filter = lambda entry, _: entry  # Links and modes stay as they are.
                entries = (entry for entry in tar if self._should_extract(entry, overwrite))
                tar.extractall(self._root, entries)
            unfinished_marker.rename(done_marker)

    def _should_extract(self, entry: tarfile.TarInfo, overwrite: bool) -> bool:
        return (overwrite and entry.isfile()) or not os.path.lexists(self._root / entry.name)

    def _try_to_hold_folder(self) -> bool:
        """Locks the folder for this process's life. Returns False if it was deleted meanwhile."""
        try:
            self.folder.mkdir(0o700)
            is_new = True
        except FileExistsError:
            is_new = False
        try:
            descriptor = os.open(self.folder, os.O_RDONLY | os.O_NOFOLLOW)
            lock_file(descriptor, shared=True)
            status = self.folder.stat()
        except FileNotFoundError:
            return False
        if not os.path.samestat(status, os.fstat(descriptor)):
            return False
        if status.st_uid != os.geteuid():
            raise MachineError(f"{self.folder} belongs to another user.")
        if is_new:
            command = [sys.executable, "-ISc", _CLEANUP_PROGRAM, str(self.folder)]
            subprocess.run(command, cwd="/", start_new_session=True, check=True)
        return True


class _ChunkReader(RawIOBase):
    """Reads a bundle as a file, and fetches each chunk only when it is needed."""

    def __init__(self, fetch: Callable[[int], bytes]) -> None:
        self._fetch = fetch
        self._offset = 0
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._unread = memoryview(self._fetch(self._offset))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        self._offset += size
        return size
