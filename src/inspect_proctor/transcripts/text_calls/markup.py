"""Finds reasoning and tool calls that a model wrote as text, in tags, labels or code fences.

Each function moves forward through the text once, whatever is left unclosed.
"""

import re
from collections.abc import Iterator

from inspect_proctor.transcripts.json_values import (
    Object,
    arguments_of,
    decoded,
    encodable,
    first,
    listed,
    literal,
    mapping,
    objects,
    string,
    text_of,
)
from inspect_proctor.transcripts.transcript import Part, PartKind

_THOUGHTS = "think|thinking|thought|reasoning|scratchpad|scratch_pad|inner_monologue|seed:think"
_THOUGHT = re.compile(rf"<(?<!`<)({_THOUGHTS})(?: [^<>\n]*+)?>", re.IGNORECASE)
_CALL = re.compile(
    r"<(?<!`<)(?:(tool_call|tool_use|function_call|tool_response|use_mcp_tool)>"
    r"|(execute_(?:bash|ipython|browse|command)|execute|bash|mswea_bash_command|search)>"
    r"|(function)=([^<>\n]{1,200})>"
    r"|(invoke) name=\"([^<>\n\"]{1,200})\">)"
)
_WRAPPER = re.compile(r"</?(?:function_calls|tool_calls|answer)>")
_PARAMETER = re.compile(r"<parameter(?:=| name=\")([^<>\n\"]{1,200})\"?>|<(\w{1,60})>")
_COUNT = r"(?: (?:at )?(?:[Ii]teration |[Ss]tep )?\d{1,6})?"
_LABEL = re.compile(
    rf"^[ *#]{{0,6}}(?:Thought and Action{_COUNT}: )?"
    r"(Thought|THOUGHT|Think|Action Input|Action|ACTION|Act|Observation|Final Answer)"
    rf"{_COUNT}\*{{0,2}}[:=]\*{{0,2}}|; (Action)=",
    re.MULTILINE,
)
_FENCE = re.compile(r"^[ \t]{0,8}```([\w-]{0,40})[ \t]{0,8}\r?\n", re.MULTILINE)
_FENCE_END = re.compile(r"^[ \t]{0,8}```(?![\w-])", re.MULTILINE)
_SHELLS = {"", "bash", "sh", "shell", "zsh", "console", "mswea_bash_command"}
_PYTHONS = {"python", "py", "ipython", "tool_code"}
_NAME = re.compile(r"[\w.-]{1,200}")


def thoughts(text: str) -> Iterator[Part]:
    """Splits speech from reasoning in tags such as <think>."""
    at = 0
    # A chat template may have written the opening tag into the prompt.
    head, closed, _ = text.partition("</think>")
    if closed and not head.endswith("`") and not _THOUGHT.search(head):
        yield from _said("reasoning", head)
        at = len(head) + len(closed)
    while found := _THOUGHT.search(text, at):
        yield from _said("speech", text[at : found.start()])
        body, at = _until(text, found.end(), f"</{found[1]}>")
        if 'redacted="true"' in found[0]:
            yield Part("reasoning", body.partition("<summary>")[2].partition("</summary>")[0])
        else:
            # A call can follow reasoning that was never closed.
            if (
                at >= len(text)
                and (call := _CALL.search(body))
                and not text.endswith(found[1] + ">")
            ):
                body, at = body[: call.start()], found.end() + call.start()
                yield from _said("reasoning", body)
                break
            yield from _said("reasoning", body)
    yield from _said("speech", text[at:])


def tagged_calls(text: str, depth: int = 0) -> Iterator[Part]:
    """Splits speech from calls in tags such as <tool_call> and <function=NAME>."""
    at = 0
    while found := _CALL.search(text, at):
        yield from _said("speech", _WRAPPER.sub("", text[at : found.start()]))
        tag = found[1] or found[2] or found[3] or found[5]
        # One that was never closed ends where the next begins.
        following = text.find(f"<{tag}{found[0][len(tag) + 1]}", found.end())
        body, at = _until(text, found.end(), f"</{tag}>", following if following > 0 else None)
        if tag == "tool_response":
            yield Part("result", body.strip())
        elif name := found[4] or found[6]:
            yield _call(name.strip('"'), _parameters(body) or body.strip())
        elif found[2]:
            key = "query" if tag == "search" else "command"
            yield _call(tag, _parameters(body) if body.lstrip()[:1] == "<" else {key: body.strip()})
        else:
            yield from _wrapped_calls(body.strip(), depth)
    yield from _said("speech", _WRAPPER.sub("", text[at:]) if at else text)


def labelled(text: str) -> Iterator[Part]:
    """Splits text at labels such as "Thought:" and "Action:"."""
    marks = list(_LABEL.finditer(text))
    names = [(mark[1] or mark[2]).lower() for mark in marks]
    # Prose has headings named "Action" and "Observation" too.
    if not {"thought", "think", "action input"} & set(names) and not (
        names and names[0] in ("action", "act") and not text[: marks[0].start()].strip()
    ):
        yield Part("speech", text)
        return
    yield from _said("speech", text[: marks[0].start()])
    ends = [mark.start() for mark in marks[1:]] + [len(text)]
    bodies = [text[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True)]
    for index, (name, body) in enumerate(zip(names, bodies, strict=True)):
        if name in ("thought", "think"):
            yield from _said("reasoning", body)
        elif name in ("action", "act"):
            if names[index + 1 : index + 2] == ["action input"]:
                yield _call(body, bodies[index + 1])
            else:
                yield from _action(body.removesuffix("---").strip())
        elif name == "observation":
            yield Part("result", body)
        elif name == "final answer" or names[index - 1 : index] not in (["action"], ["act"]):
            yield from _said("speech", body)


def fenced(part: Part) -> Iterator[Part]:
    """Splits shell and Python code blocks out of a part, as calls."""
    text, at, said = part.text, 0, 0
    while found := _FENCE.search(text, at):
        end = _FENCE_END.search(text, found.end())
        code, at = text[found.end() : end.start() if end else None], end.end() if end else len(text)
        language = found[1].lower()
        if language in _SHELLS or language in _PYTHONS:
            yield from _said(part.kind, text[said : found.start()])
            tool, key = ("bash", "command") if language in _SHELLS else ("python", "code")
            yield _call(tool, {key: code.strip()})
            said = at
    yield from _said(part.kind, text[said:])


def structured(text: str) -> list[Part]:
    """The parts of a reply that is one JSON object of thoughts and commands, if it is one."""
    reply = mapping(decoded(_unfenced(text)))
    if not reply and '"keystrokes"' in text:
        reply = mapping(decoded(text[text.find("{") : text.rfind("}") + 1]))
    if not reply and "<keystrokes" in text:
        reply = _parameters(text.partition("<response>")[2] or text)
        typed = string(reply.get("commands")).split("<keystrokes")[1:]
        keys = (piece.partition(">")[2].partition("</keystrokes>")[0] for piece in typed)
        reply["commands"] = [{"keystrokes": key} for key in keys]
    keys_typed = [command for command in objects(reply.get("commands")) if "keystrokes" in command]
    calls = [_call("bash", {"command": command["keystrokes"]}) for command in keys_typed]
    if not calls and (call := _named_call(mapping(first(reply, "command", "action")) or reply)):
        calls = [call]
    if not calls and not ("commands" in reply and "analysis" in reply):
        return []
    notes = (
        "thought",
        "thoughts",
        "reasoning",
        "state_analysis",
        "analysis",
        "explanation",
        "plan",
    )
    return [*_said("reasoning", text_of([reply.get(key) for key in notes])), *calls]


def _wrapped_calls(body: str, depth: int) -> Iterator[Part]:
    if body.startswith("<function=") and depth == 0:
        yield from tagged_calls(body, depth + 1)
    elif "<arg_key>" in body:
        name, *pairs = body.split("<arg_key>")
        split = (pair.partition("</arg_key>") for pair in pairs)
        yield _call(
            name.strip(), {key: _parameters(rest).get("arg_value") for key, _, rest in split}
        )
    elif body.startswith("<") and (call := _named_call(_parameters(body))):
        yield call
    else:
        yield from _action(body)


def _action(body: str) -> Iterator[Part]:
    """A call written as JSON, as a code block, or as a name and then its input."""
    value = literal(_unfenced(body))
    if calls := [call for item in listed(value) or [value] if (call := _named_call(mapping(item)))]:
        yield from calls
    elif blocks := [part for part in fenced(Part("speech", body)) if part.kind == "call"]:
        yield from blocks
    elif name := _NAME.match(body):
        rest = body[name.end() :].strip()
        if rest[:1] + rest[-1:] in ("[]", "()") and rest.count(rest[0]) == 1:
            rest = rest[1:-1]
        yield _call(name[0], rest)
    elif body:
        yield _call("", body)


def _named_call(value: Object) -> Part | None:
    value = mapping(value.get("function")) or value
    name = string(first(value, "name", "tool", "tool_name", "action"))
    keys = ("arguments", "args", "parameters", "action_input", "tool_input", "input", "kwargs")
    if not name or not any(key in value for key in keys):
        return None
    return _call(name, first(value, *keys))


def _parameters(body: str) -> Object:
    values: Object = {}
    at = 0
    while found := _PARAMETER.search(body, at):
        value, at = _until(body, found.end(), f"</{found[2] or 'parameter'}>")
        values[found[1] or found[2]] = value.removeprefix("\n").removesuffix("\n")
    return values


def _unfenced(text: str) -> str:
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        return text.partition("\n")[2].removesuffix("```").strip()
    return text


def _until(text: str, start: int, closer: str, limit: int | None = None) -> tuple[str, int]:
    """The text up to the closer, or to the end without one, and where to go on from."""
    end = text.find(closer, start, limit)
    if end < 0:
        return text[start:limit], limit or len(text)
    return text[start:end], end + len(closer)


def _call(tool: str, arguments: object) -> Part:
    return Part("call", tool=encodable(tool), arguments=arguments_of(arguments))


def _said(kind: PartKind, text: str) -> Iterator[Part]:
    if text := text.strip():
        yield Part(kind, text)
