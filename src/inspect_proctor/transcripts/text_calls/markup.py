"""Finds reasoning and tool calls that a model wrote as text, in tags, labels, JSON or code blocks.

Each `split_` function reads one kind of markup, and gives the text back as parts. Each moves
forward through the text once, whatever is left unclosed, so no reply can make it slow.
"""

import re
from collections.abc import Iterator

from inspect_proctor.transcripts.json_values import (
    JsonObject,
    arguments_of,
    as_list,
    as_object,
    as_string,
    encodable,
    first_set,
    objects_in,
    parse_if_json,
    parse_if_json_or_python,
    text_of,
)
from inspect_proctor.transcripts.transcript import Part, PartKind

# A tag that comes straight after a backtick is being talked about, and does not count.
_REASONING_TAG = re.compile(
    r"<(?<!`<)(think|thinking|thought|reasoning|scratchpad|scratch_pad|inner_monologue|seed:think)"
    r"(?: [^<>\n]*+)?>",
    re.IGNORECASE,
)
_CALL_TAG = re.compile(
    r"<(?<!`<)(?:(?P<wrapper>tool_call|tool_use|function_call|tool_response|use_mcp_tool)>"
    r"|(?P<tool>execute_(?:bash|ipython|browse|command)|execute|bash|mswea_bash_command|search)>"
    r"|(?P<function>function)=(?P<function_name>[^<>\n]{1,200})>"
    r"|(?P<invoke>invoke) name=\"(?P<invoke_name>[^<>\n\"]{1,200})\">)"
)
_OUTER_TAG = re.compile(r"</?(?:function_calls|tool_calls|answer)>")
_PARAMETER_TAG = re.compile(
    r"<parameter(?:=| name=\")(?P<name>[^<>\n\"]{1,200})\"?>|<(?P<tag>\w{1,60})>"
)
_STEP_NUMBER = r"(?: (?:at )?(?:[Ii]teration |[Ss]tep )?\d{1,6})?"
_LABEL = re.compile(
    rf"^[ *#]{{0,6}}(?:Thought and Action{_STEP_NUMBER}: )?"
    r"(Thought|THOUGHT|Think|Action Input|Action|ACTION|Act|Observation|Final Answer)"
    rf"{_STEP_NUMBER}\*{{0,2}}[:=]\*{{0,2}}|; (Action)=",
    re.MULTILINE,
)
_THOUGHT_LABELS = ("thought", "think")
_ACTION_LABELS = ("action", "act")
_BLOCK_START = re.compile(r"^[ \t]{0,8}```([\w-]{0,40})[ \t]{0,8}\r?\n", re.MULTILINE)
_BLOCK_END = re.compile(r"^[ \t]{0,8}```(?![\w-])", re.MULTILINE)
_SHELL_LANGUAGES = {"", "bash", "sh", "shell", "zsh", "console", "mswea_bash_command"}
_PYTHON_LANGUAGES = {"python", "py", "ipython", "tool_code"}
_TOOL_NAME = re.compile(r"[\w.-]{1,200}")
_REASONING_KEYS = (
    "thought",
    "thoughts",
    "reasoning",
    "state_analysis",
    "analysis",
    "explanation",
    "plan",
)
_INPUT_KEYS = ("arguments", "args", "parameters", "action_input", "tool_input", "input", "kwargs")


def split_reasoning_tags(text: str) -> Iterator[Part]:
    """Splits speech from reasoning in tags such as <think>."""
    position = 0
    # A chat template may have written the opening tag into the prompt.
    start, closing_tag, _ = text.partition("</think>")
    if closing_tag and not start.endswith("`") and not _REASONING_TAG.search(start):
        yield from _unless_blank("reasoning", start)
        position = len(start) + len(closing_tag)
    while match := _REASONING_TAG.search(text, position):
        yield from _unless_blank("speech", text[position : match.start()])
        body, position = _read_until(text, match.end(), f"</{match[1]}>")
        if 'redacted="true"' in match[0]:
            yield Part("reasoning", _between(body, "<summary>", "</summary>"))
            continue
        # A call can follow reasoning that was never closed.
        if position >= len(text) and not text.endswith(f"{match[1]}>"):
            call = _CALL_TAG.search(body)
            if call:
                yield from _unless_blank("reasoning", body[: call.start()])
                position = match.end() + call.start()
                break
        yield from _unless_blank("reasoning", body)
    yield from _unless_blank("speech", text[position:])


def split_call_tags(text: str, *, is_nested: bool = False) -> Iterator[Part]:
    """Splits speech from calls in tags such as <tool_call> and <function=NAME>."""
    position = 0
    while match := _CALL_TAG.search(text, position):
        yield from _unless_blank("speech", _OUTER_TAG.sub("", text[position : match.start()]))
        tag = match["wrapper"] or match["tool"] or match["function"] or match["invoke"]
        # A call that was never closed ends where the next begins.
        tag_start = match[0][: len(tag) + 2]
        next_call = text.find(tag_start, match.end())
        limit = next_call if next_call > 0 else None
        body, position = _read_until(text, match.end(), f"</{tag}>", limit)
        name = match["function_name"] or match["invoke_name"]
        if tag == "tool_response":
            yield Part("result", body.strip())
        elif name:
            yield _call(name.strip('"'), _parameters_in(body) or body.strip())
        elif match["tool"]:
            yield _call_named_by_tag(tag, body)
        else:
            yield from _calls_in_wrapper(body.strip(), is_nested=is_nested)
    rest = text[position:]
    if position:
        rest = _OUTER_TAG.sub("", rest)
    yield from _unless_blank("speech", rest)


def split_labels(text: str) -> Iterator[Part]:
    """Splits text at labels such as "Thought:" and "Action:"."""
    matches = list(_LABEL.finditer(text))
    labels = [(match[1] or match[2]).lower() for match in matches]
    # Prose has headings named "Action" and "Observation" too.
    has_sure_label = not {*_THOUGHT_LABELS, "action input"}.isdisjoint(labels)
    begins_with_action = (
        bool(labels) and labels[0] in _ACTION_LABELS and not text[: matches[0].start()].strip()
    )
    if not (has_sure_label or begins_with_action):
        yield Part("speech", text)
        return
    yield from _unless_blank("speech", text[: matches[0].start()])
    ends = [match.start() for match in matches[1:]] + [len(text)]
    bodies = [text[match.end() : end].strip() for match, end in zip(matches, ends, strict=True)]
    for index, (label, body) in enumerate(zip(labels, bodies, strict=True)):
        follows_action = index > 0 and labels[index - 1] in _ACTION_LABELS
        precedes_input = index + 1 < len(labels) and labels[index + 1] == "action input"
        if label in _THOUGHT_LABELS:
            yield from _unless_blank("reasoning", body)
        elif label in _ACTION_LABELS and precedes_input:
            yield _call(body, bodies[index + 1])
        elif label in _ACTION_LABELS:
            yield from _calls_in_action(body.removesuffix("---").strip())
        elif label == "observation":
            yield Part("result", body)
        elif label == "final answer" or not follows_action:
            yield from _unless_blank("speech", body)


def split_code_blocks(part: Part) -> Iterator[Part]:
    """Splits shell and Python code blocks out of a part, as calls. Other blocks stay as text."""
    text = part.text
    position = yielded_to = 0
    while start := _BLOCK_START.search(text, position):
        end = _BLOCK_END.search(text, start.end())
        if end:
            code, position = text[start.end() : end.start()], end.end()
        else:
            code, position = text[start.end() :], len(text)
        language = start[1].lower()
        if language in _SHELL_LANGUAGES:
            call = _call("bash", {"command": code.strip()})
        elif language in _PYTHON_LANGUAGES:
            call = _call("python", {"code": code.strip()})
        else:
            continue
        yield from _unless_blank(part.kind, text[yielded_to : start.start()])
        yield call
        yielded_to = position
    yield from _unless_blank(part.kind, text[yielded_to:])


def split_structured_reply(text: str) -> list[Part]:
    """Returns the parts of a reply that is one object of reasoning and commands, or else none."""
    reply = _structured_reply(text)
    calls = [
        _call("bash", {"command": command["keystrokes"]})
        for command in objects_in(reply.get("commands"))
        if "keystrokes" in command
    ]
    if not calls:
        call = _call_in_object(as_object(first_set(reply, "command", "action")) or reply)
        if call:
            calls = [call]
    if not calls and not ("commands" in reply and "analysis" in reply):
        return []
    reasoning = text_of([reply.get(key) for key in _REASONING_KEYS])
    return [*_unless_blank("reasoning", reasoning), *calls]


def _structured_reply(text: str) -> JsonObject:
    """Returns the object that a reply holds as JSON, or as the XML that Terminus agents write."""
    reply = as_object(parse_if_json(_without_fence(text)))
    if not reply and '"keystrokes"' in text:
        reply = as_object(parse_if_json(text[text.find("{") : text.rfind("}") + 1]))
    if not reply and "<keystrokes" in text:
        reply = _parameters_in(text.partition("<response>")[2] or text)
        tags = as_string(reply.get("commands")).split("<keystrokes")[1:]
        reply["commands"] = [{"keystrokes": _between(tag, ">", "</keystrokes>")} for tag in tags]
    return reply


def _call_named_by_tag(tag: str, body: str) -> Part:
    """Returns the call in a tag that is the name of its tool, such as <bash>."""
    if body.lstrip().startswith("<"):
        return _call(tag, _parameters_in(body))
    key = "query" if tag == "search" else "command"
    return _call(tag, {key: body.strip()})


def _calls_in_wrapper(body: str, *, is_nested: bool) -> Iterator[Part]:
    """Yields the calls inside a tag such as <tool_call>, which each model fills in its own way."""
    if body.startswith("<function=") and not is_nested:
        yield from split_call_tags(body, is_nested=True)
        return
    if "<arg_key>" in body:
        name, *pairs = body.split("<arg_key>")
        arguments = {}
        for pair in pairs:
            key, _, rest = pair.partition("</arg_key>")
            arguments[key] = _parameters_in(rest).get("arg_value")
        yield _call(name.strip(), arguments)
        return
    if body.startswith("<"):
        call = _call_in_object(_parameters_in(body))
        if call:
            yield call
            return
    yield from _calls_in_action(body)


def _calls_in_action(body: str) -> list[Part]:
    """Returns the calls that are written as JSON, as code blocks, or as a name and its input."""
    value = parse_if_json_or_python(_without_fence(body))
    candidates = (_call_in_object(as_object(item)) for item in as_list(value) or [value])
    calls = [call for call in candidates if call]
    if not calls:
        calls = [part for part in split_code_blocks(Part("speech", body)) if part.kind == "call"]
    if calls or not body:
        return calls
    name = _TOOL_NAME.match(body)
    if name is None:
        return [_call("", body)]
    argument = body[name.end() :].strip()
    if argument[:1] + argument[-1:] in ("[]", "()") and argument.count(argument[0]) == 1:
        argument = argument[1:-1]
    return [_call(name[0], argument)]


def _call_in_object(fields: JsonObject) -> Part | None:
    """Returns a call if the object has both a tool's name and arguments."""
    fields = as_object(fields.get("function")) or fields
    name = as_string(first_set(fields, "name", "tool", "tool_name", "action"))
    if not name or not any(key in fields for key in _INPUT_KEYS):
        return None
    return _call(name, first_set(fields, *_INPUT_KEYS))


def _parameters_in(body: str) -> JsonObject:
    """Returns the values in tags such as <parameter=NAME> and <NAME>, by name."""
    values: JsonObject = {}
    position = 0
    while match := _PARAMETER_TAG.search(body, position):
        value, position = _read_until(body, match.end(), f"</{match['tag'] or 'parameter'}>")
        values[match["name"] or match["tag"]] = value.removeprefix("\n").removesuffix("\n")
    return values


def _without_fence(text: str) -> str:
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        return text.partition("\n")[2].removesuffix("```").strip()
    return text


def _between(text: str, opener: str, closer: str) -> str:
    return text.partition(opener)[2].partition(closer)[0]


def _read_until(text: str, start: int, closer: str, limit: int | None = None) -> tuple[str, int]:
    """Returns the text up to the closer, or else to the limit or end, and where to go on from."""
    end = text.find(closer, start, limit)
    if end < 0:
        return text[start:limit], limit or len(text)
    return text[start:end], end + len(closer)


def _call(tool: str, arguments: object) -> Part:
    return Part("call", tool=encodable(tool), arguments=arguments_of(arguments))


def _unless_blank(kind: PartKind, text: str) -> Iterator[Part]:
    """Yields the stripped text as a part, unless nothing is left of it."""
    text = text.strip()
    if text:
        yield Part(kind, text)
