"""Declares the fields of an Inspect sample that Proctor reads.

A `Sample` is what a transcript needs, and a `LoggedSample` is what a result needs. The decoder
skips the rest, which is most of it: raw API calls, tool schemas and state changes. A `Raw` field is
decoded only if it turns out to be needed. The fields have Inspect's names. No struct can be part of
a cycle, so `gc=False` spares the garbage collector from tracking them.
"""

from typing import Any, TypeVar

from msgspec import Raw, Struct, ValidationError, convert, field, json

from inspect_proctor.transcripts.json_values import as_list, as_object, as_string, loads, sanitize
from inspect_proctor.transcripts.limits import UnreadableError, check_density

_NULL = Raw(b"null")

_Decoded = TypeVar("_Decoded")


class Block(Struct, gc=False):
    """Holds one block of a message's content: text, reasoning or a hosted tool's use."""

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


class ToolCall(Struct, gc=False):
    """Holds a tool call that a model made."""

    id: str | None = None
    function: str = ""
    arguments: Any = None


class BaseMessage(Struct, gc=False):
    """Holds as much of a chat message as a result needs."""

    role: str = ""
    content: str | list[Block] = ""
    error: Any = None


class Message(BaseMessage, gc=False):
    """Holds as much of a chat message as a transcript needs."""

    id: str | None = None
    source: str | None = None
    model: str | None = None
    reasoning: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: Any = None
    function: str | None = None
    metadata: dict[str, Raw] | None = None


class Choice(Struct, gc=False):
    """Holds one of the replies to a model call."""

    message: Message


class Usage(Struct, gc=False):
    """Counts the tokens of model calls."""

    total_tokens: int = 0
    reasoning_tokens: int | None = None


class Output(Struct, gc=False):
    """Holds what a model call returned."""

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
    """Adds what a transcript needs of model calls, tool runs and spans."""

    span_id: str | None = None
    origin: Any = None
    role: Any = None
    input: Raw = _NULL
    input_refs: list[tuple[int, int]] | None = None
    output: Output | str | list[Raw] | None = None
    id: str | int | None = None
    parent_id: str | int | None = None
    name: Any = None
    function: Any = None
    result: Raw = _NULL
    events: "list[Event] | None" = None
    action: Any = None
    utility: Any = None


class Pools(Struct, gc=False):
    """Holds the messages that a sample's model calls refer to, each stored once."""

    messages: list[Message] = []


class EarlyTranscript(Struct, gc=False):
    """Holds a sample's events and attachments, where the earliest logs keep them."""

    events: list[Event] = []
    content: dict[str, Raw] = {}


class Store(Struct, gc=False):
    """Holds what Proctor put in a sample's store during a sealed run."""

    proctor: Any = None


class EarlierTry(Struct, gc=False):
    """Holds a try that ended in an error, which Inspect then repeated."""

    events: list[Event] | None = None
    """These run from its last model call on. That call's input holds the conversation before it."""


class Sample(Struct, gc=False):
    """Holds what a transcript needs of a sample, in any of the layouts that Inspect has used."""

    id: Any = None
    epoch: Any = None
    input: Raw = _NULL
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
    """Holds the score that one scorer gave."""

    value: Any = None
    explanation: Any = None


class Failure(Struct, gc=False):
    """Holds the error in which a try ended."""

    message: str = ""


class Limit(Struct, gc=False):
    """Names the limit that stopped a sample, such as one on tokens or time."""

    type: str = ""
    limit: float | None = None


class SampleSummary(Struct, gc=False):
    """Holds what the index of a log says of a sample."""

    id: int | str
    epoch: int = 1
    uuid: str | None = None
    metadata: dict[str, Any] | None = None
    scores: dict[str, Grade] | None = None
    input: Any = None
    target: Any = None

    def content_key(self) -> str:
        """Returns a key that tells apart different samples with the same id.

        It has only the start of the input and of each target, since an index cuts long texts.
        """
        prompt = as_string(self.input)
        for message in as_list(self.input):
            prompt += as_string(as_object(message).get("content"))
        targets = as_list(self.target) or [self.target]
        return "\n".join(_start_without_spaces(text) for text in (prompt, *targets))


def _start_without_spaces(value: object) -> str:
    words = str(value or "")[:400].split()
    return "".join(words)[:200]


class LoggedSample(SampleSummary, gc=False):
    """Says how a sample ended. It has no `Raw` field, so a live sample can be converted to it."""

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

    def summary(self) -> SampleSummary:
        """Returns only the fields that a log's index has."""
        return SampleSummary(*(getattr(self, name) for name in SampleSummary.__struct_fields__))


decode_message = json.Decoder(Message).decode
decode_input = json.Decoder(list[Raw] | str | None).decode
_decode_sample = json.Decoder(Sample).decode
_decode_logged_sample = json.Decoder(LoggedSample).decode


def decode_sample(data: bytes) -> Sample:
    """Decodes a sample from its JSON text."""
    check_density(data)
    try:
        return _decode_sample(data)
    except ValueError:
        # Inspect may write a score of NaN, which is not JSON.
        return sample_of(loads(data))


def sample_of(value: object) -> Sample:
    """Converts decoded JSON to a sample. It goes by way of JSON text, which `Raw` fields need."""
    try:
        data = json.encode(value)
    except UnicodeError:
        data = json.encode(sanitize(value, 256))
    try:
        return _decode_sample(data)
    except ValidationError as error:
        raise UnreadableError(f"not a sample as Inspect writes one ({error})") from error


def decode_logged_sample(data: bytes) -> LoggedSample:
    """Decodes how a sample ended from its JSON text, which may hold NaN or unexpected nulls."""
    try:
        return _decode_logged_sample(data)
    except ValueError:
        return convert_leniently(loads(data), LoggedSample)


def convert_leniently(value: object, kind: type[_Decoded]) -> _Decoded:
    """Converts decoded JSON to one of these types, taking a null field as a missing one.

    Raises `ValueError` if it does not fit.
    """
    fields = {name: item for name, item in as_object(value).items() if item is not None}
    for name in ("id", "scores", "error", "error_retries", "store"):
        if name in fields:
            fields[name] = sanitize(fields[name], 64)
    return convert(fields, kind)
