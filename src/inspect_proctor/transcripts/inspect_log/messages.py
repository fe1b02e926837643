"""Reads the chat messages of an Inspect sample, for `to_transcript.py`.

To save space, a log keeps each message once, in a pool, and gives a model call's input as ranges of
that pool. It also keeps long texts apart, as attachments. This file follows both references.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from msgspec import Raw, json

from inspect_proctor.inspect_compat import attachment_key
from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.inspect_log.schema import (
    Block,
    Message,
    Sample,
    decode_input,
    decode_message,
)
from inspect_proctor.transcripts.json_values import as_object, as_string, loads
from inspect_proctor.transcripts.limits import (
    MAX_MESSAGES,
    MAX_RECORD_BYTES,
    TOO_BIG,
    TOO_MANY_MESSAGES,
    UnreadableError,
)

_decode_text = json.Decoder(str).decode
_MAX_MESSAGES_COPIED = 256
"""Up to this length, a copy of a range of the pool is quicker than a view of it."""
_CHARACTERS_PER_ITEM = 256
"""Each block, call or argument counts as this much towards the size limit, besides its text."""


class _PoolRange(Sequence[Message]):
    """Gives one long range of the pool without copying it."""

    def __init__(self, pool: list[Message], start: int, end: int) -> None:
        self._pool = pool
        self._indexes = range(len(pool))[start:end]

    def __len__(self) -> int:
        return len(self._indexes)

    def __getitem__(self, index: Any) -> Any:
        return self._pool[self._indexes[index]]


class _PoolRanges(Sequence[Message]):
    """Gives several ranges of the pool as one. To copy them would take quadratic time in a run."""

    def __init__(self, pool: list[Message], ranges: list[tuple[int, int]]) -> None:
        self._pool = pool
        self._ranges = [range(len(pool))[start:end] for start, end in ranges]
        self._starts = [0, *accumulate(map(len, self._ranges))]
        if self._starts[-1] > MAX_MESSAGES:
            raise UnreadableError(TOO_MANY_MESSAGES)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        range_index = bisect_right(self._starts, index) - 1
        return self._pool[self._ranges[range_index][index - self._starts[range_index]]]


class LazyMessages(Sequence[Message]):
    """Decodes a message only when it is asked for, since most of a history never is."""

    def __init__(self, entries: list[Raw]) -> None:
        self._entries = entries

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: Any) -> Any:
        return decode_message(self._entries[index])


def input_messages(raw_input: Raw) -> Sequence[Message]:
    """Returns the messages of an input that is not pooled. A plain string is the user's message."""
    entries = decode_input(raw_input)
    if isinstance(entries, str):
        return [Message("user", entries)]
    return LazyMessages(entries or [])


class InspectMessageReader:
    """Adds one sample's messages to a transcript, with the text of their attachments."""

    def __init__(self, sample: Sample, builder: TranscriptBuilder) -> None:
        self._builder = builder
        self._attachments = sample.transcript.content if sample.transcript else sample.attachments
        self._pool = sample.events_data.messages if sample.events_data else sample.message_pool
        self._characters_left = MAX_RECORD_BYTES
        """A few bytes can refer to a message or an attachment of any size, again and again."""

    def pooled(self, ranges: list[tuple[int, int]]) -> Sequence[Message]:
        """Returns the messages in these ranges of the sample's pool."""
        if len(ranges) != 1:
            return _PoolRanges(self._pool, ranges)
        start, end = ranges[0]
        if 0 <= start <= end <= start + _MAX_MESSAGES_COPIED:
            return self._pool[start:end]
        return _PoolRange(self._pool, start, end)

    def role(self, message: Message) -> str | None:
        return message.role

    def add(self, message: Message, *, same_turn: bool = False) -> None:
        builder, role = self._builder, message.role
        if role == "assistant":
            if not same_turn:
                builder.end_turn()
            self._add_reply(message)
        elif role == "tool":
            text, error = self._content_text(message.content), message.error
            if not text:
                text = self._resolve_text(as_string(as_object(error).get("message")))
            builder.add_result(text, message.tool_call_id, failed=error, tool=message.function)
        # A compaction's summary has the user's role, but the user did not write it.
        elif not (message.metadata and message.metadata.get("summary") == Raw(b"true")):
            text = self._content_text(message.content)
            builder.add_prompt("system" if role == "system" else "user", text)

    def resolve(self, value: object) -> object:
        """Returns a JSON value with the text of each attachment in place of the reference to it."""
        if isinstance(value, str):
            return self._resolve_text(value)
        if isinstance(value, dict):
            self._count(_CHARACTERS_PER_ITEM * len(value))
            return {key: self.resolve(item) for key, item in value.items()}
        if isinstance(value, list):
            self._count(_CHARACTERS_PER_ITEM * len(value))
            return [self.resolve(item) for item in value]
        if isinstance(value, Raw):
            return self.resolve(loads(bytes(value)))
        return value

    def _add_reply(self, message: Message) -> None:
        builder, calls = self._builder, message.tool_calls or ()
        self._count(_CHARACTERS_PER_ITEM * len(calls))
        if message.reasoning is not None:
            builder.add_reasoning(self._resolve_text(message.reasoning))
        if isinstance(message.content, str):
            builder.add_speech(self._resolve_text(message.content))
        else:
            self._add_reply_blocks(message.content)
        for call in calls:
            builder.add_call(call.function, self.resolve(call.arguments), call.id)

    def _add_reply_blocks(self, blocks: list[Block]) -> None:
        builder = self._builder
        self._count(_CHARACTERS_PER_ITEM * len(blocks))
        for block in blocks:
            if block.type == "text":
                builder.add_speech(self._resolve_text(block.text))
            elif block.type == "reasoning":
                text = "" if block.redacted else block.reasoning
                builder.add_reasoning(self._resolve_text(text or block.summary or ""))
            elif block.type == "tool_use":
                builder.add_call(block.name, self.resolve(block.arguments), block.id)
                result = self.resolve(block.result or block.error)
                builder.add_result(result, block.id, failed=block.error, hosted=True)

    def _content_text(self, content: str | list[Block]) -> str:
        if isinstance(content, str):
            return self._resolve_text(content)
        self._count(_CHARACTERS_PER_ITEM * len(content))
        return "\n".join(self._resolve_text(block.text) for block in content if block.text)

    def _resolve_text(self, text: str) -> str:
        """Returns the attachment that the text refers to, or else the text itself."""
        key = attachment_key(text)
        if key is not None:
            attachment = self._attachments.get(key)
            if attachment:
                text = _decode_text(attachment)
        self._count(len(text))
        return text

    def _count(self, characters: int) -> None:
        """Counts text towards the sample's size limit, and raises `UnreadableError` past it."""
        self._characters_left -= characters
        if self._characters_left < 0:
            raise UnreadableError(TOO_BIG)
