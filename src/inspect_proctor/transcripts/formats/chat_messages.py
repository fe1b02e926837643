"""Chat messages and their content blocks, in each provider's spelling.

One reader serves them all, because logs mix them: a proxy puts Anthropic's thinking blocks in an
OpenAI message, and most agents' own formats wrap one or the other.
"""

from functools import partial

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.json_values import (
    Object,
    decoded,
    first,
    mapping,
    objects,
    string,
    text_of,
)

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "agent", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "environment"), "tool"),
}
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call"}
_CALL_KEYS = ("functionCall", "function_call", "toolUse")
_RESULT_KEYS = ("functionResponse", "function_response", "toolResult")
_REASONING = {"thinking", "redacted_thinking", "reasoning"}
_REASONING_KEYS = {
    *("reasoning_content", "reasoning", "thinking", "thinking_blocks", "reasoning_details"),
    *("responses_reasoning_item", "reasoning_tokens"),
    *("provider_specific_fields", "additional_kwargs"),
}
_NOT_ARGUMENTS = {"id", "call_id", "type", "status", "results", "outputs", "output", "result"}


def role_of(message: Object) -> str | None:
    """One of system, user, assistant and tool, or None for what is not a message."""
    role = message.get("role") or message.get("from")
    if role is None and ("content" in message or "data" in message) and not is_item(message):
        role = message.get("type")
    return _ROLES.get(role.strip().lower()) if isinstance(role, str) else None


def is_item(value: Object) -> bool:
    """Whether it is one of the Responses API's items that have no role."""
    kind = string(value.get("type"))
    return "role" not in value and (kind == "reasoning" or kind.endswith(("_call", "_output")))


class ChatDialect:
    def __init__(self, talk: TranscriptBuilder) -> None:
        self.add = partial(add_message, talk)

    def role(self, message: Object) -> str | None:
        if is_item(message):
            return "tool" if message["type"].endswith("_output") else "assistant"
        return role_of(message)


def note_hidden_reasoning(message: Object, usage: object) -> None:
    """Marks a reply that was billed for reasoning. Any reasoning that it shows comes first."""
    counts = mapping(usage)
    counts = mapping(first(counts, "completion_tokens_details", "output_tokens_details")) or counts
    if counts.get("reasoning_tokens") and "<think" not in string(message.get("content")):
        message["reasoning_tokens"] = counts["reasoning_tokens"]


def add_messages(talk: TranscriptBuilder, messages: object) -> None:
    for message in objects(messages):
        add_message(talk, message)


def add_message(talk: TranscriptBuilder, message: Object, *, same_turn: bool = False) -> None:
    role = role_of(message)
    if role is None:
        if is_item(message):
            _add_item(talk, message)
        elif message.get("object") == "response":
            talk.end_turn()
            add_messages(talk, message.get("output"))
        elif isinstance(message.get("role"), str) and message["role"] != "exit":
            # Multi-agent logs use the speaker's name as its role.
            _add_output(talk, message, _content(message))
            talk.end_turn()
        return
    if "role" not in message and isinstance(message.get("data"), dict):
        message = message["data"]
    content = _content(message)
    if message.get("from") == "function_call":
        add_call(talk, mapping(decoded(content)) or {"arguments": content})
    elif role == "assistant":
        # The Responses API gives one turn as several items.
        if not same_turn and (message.get("type") != "message" or "stop_reason" in message):
            talk.end_turn()
        _add_output(talk, message, content)
    elif isinstance(content, list) and any(map(_is_result, content)):
        for block in content:
            if _is_result(block):
                _add_result(talk, block)
            elif text := text_of(block):
                talk.prompt("user", text)
    elif role == "tool":
        ids = message.get("tool_call_ids")
        call_id = ids[0] if isinstance(ids, list) and ids else message.get("tool_call_id")
        error = message.get("error")
        failed = error or message.get("is_error") or message.get("status") == "error"
        content = text_of(content) or mapping(error).get("message")
        talk.result(content, call_id, failed=failed, tool=first(message, "name", "function"))
    else:
        talk.prompt("system" if role == "system" else "user", content)


def _content(message: Object) -> object:
    return message.get("content") or first(
        message, "content", "parts", "value", "text", "system_prompt"
    )


def _add_output(talk: TranscriptBuilder, message: Object, content: object) -> None:
    blocks = content if isinstance(content, list) else [content]
    if isinstance(content, str) or not any(map(_is_reasoning, objects(blocks))):
        add_reasoning_fields(talk, message)
    inline = set()
    for block in blocks:
        if not isinstance(block, dict):
            talk.speech(block)
        elif _is_reasoning(block):
            talk.reasoning(_thought(block))
        elif string(block.get("type")) in _CALLS or first(block, *_CALL_KEYS):
            add_call(talk, mapping(first(block, *_CALL_KEYS)) or block)
            inline.add(string(block.get("id")))
            # Inspect's messages keep a hosted tool's result in the same block.
            if "result" in block:
                talk.result(
                    block["result"], block.get("id"), failed=block.get("error"), hosted=True
                )
        elif _is_result(block):
            _add_result(talk, block, hosted=True)
        elif block.get("type") != "data":
            talk.speech(block.get("refusal") if block.get("type") == "refusal" else block)
    if not content:
        talk.speech(string(message.get("refusal")))
    for call in objects(decoded(calls)) if (calls := message.get("tool_calls")) else ():
        if not inline or string(call.get("id")) not in inline:
            add_call(talk, call)
    if "function_call" in message and (call := mapping(message["function_call"])):
        add_call(talk, call)


def add_reasoning_fields(talk: TranscriptBuilder, message: Object) -> None:
    """Servers repeat the same reasoning under several names, so only one is taken."""
    if _REASONING_KEYS.isdisjoint(message):
        return
    if text := string(first(message, "reasoning_content", "reasoning", "thinking")).strip():
        talk.reasoning(text)
    elif blocks := objects(message.get("thinking_blocks") or message.get("reasoning_details")):
        for block in blocks:
            talk.reasoning(_thought(block))
    elif block := mapping(message.get("reasoning")):
        talk.reasoning(_thought(block))
    elif item := mapping(message.get("responses_reasoning_item")):
        talk.reasoning(_thought(item))
    elif message.get("reasoning_tokens"):
        talk.reasoning("")
    elif more := message.get("provider_specific_fields") or message.get("additional_kwargs"):
        add_reasoning_fields(talk, mapping(more))


def _is_reasoning(block: Object) -> bool:
    return (
        string(block.get("type")) in _REASONING
        or block.get("thought") is True
        or "reasoningContent" in block
    )


def _thought(block: Object) -> str:
    if block.get("redacted"):
        return text_of(block.get("summary"))
    block = mapping(mapping(block.get("reasoningContent")).get("reasoningText")) or block
    text = text_of(first(block, "thinking", "reasoning", "text", "content"))
    return text or text_of(block.get("summary"))


def add_call(talk: TranscriptBuilder, call: Object) -> None:
    inner = mapping(first(call, "function", "custom")) or call
    talk.call(
        first(inner, "name", "function", "function_name", "tool_name"),
        first(inner, "arguments", "input", "args", "parameters", "server_tool_call"),
        first(call, "call_id", "id", "tool_call_id", "toolUseId"),
    )


def _is_result(block: object) -> bool:
    if not isinstance(block, dict):
        return False
    kind = string(block.get("type"))
    return kind.endswith(("tool_result", "tool_call_response")) or bool(first(block, *_RESULT_KEYS))


def _add_result(talk: TranscriptBuilder, block: Object, *, hosted: bool = False) -> None:
    block = mapping(first(block, *_RESULT_KEYS)) or block
    talk.result(
        first(block, "content", "response", "result", "server_tool_call_response"),
        first(block, "tool_use_id", "id", "toolUseId"),
        failed=block.get("is_error") or block.get("status") == "error",
        hosted=hosted,
    )


def _add_item(talk: TranscriptBuilder, item: Object) -> None:
    kind, call_id = item["type"], first(item, "call_id", "id")
    if kind == "reasoning":
        talk.reasoning(_thought(item))
    elif kind.endswith("_output"):
        output = first(item, "output", "tools")
        failed = item.get("status") == "failed" or mapping(output).get("success") is False
        talk.result(mapping(output).get("content", output), call_id, failed=failed)
    else:
        arguments = first(item, "arguments", "input", "action", "operation")
        if arguments is None:
            arguments = {key: item[key] for key in item if key not in _NOT_ARGUMENTS}
        talk.call(item.get("name") or kind.removesuffix("_call"), arguments, call_id)
        if outcome := first(item, "error", "output", "outputs", "results"):
            talk.result(outcome, call_id, failed=item.get("error"), hosted=True)
