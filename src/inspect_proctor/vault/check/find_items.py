"""Finds a vault's private items in a text, whole or in large part.

A passage is one text of an item, such as its question or a file. A short one is searched for as a
phrase, and a long one by its n-grams, which are runs of `ngrams.N` words. Time is linear in the
items and in the text, so a leak of everything is found as fast as none.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.vault_labels import RECIPE_KEY
from inspect_proctor.text import ngrams
from inspect_proctor.text.ngrams import Grams
from inspect_proctor.text.normalize import View, views
from inspect_proctor.text.phrases import PhraseMatcher
from inspect_proctor.vault.storage.contents import Item

_MIN_ITEMS_OF_INSTRUCTION = 5
"""A text that this many items share is an instruction, unless it is a file or an answer."""
_MIN_OTHER_WORDS = 8
"""A text that is neither a question nor an answer is looked for only if it is this long."""
_MIN_OWN_NGRAMS = 6
"""A passage is found in part by half of the n-grams that no other has, and at least this many."""
_ENOUGH_NGRAMS = 50
"""This many of them are enough, however long the passage is."""
_MIN_SHARED_NGRAMS = 10
"""It takes at least this many of the n-grams that only files and answers share."""
_QUESTION_FIELDS = ("input", "observation", "prefix_text")
_FILE_FIELDS = ("files", "setup")
_ANSWER_NAME = re.compile(
    r"target|answer|solution|expected|gold|reference|test|patch|rubric|explanation|preferred"
    r"|reason|rationale|outcome|flag",
    re.IGNORECASE,
)
"""Finds the fields and the keys of metadata that tell how an item is solved or graded."""

_view_of_file = lru_cache(maxsize=256)(View)


class _Passage(NamedTuple):
    line: bytes
    """This is the text in its normal form, with a space before and after each word."""
    is_always_secret: bool
    """A file or an answer stays secret however many items share it."""


class Passages:
    """Finds the private ones among `items` by their passages."""

    def __init__(self, items: Sequence[Item]) -> None:
        owners: dict[bytes, list[int]] = defaultdict(list)
        always_secret: set[bytes] = set()
        for item in items:
            if item.split != "public":
                passages = list(_passages_of(item))
                always_secret.update(line for line, is_secret in passages if is_secret)
                for line in {passage.line for passage in passages}:
                    owners[line].append(item.number)
        long = [line for line in owners if line.count(b" ") > ngrams.N]
        short = [line for line in owners if line.count(b" ") <= ngrams.N]
        # From here on, a passage is known by its index in this list.
        lines = [*long, *short]
        self._owners = [owners[line] for line in lines]
        self._long_count = len(long)
        self._short = PhraseMatcher(short) if short else None
        public_text = _public_text(items)
        public_ngrams = ngrams.merged(ngrams.of(view) for view in views(public_text))
        long_ngrams = _ngrams_of_passages(long)
        is_secret = np.array([line in always_secret for line in long], bool)
        self._whole = _WholePassages(long_ngrams)
        self._in_part = _PartialPassages(long_ngrams, is_secret, public_ngrams)
        self._exempt = {
            index
            for index, line in enumerate(lines)
            if len(owners[line]) >= _MIN_ITEMS_OF_INSTRUCTION and line not in always_secret
        }
        for view in views(public_text):  # What the public split holds too is no secret.
            self._exempt |= self._passages_in(view)

    def items_in(self, view: View) -> set[int]:
        """Returns the numbers of the private items that the text gives away."""
        found = self._passages_in(view) - self._exempt
        return {number for index in found for number in self._owners[index]}

    def _passages_in(self, view: View) -> set[int]:
        text_ngrams = ngrams.of(view)
        found = {*self._whole.find(text_ngrams), *self._in_part.find(text_ngrams)}
        if self._short:
            found.update(self._long_count + index for index in self._short.within(view.line))
        return found


class _PassageNgrams(NamedTuple):
    """Holds the n-grams of all the long passages, which were laid end to end."""

    ngrams: Grams
    starts: NDArray[np.intp]
    """Each passage's first n-gram is at this position."""
    sizes: NDArray[np.intp]
    """Each passage has this many n-grams. The next few run over into the following passage."""
    passage_at: NDArray[np.intp]
    """The n-gram at each position begins in this passage."""


def _ngrams_of_passages(lines: list[bytes]) -> _PassageNgrams:
    word_counts = np.array([line.count(b" ") - 1 for line in lines], np.intp)
    all_ngrams = ngrams.of_words(b"".join(lines))
    return _PassageNgrams(
        all_ngrams,
        starts=word_counts.cumsum() - word_counts,
        sizes=word_counts - ngrams.N + 1,
        passage_at=np.repeat(np.arange(len(lines)), word_counts)[: len(all_ngrams)],
    )


class _WholePassages:
    """Finds a whole passage by its first n-gram, its length and the sum of its n-grams."""

    def __init__(self, passages: _PassageNgrams) -> None:
        all_ngrams, starts, sizes, _ = passages
        running_sums = _running_sums(all_ngrams)
        sums = running_sums[starts + sizes] - running_sums[starts]
        self._passage_by_sum = dict(zip(sums.tolist(), range(len(starts)), strict=True))
        self._sums = np.unique(sums)
        self._sizes_by_first: dict[int, set[int]] = defaultdict(set)
        for first, size in zip(all_ngrams[starts].tolist(), sizes.tolist(), strict=True):
            self._sizes_by_first[first].add(size)
        self._firsts = ngrams.Index(np.unique(all_ngrams[starts]))

    def find(self, text_ngrams: Grams) -> Iterator[int]:
        positions = self._firsts.places_in(text_ngrams)
        if not len(positions):
            return
        running_sums = _running_sums(text_ngrams)
        # The positions are grouped by their n-gram, so that each group is tried at once.
        positions = positions[text_ngrams[positions].argsort()]
        firsts, edges = np.unique(text_ngrams[positions], return_index=True)
        for first, starts in zip(firsts.tolist(), np.split(positions, edges[1:]), strict=True):
            for size in self._sizes_by_first[first]:
                fitting = starts[starts + size < len(running_sums)]
                sums = running_sums[fitting + size] - running_sums[fitting]
                for known_sum in sums[ngrams.among(sums, self._sums)]:
                    yield self._passage_by_sum[known_sum]


class _PartialPassages:
    """Finds a passage by a large share of its n-grams, in any order.

    Each passage has two tallies. One counts the n-grams that no other passage has. Files and
    answers that are nearly alike share most of theirs, so the other counts those, for the first
    passage that has them, unless a question has them too.
    """

    def __init__(
        self, passages: _PassageNgrams, is_secret: NDArray[np.bool_], public: Grams
    ) -> None:
        all_ngrams, starts, sizes, passage_at = passages
        count = self._passage_count = len(starts)
        is_within = np.arange(len(all_ngrams)) < (starts + sizes)[passage_at]
        distinct, first_positions, repeats = np.unique(
            all_ngrams[is_within], return_index=True, return_counts=True
        )
        in_questions = np.unique(all_ngrams[is_within & ~is_secret[passage_at]])
        is_telling = (repeats == 1) | ~ngrams.among(distinct, in_questions)
        is_telling &= ~ngrams.among(distinct, public)
        self._telling = ngrams.Index(distinct[is_telling])
        # A passage's tally of shared n-grams comes `count` places after that of its own ones.
        first_passages = passage_at[is_within][first_positions[is_telling]]
        self._tally_of = first_passages + np.where(repeats[is_telling] > 1, count, 0)
        totals = np.bincount(self._tally_of, minlength=2 * count)
        self._needed = np.clip((totals + 1) // 2, _MIN_OWN_NGRAMS, _ENOUGH_NGRAMS)
        self._needed[count:] = np.maximum(self._needed[count:], _MIN_SHARED_NGRAMS)

    def find(self, text_ngrams: Grams) -> Iterator[int]:
        present = np.unique(text_ngrams[self._telling.places_in(text_ngrams)])
        tallies = Counter(self._tally_of[self._telling.known.searchsorted(present)].tolist())
        for tally, count in tallies.items():
            if count >= self._needed[tally]:
                yield tally % self._passage_count


def _running_sums(values: Grams) -> Grams:
    return np.concatenate([np.zeros(1, np.int64), values.cumsum()])


def _public_text(items: Sequence[Item]) -> str:
    rows = []
    files: dict[str, None] = {}
    for item in items:
        if item.split == "public":
            rows.append(json.dumps({"id": item.id, **item.fields, "files": None}))
            files |= {text: None for _, text in strings({"files": item.fields.get("files")})}
    return "\n".join([*rows, *files])


def _passages_of(item: Item) -> Iterator[_Passage]:
    """Yields each of the item's texts that is telling enough to look for."""
    for name, value in item.fields.items():
        if name == "metadata" and isinstance(value, dict):
            for key, member in value.items():
                if key != RECIPE_KEY:
                    yield from _other_passages(key, member)
        elif name in _FILE_FIELDS:
            yield from _file_passages(value)
        elif name in _QUESTION_FIELDS:
            yield from _question_passages(value)
        elif name == "target":
            yield from _answer_passages(item)
        else:
            yield from _other_passages(name, value)


def _texts(value: object) -> list[str]:
    if isinstance(value, str):
        return [value]
    return [text for _, text in strings({"": value})]


def _question_passages(value: object) -> Iterator[_Passage]:
    for view in map(View, _texts(value)):
        if _is_telling_question(view):
            yield _Passage(view.line, False)


def _is_telling_question(view: View) -> bool:
    return _is_rare(view.squashed) or (len(view.squashed) >= 8 and len(view.words) >= ngrams.N)


def _other_passages(name: str, value: object) -> Iterator[_Passage]:
    for view in map(View, _texts(value)):
        if len(view.words) >= _MIN_OTHER_WORDS:
            yield _Passage(view.line, bool(_ANSWER_NAME.search(name)))


def _file_passages(value: object) -> Iterator[_Passage]:
    for text in _texts(value):
        view = _view_of_file(text)
        is_long = len(view.words) >= _MIN_OTHER_WORDS
        if is_long or (len(text.split()) == 1 and _is_rare(view.squashed)):
            yield _Passage(view.line, True)


def _answer_passages(item: Item) -> Iterator[_Passage]:
    for text in _texts(item.fields["target"]):
        view = View(text)
        if _is_rare(view.squashed):
            # An answer that the question offers, such as a label, may be part of its instruction.
            shown = _texts([item.fields.get("input"), item.fields.get("choices")])
            is_offered = any(text.casefold() in other.casefold() for other in shown)
            yield _Passage(view.line, not is_offered)
        elif view.squashed:
            for name in _short_names_of(item):
                if len(name.line) + len(view.squashed) >= 8:
                    for between in (b"", b" answer", b" target"):
                        yield _Passage(name.line[:-1] + between + view.line, True)


def _short_names_of(item: Item) -> Iterator[View]:
    """Yields the texts that tell nothing alone, but give a short answer away beside it."""
    id = View(item.id)
    if id.words and not item.id.isdecimal():
        yield id
    if isinstance(item.fields["input"], str):
        question = View(item.fields["input"])
        if len(question.words) > 1 and not _is_telling_question(question):
            yield question


def _is_rare(letters: bytes) -> bool:
    """Returns whether the text is longer than words and names are, or is a code."""
    return len(letters) >= 20 or (len(letters) >= 10 and not letters.isalpha())
