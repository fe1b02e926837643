"""Decodes one JSON value at a time from a stream of text, holding little more than that value.

Streaming parsers stop at the first fault, give no line, and refuse the NaN that Inspect writes.
So this slides a window over the text, and has the standard decoder take each value from it.
`json_stream.py` uses it to find the records of a file.
"""

import json
import re
from typing import IO

from msgspec import Struct

from inspect_proctor.transcripts.limits import (
    MAX_RECORD_BYTES,
    TOO_BIG,
    TOO_DEEP,
    UnreadableError,
    check_density,
)

BLANKS = " \t\n\ufeff"
CUT_OFF = "the JSON is cut off"

_CHUNK_CHARACTERS = 2**18
_MAX_EXPECTED_CHARACTERS = 2**21
_SEARCH_OVERLAP_CHARACTERS = 512
_BLANK_RUN = re.compile(f"[{BLANKS}]*")
_DECODER = json.JSONDecoder(strict=False)


class Record(Struct, frozen=True):
    """Holds a decoded JSON value, and the line on which it begins."""

    line: int
    value: object


class BrokenRecord(Struct, frozen=True):
    """Says where and why some text is not valid JSON."""

    line: int
    cause: str


class JsonWindow:
    """Holds the stretch of a stream that is being read, as `text`, and a `position` in it."""

    def __init__(self, stream: IO[str]) -> None:
        self.text = stream.read(_CHUNK_CHARACTERS)
        self.position = 0
        self._stream = stream
        self._line = 1
        self._lines_counted_to = 0
        self._expected_length = 0
        """The next value is likely to be about as long as the last one was."""

    def current_line(self) -> int:
        self._line += self.text.count("\n", self._lines_counted_to, self.position)
        self._lines_counted_to = self.position
        return self._line

    def peek(self) -> str:
        """Skips blanks, and returns the next character, or an empty string at the end."""
        while True:
            blanks = _BLANK_RUN.match(self.text, self.position)
            if blanks:
                self.position = blanks.end()
            if self.position < len(self.text) or not self._grow():
                return self.text[self.position : self.position + 1]

    def take(self, character: str) -> bool:
        """Moves past this character if it comes next, and returns whether it did."""
        if self.peek() != character:
            return False
        self.position += 1
        return True

    def take_line(self) -> str:
        """Returns the rest of the current line, and moves to its end."""
        end = self.text.find("\n", self.position)
        while end < 0 and self._grow():
            end = self.text.find("\n", self.position)
        if end < 0:
            end = len(self.text)
        start, self.position = self.position, end
        return self.text[start:end]

    def take_value(self) -> Record | BrokenRecord:
        """Decodes the next value and moves past it. It stays at the start of one that is broken."""
        self.peek()
        line = self.current_line()
        # A value that the window cuts off is decoded for nothing.
        if len(self.text) - self.position < 2 * self._expected_length:
            self._grow()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.position)
            except json.JSONDecodeError as error:
                is_at_edge = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 16
                if not (is_at_edge and self._grow()):
                    return BrokenRecord(self._line_of(error, line), describe_json_error(error))
                check_density(self.text)
            except (RecursionError, ValueError) as error:
                return BrokenRecord(line, describe_json_error(error))
            else:
                # A number at the window's edge may go on.
                if isinstance(value, dict) or end < len(self.text) - 2 or not self._grow():
                    self._expected_length = min(end - self.position, _MAX_EXPECTED_CHARACTERS)
                    self.position = end
                    return Record(line, value)

    def skip_past(self, pattern: re.Pattern[str]) -> bool:
        """Moves past the pattern's next match, or else to the end. Returns whether it matched."""
        while True:
            match = pattern.search(self.text, self.position)
            if match:
                self.position = match.end()
                return True
            self.position = max(self.position, len(self.text) - _SEARCH_OVERLAP_CHARACTERS)
            if not self._grow():
                self.position = len(self.text)
                return False

    def _line_of(self, error: json.JSONDecodeError, first_line: int) -> int:
        """Returns the line to report for an error in the value at the current position."""
        lines_further = self.text.count("\n", self.position, error.pos)
        # A value that begins with {" is written on one line, so the decoder has run past its fault.
        if lines_further and self.text[self.position + 1] == '"':
            return first_line
        return first_line + lines_further

    def _grow(self) -> bool:
        """Drops the text that was used and reads more. Returns whether there was any more.

        It at least doubles what is left, so that decoding a value again and again stays linear.
        """
        unused = len(self.text) - self.position
        if unused > MAX_RECORD_BYTES:
            raise UnreadableError(TOO_BIG)
        wanted = min(3 * max(unused, self._expected_length), MAX_RECORD_BYTES + 1 - unused)
        more = self._stream.read(max(_CHUNK_CHARACTERS, wanted))
        if not more:
            return False
        self.current_line()  # This counts the lines of the text that is about to be dropped.
        self.text = self.text[self.position :] + more
        self.position = self._lines_counted_to = 0
        return True


def describe_json_error(error: Exception) -> str:
    """Returns the cause to report for an error that a JSON decoder raised."""
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        if error.pos >= len(error.doc) or error.msg.startswith("Unterminated"):
            return CUT_OFF
        return f"not valid JSON ({error.msg.removesuffix(' at').lower()})"
    return "not valid JSON (a number is too long)"
