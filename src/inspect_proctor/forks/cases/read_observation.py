"""Reads an observation, keeping of each message only its role and what was said or done.

Tool calls and results become text, since a provider takes them only with the tools' definitions
and the calls' ids. A function here raises `ValueError` with a sentence for the user.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from inspect_proctor.forks.cases.case import Message, Role
from inspect_proctor.forks.cases.read_options import loosely, lowered
from inspect_proctor.vault.storage.json_values import plain

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "customer", "environment"), "user"),
    **dict.fromkeys(("assistant", "agent", "ai", "model"), "assistant"),
}
_RESULTS = ("tool", "function")
_TIMES = ("time", "timestamp", "date", "at", "created_at")


def messages_of(observation: object) -> tuple[Message, ...]:
    said = [message for item in _items(observation) if (message := _message(item)).text.strip()]
    if not said:
        raise ValueError("the observation is empty")
    return joined(said)


def times_of(observation: object) -> list[object]:
    dated = (item for item in _items(observation) if isinstance(item, Mapping))
    return [item[key] for item in dated for key in _TIMES if item.get(key) not in (None, "")]


def joined(messages: Iterable[Message]) -> tuple[Message, ...]:
    """In the shape that every provider takes: the system first, and no role twice in a row."""
    turns: list[Message] = []
    for message in messages:
        late = message.role == "system" and turns and turns[-1].role != "system"
        turns.append(Message("user", f"[system]\n{message.text}") if late else message)
    return tuple(
        Message(role, "\n\n".join(message.text for message in run))
        for role, run in groupby(turns, lambda message: message.role)
    )


def call_text(tool: object, arguments: object) -> str:
    given = arguments if isinstance(arguments, str) else _json(arguments or {})
    return f"[call {tool or 'a tool'}] {given}"


def _items(observation: object) -> list[object]:
    if isinstance(observation, str) and observation.lstrip().startswith("["):
        # A table's cell holds its messages as JSON. Any other JSON is what the agent saw.
        try:
            decoded = plain(json.loads(observation))
        except (ValueError, RecursionError):
            return [observation]
        if decoded and all(isinstance(x, dict) and "role" in lowered(x) for x in decoded):
            observation = decoded
    items = observation if isinstance(observation, list | tuple) else [observation]
    return [lowered(item) if isinstance(item, Mapping) else item for item in items]


def _message(item: object) -> Message:
    if not isinstance(item, Mapping):
        return Message("user", _content(item))
    if not {"content", "text", "tool_calls"} & item.keys():
        raise ValueError('the observation should be text, or messages with "role" and "content"')
    role = loosely(str(item.get("role") or "user"))
    text = _content(item.get("content", item.get("text")))
    if role in _RESULTS:
        tool = item.get("name") or item.get("function")
        return Message("user", _result_text(tool if isinstance(tool, str) else None, text))
    if role not in _ROLES:
        raise ValueError(
            f'a message has the role "{role[:40]}". Use system, user, assistant or tool'
        )
    return Message(_ROLES[role], "\n".join(filter(None, [text, *_calls(item.get("tool_calls"))])))


def _calls(calls: object) -> Iterator[str]:
    """OpenAI's have a name and arguments under "function", where Inspect's have the name."""
    for call in calls if isinstance(calls, list | tuple) else filter(None, [calls]):
        if not isinstance(call, Mapping):
            raise ValueError('a tool call should have a "name" and "arguments"')
        function = call.get("function")
        inner = function if isinstance(function, Mapping) else call
        name = function if isinstance(function, str) else inner.get("name")
        yield call_text(name, inner.get("arguments"))


def _content(content: object) -> str:
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(_content, content)))
    if not isinstance(content, Mapping):
        return "" if content is None else str(content).replace("\r\n", "\n")
    match content.get("type"):
        case "text" | "input_text" | "output_text":
            return _content(content.get("text"))
        case None if "text" in content:
            return _content(content["text"])
        case None:
            return _json(content)
        case "thinking" | "reasoning" as kind:
            return _content(content.get(kind))
        case "tool_use":
            return call_text(content.get("name"), content.get("input"))
        case "tool_result":
            return _result_text(None, _content(content.get("content")))
        case kind:
            raise ValueError(f'a message has a part of type "{str(kind)[:40]}". Give it as text')


def _result_text(tool: str | None, text: str) -> str:
    return f"[result of {tool or 'the call'}]\n{text}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
