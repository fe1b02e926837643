"""Reads an observation, and keeps of each message only its role and what was said or done.

Tool calls and results become text, since a provider takes them only with the tools' definitions
and the calls' ids. The functions here raise `ValueError` with a clause for the user.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from inspect_proctor.forks.cases.case import Message, Role
from inspect_proctor.forks.cases.read_options import normalize_keys, normalize_name
from inspect_proctor.vault.storage.json_values import to_json_value

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "customer", "environment"), "user"),
    **dict.fromkeys(("assistant", "agent", "ai", "model"), "assistant"),
}
_TOOL_RESULT_ROLES = ("tool", "function")
_TIME_FIELDS = ("time", "timestamp", "date", "at", "created_at")


def messages_of(observation: object) -> tuple[Message, ...]:
    """Returns the messages of an observation that is text, or a list of messages."""
    messages = [_message(item) for item in _items(observation)]
    messages = [message for message in messages if message.text.strip()]
    if not messages:
        raise ValueError("the observation is empty")
    return merge_turns(messages)


def times_of(observation: object) -> list[object]:
    """Returns the times that an observation's messages carry, as they were written."""
    times = []
    for item in _items(observation):
        if isinstance(item, Mapping):
            times += [item[name] for name in _TIME_FIELDS if item.get(name) not in (None, "")]
    return times


def merge_turns(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Returns messages as every provider takes them: system first, and no role twice in a row."""
    turns: list[Message] = []
    for message in messages:
        if message.role == "system" and turns and turns[-1].role != "system":
            turns.append(Message("user", f"[system]\n{message.text}"))
        else:
            turns.append(message)
    return tuple(
        Message(role, "\n\n".join(message.text for message in same_role))
        for role, same_role in groupby(turns, lambda message: message.role)
    )


def call_text(tool: object, arguments: object) -> str:
    """Returns a tool call as the text that a candidate is shown."""
    if not isinstance(arguments, str):
        arguments = _to_json(arguments or {})
    return f"[call {tool or 'a tool'}] {arguments}"


def _items(observation: object) -> list[object]:
    """Returns the observation as a list of unread messages, with normalized field names."""
    if isinstance(observation, str):
        return _messages_in_json(observation) or [observation]
    if not isinstance(observation, list | tuple):
        observation = [observation]
    return [normalize_keys(item) if isinstance(item, Mapping) else item for item in observation]


def _messages_in_json(text: str) -> list[object]:
    """Returns the messages that a table's cell holds as JSON. Other JSON is what the agent saw."""
    if not text.lstrip().startswith("["):
        return []
    try:
        items = to_json_value(json.loads(text))
    except (ValueError, RecursionError):
        return []
    if all(isinstance(item, dict) and "role" in normalize_keys(item) for item in items):
        return [normalize_keys(item) for item in items]
    return []


def _message(item: object) -> Message:
    if not isinstance(item, Mapping):
        return Message("user", _content_text(item))
    if not {"content", "text", "tool_calls"} & item.keys():
        raise ValueError('the observation should be text, or messages with "role" and "content"')
    role = normalize_name(str(item.get("role") or "user"))
    text = _content_text(item.get("content", item.get("text")))
    if role in _TOOL_RESULT_ROLES:
        tool = item.get("name") or item.get("function")
        return Message("user", _result_text(tool if isinstance(tool, str) else None, text))
    if role not in _ROLES:
        raise ValueError(
            f'a message has the role "{role[:40]}". Use system, user, assistant or tool'
        )
    lines = [text, *_call_texts(item.get("tool_calls"))]
    return Message(_ROLES[role], "\n".join(filter(None, lines)))


def _call_texts(calls: object) -> Iterator[str]:
    if not calls:
        return
    if not isinstance(calls, list | tuple):
        calls = [calls]
    for call in calls:
        if not isinstance(call, Mapping):
            raise ValueError('a tool call should have a "name" and "arguments"')
        function = call.get("function")
        if isinstance(function, Mapping):  # This is how OpenAI writes a call.
            yield call_text(function.get("name"), function.get("arguments"))
        elif isinstance(function, str):  # This is how Inspect writes one.
            yield call_text(function, call.get("arguments"))
        else:
            yield call_text(call.get("name"), call.get("arguments"))


def _content_text(content: object) -> str:
    """Returns a message's content as text. It may be text, a provider's part, or a list of them."""
    if content is None:
        return ""
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(_content_text, content)))
    if not isinstance(content, Mapping):
        return str(content).replace("\r\n", "\n")
    match content.get("type"):
        case "text" | "input_text" | "output_text":
            return _content_text(content.get("text"))
        case None if "text" in content:
            return _content_text(content["text"])
        case None:
            return _to_json(content)
        case "thinking" | "reasoning" as kind:
            return _content_text(content.get(kind))
        case "tool_use":
            return call_text(content.get("name"), content.get("input"))
        case "tool_result":
            return _result_text(None, _content_text(content.get("content")))
        case kind:
            raise ValueError(f'a message has a part of type "{str(kind)[:40]}". Give it as text')


def _result_text(tool: str | None, text: str) -> str:
    return f"[result of {tool or 'the call'}]\n{text}"


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
