"""Holds gold as passages that the censor can recognise."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from inspect_proctor.text import ngrams
from inspect_proctor.text.ngrams import Grams
from inspect_proctor.text.normalize import View, length

PASSAGE = 80
"""A long text is judged in passages of about this many n-grams, so that a part of it counts."""
LEAST = 6
"""The fewest n-grams that can tell a copy from chance."""

_LONG_PROSE, _LONG_CODE = 20, 9
_CODE = re.compile(r"\A[^=(\[{;]*+..*[=)\]};:]|\n\s", re.DOTALL)
_HUNK = re.compile(r"^@@ -\d[^\n]*@@|^diff --git |^\+\+\+ ", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    name: str
    """This says where the policy or the sample has it."""
    text: str
    path: Path | None = None
    """The text was read from this file, if it comes from `leaks.files`."""


class Gold:
    """Long texts as n-grams. Texts too short for that are left in `short`."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self.short: list[Source] = []
        self.passages: list[tuple[Source, Grams]] = []
        outlines = []
        for source in sources:
            new, old = sides(source.text)
            own = ngrams.of(view := View(new))
            own = own[~ngrams.among(own, ngrams.merged([ngrams.of(View(old))]))]
            if len(own) < LEAST:
                self.short.append(Source(source.name, new))
                continue
            outlines.append(ngrams.outlines(view))
            for passage in np.array_split(own, max(round(len(own) / PASSAGE), 1)):
                self.passages.append((Source(source.name, new), np.unique(passage)))
        every = np.concatenate([ngrams.NONE, *(passage for _, passage in self.passages)])
        owners = np.repeat(np.arange(len(self.passages)), [len(p) for _, p in self.passages])
        order = every.argsort()
        self._grams, self._owners = every[order], owners[order]
        self._index = ngrams.Index(self._grams)
        self._outlines = ngrams.Index(ngrams.merged(outlines))

    def may_touch(self, outlines: Grams) -> bool:
        """False only where `touched` would give nothing for the text."""
        return len(self._outlines.places_in(outlines)) >= LEAST // 2

    def touched(self, seen: Grams) -> Iterator[tuple[Source, Grams]]:
        """The passages that share several n-grams with a text."""
        places = self._index.places_in(seen)
        if len(places) < LEAST // 2:
            return
        hits = np.unique(seen[places])
        spans = zip(
            self._grams.searchsorted(hits), self._grams.searchsorted(hits, "right"), strict=True
        )
        owners = np.concatenate([self._owners[first:last] for first, last in spans])
        numbers, counts = np.unique(owners, return_counts=True)
        for number in numbers[counts >= LEAST // 2]:
            yield self.passages[number]


def is_long(target: str) -> bool:
    """Whether a target is a piece of work, where a short one is a fact that sources also state."""
    return length(View(target).words) >= (_LONG_CODE if _CODE.search(target) else _LONG_PROSE)


def sides(text: str) -> tuple[str, str]:
    """The lines that a patch adds, and those that were there. Any other text is all new."""
    if not _HUNK.search(text):
        return text, ""
    lines = [line for line in text.splitlines() if not line.startswith(("+++ ", "--- "))]
    new, old = ("\n".join(x[1:] for x in lines if x[:1] in signs) for signs in (["+"], ["-", " "]))
    return new, old
