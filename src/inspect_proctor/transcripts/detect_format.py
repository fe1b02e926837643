"""Recognises the format of a JSON record by its content, and picks the reader for it.

To add a format, write its reader in `formats/`, and add one line to a table below: to
`DOCUMENT_FORMATS` if one record holds a whole transcript, and to `SESSION_FORMATS` if each record
is one event. Plain chat messages are tried last, since most other formats contain some.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Protocol

from msgspec import Struct

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.atif import is_atif, read_atif
from inspect_proctor.transcripts.formats.chat import ChatSession, is_chat, read_chat
from inspect_proctor.transcripts.formats.claude_code import ClaudeCodeSession
from inspect_proctor.transcripts.formats.codex import CodexSession
from inspect_proctor.transcripts.formats.inspect_json import is_inspect_sample, read_inspect_sample
from inspect_proctor.transcripts.formats.openhands import OpenHandsSession
from inspect_proctor.transcripts.formats.swe_agent import is_swe_agent, read_swe_agent
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_list,
    as_object,
    first_set,
    objects_in,
)
from inspect_proctor.transcripts.limits import TOO_DEEP, UnreadableError
from inspect_proctor.transcripts.transcript import Damage, Transcript

Reader = Callable[[], TranscriptBuilder]
"""A reader is bound to the JSON of one transcript, and reads it when it is called."""


class DocumentFormat(Struct, frozen=True):
    """Describes a format in which one JSON object holds a whole transcript."""

    recognises: Callable[[JsonObject], bool]
    read: Callable[[JsonObject], TranscriptBuilder]


class Session(Protocol):
    """Reads one transcript in a format that has a JSON object for each event."""

    builder: TranscriptBuilder

    @staticmethod
    def recognises(record: JsonObject, /) -> bool:
        """Returns whether the record shows a file to be in this format."""

    def add(self, record: JsonObject, /) -> None:
        """Reads the next record, which may be of a kind that `recognises` does not know."""


# In each table, the first format that recognises a record wins.
DOCUMENT_FORMATS = (
    DocumentFormat(is_inspect_sample, read_inspect_sample),
    DocumentFormat(is_atif, read_atif),
    DocumentFormat(is_swe_agent, read_swe_agent),
)
SESSION_FORMATS: tuple[type[Session], ...] = (
    ClaudeCodeSession,
    CodexSession,
    OpenHandsSession,
)

_SESSION_FORMATS_THEN_CHAT: tuple[type[Session], ...] = (*SESSION_FORMATS, ChatSession)
_EVENT_LIST_KEYS = ("history", "events", "trajectory", "items", "loglines", "messages")
_EVENTS_TO_RECOGNISE_BY = 8
_MAX_WRAPPER_DEPTH = 3


def session_format_of(record: JsonObject) -> type[Session] | None:
    """Returns the format of which this record is one event, if there is one."""
    if "messages" in record:
        return None
    for session_format in _SESSION_FORMATS_THEN_CHAT:
        if session_format.recognises(record):
            return session_format
    return None


def reader_for(value: object) -> Reader | None:
    """Returns a reader if the value is one whole transcript."""
    if isinstance(value, list):
        return _event_list_reader(value, None, _SESSION_FORMATS_THEN_CHAT)
    record = as_object(value)
    for document_format in DOCUMENT_FORMATS:
        if document_format.recognises(record):
            return partial(document_format.read, record)
    for key in _EVENT_LIST_KEYS:
        events = as_list(record.get(key))
        if events:
            sample = first_set(record, "instance_id", "id")
            reader = _event_list_reader(events, sample, SESSION_FORMATS)
            if reader:
                return reader
    if is_chat(record):
        return partial(read_chat, record)
    return None


def readers_within(value: object, depth: int = _MAX_WRAPPER_DEPTH) -> list[Reader]:
    """Returns a reader for the value, or else one for each transcript that is nested in it.

    People keep transcripts inside results of their own design, such as one for each task id.
    """
    reader = reader_for(value)
    if reader:
        return [reader]
    if depth == 0:
        return []
    readers = []
    children = value.values() if isinstance(value, dict) else as_list(value)
    for child in children:
        if isinstance(child, dict | list):
            readers += readers_within(child, depth - 1)
    return readers


def run_reader(path: str, line: int | None, number: int, reader: Reader) -> Transcript | Damage:
    """Runs a reader, and returns its transcript, or the damage if its record is malformed."""
    try:
        return reader().build(path, number)
    except (UnreadableError, RecursionError, ValueError, TypeError) as error:
        return Damage(path, line, describe_read_error(error))


def describe_read_error(error: Exception) -> str:
    """Returns the cause to report for an error that a format's reader raised."""
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(error, RecursionError):
        return TOO_DEEP
    return f"the record is malformed ({str(error)[:200]})"


def _event_list_reader(
    items: list[object], sample: object, formats: Iterable[type[Session]]
) -> Reader | None:
    """Returns a reader if the list begins like the events of one of these formats."""
    first_events = list(islice(_events_in(items), _EVENTS_TO_RECOGNISE_BY))
    for session_format in formats:
        if any(map(session_format.recognises, first_events)):
            return partial(_read_event_list, session_format, items, sample)
    return None


def _read_event_list(
    session_format: type[Session], items: list[object], sample: object
) -> TranscriptBuilder:
    session = session_format()
    for event in _events_in(items):
        session.add(event)
    session.builder.sample = sample
    return session.builder


def _events_in(items: list[object]) -> Iterator[JsonObject]:
    for item in items:
        if isinstance(item, dict):
            yield item
        else:
            # OpenHands once saved its events in pairs.
            yield from objects_in(item)
