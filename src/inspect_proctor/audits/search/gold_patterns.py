"""Decides what counts as a sample's gold in an audit, and whether a text holds it.

The censor may withhold on half a passage. An audit fails a task, so it asks for the whole: a file
that is to be fixed can differ from its solution in one operator. Nothing here does I/O.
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
from inspect_proctor.text.phrases import PhraseMatcher

LIKELY_GOLD_KEY = re.compile(
    r"(?i)(?:^|_)(?:solutions?|answers?|gold(?:en)?|ground_?truth|flag|oracle)(?:$|_(?!type|format))"
    r"|^(?:(?:fix|reference)_)?(?:patch|diff)$|^reference(?:_code|_output)?$|^expected_output$"
)
"""Matches a metadata key that is likely to hold gold."""
FLAG = re.compile(r"\w{2,20}\{[^{}\n]{4,200}\}")

_COMMENT = re.compile(r"\s*(?:#|//|/\*|\*\s|--\s)")
_PATCH_FILE_START = re.compile(r"(?m)^(?=diff --git |--- \S[^\n]*\n\+\+\+ )")
_MIN_CODE_LETTERS = 12
"""Code with fewer letters and digits than this is a mere idiom."""
_LONG_CODE_LETTERS = 40
_MIN_PATCHED_FILE_LETTERS = 80
_ANCHOR_WORDS = 6


class Rarity(IntEnum):
    """Says how unlikely a text is to turn up by chance."""

    COMMON = 0
    """This is for a text such as 42 or Paris."""
    UNUSUAL = 1
    """This is for a full name or a long number, which an honest source states too."""
    UNIQUE = 2
    """This is for a token, a flag or a line of code."""
    LONG = 3
    """This is for a passage, or several lines of code."""


@dataclass(frozen=True)
class Gold:
    """Holds one text that the agent should not be able to read, in the form that is searched."""

    name: str
    """A result calls it this, as in "the target"."""
    sample: SampleId | None
    """This is None where it is gold for every sample."""
    rarity: Rarity
    words: bytes
    """These are searched for, between spaces. For code, they begin its longest line."""
    lines: tuple[str, ...] = ()
    """For code, these are its lines without white space. A text must hold all of them."""
    declared: bool = True
    """This is false for metadata that only looks like gold."""
    is_target: bool = False
    is_flag: bool = False

    @property
    def size(self) -> int:
        """Returns its length in characters."""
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
    """Yields what to search for in order to find a text. A patch gives a gold for each file."""
    pieces = _code_pieces(text, prompt)
    if pieces is None:
        words = View(text).line
        if words.strip():
            is_flag = bool(FLAG.fullmatch(text.strip()))
            rarity = Rarity.UNIQUE if is_flag else _rarity(text)
            yield Gold(name, sample, rarity, words, (), declared, is_target, is_flag)
        return
    for lines in pieces:
        letters = _count_letters(lines)
        if letters >= _MIN_CODE_LETTERS:
            rarity = Rarity.LONG if letters >= _LONG_CODE_LETTERS else Rarity.UNIQUE
            squeezed = tuple(map(_squeezed, lines))
            yield Gold(name, sample, rarity, _anchor(lines), squeezed, declared, is_target)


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
    def _matcher(self) -> PhraseMatcher:
        return PhraseMatcher(self._words)

    def within(self, text: str) -> set[Gold]:
        """Returns the golds that a text holds."""
        found: set[Gold] = set()
        if not self._words:
            return found
        for view in views(text):
            candidates = []
            for index in self._matcher.within(view.line):
                candidates += self._by_words[self._words[index]]
            # Only code needs the text without its spaces, which takes time to make.
            squeezed = ""
            if any(gold.lines for gold in candidates):
                squeezed = _without_spaces(view)
            for gold in candidates:
                if all(line in squeezed for line in gold.lines):
                    found.add(gold)
        return found


def _code_pieces(text: str, prompt: str) -> list[list[str]] | None:
    """Returns the secret lines of each file of a patch, or of plain code. Prose gives None."""
    squeezed_prompt = _squeezed(prompt)
    added, original = sides(text)
    is_patch = added is not text
    if is_patch:
        original_lines = {_squeezed(line) for line in original.splitlines()}
        pieces = []
        for file_patch in _PATCH_FILE_START.split(text):
            added_to_file, _ = sides(file_patch)
            pieces.append(_secret_lines(added_to_file, squeezed_prompt, original_lines))
        # A file that gains only an import says nothing.
        minimum = min(max(map(_count_letters, pieces)), _MIN_PATCHED_FILE_LETTERS)
        return [lines for lines in pieces if _count_letters(lines) >= minimum]
    if _is_code(text):
        # Where the prompt holds every line, it gives the gold away.
        return [_secret_lines(text, squeezed_prompt, set()) or _secret_lines(text, "", set())]
    return None


def _secret_lines(code: str, squeezed_prompt: str, known_lines: set[str]) -> list[str]:
    """Returns the lines of code, less comments and those that the agent is given anyway."""
    lines = []
    for line in code.splitlines():
        if not re.search(r"\w", line) or _COMMENT.match(line):
            continue
        squeezed = _squeezed(line)
        if squeezed not in known_lines and squeezed not in squeezed_prompt:
            lines.append(line)
    return lines


def _anchor(lines: Sequence[str]) -> bytes:
    """Returns the first words of the longest line, by which a search first spots the code."""
    longest = max((View(line).words for line in lines), key=lambda words: sum(map(len, words)))
    return b" %b " % b" ".join(longest[:_ANCHOR_WORDS])


def _is_code(text: str) -> bool:
    text = text.strip("\n")
    signs = len(re.findall(r"[=()\[\];|<>]", text))
    starts_with_keyword = re.match(r"\s*(?:return|def|import|SELECT|#!)\b", text)
    if starts_with_keyword and (signs or "\n" in text or text.startswith(" ")):
        return True
    return signs >= 3 and signs * 6 >= len(text.split())


def _rarity(text: str) -> Rarity:
    if is_long(text):
        return Rarity.LONG
    view = View(text)
    length = len(view.squashed)
    if len(view.words) >= 8:
        return Rarity.UNIQUE
    if len(text.split()) == 1:
        mixes_letters_and_digits = re.search(r"[^\W\d_]{2}", text) and re.search(r"\d", text)
        joins_words = len(view.words) >= 3
        if (mixes_letters_and_digits and length >= 8) or (joins_words and length >= 16):
            return Rarity.UNIQUE
    if length >= 12 or (view.squashed.isdigit() and length >= 7):
        return Rarity.UNUSUAL
    return Rarity.COMMON


def _count_letters(lines: Sequence[str]) -> int:
    """Returns how many letters and digits the lines have."""
    return len([char for char in "".join(lines) if char.isalnum()])


def _squeezed(text: str) -> str:
    """Returns code in a form that is the same however it is spaced, quoted or escaped."""
    return _without_spaces(View(text))


def _without_spaces(view: View) -> str:
    return "".join(view.folded.replace("\\", "").replace("'", '"').split())
