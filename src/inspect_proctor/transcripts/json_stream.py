"""Splits JSON text into records, holding one at a time, and goes on after one that is broken.

The text may be JSON Lines, an array, or objects one after another. An object that only wraps a
collection, such as an Inspect log and its `samples`, gives the collection's members as records.
"""

import re
from collections.abc import Generator, Iterator
from typing import IO

from inspect_proctor.transcripts.json_values import JsonObject, loads, objects_in
from inspect_proctor.transcripts.json_window import (
    BLANKS,
    CUT_OFF,
    BrokenRecord,
    JsonWindow,
    Record,
    describe_json_error,
)
from inspect_proctor.transcripts.limits import (
    MAX_MESSAGES,
    MAX_UNREADABLE_RECORDS,
    UNKNOWN_FORMAT,
    NotATranscriptError,
    UnreadableError,
)

_MAX_COLLECTION_DEPTH = 8
_LINES_TO_RECOGNISE_BY = 200
_JSON_START = re.compile(rf"[{BLANKS}\[]*+(?:\{{\s*+[\"}}]|\]|$)")
_FIRST_KEY = re.compile(r'\{\s{0,80}"[^"\n]{0,80}"')
_NEXT_DOCUMENT = re.compile(r"\n(?=[{\[])")
_COLLECTION_KEYS = (
    "samples",
    "data",
    "transcripts",
    "trajectories",
    "traces",
    "resourceSpans",
    "batches",
    "scopeSpans",
    "instrumentationLibrarySpans",
    "spans",
    "resourceLogs",
    "scopeLogs",
    "logRecords",
)
_CONTENT_KEYS = ("messages", "steps", "history", "trajectory", "role", "type")
"""An object with one of these keys is a record itself, even if it also holds a collection."""


class EndOfArray:
    """Marks the end of an outer array. Events on its two sides belong to different transcripts."""


StreamItem = Record | BrokenRecord | EndOfArray


def read_records(stream: IO[str]) -> Iterator[StreamItem]:
    """Yields the records in the text. Raises `UnreadableError` for no JSON, or past a limit."""
    window = JsonWindow(stream)
    if not window.text:
        raise NotATranscriptError("the file is empty")
    if _is_json_lines(window.text):
        yield from _read_lines(window)
    elif _JSON_START.match(window.text):
        yield from _read_documents(window)
    else:
        raise NotATranscriptError(
            f"{UNKNOWN_FORMAT}: it does not begin as a JSON object, or a list of them"
        )


def _is_json_lines(start: str) -> bool:
    """Returns whether at least half of a file's first lines look like whole records."""
    first_lines = start.split("\n", _LINES_TO_RECOGNISE_BY)[:_LINES_TO_RECOGNISE_BY]
    stripped = (line.strip(BLANKS) for line in first_lines)
    lines = [line for line in stripped if line]
    if len(lines) < 2 or lines[0] == "{":
        return False
    # The first line may open an array of records, unless it goes deeper than any are looked for.
    opens_array = lines[0].startswith("[") and lines[0].endswith(("[", "{", ","))
    if opens_array and not lines[0].startswith("[" * _MAX_COLLECTION_DEPTH):
        return False
    whole = [line for line in lines if line[:2] in ('{"', "{ ", "[{") and line[-1] in "}]"]
    return 2 * len(whole) >= len(lines)


def _read_lines(window: JsonWindow) -> Iterator[StreamItem]:
    while window.peek():
        line = window.current_line()
        text = window.take_line()
        try:
            value = loads(text.rstrip().removesuffix(","))
        except (ValueError, RecursionError) as error:
            yield BrokenRecord(line, describe_json_error(error))
        else:
            yield from _unwrap(line, value)


def _unwrap(line: int, value: object, depth: int = 0) -> Iterator[Record]:
    """Yields the value, or the records in it if it only wraps a collection."""
    if isinstance(value, dict) and depth < _MAX_COLLECTION_DEPTH and not _has_content(value):
        for key in _COLLECTION_KEYS:
            members = objects_in(value.get(key))
            if members:
                for member in members:
                    yield from _unwrap(line, member, depth + 1)
                return
    yield Record(line, value)


def _has_content(fields: JsonObject) -> bool:
    return not fields.keys().isdisjoint(_CONTENT_KEYS)


def _read_documents(window: JsonWindow) -> Iterator[StreamItem]:
    """Reads arrays and objects that follow one another, each of which may span many lines."""
    while window.peek():
        if window.take("["):
            found_end = yield from _read_array(window)
            yield EndOfArray()
        elif window.peek() == "{":
            found_end = yield from _read_object(window)
        else:
            found_end = False
            yield BrokenRecord(window.current_line(), "not valid JSON (text outside any record)")
        if found_end:
            window.take(",")
        elif not window.skip_past(_NEXT_DOCUMENT):
            return


def _read_array(window: JsonWindow) -> Generator[StreamItem, None, bool]:
    """Reads the elements of an array whose bracket is open. Returns whether its end was found."""
    element_start = None
    broken_count = 0
    while not window.take("]"):
        if not window.peek():
            yield BrokenRecord(window.current_line(), CUT_OFF)
            return False
        element_start = element_start or _element_start_pattern(window)
        element = window.take_value()
        if isinstance(element, Record):
            yield from _unwrap(element.line, element.value)
            window.take(",")
            continue
        yield element
        broken_count += 1
        if broken_count > MAX_UNREADABLE_RECORDS:
            raise UnreadableError(
                f"over {MAX_UNREADABLE_RECORDS:,} elements of one array are broken"
            )
        if element_start is None or not window.skip_past(element_start):
            return False
    return True


def _element_start_pattern(window: JsonWindow) -> re.Pattern[str] | None:
    """Returns a pattern that finds the next element of this array, after one that is broken.

    It goes by the current element's indent, or in an array on one line by its first key.
    """
    before = window.text[max(0, window.position - 80) : window.position]
    _, newline, indent = before.rpartition("\n")
    if newline and not indent.strip():
        return re.compile(rf"\n{indent}(?=[{{\[])")
    first_key = _FIRST_KEY.match(window.text, window.position)
    if first_key is None:
        return None
    return re.compile(rf"\}},\s{{0,80}}(?={re.escape(first_key[0])})")


def _read_object(window: JsonWindow) -> Generator[StreamItem, None, bool]:
    """Reads an object, and a collection in it an element at a time. Returns whether it ended."""
    line = window.current_line()
    window.take("{")
    fields: JsonObject = {}
    had_collection = False
    key_count = 0
    while not window.take("}"):
        key_count += 1
        if key_count > MAX_MESSAGES:
            raise UnreadableError(f"an object has over {MAX_MESSAGES:,} keys")
        key = _take_key(window)
        if isinstance(key, BrokenRecord):
            yield key
            return False
        if key in _COLLECTION_KEYS and not _has_content(fields) and window.take("["):
            found_end = yield from _read_array(window)
            if not found_end:
                return False
            had_collection = True
        else:
            member = window.take_value()
            if isinstance(member, BrokenRecord):
                yield member
                return False
            fields[key] = member.value
        window.take(",")
    if not had_collection or "messages" in fields:
        yield Record(line, fields)
    return True


def _take_key(window: JsonWindow) -> str | BrokenRecord:
    """Reads an object's next key, and the colon after it."""
    key = window.take_value()
    if isinstance(key, BrokenRecord):
        return key
    if isinstance(key.value, str) and window.take(":"):
        return key.value
    return BrokenRecord(key.line, "not valid JSON (expecting a key and a colon)")
