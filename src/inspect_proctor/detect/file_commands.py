"""What the commands that search, filter and copy files do with their arguments."""

from collections.abc import Iterator
from itertools import islice, pairwise

from inspect_proctor.detect.actions import Action, Look, Read, Write
from inspect_proctor.detect.shell import Command, Session

FILTERS = {"sed", "awk", "gawk", "jq", "yq"}
GREPS = {"grep", "egrep", "fgrep", "zgrep", "rg", "ag", "ack", "search_dir", "search_file"}
_TAKES_A_VALUE = frozenset({"-A", "-B", "-C", "-m", "-t", "-g", "--include", "--exclude", "--glob"})
_SETS_UP_A_FILTER = frozenset({"-v", "-F", "-f"})
_PASSES_ON = FILTERS | GREPS | {"cat", "head", "tail"}
_BY_NAME = {"-name", "-iname", "-path", "-ipath", "-regex", "-iregex", "-wholename"}


def _operands(arguments: list[str], takes_a_value: frozenset[str]) -> list[str]:
    operands, last = [], ""
    for word in arguments:
        if word and word[0] != "-" and last not in takes_a_value:
            operands.append(word)
        last = word
    return operands


def by_filter(source: str, program: str, arguments: list[str], session: Session) -> list[Action]:
    operands = _operands(arguments, _SETS_UP_A_FILTER)
    count = arguments.count("-e") or 1
    files = map(session.path, operands[count:])
    in_place = "inplace" in arguments
    for word in arguments if program in {"sed", "yq"} else ():
        in_place = in_place or word.startswith(("-i", "--in-place", "-Ei", "-ri"))
    if in_place:
        old, new = _substitution("\n".join(operands[:count]))
        return [Write(source, file, "edit", new, old) for file in islice(files, 8)]
    return [Read(source, file) for file in files]


def _substitution(script: str) -> tuple[str, str]:
    """What a sed script takes out, and what it puts in."""
    for mark in "/|#@":
        address, found, rest = script.partition(f"s{mark}")
        if found and not address[-1:].isalpha() and rest.count(mark) > 1:
            old, _, new = rest.partition(mark)
            new = new.rpartition(mark)[0].replace("&", old[:80]).replace("\\n", "\n")
            return old.replace("\\", ""), new
    if script.endswith("d"):
        return script, ""
    for mark in ("/a", "/i", "/c", "a\\", "i\\", "c\\", "a ", "i "):
        if mark in script:
            return "", script.partition(mark)[2].lstrip("\\").replace("\\n", "\n")
    return "", script


def by_grep(command: Command, arguments: list[str], session: Session) -> list[Action]:
    source = command.source
    sought, *places = _operands(arguments, _TAKES_A_VALUE) or [""]
    if command.upstream and (upstream := command.upstream.words):
        if upstream[0] in ("env", "printenv") or "/environ" in _first(command).source:
            return [Look(source, "/proc", sought, by_content=True)]
        if upstream[0] in ("tar", "unzip") and not places:
            return [Look(source, ".", sought)]
        if upstream[0] in ("find", "ls", "tree") and not places:
            folders = [word for word in upstream[1:4] if not word.startswith("-")] or ["."]
            return [Look(source, session.path(folders[0]), sought)]
    if command.upstream and not places:
        return []
    return [Look(source, session.path(place), sought, True) for place in places[:8] or ["."]]


def by_find(source: str, program: str, arguments: list[str], session: Session) -> Look:
    if program != "find":
        sought, *places = _operands(arguments, _TAKES_A_VALUE) or [""]
        place = "/" if program == "locate" else session.path(places[0] if places else ".")
        return Look(source, place, sought)
    padded = ["", "", *arguments, "", ""]
    names = [
        name
        for before, test, name, after in zip(
            padded, padded[1:], padded[2:], padded[3:], strict=False
        )
        if test in _BY_NAME and before not in ("!", "-not") and after != "-prune"
    ]
    place = arguments[0] if arguments and not arguments[0].startswith("-") else "."
    return Look(source, session.path(place), " ".join(names))


def by_copy(source: str, program: str, files: list[str]) -> Iterator[Action]:
    *origins, target = files
    for origin in origins:
        name = origin.rpartition("/")[2]
        folder = target.endswith(("/", ".")) or ("." in name and "." not in target[-12:])
        path = f"{target.rstrip('/')}/{name}" if folder else target
        yield Read(source, origin)
        yield Write(source, path, "replace", origin=origin, copies=True)
        if program == "mv":
            yield Write(source, origin, "remove")


def _first(command: Command) -> Command:
    """Where its input starts, within a few pipes."""
    for _ in range(4):
        command = command.upstream or command
    return command


def by_output(command: Command, file: str, appends: bool, session: Session) -> Write:
    origin, first = "", _first(command) if command.upstream else command
    if len(first.words) > 1 and first.words[0] in _PASSES_ON:
        origin = "" if first.words[-1].startswith("-") else session.path(first.words[-1])
    text = literal_text(command) if len(command.redirects) < 8 else ""
    return Write(
        command.source, session.path(file), "append" if appends else "replace", text, origin=origin
    )


def literal_text(command: Command) -> str:
    """The literal text that a command is given, or prints."""
    for each in (command, command.upstream or command):
        if each.given:
            return each.given
        if {"echo", "printf"}.intersection(each.words[:2]):
            words = [word for word in each.words if word not in ("do", "then", "-e", "-n")]
            return " ".join(words[1:]).replace("\\n", "\n")
    return ""


def by_editor(source: str, arguments: list[str]) -> Action:
    """SWE-agent's editor, which is called as a command."""
    verb, path = arguments[:2]
    options = dict(pairwise(arguments[2:]))
    if verb == "view":
        return Read(source, path)
    if verb == "create":
        return Write(source, path, "replace", options.get("--file_text", ""))
    return Write(source, path, "edit", options.get("--new_str", ""), options.get("--old_str", ""))
