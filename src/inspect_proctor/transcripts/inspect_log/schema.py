"""Declares the fields of an Inspect sample that Proctor reads.

A `Sample` is what a transcript needs, and a `LoggedSample` is what a verdict needs. The decoder
skips the rest, which is most of it: raw API calls, tool schemas and state changes. A `Raw` field is
decoded only if it turns out to be needed.
"""

from typing import Any, TypeVar

from msgspec import Raw, Struct, ValidationError, convert, field, json

from inspect_proctor.transcripts.json_values import listed, loads, mapping, tame
from inspect_proctor.transcripts.limits import Unreadable, check_density

NULL = Raw(b"null")

_Decoded = TypeVar("_Decoded")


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


class BaseMessage(Struct, gc=False):
    role: str = ""
    content: str | list[Block] = ""
    error: Any = None


class Message(BaseMessage, gc=False):
    id: str | None = None
    source: str | None = None
    model: str | None = None
    reasoning: str | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: Any = None
    function: str | None = None
    metadata: dict[str, Raw] | None = None


class Choice(Struct, gc=False):
    message: Message


class Usage(Struct, gc=False):
    total_tokens: int = 0
    reasoning_tokens: int | None = None


class Output(Struct, gc=False):
    choices: tuple[Choice, ...] = ()
    usage: Usage | None = None


class BaseEvent(Struct, gc=False):
    """Holds an event of any kind, so a field that the kinds do not agree on is left untyped."""

    event: str = ""
    type: Any = None
    source: Any = None
    data: Any = None
    error: Any = None


class Event(BaseEvent, gc=False):
    span_id: str | None = None
    origin: Any = None
    role: Any = None
    input: Raw = NULL
    input_refs: list[tuple[int, int]] | None = None
    output: Output | str | list[Raw] | None = None
    id: str | int | None = None
    parent_id: str | int | None = None
    name: Any = None
    function: Any = None
    result: Raw = NULL
    events: "list[Event] | None" = None
    action: Any = None
    utility: Any = None


class Pools(Struct, gc=False):
    messages: list[Message] = []


class EarlyTranscript(Struct, gc=False):
    events: list[Event] = []
    content: dict[str, Raw] = {}


class Store(Struct, gc=False):
    proctor: Any = None


class EarlierTry(Struct, gc=False):
    events: list[Event] | None = None
    """From its last model call on. That call's input holds the conversation before it."""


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
    error_retries: list[EarlierTry] | None = None
    store: Store | None = None


class Grade(Struct, gc=False):
    value: Any = None
    explanation: Any = None


class Failure(Struct, gc=False):
    message: str = ""


class Limit(Struct, gc=False):
    type: str = ""
    limit: float | None = None


class SampleIndex(Struct, gc=False):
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


class LoggedSample(SampleIndex, gc=False):
    """How a sample ended. It has no `Raw` field, so a live sample can be converted to it too."""

    messages: list[BaseMessage] = []
    events: list[BaseEvent] = []
    attachments: dict[str, str] = {}
    store: Store = field(default_factory=Store)
    model_usage: dict[str, Usage] = {}
    started_at: str | None = None
    completed_at: str | None = None
    error: Failure | None = None
    error_retries: list[Failure] | None = None
    limit: Limit | None = None

    def brief(self) -> SampleIndex:
        return SampleIndex(*(getattr(self, name) for name in SampleIndex.__struct_fields__))


decode_message = json.Decoder(Message).decode
decode_entries = json.Decoder(list[Raw] | str | None).decode
_decode_sample = json.Decoder(Sample).decode
_decode_logged = json.Decoder(LoggedSample).decode


def decode_sample(data: bytes) -> Sample:
    check_density(data)
    try:
        return _decode_sample(data)
    except ValueError:
        # Inspect may write a score of NaN, which is not JSON.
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


def decode_logged(data: bytes) -> LoggedSample:
    try:
        return _decode_logged(data)
    except ValueError:
        return converted(loads(data), LoggedSample)


def converted(value: object, kind: type[_Decoded]) -> _Decoded:
    """Converts decoded JSON to one of these types. Raises `ValueError` if it does not fit."""
    fields = {name: each for name, each in mapping(value).items() if each is not None}
    for name in ("id", "scores", "error", "error_retries", "store"):
        if name in fields:
            fields[name] = tame(fields[name], 64)
    return convert(fields, kind)
