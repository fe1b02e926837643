"""The messages in a span, under each generation of the GenAI conventions and their dialects."""

from inspect_proctor.transcripts.formats.otel_spans import Span
from inspect_proctor.transcripts.json_values import Object, first, literal, mapping, objects, string

_ROLE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_MAX_KEY_DEPTH = 12


def messages_in(span: Span) -> tuple[list[Object], list[Object]]:
    """The request and the reply."""
    attributes = dict(span.attributes)
    events = span.events + [
        (string(event.get("event.name")), event)
        for event in objects(literal(attributes.get("events")))
    ]
    request, reply = [], []
    for name, fields in events:
        fields = fields | mapping(literal(fields.get("gen_ai.event.content")))
        if name in _ROLE_EVENTS:
            request.append(_from_event(fields, _ROLE_EVENTS[name]))
        elif name == "gen_ai.choice":
            said = first(fields, "message", "content", "gen_ai.completion")
            message = mapping(literal(said))
            whole = message.keys() & {"role", "content", "tool_calls"}
            reply.append(_from_event(message if whole else {"content": said}, "assistant"))
        else:
            attributes |= fields
    return _request(attributes) or request, _reply(attributes) or reply[:1]


def _from_event(fields: Object, role: str) -> Object:
    content = fields.get("content")
    blocks = objects(literal(content))
    if blocks and all(block.keys() & {"type", "text", "toolUse", "toolResult"} for block in blocks):
        content = blocks
    return fields | {"role": role, "content": content, "tool_call_id": fields.get("id")}


def _request(attributes: Object) -> list[Object]:
    google = mapping(literal(attributes.get("gcp.vertex.agent.llm_request")))
    messages = (
        _given(first(attributes, "gen_ai.input.messages", "gen_ai.prompt"), "user")
        or _numbered(attributes, "gen_ai.prompt.")
        or _numbered(attributes, "llm.input_messages.")
        or objects(google.get("contents"))
    )
    system = literal(attributes.get("gen_ai.system_instructions"))
    system = system or mapping(google.get("config")).get("system_instruction")
    return [{"role": "system", "content": system}, *messages] if system and messages else messages


def _reply(attributes: Object) -> list[Object]:
    google = mapping(literal(attributes.get("gcp.vertex.agent.llm_response")))
    messages = (
        _given(first(attributes, "gen_ai.output.messages", "gen_ai.completion"), "assistant")
        or _numbered(attributes, "gen_ai.completion.")
        or _numbered(attributes, "llm.output_messages.")
        or objects([google.get("content")])
    )
    if not messages and (output := attributes.get("gen_ai.output")):
        calls = [
            {"name": call["tool.name"], "arguments": call.get("tool.args")}
            for call in objects(literal(output))
            if "tool.name" in call
        ]
        messages = [{"tool_calls": calls} if calls else {"content": output}]
    return [{"role": "assistant"} | message for message in messages]


def _given(value: object, role: str) -> list[Object]:
    parsed = literal(value)
    messages = objects(mapping(parsed).get("messages", parsed)) or objects([parsed])
    if any("role" in message for message in messages):
        return messages
    # Exporters cut long attributes short, and what is left is still worth reading.
    return [{"role": role, "content": value}] if value and parsed != [] else []


def _numbered(attributes: Object, prefix: str) -> list[Object]:
    """Messages that were flattened into keys such as gen_ai.prompt.2.tool_calls.0.name."""
    tree: Object = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            *path, leaf = key.removeprefix(prefix).split(".", _MAX_KEY_DEPTH)
            node = tree
            for name in path:
                if name not in ("message", "tool_call", "message_content"):
                    node[name] = mapping(node.get(name))
                    node = node[name]
            node[leaf] = value
    messages = objects(_with_lists(tree))
    for message in messages:
        blocks = objects(message.pop("contents", None) or literal(message.get("content")))
        if blocks and all("type" in block for block in blocks):
            message["content"] = blocks
    return messages


def _with_lists(node: object) -> object:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    return {key: _with_lists(value) for key, value in node.items()}
