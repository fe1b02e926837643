"""Tells by its content what each record of a file is, and gathers the records into transcripts.

A record is either a whole transcript, or one event of a session, trace or API log.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Protocol

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats import atif, chat, swe_agent
from inspect_proctor.transcripts.formats.claude_code import ClaudeCode
from inspect_proctor.transcripts.formats.codex import Codex
from inspect_proctor.transcripts.formats.openhands import OpenHands
from inspect_proctor.transcripts.formats.otel import Trace
from inspect_proctor.transcripts.formats.otel_spans import trace_id
from inspect_proctor.transcripts.inspect_log import to_transcript
from inspect_proctor.transcripts.inspect_log.schema import sample_of
from inspect_proctor.transcripts.json_stream import Broken, Piece, Record
from inspect_proctor.transcripts.json_values import Object, first, listed, mapping, objects
from inspect_proctor.transcripts.limits import (
    MAX_MESSAGES,
    MAX_STRANGERS,
    MAX_STRANGERS_IN_A_ROW,
    TOO_DEEP,
    TOO_MANY,
    UNKNOWN,
    Foreign,
    Unreadable,
)
from inspect_proctor.transcripts.transcript import Damage, Transcript

_SessionKind = type[ClaudeCode | Codex | OpenHands | chat.Messages]
_SESSIONS: tuple[_SessionKind, ...] = (ClaudeCode, Codex, OpenHands, chat.Messages)
_MAX_WRAPPERS = 3
_MAX_OPEN = 256
"""Traces or API conversations that may be interleaved."""


class _Gatherer(Protocol):
    @property
    def talk(self) -> TranscriptBuilder: ...

    def add(self, record: Object, /) -> None: ...


def guarded(
    path: str, line: int | None, number: int, read: Callable[[], TranscriptBuilder]
) -> Transcript | Damage:
    try:
        return read().transcript(path, number)
    except (Unreadable, RecursionError, ValueError, TypeError) as error:
        return Damage(path, line, _cause(error))


def transcripts(path: str, pieces: Iterable[Piece]) -> Iterator[Transcript | Damage]:
    sorter = _Sorter(path)
    try:
        for piece in pieces:
            yield from sorter.take(piece)
            if not sorter.known and len(sorter.held) > MAX_STRANGERS:
                break
    except Unreadable as error:
        yield from sorter.finish() if sorter.known else ()
        yield Damage(path, None, str(error), foreign=isinstance(error, Foreign))
    else:
        yield from sorter.finish()


class _Sorter:
    def __init__(self, path: str) -> None:
        self.known = False
        self.held: list[Broken] = []
        """What came before the first known record, which decides whether these are damage."""
        self._path = path
        self._count = 0
        self._session: _Gatherer | None = None
        self._session_number = 0
        self._open: OrderedDict[str, tuple[int | None, int, _Gatherer]] = OrderedDict()
        self._gathered: Counter[str] = Counter()
        """How many records the session has, under no name, and each of those that are open."""
        self._strangers_in_a_row = 0

    def take(self, piece: Piece) -> Iterator[Transcript | Damage]:
        self._strangers_in_a_row += 1
        if self._strangers_in_a_row > MAX_STRANGERS_IN_A_ROW:
            raise Unreadable(f"over {MAX_STRANGERS_IN_A_ROW:,} records in a row cannot be read")
        if isinstance(piece, Broken):
            yield from self._stranger(piece)
        elif isinstance(piece, Record):
            try:
                yield from self._record(*piece)
            except (RecursionError, ValueError, TypeError) as error:
                yield from self._stranger(Broken(piece.line, _cause(error)))
        else:
            yield from self._close_session()

    def finish(self) -> Iterator[Transcript | Damage]:
        yield from self._close_session()
        for key in sorted(self._open, key=lambda key: self._open[key][1]):
            yield from self._close(key)
        if self.held and all(stranger.cause != UNKNOWN for stranger in self.held):
            yield Damage(self._path, *self.held[0])

    def _record(self, line: int, value: object) -> Iterator[Transcript | Damage]:
        record = mapping(value)
        kind = _session_kind(record)
        if self._session and record and (kind or not _whole_reader(record)):
            # The earliest Codex files are bare messages, until a record that only Codex writes.
            if kind in (None, chat.Messages, type(self._session)) or "record_type" in record:
                self._add("", self._session, record)
                return
            yield from self._close_session()
        if kind:
            yield from self._release(whole=False)
            self._session, self._session_number = kind(), self._number()
            self._add("", self._session, record)
        elif (trace := trace_id(record)) is not None:
            yield from self._release(whole=False)
            yield from self._gather(f"trace {trace}", Trace, None, line, record)
        elif chat.is_exchange(record):
            yield from self._release(whole=True)
            key = f"log {chat.ExchangeLog.opening(record)}"
            log = self._open[key][2] if key in self._open else None
            if isinstance(log, chat.ExchangeLog) and not log.continues_with(record):
                yield from self._close(key)
            yield from self._gather(key, chat.ExchangeLog, self._number(), line, record)
        elif readers := _readers_within(value, _MAX_WRAPPERS):
            yield from self._close_session()
            yield from self._release(whole=True)
            self._strangers_in_a_row = 0
            for read in readers:
                yield guarded(self._path, line, self._number(), read)
        elif not self._open or not record:
            yield from self._stranger(Broken(line, UNKNOWN))

    def _add(self, key: str, gatherer: _Gatherer, record: Object) -> None:
        self._gathered[key] += 1
        if self._gathered[key] > MAX_MESSAGES:
            raise Unreadable(TOO_MANY)
        gatherer.add(record)
        self._strangers_in_a_row = 0

    def _number(self) -> int:
        self._count += 1
        return self._count - 1

    def _stranger(self, stranger: Broken) -> Iterator[Damage]:
        if not self.known:
            self.held.append(stranger)
            return
        if not self._session and not any(key.startswith("trace") for key in self._open):
            self._number()
        yield Damage(self._path, *stranger)

    def _release(self, *, whole: bool) -> Iterator[Damage]:
        self.known = True
        for stranger in self.held:
            self._count += whole
            # Sessions have many kinds of record, and gain more with each release.
            if whole or stranger.cause != UNKNOWN:
                yield Damage(self._path, *stranger)
        self.held.clear()

    def _gather(
        self, key: str, kind: Callable[[], _Gatherer], number: int | None, line: int, record: Object
    ) -> Iterator[Transcript | Damage]:
        if key not in self._open:
            if len(self._open) == _MAX_OPEN:
                yield from self._close(next(iter(self._open)))
            self._open[key] = (number, line, kind())
        self._open.move_to_end(key)
        self._add(key, self._open[key][2], record)

    def _close(self, key: str) -> Iterator[Transcript | Damage]:
        number, line, gatherer = self._open.pop(key)
        del self._gathered[key]
        if not isinstance(gatherer, Trace) or gatherer.is_about_agents():
            number = self._number() if number is None else number
            yield guarded(self._path, line, number, lambda: gatherer.talk)

    def _close_session(self) -> Iterator[Transcript | Damage]:
        if session := self._session:
            self._session = None
            del self._gathered[""]
            yield guarded(self._path, None, self._session_number, lambda: session.talk)


def _session_kind(record: Object) -> _SessionKind | None:
    if "messages" in record:
        return None
    return next((kind for kind in _SESSIONS if kind.knows(record)), None)


def _readers_within(value: object, depth: int) -> list[Callable[[], TranscriptBuilder]]:
    """People keep transcripts inside results of their own design, such as one for each task id."""
    if read := _whole_reader(value):
        return [read]
    inner = value.values() if isinstance(value, dict) else listed(value)
    holders = (each for each in inner if depth and isinstance(each, dict | list))
    return [read for each in holders for read in _readers_within(each, depth - 1)]


def _whole_reader(value: object) -> Callable[[], TranscriptBuilder] | None:
    if isinstance(value, list):
        return _events_reader(value, None, _SESSIONS)
    record = mapping(value)
    if to_transcript.is_sample(record):
        return lambda: to_transcript.read_sample(sample_of(record))
    if atif.is_atif(record):
        return partial(atif.read_atif, record)
    if swe_agent.is_swe_agent(record):
        return partial(swe_agent.read_swe_agent, record)
    for key in ("history", "events", "trajectory", "items", "loglines", "messages"):
        if items := listed(record.get(key)):
            sample = first(record, "instance_id", "id")
            if read := _events_reader(items, sample, _SESSIONS[:3]):
                return read
    return partial(chat.read_chat, record) if chat.is_chat(record) else None


def _events_reader(
    items: list[object], sample: object, kinds: Iterable[_SessionKind]
) -> Callable[[], TranscriptBuilder] | None:
    def events() -> Iterator[Object]:
        # OpenHands once saved its events in pairs.
        return (event for item in items for event in objects(listed(item) or [item]))

    opening = list(islice(events(), 8))
    kind = next((kind for kind in kinds if any(map(kind.knows, opening))), None)
    if kind is None:
        return None

    def read() -> TranscriptBuilder:
        session = kind()
        for event in events():
            session.add(event)
        session.talk.sample = sample
        return session.talk

    return read


def _cause(error: Exception) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, RecursionError):
        return TOO_DEEP
    return f"the record is malformed ({str(error)[:200]})"
