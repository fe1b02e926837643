"""The few fields of an Inspect sample that a transcript needs.

The decoder skips the rest, which is most of it: raw API calls, tool schemas and state changes.
A `Raw` field is decoded only if it turns out to be needed.
"""

from typing import Any

from msgspec import Raw, Struct, ValidationError, json

from inspect_proctor.transcripts.limits import Unreadable, check_density
from inspect_proctor.transcripts.values import loads, tame

NULL = Raw(b"null")


class Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    reasoning: str = ""
    summary: str | None = None
    redacted: bool = False
    id: str | None = None
    name: str = ""
    arguments: Any = None
    result: Any = None
    error: Any = None


class Call(Struct, gc=False):
    id: str | None = None
    function: str = ""
    arguments: Any = None


class Message(Struct, gc=False):
    role: str = ""
    content: str | list[Block] = ""
    id: str | None = None
    source: str | None = None
    model: str | None = None
    reasoning: str | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: Any = None
    function: str | None = None
    error: Any = None
    metadata: dict[str, Raw] | None = None


class Choice(Struct, gc=False):
    message: Message


class Usage(Struct, gc=False):
    reasoning_tokens: int | None = None


class Output(Struct, gc=False):
    choices: tuple[Choice, ...] = ()
    usage: Usage | None = None


class Event(Struct, gc=False):
    """Every kind in one, so a field that they do not agree on is left untyped."""

    span_id: str | None = None
    event: str = ""
    origin: Any = None
    role: Any = None
    input: Raw = NULL
    input_refs: list[tuple[int, int]] | None = None
    output: Output | str | list[Raw] | None = None
    id: str | int | None = None
    parent_id: str | int | None = None
    type: Any = None
    name: Any = None
    function: Any = None
    result: Raw = NULL
    events: "list[Event] | None" = None
    error: Any = None
    action: Any = None
    utility: Any = None


class Pools(Struct, gc=False):
    messages: list[Message] = []


class EarlyTranscript(Struct, gc=False):
    events: list[Event] = []
    content: dict[str, Raw] = {}


class Sample(Struct, gc=False):
    id: Any = None
    epoch: Any = None
    input: Raw = NULL
    messages: list[Raw] = []
    message_refs: list[tuple[int, int]] = []
    events: list[Event] = []
    events_data: Pools | None = None
    message_pool: list[Message] = []
    attachments: dict[str, Raw] = {}
    transcript: EarlyTranscript | None = None


decode_message = json.Decoder(Message).decode
decode_entries = json.Decoder(list[Raw] | str | None).decode
_decode_sample = json.Decoder(Sample).decode


def decode_sample(data: bytes) -> Sample:
    check_density(data)
    try:
        return _decode_sample(data)
    except ValueError:
        # Such as for a score of NaN, which is not JSON.
        return sample_of(loads(data))


def sample_of(value: object) -> Sample:
    try:
        data = json.encode(value)
    except UnicodeError:
        data = json.encode(tame(value, 256))
    try:
        return _decode_sample(data)
    except ValidationError as error:
        raise Unreadable(f"not a sample as Inspect writes one ({error})") from error
