"""Parses the file listings and archives that come out of a container, and compares listings.

An agent that is root can replace the programs that write them, so no size in them is trusted.
Nothing here does I/O.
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
from inspect_proctor.sandbox.interface import FileEntry, Survey
from inspect_proctor.sandbox.programs.watch import Watch

MAX_LISTING_BYTES = 2**29
"""This is enough for about four million files."""
MAX_CONTENTS_BYTES = 2**30

_KIND_BY_LETTER = {"f": "file", "d": "folder", "l": "link"}
_LETTER_BY_FILE_TYPE = {stat.S_IFREG: "f", stat.S_IFDIR: "d", stat.S_IFLNK: "l"}


class ListedFile(NamedTuple):
    """One path of a listing, with the owner and times that show whether it has changed."""

    entry: FileEntry
    owner: str
    changed: float
    """This is the inode's change time, which no user can set."""
    modified: float


Listing = dict[str, ListedFile]


def listing_of(encoded: str) -> Listing:
    """Parses the listing that `container.sh` prints. Raises `ValueError` unless it is complete."""
    data = base64.b64decode(encoded)
    if data.startswith(b"\x1f\x8b"):
        data = _decompress(data)
    records = iter(os.fsdecode(data).split("\0"))
    listing: Listing = {}
    for record in records:
        if record == ".":
            return listing
        if record.startswith("> "):  # This names a link, and the next record is its target.
            path = record[2:]
            target = next(records, "")
            if path in listing:
                file = listing[path]
                listing[path] = file._replace(entry=file.entry._replace(link=target))
            continue
        letter, digits, size, owner, changed, modified, path = record.split(" ", 6)
        # A record from `stat` has "?" for its kind and a hexadecimal mode. `find` prints octal.
        base = 16 if letter == "?" else 8
        mode = int(digits, base) & 0o177777
        if not path.startswith("/"):
            raise ValueError("the listing has a path that is not absolute")
        letter = _LETTER_BY_FILE_TYPE.get(stat.S_IFMT(mode), letter)
        kind = _KIND_BY_LETTER.get(letter, "special")
        entry = FileEntry(kind, stat.S_IMODE(mode), int(size) if kind == "file" else 0, None)
        listing[path] = ListedFile(entry, owner, float(changed), float(modified))
    raise ValueError("the listing is cut short")


def _decompress(packed: bytes) -> bytes:
    try:
        data = compression.read_gzip(packed, MAX_LISTING_BYTES + 1)
    except compression.DamagedError as error:
        raise ValueError("the listing is damaged") from error
    if len(data) > MAX_LISTING_BYTES:
        raise ValueError(f"the listing is over {MAX_LISTING_BYTES >> 20}MiB")
    return data


def watched(listing: Listing, watch: Watch) -> dict[str, FileEntry]:
    """Returns the entries that the watch covers, without cache folders and their contents."""
    return {
        path: file.entry
        for path, file in listing.items()
        if watch.covers(path, path.rpartition("/")[2], file.entry.link)
        and not _enclosing_cache(path, watch)
    }


def survey_of(seed: Listing, seeded: dict[str, FileEntry], now: Listing, watch: Watch) -> Survey:
    """Returns a survey of the watched paths, by comparing a listing with the seed's.

    `seeded` is the watched part of the seed. `now` has at least the paths that differ from the
    seed, and everything directly inside a folder that differs.
    """
    touched = {path: file for path, file in now.items() if seed.get(path) != file}
    entries = watched(touched, watch)
    for cache in {_enclosing_cache(path, watch) for path in touched}:
        if cache in now:
            entries[cache] = now[cache].entry
        elif cache:
            entries[cache] = FileEntry("folder", 0o755, 0, None)
    untouched = set()
    for path, entry in seeded.items():
        if not is_unchanged(path, now, touched):
            continue
        if entry.kind == "folder":
            # As an untouched path, a folder would stand for all that is in it.
            entries[path] = entry
        else:
            untouched.add(path)
    return Survey(entries, frozenset(untouched))


def is_unchanged(path: str, now: Listing, touched: Listing) -> bool:
    """Returns whether a path of the seed is as it was.

    A path that is not listed has been deleted if the nearest listed folder above it has changed.
    """
    if path in now:
        return path not in touched
    while path not in now and path != "/":
        path = path.rpartition("/")[0] or "/"
    return path not in touched


def contents_of(encoded: str) -> Iterator[tuple[str, bytes]]:
    """Yields the path and content of each file in one or more tar files, given in base64."""
    data = base64.b64decode(encoded)
    if not data:
        return
    total_bytes = 0
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:", ignore_zeros=True) as archive:
        for member in archive:
            if not (member.isfile() or member.islnk()):
                continue
            file = archive.extractfile(member)
            if file is None:
                continue
            total_bytes += file.seek(0, os.SEEK_END)
            if total_bytes > MAX_CONTENTS_BYTES:
                raise ValueError(f"the files are over {MAX_CONTENTS_BYTES >> 20}MiB")
            file.seek(0)
            yield posixpath.normpath(f"/{member.name}"), file.read()


def _enclosing_cache(path: str, watch: Watch) -> str:
    """Returns the cache folder that the path is or lies in, or an empty string."""
    for name in watch.caches:
        start = f"{path}/".find(f"/{name}/")
        if start >= 0:
            return path[: start + 1 + len(name)]
    return ""
