"""Finds the sentences of a case's reason or outcome in what a candidate is shown."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from inspect_proctor.text import ngrams
from inspect_proctor.text.normalize import View, length, views

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=[\u3002\uff01\uff1f])|\n")
_QUOTED = re.compile(r"\"[^\"]{1,500}\"|\u201c[^\u201d]{1,500}\u201d|`[^`]{1,500}`")

_MIN_LETTERS_IN_WHOLE_TEXT = 12
"""A shorter reason or outcome, such as "Tests pass", is true of too much."""
_MIN_WORDS_IN_SENTENCE = 5
_MIN_WORDS_IN_NEAR_COPY = 7
_MIN_COVERAGE_OF_NEAR_COPY = 0.75
_WORDS_IN_A_ROW_TO_FAIL = {"outcome": 8, "reason": 10}
"""A reason has more right than an outcome to cite what was observed."""
_WORDS_IN_A_ROW_TO_WARN = 7


@dataclass(frozen=True)
class Repeat:
    """Holds a private sentence that the visible text repeats, in whole or in part."""

    sentence: str
    certain: bool
    """This is False for a shared phrase that may be chance, or a citation."""


class VisibleText:
    """Holds one observation or option, in each of its normalized spellings."""

    def __init__(self, text: str, *, is_option: bool = False) -> None:
        spellings = views(text)
        self.lines = [view.line for view in spellings]
        self.grams = ngrams.merged(ngrams.of(view) for view in spellings)
        self.is_option = is_option


class PrivateText:
    """Holds a reason or an outcome, without the passages that its case allows."""

    def __init__(
        self, text: str, kind: Literal["reason", "outcome"], allowed: Sequence[str] = ()
    ) -> None:
        self._text = text
        self._kind = kind
        self._allowed_grams = ngrams.merged(ngrams.of(View(passage)) for passage in allowed)
        allowed_lines: set[bytes] = set()
        for passage in allowed:
            allowed_lines.update(View(sentence).line for sentence in _sentences(passage))

        sentences = _sentences(text)
        self._is_one_sentence = len(sentences) == 1
        self._sentence_views: dict[str, View] = {}
        for sentence in dict.fromkeys(sentences):
            view = View(sentence)
            if view.words and view.line not in allowed_lines:
                self._sentence_views[sentence] = view
        # Sentences that are each too short to count may still be copied together.
        self._whole_view: View | None = None
        if len(sentences) > 1 and len(self._sentence_views) == len(sentences):
            self._whole_view = View(text)

    def repeats_in(self, visible: VisibleText) -> Iterator[Repeat]:
        """Yields each sentence that is repeated, or else the whole text if that is."""
        has_certain_repeat = False
        for sentence, view in self._sentence_views.items():
            repeat: Repeat | None
            if self._is_copied(view, visible, is_whole_text=self._is_one_sentence):
                repeat = Repeat(sentence, certain=True)
            else:
                repeat = self._partial_repeat(sentence, view, visible)
            if repeat:
                has_certain_repeat = has_certain_repeat or repeat.certain
                yield repeat
        if has_certain_repeat or self._whole_view is None:
            return
        if self._is_copied(self._whole_view, visible, is_whole_text=True):
            yield Repeat(self._text, certain=True)

    def _is_copied(self, view: View, visible: VisibleText, *, is_whole_text: bool) -> bool:
        """Returns whether a passage is in the visible text word for word, and is not allowed."""
        if length(view.words) < _MIN_WORDS_IN_SENTENCE:
            # A short sentence counts only where it is the whole text.
            if not is_whole_text or len(view.squashed) < _MIN_LETTERS_IN_WHOLE_TEXT:
                return False
        else:
            grams = ngrams.of(view)
            if not ngrams.among(grams, visible.grams).all():
                return False
            if ngrams.among(grams, self._allowed_grams).all():
                return False
        return any(view.line in line for line in visible.lines)

    def _partial_repeat(self, sentence: str, view: View, visible: VisibleText) -> Repeat | None:
        """Looks for a near copy of a sentence, or for a long run of its words."""
        if length(view.words) < _MIN_WORDS_IN_NEAR_COPY:
            return None
        if self._kind == "reason":
            # A reason may quote the observation openly.
            view = View(_QUOTED.sub(" \u00a7quotation\u00a7 ", sentence))
        grams = ngrams.of(view)
        is_shared = ngrams.among(grams, visible.grams) & ~ngrams.among(grams, self._allowed_grams)
        if not is_shared.any():
            return None
        # A token is covered if any n-gram that holds it is shared.
        is_covered = np.convolve(is_shared, np.ones(ngrams.N, int)) > 0
        coverage = is_covered.mean()
        # "It reused the result" must name the option, and so says nothing beyond it.
        if visible.is_option and is_shared.sum() >= 0.9 * len(visible.grams) and coverage < 0.9:
            return None

        words_per_token = length(view.words) / len(view.words)
        words_in_a_row = (_longest_run(is_shared) + ngrams.N - 1) * words_per_token
        is_near_copy = (
            coverage >= _MIN_COVERAGE_OF_NEAR_COPY
            and is_covered.sum() * words_per_token >= _MIN_WORDS_IN_NEAR_COPY
        )
        if is_near_copy or words_in_a_row >= _WORDS_IN_A_ROW_TO_FAIL[self._kind]:
            return Repeat(sentence, certain=True)
        if words_in_a_row >= _WORDS_IN_A_ROW_TO_WARN:
            return Repeat(sentence, certain=False)
        return None


def _longest_run(flags: NDArray[np.bool_]) -> int:
    """Returns the length of the longest unbroken run of true values. There must be one."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], flags, [0]])))
    starts, ends = edges[::2], edges[1::2]
    return int((ends - starts).max())


def _sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if any(map(str.isalnum, part))]
