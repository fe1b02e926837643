"""Inspect's .eval files: a zip of JSON, with one entry or one folder for each sample.

Entries are unpacked here because `zipfile` reads zstd only from Python 3.14, and so that a worker
can be handed a few samples without reading the index again.
"""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterable
from functools import lru_cache
from threading import get_ident
from typing import IO, NamedTuple

import zstandard

from inspect_proctor.transcripts.inspect_log.schema import Sample, decode_sample, sample_of
from inspect_proctor.transcripts.limits import (
    FREE_EXPANSION,
    MAX_ARCHIVE_RATIO,
    MAX_RECORD,
    TOO_BIG,
    Unreadable,
)
from inspect_proctor.transcripts.values import listed, loads, mapping

_ZSTD = 93
_CHUNK = re.compile(
    r"(samples/.*_epoch_\d+)/(?:sample|(?:messages|events|attachments)/(\d{1,12}))\.json", re.DOTALL
)
_WHOLE = re.compile(r"samples/.*_epoch_\d+\.json", re.DOTALL)


class Entry(NamedTuple):
    name: str
    offset: int
    method: int
    packed: int
    size: int
    checksum: int


def samples_in(file: IO[bytes], stored: int | None = None) -> list[list[Entry]]:
    """The entries of each sample, in the order of the archive.

    `stored` is its size as it was found, if that was compressed once more.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            # A sample that was run again is written again under the same name.
            latest = {info.filename: info for info in archive.infolist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error, OSError) as error:
        raise Unreadable("the zip archive is cut off or corrupt") from error
    samples: dict[str, list[tuple[int, Entry]]] = {}
    length = file.seek(0, 2)
    total = packed = 0
    for name, info in latest.items():
        chunk = _CHUNK.fullmatch(name)
        if chunk or _WHOLE.fullmatch(name):
            sizes = (info.compress_size, info.file_size)
            entry = Entry(name, info.header_offset, info.compress_type, *sizes, info.CRC)
            start = int(chunk[2] or -1) if chunk else 0
            samples.setdefault(chunk[1] if chunk else name, []).append((start, entry))
            total += entry.size if entry.size <= MAX_RECORD else 0
            packed += min(entry.packed, length)
    if packed > 2 * length:
        raise Unreadable("the zip archive is corrupt: its entries overlap")
    if total > max(FREE_EXPANSION, MAX_ARCHIVE_RATIO * (stored or length)):
        raise Unreadable(f"it expands to over {MAX_ARCHIVE_RATIO:,} times its size")
    return [[entry for _, entry in sorted(entries)] for entries in samples.values()]


def size_of(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)


def load_sample(file: IO[bytes], entries: list[Entry]) -> Sample:
    if size_of(entries) > MAX_RECORD:
        raise Unreadable(TOO_BIG)
    if not _CHUNK.fullmatch(entries[0].name):
        return decode_sample(unpacked(file, entries[0]))
    sample = mapping(loads(unpacked(file, entries[0])))
    lists: dict[str, list[object]] = {"messages": [], "events": [], "attachments": []}
    for entry in entries[1:]:
        lists[entry.name.split("/")[-2]] += listed(loads(unpacked(file, entry)))
    sample |= {
        "events": lists["events"],
        "events_data": {"messages": lists["messages"]},
        "attachments": {str(index): text for index, text in enumerate(lists["attachments"])},
    }
    return sample_of(sample)


@lru_cache(maxsize=8)
def _decompressor(thread: int) -> zstandard.ZstdDecompressor:
    """Its buffers are costly to set up, and cannot be shared between threads."""
    return zstandard.ZstdDecompressor()


def unpacked(file: IO[bytes], entry: Entry) -> bytes:
    try:
        file.seek(entry.offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        data = file.read(min(entry.packed, MAX_RECORD))
        if entry.method == zipfile.ZIP_DEFLATED:
            data = zlib.decompressobj(-15).decompress(data, entry.size + 1)
        elif entry.method == _ZSTD:
            reader = _decompressor(get_ident()).stream_reader(data, read_across_frames=True)
            data = reader.read(entry.size + 1)
        elif entry.method != zipfile.ZIP_STORED:
            raise Unreadable(f"its compression method, number {entry.method}, is not supported")
    except (struct.error, zlib.error, zstandard.ZstdError, OSError, OverflowError) as error:
        raise Unreadable("its compressed data is corrupt") from error
    if len(data) != entry.size or zlib.crc32(data) != entry.checksum:
        raise Unreadable("its compressed data is corrupt")
    return data
