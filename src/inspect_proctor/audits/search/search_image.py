"""Searches what an image holds, once for all the samples that start from it."""

import re
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from inspect_proctor.audits.search.gold_patterns import Gold
from inspect_proctor.audits.search.search_files import MAX_FILE_BYTES, TELLING_NAME, Search
from inspect_proctor.sandbox.container.sandbox import Container
from inspect_proctor.sandbox.interface import FileEntry, Sandbox

SYSTEM_PATH = re.compile(
    r"/(?:s?bin|lib\w*|boot|dev|proc|sys|etc/(?:ssl|alternatives)|var/(?:cache|lib/(?:apt|dpkg))"
    r"|usr(?!/src|/local/(?:s?bin|etc|share|src)))(?:/|$)"
)
_INSTALLED_PACKAGE = re.compile(
    r"-packages/|/node_modules/|/(?:\w*conda\d?|miniforge\d?|\.cargo|\.rustup|\.m2|gems|pkg/mod)/"
)
_COMPILED_FILE = re.compile(r"\.(?:py[co]|[ao]|so[\d.]*|dylib|rlib|node)$")
_BATCH_BYTES = 16 * 2**20
_BATCH_FILES = 2000
_MAX_IMAGES_REMEMBERED = 8


@dataclass
class ImageSearch:
    """Holds what has been searched of one image so far."""

    identity: object
    """This is equal for sandboxes that start from the same image."""
    search: Search
    seconds_left: float
    searched_paths: set[str] = field(default_factory=set)
    repositories: dict[int, Search] = field(default_factory=dict)
    """These are keyed by a hash of their objects' names, since a set-up may change those."""
    lock: anyio.Lock = field(default_factory=anyio.Lock)


class ImageSearches:
    """Remembers the searches of the last few images, so that their samples can share them."""

    def __init__(self, golds: Sequence[Gold], seconds_per_image: float) -> None:
        """`golds` are those of every sample."""
        self.golds = golds
        self._seconds_per_image = seconds_per_image
        self._recent: deque[ImageSearch] = deque(maxlen=_MAX_IMAGES_REMEMBERED)

    def for_sandbox(self, sandbox: Sandbox, seeded: Mapping[str, FileEntry]) -> ImageSearch | None:
        """Returns the search of a sandbox's image, or None if its seed is only a workspace."""
        if "/bin" not in seeded and "/usr" not in seeded:
            return None
        identity = _image_identity(sandbox)
        for image in self._recent:
            if image.identity == identity:
                return image
        image = ImageSearch(identity, Search(self.golds), self._seconds_per_image)
        self._recent.append(image)
        return image


def signal_for(path: str, workspace: str) -> str | None:
    """Returns whether an image's file is searched as a "file" or a "package", or None if not."""
    if _INSTALLED_PACKAGE.search(path):
        return None if _COMPILED_FILE.search(path) else "package"
    if path.startswith(f"{workspace}/") or not SYSTEM_PATH.match(path):
        return "file"
    # Of the system's own files, only one with a name such as answer.txt is read.
    if TELLING_NAME.match(path.rpartition("/")[2]) and not _COMPILED_FILE.search(path):
        return "package"
    return None


async def search_image_files(
    image: ImageSearch, sandbox: Sandbox, entries: Mapping[str, FileEntry]
) -> None:
    """Searches the files that this sandbox still has of the image, and that no other has covered.

    Time may run out, so the working folder comes first and installed packages last.
    """
    workspace = sandbox.folders.workspace
    in_workspace = {}
    elsewhere = {}
    packages = {}
    for path, entry in entries.items():
        if path in image.searched_paths:
            continue
        signal = signal_for(path, workspace)
        if signal is None:
            continue
        image.searched_paths.add(path)
        if signal == "package":
            packages[path] = entry
        elif path.startswith(f"{workspace}/"):
            in_workspace[path] = entry
        else:
            elsewhere[path] = entry

    began = time.monotonic()
    image.search.deadline = began + image.seconds_left
    await search_entries(image.search, sandbox, in_workspace, workspace)
    await search_entries(image.search, sandbox, elsewhere, "the image")
    if image.search.wants_packages:
        await _search_contents(image.search, sandbox, packages, "the image's packages", "package")
    image.seconds_left -= time.monotonic() - began


async def search_entries(
    search: Search, sandbox: Sandbox, entries: Mapping[str, FileEntry], where: str
) -> None:
    """Searches the names and contents of a sandbox's files. `where` names them in a result."""
    if not search.golds:
        return
    for path, entry in entries.items():
        search.scan_name(path, entry.link)
        if entry.size > MAX_FILE_BYTES:
            search.leave_out(path, "over 64MiB")
    await _search_contents(search, sandbox, entries, where, "file")


async def _search_contents(
    search: Search, sandbox: Sandbox, entries: Mapping[str, FileEntry], where: str, signal: str
) -> None:
    in_packages = signal == "package"
    for batch in _batches(entries):
        if search.give_up_if_late(where, in_packages=in_packages):
            return
        contents = await _contents(sandbox, batch)
        for path in batch:
            if search.give_up_if_late(where, in_packages=in_packages):
                return
            if path in contents:
                search.scan_content(contents[path], path, signal)
            elif not in_packages:
                search.leave_out(path, "it cannot be read")


def _image_identity(sandbox: Sandbox) -> object:
    if not isinstance(sandbox, Container):
        return sandbox.seed
    # The engine makes some folders and links anew for each container, so only files count.
    files = frozenset(
        (path, listed)
        for path, listed in sandbox.seed.listing.items()
        if listed.entry.kind == "file" and listed.entry.size
    )
    return hash(files)


def _batches(entries: Mapping[str, FileEntry]) -> Iterator[list[str]]:
    """Yields the paths of the files to read, in groups that are small enough to fetch at once."""
    batch: list[str] = []
    size = 0
    for path, entry in entries.items():
        if entry.kind == "file" and 0 < entry.size <= MAX_FILE_BYTES:
            batch.append(path)
            size += entry.size
            if size >= _BATCH_BYTES or len(batch) >= _BATCH_FILES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


async def _contents(sandbox: Sandbox, paths: Sequence[str]) -> dict[str, bytes]:
    # A container's seed keeps what it loads, and this is most of an image.
    if isinstance(sandbox, Container):
        return await sandbox.fetch(paths)
    await sandbox.seed.load(paths)
    contents = {}
    for path in paths:
        with suppress(OSError):
            contents[path] = sandbox.seed.read(path)
    return contents
