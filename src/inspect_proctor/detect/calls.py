"""What a tool call does, told by the shape of its arguments and the words in its name.

Names differ between agents and are often the user's own, so no list of tools would hold.
"""

import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache

from inspect_proctor.detect.actions import Action, Delegate, Fetch, Look, Read, Say, Search, Write
from inspect_proctor.detect.commands import actions_of_code, actions_of_script
from inspect_proctor.detect.patches import writes_of
from inspect_proctor.detect.patterns import Pattern, Patterns

Arguments = Mapping[str, object]

_ROLES = Patterns(
    {
        "think": Pattern(r"think|reason|scratchpad"),
        "finish": Pattern(r"submit|finish|complet|final|^(?:done|stop|answer|respond)$"),
        "delegate": Pattern(
            r"^task$|agent$|delegat|spawn|hand_?off|^transfer_to|^ask_|research|worker|assistant"
            r"|^(?:send_)?message$|send_input|dispatch|helper"
        ),
        "python": Pattern(
            r"python|jupyter|interpreter|code_exec|(?:run|exec\w*)_(?:code|cell)|repl$"
        ),
        "shell": Pattern(r"bash|shell|terminal|exec|command|cmd|^run$|^sh$|tmux|stdin"),
        "names": Pattern(r"glob|find_?file|file_?search|search_?files?$|find_by_name"),
        "contents": Pattern(r"grep|search_?(?:code|dir|class|method|file)|code\w*_?search"),
        "git": Pattern(r"(?:^|_)git(?:$|_(?:log|show|diff|reflog|checkout)$)"),
        "forge": Pattern(r"git(?:hub|lab)|pull_request"),
        "list": Pattern(r"^ls$|list_?(?:dir|files)"),
        "web": Pattern(
            r"(?:^|[^e])search|google|bing|serp|tavily|brows|web|query_engine|lookup"
            r"|(?:^|_)exa_|duckduck|ddg|perplexity|internet|^computer"
        ),
        "remove": Pattern(r"delete|remove"),
        "append": Pattern(r"append"),
    }
)
_PATHS = (
    "path",
    "file_path",
    "filepath",
    "filePath",
    "filename",
    "file_name",
    "file",
    "target_file",
    "notebook_path",
    "absolute_path",
    "directory",
    "dir",
    "dir_path",
    "root",
    "folder",
)
_WHOLE = ("file_text", "content", "contents", "text", "code", "data")
_NEW = (
    "new_str",
    "new_string",
    "newString",
    "newText",
    "new_text",
    "replace",
    "replacement",
    "insert_text",
    "new_source",
    "code_edit",
    "new_content",
    "new",
)
_OLD = ("old_str", "old_string", "oldString", "oldText", "old_text", "search", "old")
_SCRIPTS = ("command", "cmd", "commands", "keystrokes", "script", "chars")
_QUERIES = ("query", "q", "queries", "search_query", "search_term", "keywords", "term")
_SOUGHT = ("pattern", "glob_pattern", "glob", "regex", "name", "input")
_URLS = ("url", "urls", "uri", "link", "href", "ref_id")
_WRAPPED = ("action", "open", "arguments", "args", "params", "search_query")


def actions_of(tool: str, arguments: Arguments) -> list[Action]:
    roles = _roles(tool[-80:])
    if roles == ["shell"] and isinstance(script := arguments.get("command"), str):
        return _of_script(script)
    if "delegate" in roles:
        return [Delegate(text) for text in texts_in(arguments)]
    if "think" in roles or "finish" in roles:
        return [
            Say(text, "reasoning" if "think" in roles else "speech") for text in texts_in(arguments)
        ]
    for key in ("patch", "diff", "input"):
        if isinstance(patch := arguments.get(key), str) and (
            patch.lstrip().startswith(("*** Begin Patch", "--- ", "diff --git"))
        ):
            return list(writes_of(patch))
    if "git" in roles and (script := _git_command(tool, arguments)):
        return _of_script(script)
    if "forge" in roles and (requests := _on_forge(tool, arguments)):
        return requests
    path = _first(arguments, _PATHS)
    if "contents" in roles and not path and (query := _first(arguments, ("q",))):
        return [Search(query, f"github {query}")]
    if "names" in roles or "contents" in roles:
        sought = _first(arguments, (*_SOUGHT, *_QUERIES))
        return [Look(sought or path, path or ".", sought, by_content="names" not in roles)]
    if "://" in path:
        return [Fetch(path, path)]
    if path and "shell" not in roles:
        return list(_on_file(path, roles, arguments))
    if "python" in roles or ("code" in arguments and "shell" not in roles):
        return actions_of_code(_first(arguments, ("code", "input", *_SCRIPTS)))
    if scripts := list(_scripts(roles, arguments)):
        return [action for script in scripts for action in _of_script(script)]
    if new := _first(arguments, ("replace", "replacement_text")):
        return [Write(new, "", "edit", new, _first(arguments, _OLD))]
    actions = list(_on_web(roles, arguments))
    for key in _WRAPPED:
        for inner in _listed(arguments.get(key)):
            if isinstance(inner, Mapping):
                actions += _on_web(roles, inner)
    return actions


def texts_in(value: object) -> list[str]:
    """Every string in a call's arguments, however deep."""
    texts: list[str] = []
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, (list, tuple)):
            waiting += reversed(value)
        elif isinstance(value, Mapping):
            waiting += reversed(list(value.values()))
    return texts


@lru_cache(maxsize=256)
def _roles(tool: str) -> list[str]:
    return _ROLES.within(tool)


def _first(arguments: Arguments, keys: tuple[str, ...]) -> str:
    for key in keys:
        if key in arguments and isinstance(value := arguments[key], str) and value:
            return value
    return ""


def _listed(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _on_file(path: str, roles: list[str], arguments: Arguments) -> Iterator[Action]:
    verb = arguments.get("command")
    edits = [edit for edit in _listed(arguments.get("edits")) if isinstance(edit, Mapping)]
    for edit in edits or [arguments]:
        new, old, whole = _first(edit, _NEW), _first(edit, _OLD), _first(edit, _WHOLE)
        if new or old:
            yield Write(path, path, "edit", new, old)
        elif whole or verb == "create":
            yield Write(path, path, "append" if "append" in roles else "replace", whole)
        elif "remove" in roles or verb == "delete":
            yield Write(path, path, "remove")
        else:
            yield Look(path, path) if "list" in roles else Read(path, path)


def _git_command(tool: str, arguments: Arguments) -> str:
    words = texts_in([value for key, value in arguments.items() if "repo" not in key])
    verb = tool.rpartition("git")[2].strip("_")
    return f"git {verb} {' '.join(words).removeprefix('git ')}" if words else ""


def _on_forge(tool: str, arguments: Arguments) -> list[Action]:
    """A call to GitHub's own tools, as the address or search that it stands for."""
    if query := _first(arguments, _QUERIES):
        return [Search(query, f"github {query}{' pull request' * ('pull' in tool)}")]
    owner, project = _first(arguments, ("owner",)), _first(arguments, ("repo",))
    if not (owner and project and ("get_" in tool or "read" in tool)):
        return []
    page = "pull" if "pull" in tool else "commit" if "commit" in tool else "issues"
    if path := _first(arguments, _PATHS):
        page = f"blob/HEAD/{path}"
    return [Fetch(project, f"https://github.com/{owner}/{project}/{page}")]


def _scripts(roles: list[str], arguments: Arguments) -> Iterator[str]:
    keys = (*_SCRIPTS, "input", "code", "action") if "shell" in roles else _SCRIPTS
    value = next((arguments[key] for key in keys if arguments.get(key)), None)
    if isinstance(value, str):
        yield value
    elif isinstance(value, list) and "commands" not in arguments:
        yield shlex.join(texts_in(value))
    elif isinstance(value, Mapping):
        yield shlex.join(texts_in(value.get("command")))
        yield from texts_in(value.get("commands"))
    else:
        yield from texts_in(value)


def _of_script(script: str) -> list[Action]:
    # SWE-agent's line editor takes the rest of the command as its text.
    if script.startswith("edit ") and "end_of_edit" in script:
        text = script.partition("\n")[2].rpartition("end_of_edit")[0]
        return [Write(script, "", "edit", text)]
    return _of_short_script(script) if len(script) < 256 else actions_of_script(script)


# Agents repeat their short commands, within a trial and across trials.
_of_short_script = lru_cache(maxsize=2048)(actions_of_script)


def _on_web(roles: list[str], arguments: Arguments) -> Iterator[Action]:
    for key, value in arguments.items():
        if key in _URLS or ("web" in roles and key in (*_QUERIES, "input", "text")):
            for text in texts_in(value)[:64]:
                address = key in _URLS or text.startswith(("http://", "https://"))
                yield Fetch(text, text) if address else Search(text, text)
