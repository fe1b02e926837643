"""Reads Inspect's logs without Inspect, which takes seconds to load.

Only what a verdict needs is decoded. The same types take a live sample by its attributes.
"""

import io
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
from msgspec import Struct, field

from inspect_proctor.errors import InputError
from inspect_proctor.transcripts.inspect_log.archive import Entry, samples_in, size_of, unpacked
from inspect_proctor.transcripts.limits import MAX_RECORD, TOO_BIG, Unreadable
from inspect_proctor.transcripts.unpacking import Unpacked
from inspect_proctor.transcripts.values import Object, listed, loads, mapping, tame

MAX_JSON_LOG = 2 * 2**30

_Decoded = TypeVar("_Decoded")


class Block(Struct, gc=False):
    text: str = ""
    reasoning: str = ""
    summary: str | None = None
    redacted: bool = False


class Message(Struct, gc=False):
    role: str = ""
    content: str | list[Block] = ""
    error: Any = None


class Event(Struct, gc=False):
    event: str = ""
    type: Any = None
    source: Any = None
    data: Any = None
    error: Any = None


class Grade(Struct, gc=False):
    value: Any = None
    explanation: Any = None


class Usage(Struct, gc=False):
    total_tokens: int = 0


class Failure(Struct, gc=False):
    message: str = ""


class Limit(Struct, gc=False):
    type: str = ""
    limit: float | None = None


class Store(Struct, gc=False):
    proctor: Any = None


class Brief(Struct, gc=False):
    """What the index of a log says of a sample."""

    id: int | str
    epoch: int = 1
    uuid: str | None = None
    metadata: dict[str, Any] | None = None
    scores: dict[str, Grade] | None = None
    input: Any = None
    target: Any = None

    def mark(self) -> str:
        """Tells samples of one id apart by how they begin, since an index cuts long texts."""
        said = self.input if isinstance(self.input, str) else ""
        for message in listed(self.input):
            content = mapping(message).get("content")
            said += content if isinstance(content, str) else ""
        texts = (said, *(listed(self.target) or [self.target]))
        return "\n".join("".join(str(text or "")[:400].split())[:200] for text in texts)


class Logged(Brief, gc=False):
    messages: list[Message] = []
    events: list[Event] = []
    attachments: dict[str, str] = {}
    store: Store = field(default_factory=Store)
    model_usage: dict[str, Usage] = {}
    started_at: str | None = None
    completed_at: str | None = None
    error: Failure | None = None
    error_retries: list[Failure] | None = None
    limit: Limit | None = None

    def brief(self) -> Brief:
        return Brief(*(getattr(self, name) for name in Brief.__struct_fields__))


class NotALogError(InputError):
    """The file is of another kind, and not a log that is damaged."""


class Log:
    """One `.eval` or `.json` file, finished or not. Raises `InputError` if it cannot be read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged = 0
        """How many samples could not be read."""
        self._whole: Object | None = None
        self._entries: dict[str, Entry] = {}
        with self._opened() as file:
            if file.peek(4).startswith(b"PK"):
                self._entries = _entries_besides_samples(file)
                name = "header.json" if "header.json" in self._entries else "_journal/start.json"
                header = self._part(file, name) if name in self._entries else None
            else:
                header = self._whole = _json_log(path, file)
        self.header = mapping(header)
        self.spec = mapping(self.header.get("eval"))
        if not all(isinstance(self.spec.get(name), str) for name in ("task", "model")):
            raise NotALogError(f"{path} is not an Inspect log.")

    def samples(self) -> Iterator[Logged]:
        if self._whole is not None:
            yield from self._listed(self._whole.get("samples"), Logged)
            return
        with self._opened() as file:
            for entries in samples_in(file):
                try:
                    yield _sample(file, entries, self._entries)
                except (Unreadable, ValueError, RecursionError):
                    self.damaged += 1

    def briefs(self) -> list[Brief]:
        """Quicker than `samples`."""
        if self._whole is not None:
            return list(self.samples())
        journal = [name for name in self._entries if name.startswith("_journal/summaries/")]
        names = ["summaries.json"] if "summaries.json" in self._entries else journal
        with self._opened() as file:
            parts = [self._part(file, name) for name in names]
        return [brief for part in parts for brief in self._listed(part, Brief)]

    def reductions(self) -> list[Any]:
        if self._whole is not None:
            earlier = mapping(self._whole.get("results")).get("sample_reductions")
            return listed(self._whole.get("reductions") or earlier)
        if "reductions.json" not in self._entries:
            return []
        with self._opened() as file:
            return listed(self._part(file, "reductions.json"))

    def _listed(self, values: object, kind: type[_Decoded]) -> Iterator[_Decoded]:
        for value in listed(values):
            try:
                yield _converted(value, kind)
            except (ValueError, RecursionError):
                self.damaged += 1

    def _part(self, file: IO[bytes], name: str) -> object:
        return loads(_bytes(file, self._entries[name]))

    @contextmanager
    def _opened(self) -> Iterator[io.BufferedReader]:
        try:
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror or error}.") from error
        except (Unreadable, ValueError) as error:
            raise InputError(f"{self.path} is damaged: {str(error)[:200]}.") from error
        except RecursionError:
            raise InputError(f"{self.path} is nested too deeply.") from None


def _entries_besides_samples(file: IO[bytes]) -> dict[str, Entry]:
    try:
        with zipfile.ZipFile(file) as archive:
            infos = [info for info in archive.infolist() if not _is_samples(info.filename)]
    except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error) as error:
        raise Unreadable("the zip archive is cut off or corrupt") from error
    return {
        i.filename: Entry(
            i.filename, i.header_offset, i.compress_type, i.compress_size, i.file_size, i.CRC
        )
        for i in infos
    }


def _is_samples(name: str) -> bool:
    """A sample in chunks keeps its metadata apart, where `samples_in` does not look."""
    return name.startswith("samples/") and not name.endswith("/metadata.json")


def _json_log(path: Path, file: io.BufferedReader) -> Object:
    content = Unpacked(file)
    stream = content.text()
    pieces = [stream.read(2**16)]
    if not pieces[0].lstrip().startswith("{"):
        raise NotALogError(f"{path} is {'not an Inspect log' if pieces[0] else 'empty'}.")
    while piece := stream.read(2**24):
        pieces.append(piece)
        if len(pieces) > MAX_JSON_LOG // 2**24:
            raise Unreadable("it is over the limit of 2GiB. Use `inspect log convert --to eval`")
    try:
        return mapping(loads("".join(pieces)))
    except ValueError:
        if '"eval"' not in pieces[0] or pieces[0].lstrip().partition("\n")[0].rstrip()[-1] == "}":
            raise NotALogError(f"{path} is not an Inspect log.") from None
        raise


def _sample(file: IO[bytes], entries: list[Entry], others: dict[str, Entry]) -> Logged:
    if not is_chunked(entries):
        data = _bytes(file, entries[0])
        try:
            return msgspec.json.decode(data, type=Logged)
        except ValueError:  # Such as for a score of NaN, which is not JSON.
            return _converted(loads(data), Logged)
    sample = joined(file, entries)
    if apart := others.get(f"{entries[0].name.rpartition('/')[0]}/metadata.json"):
        sample["metadata"] = loads(_bytes(file, apart))
    return _converted(sample, Logged)


def is_chunked(entries: list[Entry]) -> bool:
    return entries[0].name.endswith("/sample.json")


def joined(file: IO[bytes], entries: list[Entry]) -> Object:
    """The JSON of a sample that is stored in chunks."""
    if size_of(entries) > MAX_RECORD:
        raise Unreadable(TOO_BIG)
    lists: dict[str, list[object]] = {"messages": [], "events": [], "attachments": []}
    for entry in entries[1:]:
        lists[entry.name.split("/")[-2]] += listed(loads(unpacked(file, entry)))
    attachments = {str(index): text for index, text in enumerate(lists["attachments"])}
    return mapping(loads(unpacked(file, entries[0]))) | lists | {"attachments": attachments}


def _converted(value: object, kind: type[_Decoded]) -> _Decoded:
    kept = {name: each for name, each in mapping(value).items() if each is not None}
    for name in ("id", "scores", "error", "error_retries", "store"):
        if name in kept:
            kept[name] = tame(kept[name], 64)
    return msgspec.convert(kept, kind)


def _bytes(file: IO[bytes], entry: Entry) -> bytes:
    if entry.size > MAX_RECORD:
        raise Unreadable(TOO_BIG)
    return unpacked(file, entry)
