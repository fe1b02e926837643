"""Lists of chat messages, and requests and responses of the OpenAI and Anthropic APIs."""

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.api_calls import Exchanges
from inspect_proctor.transcripts.formats.chat_messages import (
    ChatDialect,
    add_message,
    is_item,
    note_hidden_reasoning,
    role_of,
)
from inspect_proctor.transcripts.formats.event_stream import assembled
from inspect_proctor.transcripts.json_values import (
    Object,
    decoded,
    first,
    listed,
    mapping,
    objects,
    string,
    text_of,
)

_LISTS = (
    *("messages", "conversation", "conversations", "input", "items", "contents", "prompt"),
    *("trajectory", "traj", "history", "chat_history", "transcript"),
)
_IDS = ("instance_id", "sample_id", "task_id", "custom_id", "id")
_ANTHROPIC = ("tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use")


class Messages:
    """Messages that come one at a time."""

    def __init__(self) -> None:
        self.talk = TranscriptBuilder("openai")

    @staticmethod
    def knows(record: Object) -> bool:
        body = ("content", "parts", "value", "text", "data", "tool_calls", "system_prompt")
        if is_item(record):
            return any(key in record for key in ("call_id", "summary", "action"))
        return role_of(record) is not None and any(key in record for key in body)

    def add(self, record: Object) -> None:
        _add(self.talk, [record])


def is_chat(value: Object) -> bool:
    return value.get("messages") == [] or bool(_listed_messages(_body(value)) or _reply(value))


def read_chat(value: Object) -> TranscriptBuilder:
    mini = string(value.get("trajectory_format")).startswith("mini-swe-agent")
    mini = mini or "mini_version" in mapping(value.get("info"))
    talk = TranscriptBuilder("mini-swe-agent" if mini else "openai", first(value, *_IDS))
    _add(talk, request_messages(value) + _reply(value))
    return talk


def is_exchange(value: Object) -> bool:
    return "request" in value and bool(request_messages(value))


class ExchangeLog:
    """Recorded API calls that continue one conversation."""

    def __init__(self) -> None:
        self.talk = TranscriptBuilder("openai")
        self._exchanges = Exchanges(self.talk, ChatDialect(self.talk))
        self._reached = 0

    @staticmethod
    def opening(record: Object) -> str:
        """What every request of its conversation begins with."""
        asked = (message for message in request_messages(record) if role_of(message) == "user")
        return text_of(next(asked, {}).get("content"))

    def continues_with(self, record: Object) -> bool:
        return len(request_messages(record)) >= self._reached

    def add(self, record: Object) -> None:
        request, reply = request_messages(record), _reply(record)
        _note_format(self.talk, request[-2:] + reply)
        self._exchanges.add(request, reply)
        self._reached = len(request) + bool(reply)


def request_messages(value: Object) -> list[Object]:
    body = _body(value)
    messages = _listed_messages(body)
    if not messages and (asked := string(first(body, "input", "prompt"))):
        messages = [{"role": "user", "content": asked}]
    system = first(body, "system", "instructions", "system_prompt")
    if system and not (messages and role_of(messages[0]) == "system"):
        messages = [{"role": "system", "content": system}, *messages]
    return messages


def _body(value: Object) -> Object:
    for key in ("request", "params", "kwargs", "body"):
        if "messages" not in value:
            value = mapping(decoded(value.get(key))) or value
    return value


def _listed_messages(body: Object) -> list[Object]:
    for key in _LISTS:
        messages = objects(decoded(body.get(key)))
        if any(map(Messages.knows, messages)):
            return messages
    return []


def _reply(value: Object) -> list[Object]:
    reply: object = value
    for key in ("response", "result", "body", "body_raw", "message", "completion"):
        if isinstance(reply, dict) and not reply.keys() & {"choices", "output", "role"}:
            reply = decoded(reply.get(key) or reply)
    if isinstance(reply, str):
        reply = assembled(reply)
    whole = mapping(reply)
    for choice in objects(whole.get("choices"))[:1]:
        message = mapping(choice.get("message"))
        note_hidden_reasoning(message, whole.get("usage"))
        return [message] if message else []
    found = listed(reply) or listed(whole.get("output")) or ([] if reply is value else [whole])
    return [message for message in objects(found) if Messages.knows(message)]


def _add(talk: TranscriptBuilder, messages: list[Object]) -> None:
    _note_format(talk, messages)
    for message in messages:
        if "extra" in message and (response := mapping(mapping(message["extra"]).get("response"))):
            note_hidden_reasoning(message, response.get("usage"))
        add_message(talk, message)


def _note_format(talk: TranscriptBuilder, messages: list[Object]) -> None:
    for message in messages:
        if talk.format != "openai":
            return
        content = message.get("content")
        if isinstance(content, str):
            if content.startswith("<returncode>") and message.get("role") == "user":
                talk.format = "mini-swe-agent"
        elif content and any(block.get("type") in _ANTHROPIC for block in objects(content)):
            talk.format = "anthropic"
