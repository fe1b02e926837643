"""Finds the messages of a model call in an OpenTelemetry span, for `otel.py`.

Each generation of the GenAI conventions keeps them elsewhere, and so do some frameworks: in span
events, as JSON in one attribute, or flattened into numbered attributes.
"""

from msgspec import Struct

from inspect_proctor.transcripts.formats.otel_spans import Span, SpanEvent
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_object,
    as_string,
    first_set,
    objects_in,
    parse_if_json_or_python,
)

_ROLE_BY_EVENT = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}
_MAX_KEY_DEPTH = 12


class ModelCall(Struct, frozen=True):
    """Holds a call's chat messages. Both lists are empty for a span that is no model call."""

    request: list[JsonObject]
    reply: list[JsonObject]


def model_call_in(span: Span) -> ModelCall:
    """Returns the messages in the span's attributes, or else those in its events."""
    attributes = dict(span.attributes)
    events = list(span.events)
    for event in objects_in(parse_if_json_or_python(attributes.get("events"))):
        events.append(SpanEvent(as_string(event.get("event.name")), event))
    request, choices = [], []
    for name, fields in events:
        fields = fields | as_object(parse_if_json_or_python(fields.get("gen_ai.event.content")))
        if name in _ROLE_BY_EVENT:
            request.append(_message_from_event(fields, _ROLE_BY_EVENT[name]))
        elif name == "gen_ai.choice":
            choices.append(_message_from_choice(fields))
        else:
            attributes |= fields
    return ModelCall(_request_in(attributes) or request, _reply_in(attributes) or choices[:1])


def _message_from_choice(fields: JsonObject) -> JsonObject:
    value = first_set(fields, "message", "content", "gen_ai.completion")
    message = as_object(parse_if_json_or_python(value))
    if not message.keys() & {"role", "content", "tool_calls"}:
        message = {"content": value}
    return _message_from_event(message, "assistant")


def _message_from_event(fields: JsonObject, role: str) -> JsonObject:
    content = fields.get("content")
    blocks = objects_in(parse_if_json_or_python(content))
    if blocks and all(block.keys() & {"type", "text", "toolUse", "toolResult"} for block in blocks):
        content = blocks
    return fields | {"role": role, "content": content, "tool_call_id": fields.get("id")}


def _request_in(attributes: JsonObject) -> list[JsonObject]:
    vertex = as_object(parse_if_json_or_python(attributes.get("gcp.vertex.agent.llm_request")))
    messages = (
        _messages_in_value(first_set(attributes, "gen_ai.input.messages", "gen_ai.prompt"), "user")
        or _flattened_messages(attributes, "gen_ai.prompt.")
        or _flattened_messages(attributes, "llm.input_messages.")
        or objects_in(vertex.get("contents"))
    )
    system = parse_if_json_or_python(attributes.get("gen_ai.system_instructions"))
    system = system or as_object(vertex.get("config")).get("system_instruction")
    if system and messages:
        return [{"role": "system", "content": system}, *messages]
    return messages


def _reply_in(attributes: JsonObject) -> list[JsonObject]:
    vertex = as_object(parse_if_json_or_python(attributes.get("gcp.vertex.agent.llm_response")))
    value = first_set(attributes, "gen_ai.output.messages", "gen_ai.completion")
    messages = (
        _messages_in_value(value, "assistant")
        or _flattened_messages(attributes, "gen_ai.completion.")
        or _flattened_messages(attributes, "llm.output_messages.")
        or objects_in([vertex.get("content")])
    )
    if not messages and attributes.get("gen_ai.output"):
        messages = [_message_from_output(attributes["gen_ai.output"])]
    return [{"role": "assistant"} | message for message in messages]


def _message_from_output(output: object) -> JsonObject:
    """Reads the attribute `gen_ai.output`, which holds either a list of calls or text."""
    calls = [
        {"name": call["tool.name"], "arguments": call.get("tool.args")}
        for call in objects_in(parse_if_json_or_python(output))
        if "tool.name" in call
    ]
    if calls:
        return {"tool_calls": calls}
    return {"content": output}


def _messages_in_value(value: object, default_role: str) -> list[JsonObject]:
    """Returns the messages that one attribute holds, or else its text as one message."""
    parsed = parse_if_json_or_python(value)
    messages = objects_in(as_object(parsed).get("messages", parsed)) or objects_in([parsed])
    if any("role" in message for message in messages):
        return messages
    if not value or parsed == []:
        return []
    # Exporters cut long attributes short, and what is left is still worth reading.
    return [{"role": default_role, "content": value}]


def _flattened_messages(attributes: JsonObject, prefix: str) -> list[JsonObject]:
    """Returns messages that were flattened into keys such as gen_ai.prompt.2.tool_calls.0.name."""
    messages = objects_in(_numbered_keys_to_lists(_unflatten(attributes, prefix)))
    for message in messages:
        contents = message.pop("contents", None)
        blocks = objects_in(contents or parse_if_json_or_python(message.get("content")))
        if blocks and all("type" in block for block in blocks):
            message["content"] = blocks
    return messages


def _unflatten(attributes: JsonObject, prefix: str) -> JsonObject:
    """Returns the attributes under a prefix as nested objects, with a level for each dot."""
    tree: JsonObject = {}
    for key, value in attributes.items():
        if not key.startswith(prefix):
            continue
        *path, leaf = key.removeprefix(prefix).split(".", _MAX_KEY_DEPTH)
        node = tree
        for name in path:
            # OpenInference adds these levels, which chat messages do not have.
            if name not in ("message", "tool_call", "message_content"):
                node[name] = as_object(node.get(name))
                node = node[name]
        node[leaf] = value
    return tree


def _numbered_keys_to_lists(node: object) -> object:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        in_numeric_order = sorted(node, key=lambda key: (len(key), key))
        return [_numbered_keys_to_lists(node[key]) for key in in_numeric_order]
    return {key: _numbered_keys_to_lists(value) for key, value in node.items()}
