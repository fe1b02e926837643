"""Splits a shell script into simple commands, in one pass and whatever is wrong with it.

`shlex` knows nothing of here-documents, and raises on the unbalanced quotes that agents write.
Every repeat in these patterns is possessive, so none goes back over text. A repeated group is
atomic too, as Python before 3.11.5 gets it wrong otherwise.
"""

import posixpath
import re

from msgspec import Struct

LONGEST_PATH = 512

_PIECE = r"""[^\s'"\\|&;<>()`$]++|\$\([^()]*+\)|\$(?!\()|'[^']*+'?|"(?>[^"\\]++|\\.)*+"?"""
_WORD = rf"(?>{_PIECE}|\\[^\n]|\\\Z)++"
_REDIRECT = r"<<<|<<-?|[\d&]?>[>|&]?|<(?!\()"
_COMMAND = re.compile(
    rf"\s*+((?>[^\S\n]++|\\\n|{_REDIRECT}|(?!#){_WORD})*+)(?:#[^\n]*+)?(&&|\|\||[$<]\(|.|\Z)",
    re.DOTALL,
)
_TOKEN = re.compile(rf"({_REDIRECT})|({_WORD})", re.DOTALL)
_SPECIAL = re.compile(r"""['"\\<>(]""")
_QUOTED = re.compile(r"""'([^']*+)'?|"((?>[^"\\]++|\\.)*+)"?|\\(.)""", re.DOTALL)
_ESCAPED = re.compile(r'\\(["\\$`])')
_VARIABLE = re.compile(r"\$\{?(\w++)\}?")


class Command(Struct):
    # Without the collector, freeing a long pipeline would overflow the stack.
    source: str
    words: list[str]
    redirects: list[tuple[str, str]]
    """Each operator with its file."""
    given: str
    """Its here-document or here-string."""
    upstream: "Command | None"
    """The command that is piped into it."""


class Session(Struct, gc=False):
    """What earlier commands of a script have set."""

    depth: int
    folder: str = ""
    variables: dict[str, str] = {}

    def expanded(self, word: str) -> str:
        if "$" not in word or len(word) > LONGEST_PATH:
            return word
        word = _VARIABLE.sub(lambda found: self.variables.get(found[1], found[0]), word)
        return word[:LONGEST_PATH]

    def each_expanded(self, words: list[str]) -> list[str]:
        return [self.expanded(word) for word in words] if self.variables else words

    def path(self, word: str) -> str:
        if "$" in word:
            word = self.expanded(word)
        if self.folder and not word.startswith(("/", "~", "$")):
            word = posixpath.normpath(f"{self.folder}/{word}")
        return word[-LONGEST_PATH:]


def split(script: str) -> list[Command]:
    """The commands in order, less those that only print."""
    commands: list[Command] = []
    documents: list[tuple[Command, str]] = []
    upstream, place, end = None, 0, len(script)
    while place < end:
        found = _COMMAND.match(script, place)
        assert found is not None
        source, ending = found.groups()
        place = found.end()
        if source and (ending == "|" or source[:5] != "echo " or ">" in source or "$(" in source):
            command = _command(source.rstrip(), upstream, documents)
            commands.append(command)
            upstream = command if ending == "|" else None
        elif source:
            upstream = None
        if documents and ending == "\n":
            for owner, mark in documents:
                owner.given, place = _document(script, place, mark)
            documents.clear()
    return commands


def _command(
    source: str, upstream: Command | None, documents: list[tuple[Command, str]]
) -> Command:
    """Reads one command, and adds the here-documents that it waits for."""
    if not _SPECIAL.search(source):
        return Command(source, source.split(), [], "", upstream)
    words: list[str] = []
    command = Command(source, words, [], "", upstream)
    waiting = ""
    for redirect, word in _TOKEN.findall(source):
        if not redirect:
            if "'" in word or '"' in word or "\\" in word:
                word = _unquoted(word)
            if not waiting:
                words.append(word)
            elif waiting == "<<<":
                command.given = word
            elif waiting.startswith("<<"):
                documents.append((command, word))
            else:
                command.redirects.append((waiting, word))
        waiting = redirect
    return command


def _unquoted(word: str) -> str:
    mark = word[0]
    if (
        mark == word[-1]
        and word.count(mark) == 2
        and (mark == "'" or (mark == '"' and "\\" not in word))
    ):
        return word[1:-1]
    return _QUOTED.sub(_inside, word)


def _inside(quoted: re.Match[str]) -> str:
    single, double, escaped = quoted.groups("")
    return single or escaped or ("".join(_ESCAPED.split(double)) if "\\" in double else double)


def _document(script: str, start: int, mark: str) -> tuple[str, int]:
    """A here-document, and the place after its closing line."""
    place = start
    while (found := script.find(mark[:64], place)) >= 0 and place < len(script):
        line_start = max(place, script.rfind("\n", place, found) + 1)
        line_end = script.find("\n", found)
        place = len(script) if line_end < 0 else line_end + 1
        if script[line_start:place].strip() == mark:
            return script[start:line_start], place
    return script[start:], len(script)
