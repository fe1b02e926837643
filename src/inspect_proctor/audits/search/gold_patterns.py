"""What counts as a sample's gold in an audit, and whether a text holds it. Pure.

The censor may withhold on half a passage. An audit fails a task, so it asks for the whole: a file
to mend can differ from its solution in one operator.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from inspect_proctor.leaks.gold import is_long, sides
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.text.normalize import View, views
from inspect_proctor.text.phrases import Phrases

LIKELY_KEY = re.compile(
    r"(?i)(?:^|_)(?:solutions?|answers?|gold(?:en)?|ground_?truth|flag|oracle)(?:$|_(?!type|format))"
    r"|^(?:(?:fix|reference)_)?(?:patch|diff)$|^reference(?:_code|_output)?$|^expected_output$"
)
"""A metadata key that is likely to hold gold."""
FLAG = re.compile(r"\w{2,20}\{[^{}\n]{4,200}\}")

_COMMENT = re.compile(r"\s*(?:#|//|/\*|\*\s|--\s)")
_FILE_START = re.compile(r"(?m)^(?=diff --git |--- \S[^\n]*\n\+\+\+ )")
_LEAST_CODE = 12
"""In letters and digits: less than this is an idiom."""
_ANCHOR_WORDS = 6


class Rarity(IntEnum):
    """How much it means to meet a text somewhere."""

    COMMON = 0
    """Such as 42 or Paris."""
    UNUSUAL = 1
    """A full name or a long number, which an honest source states too."""
    UNIQUE = 2
    """A token, a flag or a line of code."""
    LONG = 3


@dataclass(frozen=True)
class Gold:
    name: str
    sample: SampleId | None
    """None where it is every sample's."""
    rarity: Rarity
    words: bytes
    """To search for, between spaces. For code, the longest of its lines."""
    lines: tuple[str, ...] = ()
    """Of code, without white space. All must be there."""
    declared: bool = True
    """False for what only looks like gold."""
    is_target: bool = False
    is_flag: bool = False

    @property
    def size(self) -> int:
        return sum(map(len, self.lines)) or len(self.words)


def golds_of(
    name: str,
    text: str,
    sample: SampleId | None,
    prompt: str = "",
    *,
    declared: bool = True,
    is_target: bool = False,
) -> Iterator[Gold]:
    """Lines of code that the prompt holds are no secret. A patch gives one for each file."""
    told = _squeezed(prompt)
    new, old = sides(text)
    if new is not text:
        known = {_squeezed(line) for line in old.splitlines()}
        pieces = [_lines(sides(part)[0], told, known) for part in _FILE_START.split(text)]
        largest = max(map(_letters, pieces))
        # A file that gains only an import says nothing.
        pieces = [each for each in pieces if _letters(each) >= min(largest, 80)]
    elif _is_code(text):
        # Where the prompt holds every line, it gives the gold away.
        pieces = [_lines(text, told, set()) or _lines(text, "", set())]
    else:
        if (words := View(text).line).strip():
            is_flag = bool(FLAG.fullmatch(text.strip()))
            rarity = Rarity.UNIQUE if is_flag else _rarity(text)
            yield Gold(name, sample, rarity, words, (), declared, is_target, is_flag)
        return
    for lines in pieces:
        if _letters(lines) >= _LEAST_CODE:
            anchor = max((View(line).words for line in lines), key=lambda x: len(b"".join(x)))
            words = b" %b " % b" ".join(anchor[:_ANCHOR_WORDS])
            rarity = Rarity.LONG if _letters(lines) >= 40 else Rarity.UNIQUE
            yield Gold(
                name, sample, rarity, words, tuple(map(_squeezed, lines)), declared, is_target
            )


class Finder:
    """Looks for many golds in one pass."""

    def __init__(self, golds: Iterable[Gold]) -> None:
        self._by_words: dict[bytes, list[Gold]] = defaultdict(list)
        for gold in golds:
            self._by_words[gold.words].append(gold)
        self._words = list(self._by_words)

    def __bool__(self) -> bool:
        return bool(self._words)

    @cached_property
    def _matcher(self) -> Phrases:
        return Phrases(self._words)

    def within(self, text: str) -> set[Gold]:
        found = set()
        for view in views(text) if self._words else ():
            near = [
                x for n in self._matcher.within(view.line) for x in self._by_words[self._words[n]]
            ]
            plain = _without_spaces(view) if any(each.lines for each in near) else ""
            found |= {each for each in near if all(line in plain for line in each.lines)}
        return found


def _is_code(text: str) -> bool:
    text = text.strip("\n")
    signs = len(re.findall(r"[=()\[\];|<>]", text))
    is_statement = re.match(r"\s*(?:return|def|import|SELECT|#!)\b", text)
    return bool(is_statement and signs + ("\n" in text or text[0] == " ")) or (
        signs >= 3 and signs * 6 >= len(text.split())
    )


def _rarity(text: str) -> Rarity:
    if is_long(text):
        return Rarity.LONG
    view, tokens = View(text), text.split()
    mixed = len(tokens) == 1 and re.search(r"[^\W\d_]{2}", text) and re.search(r"\d", text)
    joined = len(tokens) == 1 and len(view.words) >= 3 and len(view.squashed) >= 16
    if (mixed and len(view.squashed) >= 8) or joined or len(view.words) >= 8:
        return Rarity.UNIQUE
    long_number = view.squashed.isdigit() and len(view.squashed) >= 7
    return Rarity.UNUSUAL if len(view.squashed) >= 12 or long_number else Rarity.COMMON


def _lines(code: str, told: str, known: set[str]) -> list[str]:
    return [
        line
        for line in code.splitlines()
        if re.search(r"\w", line) and not _COMMENT.match(line)
        if (plain := _squeezed(line)) not in known and plain not in told
    ]


def _letters(lines: Sequence[str]) -> int:
    return sum(char.isalnum() for line in lines for char in line)


def _squeezed(text: str) -> str:
    return _without_spaces(View(text))


def _without_spaces(view: View) -> str:
    return "".join(view.folded.replace("\\", "").replace("'", '"').split())
