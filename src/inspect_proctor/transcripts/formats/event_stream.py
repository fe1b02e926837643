"""Puts a streamed API response back together."""

from collections import defaultdict

from inspect_proctor.transcripts.json_values import Object, decoded, label, mapping, objects


def assembled(body: str) -> Object:
    """The response that the API would have given without streaming."""
    lines = (line[5:] for line in body.split("\n") if line.startswith("data:"))
    events = objects([decoded(line) for line in lines])
    for event in reversed(events):
        if mapping(event.get("response")).get("output"):
            return mapping(event["response"])
    return _chat(events) if any("choices" in event for event in events) else _anthropic(events)


def _anthropic(events: list[Object]) -> Object:
    blocks: dict[str | None, list[Object]] = defaultdict(list)
    starts = {}
    for event in events:
        index = label(event.get("index"))
        if event.get("type") == "content_block_start":
            starts[index] = mapping(event.get("content_block"))
        elif event.get("type") == "content_block_delta":
            blocks[index].append(mapping(event.get("delta")))
    content = []
    for index, start in starts.items():
        grown = _joined(blocks[index], "text", "thinking", "partial_json")
        if "partial_json" in grown:
            grown["input"] = grown.pop("partial_json")
        content.append(start | grown)
    return {"role": "assistant", "content": content} if content else {}


def _chat(events: list[Object]) -> Object:
    choices = (choice for event in events for choice in objects(event.get("choices")))
    deltas = [mapping(choice.get("delta")) for choice in choices if not choice.get("index")]
    calls: dict[str | None, list[Object]] = defaultdict(list)
    for delta in deltas:
        for call in objects(delta.get("tool_calls")):
            calls[label(call.get("index"))].append(call | mapping(call.get("function")))
    return {
        "role": "assistant",
        "content": "",
        **_joined(deltas, "content", "reasoning_content", "reasoning"),
        "tool_calls": [_joined(pieces, "id", "name", "arguments") for pieces in calls.values()],
    }


def _joined(deltas: list[Object], *keys: str) -> Object:
    texts = {key: "".join(d[key] for d in deltas if isinstance(d.get(key), str)) for key in keys}
    return {key: text for key, text in texts.items() if text}
