"""The cache of unpacked images, which the runs of one user share."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO

import anyio
from platformdirs import user_cache_path
from pydantic import BaseModel

from inspect_proctor.sandbox.images.config import ImageConfig
from inspect_proctor.sandbox.images.users import Account
from inspect_proctor.sandbox.programs import files

_VERSION = 1
"""Part of every key, so that a release which prepares images otherwise finds none of the old."""
_FACTS = "image.json"
KEPT_SECONDS = 30 * 86400
WANTED_ROOM = 10 * 2**30
"""With less free on its disk, the cache gives up images that are not yet old."""


class Image(BaseModel):
    """An image that is ready for sandboxes: unpacked, pruned, and fitted to its user."""

    key: str
    config: ImageConfig
    account: Account
    writable: list[str] | None


class ImageCache:
    def __init__(self) -> None:
        self.folder = user_cache_path("proctor").absolute() / "images"
        self._in_use = ExitStack()

    def open(self) -> None:
        (self.folder / "names").mkdir(parents=True, exist_ok=True)
        # Images hold answers, and files that every user may write to.
        self.folder.chmod(0o700)

    def close(self) -> None:
        """The images that this run has claimed may now be evicted."""
        self._in_use.close()

    def key(self, *parts: object) -> str:
        return hashlib.sha256(repr((_VERSION, *parts)).encode()).hexdigest()[:32]

    def root(self, key: str) -> Path:
        return self.folder / key / "root"

    def find(self, key: str) -> Image | None:
        try:
            image = Image.model_validate_json((self.folder / key / _FACTS).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return image if self.root(key).is_dir() else None

    @asynccontextmanager
    async def claim(self, key: str) -> AsyncIterator[None]:
        """Keeps other runs from preparing the same image. What is left unfinished is removed.

        No run evicts the image from then on, until `close`.
        """
        with self._lock(key) as lock:
            while not _take(lock.fileno()):
                await anyio.sleep(0.1)
            await self._clear(key)
            try:
                (self.folder / key).mkdir(exist_ok=True)
                yield
                facts = self._in_use.enter_context((self.folder / key / _FACTS).open("rb"))
                fcntl.flock(facts, fcntl.LOCK_SH)
                os.utime(self.folder / key)
            finally:
                await self._clear(key)

    def evict(self) -> None:
        """Remove the unfinished and the old, then the least recently used until there is room."""
        used = {}
        # The cache may be a link to a folder that also holds the user's own files. So an entry
        # counts as ours only if a run has claimed it, which leaves its lock.
        for lock in self.folder.glob("names/*.lock"):
            folder = self.folder / lock.stem
            if folder.is_symlink():
                continue
            with suppress(OSError):
                modified = folder.stat().st_mtime
                used[folder.name] = modified if self.find(folder.name) else 0
        for key in sorted(used, key=used.__getitem__):
            is_old = time.time() - used[key] > KEPT_SECONDS
            if is_old or shutil.disk_usage(self.folder).free < WANTED_ROOM:
                with suppress(OSError):  # It is in use, or not ours to remove.
                    self._remove(key, seen=used[key])

    def keep(self, image: Image) -> None:
        """Written last, so that an image which has it is whole."""
        _replace(self.folder / image.key / _FACTS, image.model_dump_json())

    def recall(self, name: str) -> str | None:
        """The digest that a name last stood for."""
        try:
            return (self.folder / "names" / self.key(name)).read_text() or None
        except FileNotFoundError:
            return None

    def remember(self, name: str, digest: str) -> None:
        _replace(self.folder / "names" / self.key(name), digest)

    def _lock(self, key: str) -> IO[str]:
        return (self.folder / "names" / f"{key}.lock").open("w")

    def _remove(self, key: str, seen: float) -> None:
        """Unless a run has finished or used it since its time was `seen`."""
        folder = self.folder / key
        with self._lock(key) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self.find(key):
                with (folder / _FACTS).open("r+b") as facts:
                    fcntl.flock(facts, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if folder.stat().st_mtime != seen:
                    return
                (folder / _FACTS).unlink()
            files.remove(str(folder))

    async def _clear(self, key: str) -> None:
        if self.find(key) is None:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(files.remove, str(self.folder / key))


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _replace(file: Path, text: str) -> None:
    new = file.with_name(f"{file.name}.{os.urandom(6).hex()}")
    new.write_text(text)
    new.replace(file)
