"""Searches what an image holds, once for all the samples that start from it."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from inspect_proctor.audits.search.gold_patterns import Gold
from inspect_proctor.audits.search.search_files import GIVEAWAY, MAX_FILE, Search
from inspect_proctor.sandbox.container.sandbox import Container
from inspect_proctor.sandbox.interface import FileEntry, Sandbox

PACKAGES = "the image's packages"
SYSTEM = re.compile(
    r"/(?:s?bin|lib\w*|boot|dev|proc|sys|etc/(?:ssl|alternatives)|var/(?:cache|lib/(?:apt|dpkg))"
    r"|usr(?!/src|/local/(?:s?bin|etc|share|src)))(?:/|$)"
)
_INSTALLED = re.compile(
    r"-packages/|/node_modules/|/(?:\w*conda\d?|miniforge\d?|\.cargo|\.rustup|\.m2|gems|pkg/mod)/"
)
_COMPILED = re.compile(r"\.(?:py[co]|[ao]|so[\d.]*|dylib|rlib|node)$")
_BATCH_BYTES, _BATCH_FILES = 16 * 2**20, 2000
_REMEMBERED = 8


@dataclass
class Image:
    """What has been searched of one."""

    mark: object
    search: Search
    seconds: float
    """Left to spend on it."""
    done: set[str] = field(default_factory=set)
    repositories: dict[int, Search] = field(default_factory=dict)
    """By the names of their objects, since a set-up may change those."""
    lock: anyio.Lock = field(default_factory=anyio.Lock)


class Images:
    def __init__(self, golds: Sequence[Gold], seconds: float) -> None:
        """`golds` are every sample's, and `seconds` is for each image."""
        self.golds = golds
        self._seconds = seconds
        self._known: list[Image] = []

    def of(self, sandbox: Sandbox, entries: Mapping[str, FileEntry]) -> Image | None:
        """None where the entries of its seed are only a workspace."""
        if not {"/bin", "/usr"} & entries.keys():
            return None
        mark: object = sandbox.seed
        if isinstance(sandbox, Container):
            # The engine makes some folders and links anew for each container.
            listing = sandbox.seed.listing.items()
            mark = hash(
                frozenset(x for x in listing if x[1].entry.kind == "file" and x[1].entry.size)
            )
        for image in self._known:
            if image.mark == mark:
                return image
        image = Image(mark, Search(self.golds), self._seconds)
        self._known = [*self._known[1 - _REMEMBERED :], image]
        return image


def signal_for(path: str, workspace: str) -> str | None:
    """How a file of an image is searched. None for one of the system's, which is not."""
    if _INSTALLED.search(path):
        return None if _COMPILED.search(path) else "package"
    is_work = path.startswith(f"{workspace}/")
    tells = GIVEAWAY.match(path.rpartition("/")[2]) and not _COMPILED.search(path)
    return "file" if is_work or not SYSTEM.match(path) else "package" if tells else None


async def search_files(image: Image, sandbox: Sandbox, kept: Mapping[str, FileEntry]) -> None:
    """`kept` is what this sandbox still has of the image. The working folder comes first."""
    workspace, search = sandbox.folders.workspace, image.search
    groups: dict[str, dict[str, FileEntry]] = {workspace: {}, "the image": {}, PACKAGES: {}}
    for path, entry in kept.items():
        if path not in image.done and (signal := signal_for(path, workspace)):
            inside = workspace if path.startswith(f"{workspace}/") else "the image"
            groups[PACKAGES if signal == "package" else inside][path] = entry
    began = time.monotonic()
    search.deadline = began + image.seconds
    for name, entries in groups.items():
        image.done |= entries.keys()
        await search_some(search, sandbox, entries, name)
    image.seconds -= time.monotonic() - began


async def search_some(
    search: Search, sandbox: Sandbox, entries: Mapping[str, FileEntry], name: str
) -> None:
    signal = "package" if name == PACKAGES else "file"
    if not search.golds or (signal == "package" and not search.wants_packages):
        return
    for path, entry in entries.items() if signal == "file" else ():
        search.name(f"{path} -> {entry.link}" if entry.link else path)
        if entry.size > MAX_FILE:
            search.left_out.append(f"{path} (over 64MiB)")
    for batch in _batches(entries):
        if search.is_late(f"the rest of {name}"):
            return
        contents = await _contents(sandbox, batch)
        for path in batch:
            if search.is_late(f"the rest of {name}"):
                return
            if path in contents:
                search.content(contents[path], path, signal)
            elif signal == "file":
                search.left_out.append(f"{path} (it cannot be read)")


def _batches(entries: Mapping[str, FileEntry]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for path, entry in entries.items():
        if entry.kind == "file" and 0 < entry.size <= MAX_FILE:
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
