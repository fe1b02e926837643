"""Finds the sentences of a reason or an outcome in what a candidate is shown. Pure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inspect_proctor.text import ngrams
from inspect_proctor.text.normalize import View, length, views

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=[\u3002\uff01\uff1f])|\n")
_QUOTED = re.compile(r"\"[^\"]{1,500}\"|\u201c[^\u201d]{1,500}\u201d|`[^`]{1,500}`")

_LEAST_LETTERS = 12
"""Of a whole reason or outcome. "Tests pass" is true of too much."""
_LEAST_SENTENCE = 5
_LEAST_NEAR_COPY = 7
_NEAR = 0.75
_RUN = {"outcome": 8, "reason": 10}
"""Words in a row that make a copy. A reason has more right to cite what was observed."""
_NOTABLE_RUN = 7


@dataclass(frozen=True)
class Repeat:
    sentence: str
    certain: bool
    """False for a shared phrase that may be chance, or a citation."""


class Shown:
    """One text of a prompt, in each of its spellings."""

    def __init__(self, text: str, *, is_option: bool = False) -> None:
        readings = views(text)
        self.lines = [view.line for view in readings]
        self.grams = ngrams.merged(ngrams.of(view) for view in readings)
        self.is_option = is_option


class Secret:
    """A reason or an outcome, less the passages that its case allows."""

    def __init__(
        self, text: str, kind: Literal["reason", "outcome"], allowed: Sequence[str] = ()
    ) -> None:
        self._kind = kind
        allowed_lines = {View(each).line for text in allowed for each in _sentences(text)}
        # A short sentence counts only where it is the whole text.
        sentences = _sentences(text)
        self._sentences = [
            (sentence, view, len(sentences) == 1)
            for sentence in dict.fromkeys(sentences)
            if (view := View(sentence)).words and view.line not in allowed_lines
        ]
        if len(self._sentences) == len(sentences) > 1:
            self._whole: tuple[str, View] | None = text, View(text)
        else:
            self._whole = None
        self._allowed = ngrams.merged(ngrams.of(View(each)) for each in allowed)

    def repeats_in(self, shown: Shown) -> Iterator[Repeat]:
        certain = False
        for sentence, view, alone in self._sentences:
            if (found := self._judge(sentence, view, alone, shown)) is not None:
                certain |= found
                yield Repeat(sentence, found)
        if self._whole and not certain and self._is_copied(self._whole[1], True, shown):
            yield Repeat(self._whole[0], True)

    def _judge(self, sentence: str, view: View, alone: bool, shown: Shown) -> bool | None:
        if self._is_copied(view, alone, shown):
            return True
        if length(view.words) < _LEAST_NEAR_COPY:
            return None
        if self._kind == "reason":
            view = View(_QUOTED.sub(" \u00a7quotation\u00a7 ", sentence))
        own = ngrams.of(view)
        shared = ngrams.among(own, shown.grams) & ~ngrams.among(own, self._allowed)
        if not shared.any():
            return None
        covered = np.convolve(shared, np.ones(ngrams.N, int)) > 0
        edges = np.flatnonzero(np.diff(np.concatenate([[0], shared, [0]])))
        words = length(view.words) / len(view.words)
        run = (int((edges[1::2] - edges[::2]).max()) + ngrams.N - 1) * words
        # "It reused the result" must name the option, and so says nothing beyond it.
        if shown.is_option and shared.sum() >= 0.9 * len(shown.grams) and covered.mean() < 0.9:
            return None
        if run >= _RUN[self._kind] or (
            covered.mean() >= _NEAR and covered.sum() * words >= _LEAST_NEAR_COPY
        ):
            return True
        return False if run >= _NOTABLE_RUN else None

    def _is_copied(self, view: View, alone: bool, shown: Shown) -> bool:
        own = ngrams.of(view)
        if length(view.words) < _LEAST_SENTENCE:
            if not alone or len(view.squashed) < _LEAST_LETTERS:
                return False
        elif not ngrams.among(own, shown.grams).all() or ngrams.among(own, self._allowed).all():
            return False
        return any(view.line in line for line in shown.lines)


def _sentences(text: str) -> list[str]:
    return [each.strip() for each in _SENTENCE_END.split(text) if any(map(str.isalnum, each))]
