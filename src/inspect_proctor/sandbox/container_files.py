"""A container's files, as listings taken from inside it. Pure.

An agent that is root can replace the programs that write these, so no size in them is trusted.
"""

import base64
import io
import os
import posixpath
import stat
import tarfile
from collections.abc import Iterator
from typing import NamedTuple

from inspect_proctor.files import compression
from inspect_proctor.sandbox.interface import Entry, Survey
from inspect_proctor.sandbox.programs.watch import Watch

MAX_LISTING = 2**29
"""Bytes, which is some four million files."""
MAX_CONTENTS = 2**30

_KINDS = {"f": "file", "d": "folder", "l": "link"}
_MODES = {stat.S_IFREG: "f", stat.S_IFDIR: "d", stat.S_IFLNK: "l"}


class File(NamedTuple):
    entry: Entry
    owner: str
    changed: float
    """The inode's time, which no user can set."""
    modified: float


Listing = dict[str, File]


def listing_of(encoded: str) -> Listing:
    """Raises `ValueError` unless it is whole."""
    data = base64.b64decode(encoded)
    data = _inflated(data) if data.startswith(b"\x1f\x8b") else data
    records = iter(os.fsdecode(data).split("\0"))
    listing: Listing = {}
    for record in records:
        if record == ".":
            return listing
        if record.startswith("> "):
            link = next(records, "")
            if file := listing.get(record[2:]):
                listing[record[2:]] = file._replace(entry=file.entry._replace(link=link))
            continue
        letter, digits, size, owner, changed, modified, path = record.split(" ", 6)
        mode = int(digits, 16 if letter == "?" else 8) & 0o177777
        if not path.startswith("/"):
            raise ValueError("the listing has a path that is not whole")
        kind = _KINDS.get(_MODES.get(stat.S_IFMT(mode), letter), "special")
        entry = Entry(kind, stat.S_IMODE(mode), int(size) if kind == "file" else 0, None)
        listing[path] = File(entry, owner, float(changed), float(modified))
    raise ValueError("the listing is cut short")


def _inflated(packed: bytes) -> bytes:
    try:
        data = compression.read_gzip(packed, MAX_LISTING + 1)
    except compression.DamagedError as error:
        raise ValueError("the listing is damaged") from error
    if len(data) > MAX_LISTING:
        raise ValueError(f"the listing is over {MAX_LISTING >> 20}MiB")
    return data


def watched(listing: Listing, watch: Watch) -> dict[str, Entry]:
    """Without caches and what is in them."""
    return {
        path: file.entry
        for path, file in listing.items()
        if watch.covers(path, path.rpartition("/")[2], file.entry.link)
        and not _cache_of(path, watch)
    }


def survey_of(seed: Listing, seeded: dict[str, Entry], now: Listing, watch: Watch) -> Survey:
    """`now` has at least what differs from the seed, and all that is directly in such folders.

    `seeded` is the watched part of the seed.
    """
    touched = {path: file for path, file in now.items() if seed.get(path) != file}
    entries = watched(touched, watch)
    for cache in {_cache_of(path, watch) for path in touched} - {""}:
        entries[cache] = now[cache].entry if cache in now else Entry("folder", 0o755, 0, None)
    kept = {path: entry for path, entry in seeded.items() if is_kept(path, now, touched)}
    # An untouched folder would stand for all that is in it.
    folders = {path: entry for path, entry in kept.items() if entry.kind == "folder"}
    return Survey(entries | folders, frozenset(kept.keys() - folders.keys()))


def is_kept(path: str, now: Listing, touched: Listing) -> bool:
    """Whether a path of the seed is as it was. One that its changed folder lacks is gone."""
    if path in now:
        return path not in touched
    while path not in now and path != "/":
        path = path.rpartition("/")[0] or "/"
    return path not in touched


def contents_of(encoded: str) -> Iterator[tuple[str, bytes]]:
    """From tar files, one after another."""
    stream = io.BytesIO(base64.b64decode(encoded))
    left = MAX_CONTENTS
    if stream.getbuffer().nbytes:
        with tarfile.open(fileobj=stream, mode="r:", ignore_zeros=True) as archive:
            for member in archive:
                if (member.isfile() or member.islnk()) and (file := archive.extractfile(member)):
                    if (left := left - file.seek(0, os.SEEK_END)) < 0:
                        raise ValueError(f"the files are over {MAX_CONTENTS >> 20}MiB")
                    file.seek(0)
                    yield posixpath.normpath(f"/{member.name}"), file.read()


def _cache_of(path: str, watch: Watch) -> str:
    for name in watch.caches:
        if (at := f"{path}/".find(f"/{name}/")) >= 0:
            return path[: at + 1 + len(name)]
    return ""
