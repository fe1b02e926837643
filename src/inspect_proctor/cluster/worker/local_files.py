"""A node's copy of the driver's files. Its workers share it, and it goes when the last has."""

import fcntl
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import Any

from inspect_proctor.errors import MachineError
from inspect_proctor.sandbox.worker_paths import MIRROR

# Waits until no worker holds the folder, however each ended. It is no child of one.
_SWEEP = """
import fcntl, os, subprocess, sys
if not os.fork():
    fcntl.flock(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_EX)
    subprocess.run(["chmod", "-R", "u+rwx", sys.argv[1]])
    subprocess.run(["rm", "-rf", sys.argv[1]])
"""


class Mirror:
    def __init__(self, token: str) -> None:
        self.home = Path(tempfile.gettempdir()).resolve() / f"tmp{token}"
        self._root = self.home / MIRROR
        while not self._hold():
            pass

    def of(self, path: Path) -> Path:
        """Where one of the driver's absolute paths is."""
        return self._root / os.path.abspath(path).lstrip("/")

    @contextmanager
    def turn(self, name: str) -> Iterator[Path]:
        """For one of the node's workers at a time: a file in which to note what has been done."""
        with (self.home / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield self.home / name

    def unpack(self, parcel: int, fetch: Callable[[int], bytes]) -> None:
        """Unless another worker has. `fetch` gives the bytes from an offset."""
        with self.turn("unpacking") as unfinished:
            if (done := self.home / f"parcel-{parcel}").exists():
                return
            # What is there is in use, unless a worker was killed while it wrote.
            overwrite = unfinished.exists()
            unfinished.touch()
            with tarfile.open(fileobj=BufferedReader(_Stream(fetch)), mode="r|") as tar:
                tar.extraction_filter = lambda entry, _: entry  # Links and modes stay as they are.
                new = (x for x in tar if self._is_new(x, overwrite))
                tar.extractall(self._root, new)
            unfinished.rename(done)

    def _is_new(self, entry: tarfile.TarInfo, overwrite: bool) -> bool:
        return (overwrite and entry.isfile()) or not os.path.lexists(self._root / entry.name)

    def _hold(self) -> bool:
        """False if the folder was swept away meanwhile."""
        is_new = False
        with suppress(FileExistsError):
            self.home.mkdir(0o700)
            is_new = True
        try:
            held = os.open(self.home, os.O_RDONLY | os.O_NOFOLLOW)
            fcntl.flock(held, fcntl.LOCK_SH)
            status = self.home.stat()
        except FileNotFoundError:
            return False
        if not os.path.samestat(status, os.fstat(held)):
            return False
        if status.st_uid != os.geteuid():
            raise MachineError(f"{self.home} belongs to another user.")
        if is_new:
            sweep = [sys.executable, "-ISc", _SWEEP, str(self.home)]
            subprocess.run(sweep, cwd="/", start_new_session=True, check=True)
        return True


class _Stream(RawIOBase):
    def __init__(self, fetch: Callable[[int], bytes]) -> None:
        self._fetch = fetch
        self._offset = 0
        self._chunk = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._chunk = self._chunk or memoryview(self._fetch(self._offset))
        size = min(len(buffer), len(self._chunk))
        buffer[:size], self._chunk = self._chunk[:size], self._chunk[size:]
        self._offset += size
        return size
