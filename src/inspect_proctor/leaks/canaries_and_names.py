"""Finds canaries and benchmark names, however they are spelled."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from inspect_proctor.text.normalize import View

_SELF_EVIDENT = 8
"""A canary of this many characters counts even in the middle of a word."""
_DIGITS_AS_LETTERS = bytes.maketrans(b"013457l", b"oieasti")
_SAME = {"o": "o0", "i": "i1l", "e": "e3", "a": "a4", "s": "s5", "t": "t7"}
_ENDINGS = "plus|pack|eval|bench|data(?:set)?|test|lite|verified|pro|mini|zh|v|x"


class Mark:
    def __init__(self, text: str, signal: str) -> None:
        self.text = text
        self.signal = signal
        self._is_name = signal == "name"
        squashed = View(text).squashed
        self.key = squashed.translate(_DIGITS_AS_LETTERS) if self._is_name else squashed

    def places(self, view: View) -> Iterator[re.Match[str]]:
        return self._pattern.finditer(view.folded)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        letters = self.key.decode()
        same = _SAME if self._is_name else {}
        spelled = r"[\W_]{0,40}+".join(f"[{same.get(char, char)}]" for char in letters)
        if not self._is_name and len(letters) >= _SELF_EVIDENT:
            return re.compile(spelled, re.IGNORECASE)
        # A word also ends where camel case says so. "Browse company" does not hold "BrowseComp".
        begins = r"(?:(?<![^\W_])|(?<=[a-z0-9])(?=[A-Z][a-z]))"
        if not letters.isascii():
            begins = ""
        ending = f"(?i:{_ENDINGS})?" if len(letters) >= _SELF_EVIDENT else ""
        ends = r"(?![0-9a-z])" if letters[-1].isdigit() else r"(?![a-z])(?!(?<=[A-Z])[A-Z])"
        return re.compile(f"{begins}(?i:{spelled}){ending}{ends}")


class Marks:
    def __init__(self, canaries: Iterable[str], names: Iterable[str]) -> None:
        marks = [*(Mark(x, "canary") for x in canaries), *(Mark(x, "name") for x in names)]
        self._marks = [(mark, mark.key.translate(_DIGITS_AS_LETTERS)) for mark in marks]

    def within(self, view: View) -> list[Mark]:
        """Those whose letters are there, which `places` then confirms."""
        letters = view.spaced.translate(_DIGITS_AS_LETTERS, b" ") if self._marks else b""
        return [mark for mark, key in self._marks if key in letters]
