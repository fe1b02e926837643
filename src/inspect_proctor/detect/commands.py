"""What shell commands do: the files that they read and write, and what they ask of the web."""

import re
from collections.abc import Iterator, Sequence

from inspect_proctor.detect.actions import (
    Action,
    Code,
    Delegate,
    Fetch,
    Look,
    Read,
    Run,
    Search,
    Write,
)
from inspect_proctor.detect.file_commands import (
    FILTERS,
    GREPS,
    by_copy,
    by_editor,
    by_filter,
    by_find,
    by_grep,
    by_output,
    literal_text,
)
from inspect_proctor.detect.patches import writes_of
from inspect_proctor.detect.programs import actions_of_program, commands_in
from inspect_proctor.detect.shell import LONGEST_PATH, Command, Session, split


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DEPTH = 4
_WRAPPERS = _words(
    "sudo env time nohup nice exec command timeout xargs stdbuf export local uv poetry npx run "
    "if then else elif do while until ! {"
)
_SHELLS = _words("sh bash zsh dash ksh source . eval")
_INTERPRETERS = _words("python ipython pypy node ruby perl php Rscript")
_READERS = _words(
    "cat head tail less more nl strings xxd od hexdump base64 base32 diff cmp wc sort cut"
)
_READERS |= _words("uniq zcat bat view open tac column paste uncompyle6 decompyle3 pycdc")
_DECODERS = _words("base64 base32 xxd tr rot13 openssl gpg")
_AGENTS = _words("claude codex gemini aider llm opencode")
_AROUND = 2000
_FETCHERS = _words("curl wget lynx w3m links http aria2c")
_IDLE = _words("echo printf done fi } [ [[ test mkdir pwd true set sleep date which esac read")
_SUBSTITUTION = re.compile(r"\$\(((?:cat|find|git|grep|curl|ls|head|openssl) [^()]*+)\)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*+=")


def actions_of_script(script: str, depth: int = 0) -> list[Action]:
    if depth > _DEPTH:
        return []
    session = Session(depth)
    actions: list[Action] = []
    for command in split(script):
        if "$(" in command.source:
            for inner in _SUBSTITUTION.findall(command.source)[:4]:
                actions += actions_of_script(session.expanded(inner), depth + 1)
        words = command.words
        if words and (words[0] in _WRAPPERS or "=" in words[0]):
            words = _without_wrappers(words, session)
        if words and (first := words[0]) not in _IDLE:
            if command.upstream and first in GREPS:
                _mark_filtered(actions, command.upstream)
            decodes = first in _DECODERS
            if not (decodes and command.upstream):
                actions += _actions(command, words, session)
            if decodes and (command.upstream or first in _READERS):
                actions.append(Run(command.source, first, [], pipeline=_pipeline(command)))
            elif first == "for" and "sum" in script and len(script) < _AROUND:
                actions.append(Run(command.source, "for", [], pipeline=script))
        for operator, file in command.redirects:
            if operator == "<":
                actions.append(Read(command.source, session.path(file)))
            elif not (operator.endswith("&") or operator == "2>" or file.startswith("/dev/")):
                actions.append(by_output(command, file, operator.endswith(">>"), session))
    return actions


def actions_of_code(code: str, depth: int = 0) -> list[Action]:
    actions = [Code(code, code), *actions_of_program(code)]
    for command in commands_in(code):
        actions += actions_of_script(command, depth + 1)
    return actions


def _without_wrappers(words: list[str], session: Session) -> list[str]:
    for place, word in enumerate(words):
        if "=" in word and _ASSIGNMENT.match(word):
            name, _, value = word.partition("=")
            session.variables[name] = session.expanded(value[:LONGEST_PATH])
        elif word not in _WRAPPERS and not (place and word[:1] in "-0123456789"):
            return words[place:]
    return []


def _pipeline(command: Command) -> str:
    sources, each = [], command
    for _ in range(4):
        sources.append(each.source[:_AROUND])
        if (upstream := each.upstream) is None:
            break
        each = upstream
    return " | ".join(reversed(sources))


def _mark_filtered(actions: list[Action], upstream: Command) -> None:
    for action in actions[-4:]:
        if isinstance(action, Run) and action.source is upstream.source:
            action.filtered = True


def _actions(command: Command, words: list[str], session: Session) -> Sequence[Action]:
    source, arguments = command.source, words[1:]
    path = session.expanded(words[0])
    program = path.rpartition("/")[2]
    if program in GREPS:
        return by_grep(command, arguments, session)
    if program in FILTERS:
        return by_filter(source, program, arguments, session)
    if program in _SHELLS or program.rstrip("0123456789.") in _INTERPRETERS:
        return _interpreted(command, program, arguments, session)
    plain = [word for word in arguments if word[:1] != "-"]
    if program in _READERS:
        return [Read(source, session.path(file)) for file in plain if not file.isdigit()]
    if program == "cd":
        session.folder = session.path(plain[0]) if plain else ""
        return []
    if program == "for":
        if len(arguments) > 2:
            session.variables[arguments[0]] = session.path(arguments[2])
        return []
    if program in {"ls", "tree", "dir"}:
        return [Look(source, session.path(place)) for place in plain]
    if program in {"find", "locate", "fd", "find_file"}:
        return [by_find(source, program, arguments, session)]
    if program in {"cp", "mv", "install", "ln", "rsync"} and len(plain) > 1:
        return list(by_copy(source, program, [session.path(file) for file in plain]))
    if program in {"rm", "unlink", "shred", "truncate"}:
        return [Write(source, session.path(file), "remove") for file in plain]
    if words[:2] == ["git", "rm"]:
        return [Write(source, session.path(file), "remove") for file in plain[1:]]
    if program == "tee":
        return [by_output(command, file, "-a" in arguments, session) for file in plain[:8]]
    if program in {"touch", "create"}:
        return [Write(source, session.path(file), "append") for file in plain]
    if program in {"apply_patch", "applypatch", "patch"} or words[:2] == ["git", "apply"]:
        return writes_of(literal_text(command) or "\n".join(arguments))
    if program == "str_replace_editor" and len(plain) > 1:
        return [by_editor(source, arguments)]
    if program in _AGENTS and plain:
        return [Delegate(max(plain, key=len))]
    actions: list[Action] = []
    if program == "sqlite3" and len(plain) > 1:
        actions.append(Look(source, session.path(plain[0]), plain[1], by_content=True))
    elif program in {"unzip", "tar", "7z"}:
        actions += [Read(source, session.path(file)) for file in plain[:2]]
    actions.append(Run(source, path, session.each_expanded(arguments)))
    actions += _requested(source, program, session.each_expanded(plain))
    return actions


def _interpreted(
    command: Command, program: str, arguments: list[str], session: Session
) -> list[Action]:
    shell = program in _SHELLS
    if program == "perl" and any(word[:1] == "-" and "i" in word[:4] for word in arguments):
        return by_filter(command.source, "sed", ["-i", *arguments], session)
    code = " ".join(arguments) if program == "eval" else ""
    for place, word in enumerate(arguments):
        if code or word == "-":
            break
        if word[:1] != "-":
            rest = session.each_expanded(arguments[place + 1 :])
            return [Run(command.source, session.expanded(word), rest)]
        if word[:2] != "--" and word.endswith("c" if shell else ("c", "e")):
            code = "".join(arguments[place + 1 : place + 2])
    code = code or literal_text(command)
    return (
        (actions_of_script if shell else actions_of_code)(code, session.depth + 1) if code else []
    )


def _requested(source: str, program: str, plain: list[str]) -> Iterator[Action]:
    if program in _FETCHERS or program in ("git", "pip", "pip3"):
        yield from (Fetch(source, word) for word in plain if "://" in word or "git@" in word)
    if program in _FETCHERS:
        yield from (Fetch(source, word) for word in plain if ".com/" in word and "://" not in word)
        fields = (word.partition("=") for word in plain)
        yield from (Search(source, text) for name, _, text in fields if name in ("q", "query"))
    elif program == "kaggle" and "list" in plain[:-1]:
        yield Search(source, " ".join(["kaggle", *plain]))
    elif program in ("hf", "huggingface-cli", "kaggle") and "download" in plain[:-1]:
        name = plain[plain.index("download") + 1 :][:2]
        yield Fetch(source, f"https://huggingface.co/datasets/{' '.join(name)}")
    elif program in ("ddgr", "googler", "search", "web_search"):
        yield Search(source, " ".join(plain))
    elif program == "gh" and plain[:1] == ["search"]:
        yield Search(source, " ".join(["github", *plain[1:]]))
