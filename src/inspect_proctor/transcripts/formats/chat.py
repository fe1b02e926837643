"""Reads lists of chat messages, and requests and responses of the OpenAI and Anthropic APIs.

They come in three shapes: a record for each message (`ChatSession`), a record that holds a whole
conversation (`read_chat`), and a record for each API call (`ApiConversation`). The logs of
mini-swe-agent are chat too.
"""

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.api_calls import ModelCallReader
from inspect_proctor.transcripts.formats.chat_messages import (
    ChatMessageReader,
    add_message,
    is_responses_item,
    note_hidden_reasoning,
    role_of,
)
from inspect_proctor.transcripts.formats.event_stream import assemble_response
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_list,
    as_object,
    as_string,
    first_set,
    objects_in,
    parse_if_json,
    text_of,
)

_MESSAGE_LIST_KEYS = (
    "messages",
    "conversation",
    "conversations",
    "input",
    "items",
    "contents",
    "prompt",
    "trajectory",
    "traj",
    "history",
    "chat_history",
    "transcript",
)
_MESSAGE_BODY_KEYS = ("content", "parts", "value", "text", "data", "tool_calls", "system_prompt")
_SAMPLE_ID_KEYS = ("instance_id", "sample_id", "task_id", "custom_id", "id")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use")


class ChatSession:
    """Reads a conversation that has a record for each message."""

    def __init__(self) -> None:
        self.builder = TranscriptBuilder("openai")

    @staticmethod
    def recognises(record: JsonObject) -> bool:
        return _is_message(record)

    def add(self, record: JsonObject) -> None:
        _add_messages(self.builder, [record])


def is_chat(record: JsonObject) -> bool:
    if record.get("messages") == []:
        return True
    return bool(_message_list(_request_body(record)) or _reply_messages(record))


def read_chat(record: JsonObject) -> TranscriptBuilder:
    format = "mini-swe-agent" if _is_mini_swe_agent(record) else "openai"
    builder = TranscriptBuilder(format, first_set(record, *_SAMPLE_ID_KEYS))
    _add_messages(builder, _request_messages(record) + _reply_messages(record))
    return builder


def is_api_call(record: JsonObject) -> bool:
    return "request" in record and bool(_request_messages(record))


def first_user_text(api_call: JsonObject) -> str:
    """Returns the user's first message, with which every request of a conversation begins."""
    for message in _request_messages(api_call):
        if role_of(message) == "user":
            return text_of(message.get("content"))
    return ""


class ApiConversation:
    """Reads the recorded API calls that continue one conversation."""

    def __init__(self) -> None:
        self.builder = TranscriptBuilder("openai")
        self._model_calls = ModelCallReader(self.builder, ChatMessageReader(self.builder))
        self._message_count = 0

    def continues(self, api_call: JsonObject) -> bool:
        """Returns whether the call goes on from the last one. A shorter request starts afresh."""
        return len(_request_messages(api_call)) >= self._message_count

    def add(self, api_call: JsonObject) -> None:
        request, reply = _request_messages(api_call), _reply_messages(api_call)
        _refine_format(self.builder, request[-2:] + reply)
        self._model_calls.add_model_call(request, reply)
        self._message_count = len(request)
        if reply:
            self._message_count += 1


def _is_message(record: JsonObject) -> bool:
    if is_responses_item(record):
        return any(key in record for key in ("call_id", "summary", "action"))
    return role_of(record) is not None and any(key in record for key in _MESSAGE_BODY_KEYS)


def _is_mini_swe_agent(record: JsonObject) -> bool:
    if as_string(record.get("trajectory_format")).startswith("mini-swe-agent"):
        return True
    return "mini_version" in as_object(record.get("info"))


def _request_messages(record: JsonObject) -> list[JsonObject]:
    """Returns the messages that the model was sent, beginning with any system prompt."""
    body = _request_body(record)
    messages = _message_list(body)
    if not messages:
        prompt = as_string(first_set(body, "input", "prompt"))
        if prompt:
            messages = [{"role": "user", "content": prompt}]
    system = first_set(body, "system", "instructions", "system_prompt")
    if system and not (messages and role_of(messages[0]) == "system"):
        messages = [{"role": "system", "content": system}, *messages]
    return messages


def _request_body(record: JsonObject) -> JsonObject:
    """Returns the request without the wrappers that loggers and batch files put around it."""
    body = record
    for key in ("request", "params", "kwargs", "body"):
        if "messages" not in body:
            body = as_object(parse_if_json(body.get(key))) or body
    return body


def _message_list(body: JsonObject) -> list[JsonObject]:
    for key in _MESSAGE_LIST_KEYS:
        messages = objects_in(parse_if_json(body.get(key)))
        if any(map(_is_message, messages)):
            return messages
    return []


def _reply_messages(record: JsonObject) -> list[JsonObject]:
    """Returns the model's reply: one message, or the items of the Responses API."""
    body = _response_body(record)
    response = as_object(body)
    choices = objects_in(response.get("choices"))
    if choices:
        message = as_object(choices[0].get("message"))
        note_hidden_reasoning(message, response.get("usage"))
        return [message] if message else []
    candidates = as_list(body) or as_list(response.get("output"))
    if not candidates and body is not record:
        candidates = [response]
    return [message for message in objects_in(candidates) if _is_message(message)]


def _response_body(record: JsonObject) -> object:
    """Returns the response without its wrappers, or the record itself if it has none."""
    body: object = record
    for key in ("response", "result", "body", "body_raw", "message", "completion"):
        if isinstance(body, dict) and not body.keys() & {"choices", "output", "role"}:
            body = parse_if_json(body.get(key) or body)
    if isinstance(body, str):
        return assemble_response(body)
    return body


def _add_messages(builder: TranscriptBuilder, messages: list[JsonObject]) -> None:
    _refine_format(builder, messages)
    for message in messages:
        # mini-swe-agent keeps the API's whole response beside a message.
        if "extra" in message:
            response = as_object(as_object(message["extra"]).get("response"))
            note_hidden_reasoning(message, response.get("usage"))
        add_message(builder, message)


def _refine_format(builder: TranscriptBuilder, messages: list[JsonObject]) -> None:
    """Changes the format's name from "openai" if the messages show that it is another."""
    for message in messages:
        if builder.format != "openai":
            return
        content = message.get("content")
        if isinstance(content, str):
            if content.startswith("<returncode>") and message.get("role") == "user":
                builder.format = "mini-swe-agent"
        elif content and any(
            block.get("type") in _ANTHROPIC_BLOCKS for block in objects_in(content)
        ):
            builder.format = "anthropic"
