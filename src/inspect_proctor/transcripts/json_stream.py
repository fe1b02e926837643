"""Splits JSON text into records, holding one at a time, and goes on after one that is broken.

Streaming parsers stop at the first fault, give no line, and refuse the NaN that Inspect writes.
So this slides a window over the text, and has the standard decoder take one value at a time.
"""

import json
import re
from collections.abc import Generator, Iterator
from typing import IO, NamedTuple

from inspect_proctor.transcripts.json_values import Object, loads, objects
from inspect_proctor.transcripts.limits import (
    MAX_MESSAGES,
    MAX_RECORD,
    MAX_STRANGERS,
    TOO_BIG,
    TOO_DEEP,
    UNKNOWN,
    Foreign,
    Unreadable,
    check_density,
)

_CHUNK = 2**18
_DEEPEST = 8
_MOST_AHEAD = 2**21
_BLANK = " \t\n\ufeff"
_SPACE = re.compile(f"[{_BLANK}]*")
_JSON_START = re.compile(rf"[{_BLANK}\[]*+(?:\{{\s*+[\"}}]|\]|$)")
_FIRST_KEY = re.compile(r'\{\s{0,80}"[^"\n]{0,80}"')
_NEXT_DOCUMENT = re.compile(r"\n(?=[{\[])")
_DECODER = json.JSONDecoder(strict=False)
_COLLECTIONS = (
    *("samples", "data", "transcripts", "trajectories", "traces"),
    *("resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", "spans"),
    *("resourceLogs", "scopeLogs", "logRecords"),
)
_OWN_CONTENT = ("messages", "steps", "history", "trajectory", "role", "type")


class Record(NamedTuple):
    line: int
    value: object


class Broken(NamedTuple):
    line: int
    cause: str


class EndOfArray:
    """Events on either side of it belong to different transcripts."""


Piece = Record | Broken | EndOfArray


def records(stream: IO[str]) -> Iterator[Piece]:
    window = _Window(stream)
    if not window.text:
        raise Foreign("the file is empty")
    if _is_json_lines(window.text):
        yield from _lines(window)
    elif _JSON_START.match(window.text):
        yield from _documents(window)
    else:
        raise Foreign(f"{UNKNOWN}: it does not begin as a JSON object, or a list of them")


def _is_json_lines(head: str) -> bool:
    lines = [line for raw in head.split("\n", 200)[:200] if (line := raw.strip(_BLANK))]
    if len(lines) < 2 or lines[0] == "{":
        return False
    # It may open an array of records, unless it goes deeper than any are looked for.
    if lines[0][0] == "[" and lines[0][-1] in "[{," and not lines[0].startswith("[" * _DEEPEST):
        return False
    whole = sum(line[:2] in ('{"', "{ ", "[{") and line[-1] in "}]" for line in lines)
    return 2 * whole >= len(lines)


class _Window:
    def __init__(self, stream: IO[str]) -> None:
        self.text = stream.read(_CHUNK)
        self.at = 0
        self._stream = stream
        self._line, self._counted = 1, 0
        self._usual = 0
        """The length of the last value, of which the next is likely to have about as much."""

    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return self._line

    def grow(self) -> bool:
        """Drops what was used, and at least doubles the rest, so retries stay linear."""
        held = len(self.text) - self.at
        if held > MAX_RECORD:
            raise Unreadable(TOO_BIG)
        wanted = 3 * max(held, self._usual)
        more = self._stream.read(max(_CHUNK, min(wanted, MAX_RECORD + 1 - held)))
        if more:
            self.line()
            self.text, self.at, self._counted = self.text[self.at :] + more, 0, 0
        return bool(more)

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            blank = _SPACE.match(self.text, self.at)
            self.at = blank.end() if blank else self.at
            if self.at < len(self.text) or not self.grow():
                return self.text[self.at : self.at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self.at += found
        return found

    def value(self) -> Record | Broken:
        """Stays at the start of a value that is broken."""
        self.peek()
        line = self.line()
        # A value that the window cuts off is decoded for nothing.
        if len(self.text) - self.at < 2 * self._usual:
            self.grow()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 16
                if cut and self.grow():
                    check_density(self.text)
                else:
                    further = self.text.count("\n", self.at, error.pos)
                    one_line = further and self.text[self.at + 1] == '"'
                    return Broken(line if one_line else line + further, _cause(error))
            except (RecursionError, ValueError) as error:
                return Broken(line, _cause(error))
            else:
                # A number at the window's edge may go on.
                if isinstance(value, dict) or end < len(self.text) - 2 or not self.grow():
                    self._usual, self.at = min(end - self.at, _MOST_AHEAD), end
                    return Record(line, value)

    def skip_past(self, pattern: re.Pattern[str]) -> bool:
        while not (found := pattern.search(self.text, self.at)):
            self.at = max(self.at, len(self.text) - 512)
            if not self.grow():
                self.at = len(self.text)
                return False
        self.at = found.end()
        return True


def _cause(error: Exception) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        if error.pos >= len(error.doc) or error.msg.startswith("Unterminated"):
            return "the JSON is cut off"
        return f"not valid JSON ({error.msg.removesuffix(' at').lower()})"
    return "not valid JSON (a number is too long)"


def _lines(window: _Window) -> Iterator[Piece]:
    while window.peek():
        line = window.line()
        while (end := window.text.find("\n", window.at)) < 0 and window.grow():
            pass
        end = end if end >= 0 else len(window.text)
        text, window.at = window.text[window.at : end], end
        try:
            value = loads(text.rstrip().removesuffix(","))
        except (ValueError, RecursionError) as error:
            yield Broken(line, _cause(error))
        else:
            yield from _opened(line, value)


def _opened(line: int, value: object, depth: int = 0) -> Iterator[Record]:
    """The value, or the records in it if it is a collection."""
    if (
        isinstance(value, dict)
        and depth < _DEEPEST
        and not any(key in value for key in _OWN_CONTENT)
    ):
        for key in _COLLECTIONS:
            if members := objects(value.get(key)):
                for member in members:
                    yield from _opened(line, member, depth + 1)
                return
    yield Record(line, value)


def _documents(window: _Window) -> Iterator[Piece]:
    while mark := window.peek():
        if window.take("["):
            sound = yield from _elements(window)
            yield EndOfArray()
        elif mark == "{":
            sound = yield from _members(window)
        else:
            sound = False
            yield Broken(window.line(), "not valid JSON (text outside any record)")
        if sound:
            window.take(",")
        elif not window.skip_past(_NEXT_DOCUMENT):
            return


def _elements(window: _Window) -> Generator[Piece, None, bool]:
    """The rest of an array. Returns whether its end was found."""
    opening, broken = None, 0
    while not window.take("]"):
        if not window.peek():
            yield Broken(window.line(), "the JSON is cut off")
            return False
        opening = opening or _opening(window)
        element = window.value()
        if isinstance(element, Record):
            yield from _opened(*element)
            window.take(",")
        else:
            yield element
            if (broken := broken + 1) > MAX_STRANGERS:
                raise Unreadable(f"over {MAX_STRANGERS:,} elements of one array are broken")
            if not (opening and window.skip_past(opening)):
                return False
    return True


def _opening(window: _Window) -> re.Pattern[str] | None:
    """How the elements of this array begin: by their indent, or on one line by their first key."""
    _, newline, indent = window.text[max(0, window.at - 80) : window.at].rpartition("\n")
    if newline and not indent.strip():
        return re.compile(rf"\n{indent}(?=[{{\[])")
    key = _FIRST_KEY.match(window.text, window.at)
    return re.compile(rf"\}},\s{{0,80}}(?={re.escape(key[0])})") if key else None


def _members(window: _Window) -> Generator[Piece, None, bool]:
    """An object, with any collection in it taken an element at a time."""
    line = window.line()
    window.take("{")
    rest: Object = {}
    streamed, keys = False, 0
    while not window.take("}"):
        if (keys := keys + 1) > MAX_MESSAGES:
            raise Unreadable(f"an object has over {MAX_MESSAGES:,} keys")
        item = key = window.value()
        if isinstance(key, Record) and not (isinstance(key.value, str) and window.take(":")):
            item = Broken(key.line, "not valid JSON (expecting a key and a colon)")
        elif isinstance(key, Record):
            plain = key.value not in _COLLECTIONS or any(own in rest for own in _OWN_CONTENT)
            if not plain and window.take("["):
                if not (yield from _elements(window)):
                    return False
                streamed = True
            elif isinstance(item := window.value(), Record):
                rest[str(key.value)] = item.value
        if isinstance(item, Broken):
            yield item
            return False
        window.take(",")
    if not streamed or "messages" in rest:
        yield Record(line, rest)
    return True
