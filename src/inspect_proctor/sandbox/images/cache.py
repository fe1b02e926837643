"""Keeps unpacked images in a cache that all runs of one user share.

Each image has a folder, named by its key, that holds `root/` and `image.json`. Two locks keep runs
apart. A run holds `names/KEY.lock` while it prepares or removes the image, and a shared lock on
`image.json` for as long as it uses the image.
"""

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

from inspect_proctor.files.locks import lock_file
from inspect_proctor.sandbox.images.config import ImageConfig
from inspect_proctor.sandbox.images.users import Account
from inspect_proctor.sandbox.programs import files

_VERSION = 1
"""This is in every key, so a release that prepares images differently finds no old ones."""
_IMAGE_FILE = "image.json"
MAX_UNUSED_SECONDS = 30 * 86400
MIN_FREE_BYTES = 10 * 2**30
"""With less free space on its disk, the cache also evicts images that are not yet old."""


class Image(BaseModel):
    """This image is ready for sandboxes: unpacked, pruned, and fitted to its user."""

    key: str
    config: ImageConfig
    account: Account
    writable: list[str] | None
    """The user may write under these paths. It is None for root, which may write anywhere."""


class ImageCache:
    """This is one run's view of the cache. Call `open` first, and `close` when the run ends."""

    def __init__(self) -> None:
        self.folder = user_cache_path("proctor").absolute() / "images"
        self._in_use = ExitStack()

    def open(self) -> None:
        (self.folder / "names").mkdir(parents=True, exist_ok=True)
        # Images hold answers, and files that every user may write to.
        self.folder.chmod(0o700)

    def close(self) -> None:
        """Lets other runs evict the images that this run has claimed."""
        self._in_use.close()

    def key(self, *parts: object) -> str:
        """Returns a file name that stands for these values."""
        return hashlib.sha256(repr((_VERSION, *parts)).encode()).hexdigest()[:32]

    def root(self, key: str) -> Path:
        """Returns the folder that holds an image's files."""
        return self.folder / key / "root"

    def find(self, key: str) -> Image | None:
        """Returns the image with this key, or None if it is missing or unfinished."""
        try:
            image = Image.model_validate_json((self.folder / key / _IMAGE_FILE).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return image if self.root(key).is_dir() else None

    @asynccontextmanager
    async def claim(self, key: str) -> AsyncIterator[None]:
        """Keeps other runs from preparing the same image. What is left unfinished is removed.

        No run evicts the image from then on, until `close`.
        """
        with self._open_lock_file(key) as lock:
            while not _try_lock(lock.fileno()):
                await anyio.sleep(0.1)
            await self._remove_if_unfinished(key)
            try:
                (self.folder / key).mkdir(exist_ok=True)
                yield
                image_file = self._in_use.enter_context(
                    (self.folder / key / _IMAGE_FILE).open("rb")
                )
                lock_file(image_file, shared=True)
                os.utime(self.folder / key)
            finally:
                await self._remove_if_unfinished(key)

    def evict(self) -> None:
        """Removes unfinished and old images, then the least recently used until there is room."""
        last_used = {}
        # The cache may be a link to a folder that also holds the user's own files. So an entry
        # counts as ours only if a run has claimed it, which leaves its lock.
        for lock in self.folder.glob("names/*.lock"):
            folder = self.folder / lock.stem
            if folder.is_symlink():
                continue
            with suppress(OSError):
                modified = folder.stat().st_mtime
                last_used[folder.name] = modified if self.find(folder.name) else 0
        for key in sorted(last_used, key=last_used.__getitem__):
            is_old = time.time() - last_used[key] > MAX_UNUSED_SECONDS
            if is_old or shutil.disk_usage(self.folder).free < MIN_FREE_BYTES:
                with suppress(OSError):  # It is in use, or not ours to remove.
                    self._remove_if_unused(key, seen=last_used[key])

    def keep(self, image: Image) -> None:
        """Marks an image as finished. Call it last, once all the image's files are in place."""
        _write_atomically(self.folder / image.key / _IMAGE_FILE, image.model_dump_json())

    def recall(self, name: str) -> str | None:
        """Returns the digest that `remember` last stored under a name, if any."""
        try:
            return (self.folder / "names" / self.key(name)).read_text() or None
        except FileNotFoundError:
            return None

    def remember(self, name: str, digest: str) -> None:
        """Stores the digest that a name stands for, for later runs."""
        _write_atomically(self.folder / "names" / self.key(name), digest)

    def _open_lock_file(self, key: str) -> IO[str]:
        return (self.folder / "names" / f"{key}.lock").open("w")

    def _remove_if_unused(self, key: str, seen: float) -> None:
        """Removes an image, unless a run has finished or used it since its time was `seen`.

        Raises `BlockingIOError` if a run is preparing or using it now.
        """
        folder = self.folder / key
        with self._open_lock_file(key) as lock:
            lock_file(lock, wait=False)
            if self.find(key):
                with (folder / _IMAGE_FILE).open("r+b") as image_file:
                    lock_file(image_file, wait=False)
                if folder.stat().st_mtime != seen:
                    return
                (folder / _IMAGE_FILE).unlink()
            files.remove(str(folder))

    async def _remove_if_unfinished(self, key: str) -> None:
        if self.find(key) is None:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(files.remove, str(self.folder / key))


def _try_lock(lock: int) -> bool:
    try:
        lock_file(lock, wait=False)
    except BlockingIOError:
        return False
    return True


def _write_atomically(file: Path, text: str) -> None:
    draft = file.with_name(f"{file.name}.{os.urandom(6).hex()}")
    draft.write_text(text)
    draft.replace(file)
