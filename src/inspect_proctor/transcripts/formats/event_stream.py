"""Puts a streamed API response back together from its server-sent events, for `chat.py`."""

from collections import defaultdict

from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_label,
    as_object,
    as_string,
    objects_in,
    parse_if_json,
)


def assemble_response(body: str) -> JsonObject:
    """Returns the response that the API would have given without streaming."""
    lines = [line for line in body.split("\n") if line.startswith("data:")]
    events = objects_in([parse_if_json(line.removeprefix("data:")) for line in lines])
    # The Responses API ends its stream with the whole response.
    for event in reversed(events):
        response = as_object(event.get("response"))
        if response.get("output"):
            return response
    if any("choices" in event for event in events):
        return _chat_completions_message(events)
    return _anthropic_message(events)


def _anthropic_message(events: list[JsonObject]) -> JsonObject:
    blocks = {}
    deltas_by_block: dict[str | None, list[JsonObject]] = defaultdict(list)
    for event in events:
        index = as_label(event.get("index"))
        if event.get("type") == "content_block_start":
            blocks[index] = as_object(event.get("content_block"))
        elif event.get("type") == "content_block_delta":
            deltas_by_block[index].append(as_object(event.get("delta")))
    if not blocks:
        return {}
    content = []
    for index, block in blocks.items():
        streamed = _join_deltas(deltas_by_block[index], "text", "thinking", "partial_json")
        if "partial_json" in streamed:
            streamed["input"] = streamed.pop("partial_json")
        content.append(block | streamed)
    return {"role": "assistant", "content": content}


def _chat_completions_message(events: list[JsonObject]) -> JsonObject:
    """Returns the message of the first choice."""
    deltas = []
    for event in events:
        for choice in objects_in(event.get("choices")):
            if not choice.get("index"):
                deltas.append(as_object(choice.get("delta")))
    deltas_by_call: dict[str | None, list[JsonObject]] = defaultdict(list)
    for delta in deltas:
        for call in objects_in(delta.get("tool_calls")):
            deltas_by_call[as_label(call.get("index"))].append(
                call | as_object(call.get("function"))
            )
    calls = [_join_deltas(pieces, "id", "name", "arguments") for pieces in deltas_by_call.values()]
    texts = _join_deltas(deltas, "content", "reasoning_content", "reasoning")
    return {"role": "assistant", "content": "", **texts, "tool_calls": calls}


def _join_deltas(deltas: list[JsonObject], *keys: str) -> JsonObject:
    """Returns the joined text under each of these keys, leaving out those that have none."""
    joined = {}
    for key in keys:
        text = "".join(as_string(delta.get(key)) for delta in deltas)
        if text:
            joined[key] = text
    return joined
