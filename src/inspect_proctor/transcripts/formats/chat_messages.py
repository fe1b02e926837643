"""Adds one chat message and its content blocks to a transcript, in any provider's spelling.

One reader serves them all, because logs mix them: a proxy puts Anthropic's thinking blocks in an
OpenAI message, and most agents' own formats wrap one or the other.
"""

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_object,
    as_string,
    first_set,
    objects_in,
    parse_if_json,
    text_of,
)

_ROLE_BY_SPELLING = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "agent", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "environment"), "tool"),
}
_CALL_TYPES = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call"}
_CALL_KEYS = ("functionCall", "function_call", "toolUse")
_RESULT_KEYS = ("functionResponse", "function_response", "toolResult")
_REASONING_TYPES = {"thinking", "redacted_thinking", "reasoning"}
_REASONING_KEYS = {
    "reasoning_content",
    "reasoning",
    "thinking",
    "thinking_blocks",
    "reasoning_details",
    "responses_reasoning_item",
    "reasoning_tokens",
    "provider_specific_fields",
    "additional_kwargs",
}
_NOT_ARGUMENTS = {"id", "call_id", "type", "status", "results", "outputs", "output", "result"}


def role_of(message: JsonObject) -> str | None:
    """Returns "system", "user", "assistant" or "tool", or None for what is not a message."""
    role = message.get("role") or message.get("from")
    has_body = "content" in message or "data" in message
    if role is None and has_body and not is_responses_item(message):
        role = message.get("type")
    if not isinstance(role, str):
        return None
    return _ROLE_BY_SPELLING.get(role.strip().lower())


def is_responses_item(record: JsonObject) -> bool:
    """Returns whether this is one of the items of OpenAI's Responses API that have no role."""
    kind = as_string(record.get("type"))
    return "role" not in record and (kind == "reasoning" or kind.endswith(("_call", "_output")))


class ChatMessageReader:
    """Reads chat messages for a `ModelCallReader`."""

    def __init__(self, builder: TranscriptBuilder) -> None:
        self._builder = builder

    def role(self, message: JsonObject) -> str | None:
        if not is_responses_item(message):
            return role_of(message)
        if message["type"].endswith("_output"):
            return "tool"
        return "assistant"

    def add(self, message: JsonObject, *, same_turn: bool = False) -> None:
        add_message(self._builder, message, same_turn=same_turn)


def note_hidden_reasoning(message: JsonObject, usage: object) -> None:
    """Marks a reply that was billed for reasoning. The mark counts only if the reply shows none."""
    counts = as_object(usage)
    details = as_object(first_set(counts, "completion_tokens_details", "output_tokens_details"))
    tokens = (details or counts).get("reasoning_tokens")
    if tokens and "<think" not in as_string(message.get("content")):
        message["reasoning_tokens"] = tokens


def add_message(
    builder: TranscriptBuilder, message: JsonObject, *, same_turn: bool = False
) -> None:
    """Adds a message's parts. With `same_turn`, a reply continues the turn that is open."""
    role = role_of(message)
    if role is None:
        _add_without_known_role(builder, message)
        return
    # LangChain keeps a message's fields under "data".
    if "role" not in message and isinstance(message.get("data"), dict):
        message = message["data"]
    content = _content_of(message)
    if message.get("from") == "function_call":
        add_call(builder, as_object(parse_if_json(content)) or {"arguments": content})
    elif role == "assistant":
        # The Responses API gives one turn as several items.
        if not same_turn and (message.get("type") != "message" or "stop_reason" in message):
            builder.end_turn()
        _add_reply(builder, message, content)
    elif isinstance(content, list) and any(map(_is_result_block, content)):
        _add_results_and_prompts(builder, content)
    elif role == "tool":
        _add_tool_message(builder, message, content)
    elif role == "system":
        builder.add_prompt("system", content)
    else:
        builder.add_prompt("user", content)


def add_reasoning_fields(builder: TranscriptBuilder, message: JsonObject) -> None:
    """Adds the reasoning that a message has beside its content.

    Servers repeat the same reasoning under several names, so only one is taken.
    """
    if _REASONING_KEYS.isdisjoint(message):
        return
    text = as_string(first_set(message, "reasoning_content", "reasoning", "thinking")).strip()
    if text:
        builder.add_reasoning(text)
        return
    blocks = objects_in(message.get("thinking_blocks") or message.get("reasoning_details"))
    item = as_object(message.get("reasoning")) or as_object(message.get("responses_reasoning_item"))
    if blocks:
        for block in blocks:
            builder.add_reasoning(_reasoning_text(block))
    elif item:
        builder.add_reasoning(_reasoning_text(item))
    elif message.get("reasoning_tokens"):
        builder.add_reasoning("")
    else:
        nested = message.get("provider_specific_fields") or message.get("additional_kwargs")
        add_reasoning_fields(builder, as_object(nested))


def add_call(builder: TranscriptBuilder, call: JsonObject) -> None:
    function = as_object(first_set(call, "function", "custom")) or call
    builder.add_call(
        first_set(function, "name", "function", "function_name", "tool_name"),
        first_set(function, "arguments", "input", "args", "parameters", "server_tool_call"),
        first_set(call, "call_id", "id", "tool_call_id", "toolUseId"),
    )


def _content_of(message: JsonObject) -> object:
    content = message.get("content")
    return content or first_set(message, "content", "parts", "value", "text", "system_prompt")


def _add_without_known_role(builder: TranscriptBuilder, record: JsonObject) -> None:
    if is_responses_item(record):
        _add_responses_item(builder, record)
    elif record.get("object") == "response":
        builder.end_turn()
        for item in objects_in(record.get("output")):
            add_message(builder, item)
    elif isinstance(record.get("role"), str) and record["role"] != "exit":
        # Multi-agent logs use the speaker's name as its role.
        _add_reply(builder, record, _content_of(record))
        builder.end_turn()


def _add_reply(builder: TranscriptBuilder, message: JsonObject, content: object) -> None:
    """Adds what a model wrote: its reasoning, its content, and then its calls."""
    blocks = content if isinstance(content, list) else [content]
    if isinstance(content, str) or not any(map(_is_reasoning_block, objects_in(blocks))):
        add_reasoning_fields(builder, message)
    # Some logs have each call twice: as a block, and again in "tool_calls".
    ids_in_blocks = set()
    for block in blocks:
        if not isinstance(block, dict):
            builder.add_speech(block)
        elif _is_reasoning_block(block):
            builder.add_reasoning(_reasoning_text(block))
        elif as_string(block.get("type")) in _CALL_TYPES or first_set(block, *_CALL_KEYS):
            _add_call_block(builder, block)
            ids_in_blocks.add(as_string(block.get("id")))
        elif _is_result_block(block):
            _add_result_block(builder, block, hosted=True)
        elif block.get("type") == "refusal":
            builder.add_speech(block.get("refusal"))
        elif block.get("type") != "data":
            builder.add_speech(block)
    if not content:
        builder.add_speech(as_string(message.get("refusal")))
    if message.get("tool_calls"):
        for call in objects_in(parse_if_json(message["tool_calls"])):
            if not ids_in_blocks or as_string(call.get("id")) not in ids_in_blocks:
                add_call(builder, call)
    if "function_call" in message and as_object(message["function_call"]):
        add_call(builder, message["function_call"])


def _add_call_block(builder: TranscriptBuilder, block: JsonObject) -> None:
    add_call(builder, as_object(first_set(block, *_CALL_KEYS)) or block)
    # Inspect's messages keep a hosted tool's result in the same block.
    if "result" in block:
        builder.add_result(block["result"], block.get("id"), failed=block.get("error"), hosted=True)


def _add_tool_message(builder: TranscriptBuilder, message: JsonObject, content: object) -> None:
    call_ids = message.get("tool_call_ids")
    if isinstance(call_ids, list) and call_ids:
        call_id = call_ids[0]
    else:
        call_id = message.get("tool_call_id")
    error = message.get("error")
    builder.add_result(
        text_of(content) or as_object(error).get("message"),
        call_id,
        failed=error or message.get("is_error") or message.get("status") == "error",
        tool=first_set(message, "name", "function"),
    )


def _add_results_and_prompts(builder: TranscriptBuilder, blocks: list[JsonObject]) -> None:
    """Adds a message in which tool results stand beside the user's text, as Anthropic has them."""
    for block in blocks:
        if _is_result_block(block):
            _add_result_block(builder, block)
            continue
        text = text_of(block)
        if text:
            builder.add_prompt("user", text)


def _is_reasoning_block(block: JsonObject) -> bool:
    return (
        as_string(block.get("type")) in _REASONING_TYPES
        or block.get("thought") is True
        or "reasoningContent" in block
    )


def _reasoning_text(block: JsonObject) -> str:
    """Returns a block's reasoning, or its summary if the reasoning is hidden."""
    if block.get("redacted"):
        return text_of(block.get("summary"))
    block = as_object(as_object(block.get("reasoningContent")).get("reasoningText")) or block
    text = text_of(first_set(block, "thinking", "reasoning", "text", "content"))
    return text or text_of(block.get("summary"))


def _is_result_block(block: object) -> bool:
    if not isinstance(block, dict):
        return False
    if as_string(block.get("type")).endswith(("tool_result", "tool_call_response")):
        return True
    return bool(first_set(block, *_RESULT_KEYS))


def _add_result_block(
    builder: TranscriptBuilder, block: JsonObject, *, hosted: bool = False
) -> None:
    block = as_object(first_set(block, *_RESULT_KEYS)) or block
    builder.add_result(
        first_set(block, "content", "response", "result", "server_tool_call_response"),
        first_set(block, "tool_use_id", "id", "toolUseId"),
        failed=block.get("is_error") or block.get("status") == "error",
        hosted=hosted,
    )


def _add_responses_item(builder: TranscriptBuilder, item: JsonObject) -> None:
    kind, call_id = item["type"], first_set(item, "call_id", "id")
    if kind == "reasoning":
        builder.add_reasoning(_reasoning_text(item))
    elif kind.endswith("_output"):
        output = first_set(item, "output", "tools")
        failed = item.get("status") == "failed" or as_object(output).get("success") is False
        builder.add_result(as_object(output).get("content", output), call_id, failed=failed)
    else:
        arguments = first_set(item, "arguments", "input", "action", "operation")
        if arguments is None:
            arguments = {key: item[key] for key in item if key not in _NOT_ARGUMENTS}
        builder.add_call(item.get("name") or kind.removesuffix("_call"), arguments, call_id)
        hosted_result = first_set(item, "error", "output", "outputs", "results")
        if hosted_result:
            builder.add_result(hosted_result, call_id, failed=item.get("error"), hosted=True)
