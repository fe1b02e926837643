"""Groups the JSON records of one file into transcripts, and numbers them.

A record is either a whole transcript, or one event of a session, a trace or a log of API calls.
Sessions follow one another. Traces and API conversations may be interleaved, so several are open.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from inspect_proctor.transcripts.detect_format import (
    Session,
    describe_read_error,
    reader_for,
    readers_within,
    run_reader,
    session_format_of,
)
from inspect_proctor.transcripts.formats.chat import (
    ApiConversation,
    ChatSession,
    first_user_text,
    is_api_call,
)
from inspect_proctor.transcripts.formats.otel import Trace
from inspect_proctor.transcripts.formats.otel_spans import trace_id_of
from inspect_proctor.transcripts.json_stream import StreamItem
from inspect_proctor.transcripts.json_values import JsonObject, as_object
from inspect_proctor.transcripts.json_window import BrokenRecord, Record
from inspect_proctor.transcripts.limits import (
    MAX_MESSAGES,
    MAX_UNREADABLE_RECORDS,
    MAX_UNREADABLE_RECORDS_IN_A_ROW,
    TOO_MANY_MESSAGES,
    UNKNOWN_FORMAT,
    NotATranscriptError,
    UnreadableError,
)
from inspect_proctor.transcripts.transcript import Damage, Transcript

_MAX_INTERLEAVED = 256


def group_records(path: str, items: Iterable[StreamItem]) -> Iterator[Transcript | Damage]:
    """Yields each transcript as soon as it is complete, and each unreadable record as damage."""
    grouper = _RecordGrouper(path)
    try:
        for item in items:
            yield from grouper.take(item)
            if grouper.has_given_up():
                break
    except UnreadableError as error:
        if grouper.has_recognised_a_record:
            yield from grouper.finish()
        yield Damage(
            path, None, str(error), is_other_kind_of_file=isinstance(error, NotATranscriptError)
        )
    else:
        yield from grouper.finish()


class _Key(Struct, frozen=True):
    """Tells interleaved transcripts apart, by a trace's id or a conversation's first prompt."""

    kind: Literal["trace", "conversation"]
    name: str


class _OpenTranscript(Struct):
    """Holds a transcript to which later records may still belong."""

    collector: Session | Trace | ApiConversation
    number: int | None
    """A trace is numbered only when it closes, since it may turn out to be about no agent."""
    first_line: int | None
    record_count: int = 0


class _Skipped(Struct, frozen=True):
    """Describes a record that is either broken, or sound JSON in no known format."""

    damage: Damage
    is_broken: bool


class _RecordGrouper:
    """Keeps the open transcripts of one file. Its methods yield whatever a step completes."""

    def __init__(self, path: str) -> None:
        self.has_recognised_a_record = False
        self._path = path
        self._next_number = 0
        self._session: _OpenTranscript | None = None
        self._interleaved: OrderedDict[_Key, _OpenTranscript] = OrderedDict()
        """The transcript that has gone longest without a record comes first."""
        self._skipped_at_start: list[_Skipped] = []
        """These wait for the first recognised record, which decides whether they are damage."""
        self._unreadable_in_a_row = 0

    def has_given_up(self) -> bool:
        """Returns whether so much was skipped at the file's start that it holds no transcript."""
        return len(self._skipped_at_start) > MAX_UNREADABLE_RECORDS

    def take(self, item: StreamItem) -> Iterator[Transcript | Damage]:
        # The count goes back to zero if the item turns out to be readable.
        self._unreadable_in_a_row += 1
        if self._unreadable_in_a_row > MAX_UNREADABLE_RECORDS_IN_A_ROW:
            limit = MAX_UNREADABLE_RECORDS_IN_A_ROW
            raise UnreadableError(f"over {limit:,} records in a row cannot be read")
        if isinstance(item, BrokenRecord):
            yield from self._skip(item.line, item.cause, is_broken=True)
        elif isinstance(item, Record):
            try:
                yield from self._take_record(item.line, item.value)
            except (RecursionError, ValueError, TypeError) as error:
                yield from self._skip(item.line, describe_read_error(error), is_broken=True)
        else:
            yield from self._close_session()

    def finish(self) -> Iterator[Transcript | Damage]:
        """Closes every open transcript, at the end of the file."""
        yield from self._close_session()
        interleaved = self._interleaved
        for key in sorted(interleaved, key=lambda key: interleaved[key].first_line or 0):
            yield from self._close(interleaved.pop(key))
        # Sound JSON of an unknown kind shows that the file is something else, and not damaged.
        skipped = self._skipped_at_start
        if skipped and all(record.is_broken for record in skipped):
            yield skipped[0].damage

    def _take_record(self, line: int, value: object) -> Iterator[Transcript | Damage]:
        record = as_object(value)
        session_format = session_format_of(record)
        if self._session and record and (session_format or not reader_for(record)):
            # The earliest Codex files are bare messages, until a record that only Codex writes.
            same_formats = (None, ChatSession, type(self._session.collector))
            if session_format in same_formats or "record_type" in record:
                self._add(self._session, record)
                return
            yield from self._close_session()
        if session_format:
            yield from self._report_skipped_at_start(as_transcripts=False)
            self._session = _OpenTranscript(session_format(), self._take_number(), None)
            self._add(self._session, record)
            return
        trace_id = trace_id_of(record)
        if trace_id is not None:
            yield from self._report_skipped_at_start(as_transcripts=False)
            yield from self._add_interleaved(_Key("trace", trace_id), Trace, None, line, record)
        elif is_api_call(record):
            yield from self._take_api_call(line, record)
        else:
            yield from self._take_whole_transcripts(line, value)

    def _take_api_call(self, line: int, record: JsonObject) -> Iterator[Transcript | Damage]:
        yield from self._report_skipped_at_start(as_transcripts=True)
        key = _Key("conversation", first_user_text(record))
        if key in self._interleaved:
            conversation = self._interleaved[key].collector
            if isinstance(conversation, ApiConversation) and not conversation.continues(record):
                yield from self._close(self._interleaved.pop(key))
        yield from self._add_interleaved(key, ApiConversation, self._take_number(), line, record)

    def _take_whole_transcripts(self, line: int, value: object) -> Iterator[Transcript | Damage]:
        readers = readers_within(value)
        if readers:
            yield from self._close_session()
            yield from self._report_skipped_at_start(as_transcripts=True)
            self._unreadable_in_a_row = 0
            for reader in readers:
                yield run_reader(self._path, line, self._take_number(), reader)
        elif not self._interleaved or not as_object(value):
            yield from self._skip(line, UNKNOWN_FORMAT, is_broken=False)

    def _add_interleaved(
        self,
        key: _Key,
        new_collector: Callable[[], Trace | ApiConversation],
        number: int | None,
        line: int,
        record: JsonObject,
    ) -> Iterator[Transcript | Damage]:
        """Adds a record to the transcript with this key, which it opens if there is none."""
        if key not in self._interleaved:
            if len(self._interleaved) == _MAX_INTERLEAVED:
                _, oldest = self._interleaved.popitem(last=False)
                yield from self._close(oldest)
            self._interleaved[key] = _OpenTranscript(new_collector(), number, line)
        self._interleaved.move_to_end(key)
        self._add(self._interleaved[key], record)

    def _add(self, transcript: _OpenTranscript, record: JsonObject) -> None:
        transcript.record_count += 1
        if transcript.record_count > MAX_MESSAGES:
            raise UnreadableError(TOO_MANY_MESSAGES)
        transcript.collector.add(record)
        self._unreadable_in_a_row = 0

    def _close_session(self) -> Iterator[Transcript | Damage]:
        session, self._session = self._session, None
        if session:
            yield from self._close(session)

    def _close(self, transcript: _OpenTranscript) -> Iterator[Transcript | Damage]:
        collector, number = transcript.collector, transcript.number
        if isinstance(collector, Trace) and not collector.is_about_agents():
            return
        if number is None:
            number = self._take_number()
        reader = collector.read if isinstance(collector, Trace) else lambda: collector.builder
        yield run_reader(self._path, transcript.first_line, number, reader)

    def _skip(self, line: int, cause: str, *, is_broken: bool) -> Iterator[Damage]:
        damage = Damage(self._path, line, cause)
        if not self.has_recognised_a_record:
            self._skipped_at_start.append(_Skipped(damage, is_broken))
            return
        # Inside a session or a trace, it was one event. Elsewhere it was a numbered transcript.
        if not self._session and not any(key.kind == "trace" for key in self._interleaved):
            self._take_number()
        yield damage

    def _report_skipped_at_start(self, *, as_transcripts: bool) -> Iterator[Damage]:
        """Yields the damage that came before the first recognised record.

        `as_transcripts` says that records in this file are numbered, and are not just events.
        """
        self.has_recognised_a_record = True
        for skipped in self._skipped_at_start:
            if as_transcripts:
                self._take_number()
            # Sessions have many kinds of event, and gain more with each release.
            if as_transcripts or skipped.is_broken:
                yield skipped.damage
        self._skipped_at_start.clear()

    def _take_number(self) -> int:
        number = self._next_number
        self._next_number += 1
        return number
