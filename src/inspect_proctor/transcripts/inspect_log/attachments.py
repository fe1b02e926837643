"""Inspect's messages, with the pools and attachments that a log stores them in."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from msgspec import Raw, json

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.inspect_log.schema import (
    Block,
    Message,
    Sample,
    decode_entries,
    decode_message,
)
from inspect_proctor.transcripts.json_values import loads, mapping, string
from inspect_proctor.transcripts.limits import (
    MAX_MESSAGES,
    MAX_RECORD,
    TOO_BIG,
    TOO_MANY,
    Unreadable,
)

_REFERENCES = ("attachment://", "tc://")
_decode_text = json.Decoder(str).decode
_ITEM = 256
"""What a block, call or argument counts for, in characters, whatever its text."""


class Stretch(Sequence[Message]):
    """One range of the pool, which is what nearly every model call is given."""

    def __init__(self, pool: list[Message], start: int, end: int) -> None:
        self._pool = pool
        self._places = range(len(pool))[start:end]

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        return self._pool[self._places[index]]


class Pooled(Sequence[Message]):
    """Messages given as ranges of the pool. A long run would take quadratic time to copy them."""

    def __init__(self, pool: list[Message], ranges: list[tuple[int, int]]) -> None:
        self._pool = pool
        self._ranges = [range(len(pool))[start:end] for start, end in ranges]
        self._starts = [0, *accumulate(map(len, self._ranges))]
        if self._starts[-1] > MAX_MESSAGES:
            raise Unreadable(TOO_MANY)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        which = bisect_right(self._starts, index) - 1
        return self._pool[self._ranges[which][index - self._starts[which]]]


class Undecoded(Sequence[Message]):
    def __init__(self, entries: list[Raw]) -> None:
        self._entries = entries

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: Any) -> Any:
        return decode_message(self._entries[index])


class InspectMessages:
    def __init__(self, sample: Sample, talk: TranscriptBuilder) -> None:
        self._talk = talk
        self._attachments = sample.transcript.content if sample.transcript else sample.attachments
        self._pool = sample.events_data.messages if sample.events_data else sample.message_pool
        self._room = MAX_RECORD
        """A few bytes can refer to a message or an attachment of any size, again and again."""

    def pooled(self, ranges: list[tuple[int, int]]) -> Sequence[Message]:
        return Stretch(self._pool, *ranges[0]) if len(ranges) == 1 else Pooled(self._pool, ranges)

    def inline(self, given: Raw) -> Sequence[Message]:
        entries = decode_entries(given)
        return [Message("user", entries)] if isinstance(entries, str) else Undecoded(entries or [])

    def role(self, message: Message) -> str | None:
        return message.role

    def add(self, message: Message, *, same_turn: bool = False) -> None:
        talk, role = self._talk, message.role
        if role == "assistant":
            if not same_turn:
                talk.end_turn()
            self._add_output(message)
        elif role == "tool":
            error = message.error
            text = self._text(message.content) or self._string(
                string(mapping(error).get("message"))
            )
            talk.result(text, message.tool_call_id, failed=error, tool=message.function)
        # A compaction's summary has the user's role, but the user did not write it.
        elif not (message.metadata and message.metadata.get("summary") == Raw(b"true")):
            talk.prompt("system" if role == "system" else "user", self._text(message.content))

    def resolved(self, value: object) -> object:
        if isinstance(value, str):
            return self._string(value)
        if isinstance(value, dict):
            self._spend(_ITEM * len(value))
            return {key: self.resolved(item) for key, item in value.items()}
        if isinstance(value, list):
            self._spend(_ITEM * len(value))
            return [self.resolved(item) for item in value]
        return self.resolved(loads(bytes(value))) if isinstance(value, Raw) else value

    def _add_output(self, message: Message) -> None:
        talk, calls = self._talk, message.tool_calls or ()
        self._spend(_ITEM * len(calls))
        if message.reasoning is not None:
            talk.reasoning(self._string(message.reasoning))
        if isinstance(message.content, str):
            talk.speech(self._string(message.content))
        else:
            self._spend(_ITEM * len(message.content))
            for block in message.content:
                if block.type == "text":
                    talk.speech(self._string(block.text))
                elif block.type == "reasoning":
                    text = "" if block.redacted else block.reasoning
                    talk.reasoning(self._string(text or block.summary or ""))
                elif block.type == "tool_use":
                    talk.call(block.name, self.resolved(block.arguments), block.id)
                    result = self.resolved(block.result or block.error)
                    talk.result(result, block.id, failed=block.error, hosted=True)
        for call in calls:
            talk.call(call.function, self.resolved(call.arguments), call.id)

    def _text(self, content: str | list[Block]) -> str:
        if isinstance(content, str):
            return self._string(content)
        self._spend(_ITEM * len(content))
        return "\n".join(self._string(block.text) for block in content if block.text)

    def _string(self, text: str) -> str:
        if text.startswith(_REFERENCES) and (raw := self._attachments.get(text.partition("//")[2])):
            text = _decode_text(raw)
        self._spend(len(text))
        return text

    def _spend(self, characters: int) -> None:
        self._room -= characters
        if self._room < 0:
            raise Unreadable(TOO_BIG)
