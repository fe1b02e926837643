"""Reads the entries and samples of an `.eval` log, within the size limits.

The file is a zip archive of JSON. A sample is either one entry, or a folder in which its messages,
events and attachments are stored in chunks.
"""

import io
import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from inspect_proctor.files.compression import ZIP_ERRORS, open_zip_entry, zipfile
from inspect_proctor.transcripts.inspect_log.schema import (
    LoggedSample,
    Sample,
    convert_leniently,
    decode_logged_sample,
    decode_sample,
    sample_of,
)
from inspect_proctor.transcripts.json_values import JsonObject, as_list, as_object, loads
from inspect_proctor.transcripts.limits import (
    FREE_EXPANSION_BYTES,
    MAX_ARCHIVE_RATIO,
    MAX_RECORD_BYTES,
    TOO_BIG,
    UnreadableError,
)

_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
_CHUNK_ENTRY = re.compile(
    r"(?P<sample>samples/.*_epoch_\d+)/"
    r"(?:sample|(?:messages|events|attachments)/(?P<start>\d{1,12}))\.json",
    re.DOTALL,
)
_SAMPLE_ENTRY = re.compile(r"samples/.*_epoch_\d+\.json", re.DOTALL)


def is_archive(file: io.BufferedReader) -> bool:
    """Returns whether the file begins as a zip archive does, without moving on in it."""
    return file.peek(2).startswith(b"PK")


def sample_name(id: object, epoch: object) -> str:
    """Returns the name that an archive lists a sample under."""
    return f"samples/{id}_epoch_{epoch}"


class Archive:
    """Holds the index of an `.eval` file, and reads from it. It raises `UnreadableError`."""

    def __init__(self, file: IO[bytes], stored_size: int | None = None) -> None:
        """`stored_size` is the size of the file as it was found, if that was compressed again."""
        self._length = file.seek(0, os.SEEK_END)
        self._stored_size = stored_size or self._length
        try:
            self._zip = zipfile.ZipFile(file)
        except ZIP_ERRORS as error:
            raise UnreadableError("the zip archive is cut off or corrupt") from error
        # A sample that was run again is written again under the same name, and the last counts.
        self.entries = {entry.filename: entry for entry in self._zip.infolist()}

    @classmethod
    def at(cls, path: Path) -> "Archive":
        """Reads the index of a file, which need not be closed afterwards."""
        return cls(io.BufferedReader(_OpenedForEachRead(path)))

    @cached_property
    def samples(self) -> dict[str, list[zipfile.ZipInfo]]:
        """Maps each sample's name to its entries, in the order of the archive."""
        samples: dict[str, list[zipfile.ZipInfo]] = defaultdict(list)
        for name, entry in self.entries.items():
            if _SAMPLE_ENTRY.fullmatch(name):
                samples[name.removesuffix(".json")].append(entry)
            elif chunk := _CHUNK_ENTRY.fullmatch(name):
                samples[chunk["sample"]].append(entry)
        all_entries = []
        for entries in samples.values():
            if len(entries) > 1:
                entries.sort(key=_chunk_start)
            all_entries += entries
        self._check_expansion(all_entries)
        return dict(samples)

    def size_of(self, sample: str) -> int:
        """Returns the unpacked size of a sample."""
        return sum(entry.file_size for entry in self.samples[sample])

    def read(self, name: str) -> bytes:
        """Returns the content of the entry with this name."""
        entry = self.entries[name]
        if entry.file_size > MAX_RECORD_BYTES:
            raise UnreadableError(TOO_BIG)
        if entry.compress_type not in _COMPRESSION_METHODS:
            method = entry.compress_type
            raise UnreadableError(f"its compression method, number {method}, is not supported")
        try:
            with open_zip_entry(self._zip, entry) as stream:
                data = stream.read(entry.file_size + 1)
        except ZIP_ERRORS as error:
            raise UnreadableError("its compressed data is corrupt") from error
        if len(data) != entry.file_size:
            raise UnreadableError("its compressed data is corrupt")
        return data

    def load_sample(self, sample: str) -> Sample:
        """Decodes what a transcript needs of a sample."""
        if f"{sample}.json" in self.entries:
            return decode_sample(self.read(f"{sample}.json"))
        return sample_of(self._join_chunks(sample))

    def load_logged_sample(self, sample: str) -> LoggedSample:
        """Decodes what a result needs of a sample."""
        if f"{sample}.json" in self.entries:
            return decode_logged_sample(self.read(f"{sample}.json"))
        fields = self._join_chunks(sample)
        fields["messages"] = as_object(fields["events_data"])["messages"]
        if f"{sample}/metadata.json" in self.entries:
            fields["metadata"] = loads(self.read(f"{sample}/metadata.json"))
        return convert_leniently(fields, LoggedSample)

    def _join_chunks(self, sample: str) -> JsonObject:
        """Returns the JSON of a sample that is stored in chunks."""
        if f"{sample}/sample.json" not in self.entries:
            raise UnreadableError("a part of it is missing")
        if self.size_of(sample) > MAX_RECORD_BYTES:
            raise UnreadableError(TOO_BIG)
        # The first entry is the sample's own, and the chunks follow in order.
        lists: dict[str, list[object]] = {"messages": [], "events": [], "attachments": []}
        for chunk in self.samples[sample][1:]:
            kind = chunk.filename.split("/")[-2]
            lists[kind] += as_list(loads(self.read(chunk.filename)))
        return as_object(loads(self.read(f"{sample}/sample.json"))) | {
            "events": lists["events"],
            "events_data": {"messages": lists["messages"]},
            "attachments": {str(index): text for index, text in enumerate(lists["attachments"])},
        }

    def _check_expansion(self, entries: list[zipfile.ZipInfo]) -> None:
        """Refuses a zip bomb, going by the sizes in the index. `read` holds entries to those."""
        packed = sum(min(entry.compress_size, self._length) for entry in entries)
        if packed > 2 * self._length:
            raise UnreadableError("the zip archive is corrupt: its entries overlap")
        # An entry that is too large by itself is refused alone, when it is read.
        unpacked = sum(entry.file_size for entry in entries if entry.file_size <= MAX_RECORD_BYTES)
        if unpacked > max(FREE_EXPANSION_BYTES, MAX_ARCHIVE_RATIO * self._stored_size):
            raise UnreadableError(f"it expands to over {MAX_ARCHIVE_RATIO:,} times its size")


def _chunk_start(entry: zipfile.ZipInfo) -> int:
    """Returns the index of a chunk's first item, or -1 for the sample's own entry."""
    chunk = _CHUNK_ENTRY.fullmatch(entry.filename)
    if chunk and chunk["start"]:
        return int(chunk["start"])
    return -1


class _OpenedForEachRead(io.RawIOBase):
    """Reads a file without holding a descriptor between reads.

    A run can have more logs than a process may open, and forked workers must not share a position.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._length = path.stat().st_size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._length}
        if origins[whence] + offset < 0:
            raise OSError("the position is before the start of the file")
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        with open(self._path, "rb", buffering=0) as file:
            file.seek(self._position)
            count = file.readinto(buffer)
        self._position += count
        return count
