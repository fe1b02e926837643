"""Finds a vault's private items in a text, whole or in large part. Pure.

Time is linear in the items and in the text, so a leak of everything is found as fast as none.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.vault_labels import RECIPE_KEY
from inspect_proctor.text import ngrams
from inspect_proctor.text.ngrams import Grams
from inspect_proctor.text.normalize import View, views
from inspect_proctor.text.phrases import Phrases
from inspect_proctor.vault.storage.contents import Item

_BOILERPLATE = 5
"""A text that this many items share is an instruction, unless it is a file or an answer."""
_LEAST_OTHER = 8
"""In words, for a text that is neither a question nor an answer."""
_LEAST_PART, _ENOUGH = 6, 50
"""In n-grams that no other item has."""
_LEAST_SHARED = 10
"""In n-grams that only files and answers share."""
_QUESTIONS = ("input", "observation", "prefix_text")
_FILES = ("files", "setup")
_ANSWERS = re.compile(
    r"target|answer|solution|expected|gold|reference|test|patch|rubric|explanation|preferred"
    r"|reason|rationale|outcome|flag",
    re.IGNORECASE,
)
"""Finds the fields and the keys of metadata that tell how an item is solved or graded."""

_view_of_file = lru_cache(maxsize=256)(View)


class Passages:
    def __init__(self, items: Sequence[Item]) -> None:
        owners: dict[bytes, list[int]] = defaultdict(list)
        secret: set[bytes] = set()
        for item in items:
            if item.split != "public":
                lines = list(_lines(item))
                secret.update(line for line, is_secret in lines if is_secret)
                for line in {line for line, _ in lines}:
                    owners[line].append(item.number)
        long = [line for line in owners if line.count(b" ") > ngrams.N]
        short = [line for line in owners if line.count(b" ") <= ngrams.N]
        self._owners = [owners[line] for line in (*long, *short)]
        self._short = Phrases(short) if short else None
        self._long = len(long)
        public = _public_text(items)
        is_secret = np.array([line in secret for line in long], bool)
        self._index(long, is_secret, ngrams.merged(ngrams.of(view) for view in views(public)))
        self._exempt = {
            n
            for n, line in enumerate((*long, *short))
            if len(owners[line]) >= _BOILERPLATE and line not in secret
        }
        # What the public split holds too is no secret.
        self._exempt.update(n for view in views(public) for n in self._found(view))

    def items_in(self, view: View) -> set[int]:
        return {number for n in self._found(view) - self._exempt for number in self._owners[n]}

    def _index(self, lines: list[bytes], is_secret: NDArray[np.bool_], public: Grams) -> None:
        words = np.array([line.count(b" ") - 1 for line in lines], np.intp)
        everything = ngrams.of_words(b"".join(lines))
        starts, sizes = words.cumsum() - words, words - ngrams.N + 1
        owner = np.repeat(np.arange(len(lines)), words)[: len(everything)]
        within = np.arange(len(everything)) < (starts + sizes)[owner]

        # A whole passage is known by its first n-gram, its length and the sum of its n-grams.
        sums = _sums(everything)
        wholes = sums[starts + sizes] - sums[starts]
        self._by_sum = dict(zip(wholes.tolist(), range(len(lines)), strict=True))
        self._wholes = np.unique(wholes)
        self._sizes: dict[int, set[int]] = defaultdict(set)
        for first, size in zip(everything[starts].tolist(), sizes.tolist(), strict=True):
            self._sizes[first].add(size)
        self._firsts = ngrams.Index(np.unique(everything[starts]))

        each, places, counts = np.unique(everything[within], return_index=True, return_counts=True)
        # Files and answers that are nearly alike share most of their n-grams. Those count apart,
        # for the first passage that has them, unless a question has them too.
        in_questions = np.unique(everything[within & ~is_secret[owner]])
        own = ((counts == 1) | ~ngrams.among(each, in_questions)) & ~ngrams.among(each, public)
        self._own = ngrams.Index(each[own])
        self._owner_of = owner[within][places[own]] + np.where(counts[own] > 1, len(lines), 0)
        total = np.bincount(self._owner_of, minlength=2 * len(lines))
        self._needed = np.clip((total + 1) // 2, _LEAST_PART, _ENOUGH)
        self._needed[len(lines) :] = np.maximum(self._needed[len(lines) :], _LEAST_SHARED)

    def _found(self, view: View) -> set[int]:
        seen = ngrams.of(view)
        found = {*self._whole(seen), *self._in_part(seen)}
        if self._short:
            found.update(self._long + n for n in self._short.within(view.line))
        return found

    def _whole(self, seen: Grams) -> Iterator[int]:
        places = self._firsts.places_in(seen)
        if not len(places):
            return
        sums = _sums(seen)
        places = places[seen[places].argsort()]
        firsts, edges = np.unique(seen[places], return_index=True)
        for first, starts in zip(firsts.tolist(), np.split(places, edges[1:]), strict=True):
            for size in self._sizes[first]:
                fitting = starts[starts + size < len(sums)]
                totals = sums[fitting + size] - sums[fitting]
                yield from map(self._by_sum.__getitem__, totals[ngrams.among(totals, self._wholes)])

    def _in_part(self, seen: Grams) -> Iterator[int]:
        present = np.unique(seen[self._own.places_in(seen)])
        counts = Counter(self._owner_of[self._own.known.searchsorted(present)].tolist())
        return (n % self._long for n, count in counts.items() if count >= self._needed[n])


def _sums(values: Grams) -> Grams:
    return np.concatenate([np.zeros(1, np.int64), values.cumsum()])


def _public_text(items: Sequence[Item]) -> str:
    rows = []
    files: dict[str, None] = {}
    for item in items:
        if item.split == "public":
            rows.append(json.dumps({"id": item.id, **item.fields, "files": None}))
            files |= {text: None for _, text in strings({"files": item.fields.get("files")})}
    return "\n".join([*rows, *files])


def _lines(item: Item) -> Iterator[tuple[bytes, bool]]:
    """Yields each text that is telling enough to look for, in its normal form.

    With it comes whether it stays secret however many items share it.
    """
    for name, value in item.fields.items():
        if name == "metadata" and isinstance(value, dict):
            for key, each in value.items():
                if key != RECIPE_KEY:
                    is_answer = bool(_ANSWERS.search(key))
                    yield from ((line, is_answer) for line in _other_lines(each))
        elif name in _FILES:
            yield from ((line, True) for line in _file_lines(value))
        elif name in _QUESTIONS:
            yield from ((line, False) for line in _question_lines(value))
        elif name == "target":
            yield from _answer_lines(item)
        else:
            yield from ((line, bool(_ANSWERS.search(name))) for line in _other_lines(value))


def _texts(value: object) -> list[str]:
    return [value] if isinstance(value, str) else [text for _, text in strings({"": value})]


def _question_lines(value: object) -> Iterator[bytes]:
    for view in map(View, _texts(value)):
        if _is_rare(view.squashed) or (len(view.squashed) >= 8 and len(view.words) >= ngrams.N):
            yield view.line


def _other_lines(value: object) -> Iterator[bytes]:
    return (view.line for view in map(View, _texts(value)) if len(view.words) >= _LEAST_OTHER)


def _file_lines(value: object) -> Iterator[bytes]:
    for text in _texts(value):
        view = _view_of_file(text)
        if len(view.words) >= _LEAST_OTHER or (len(text.split()) == 1 and _is_rare(view.squashed)):
            yield view.line


def _answer_lines(item: Item) -> Iterator[tuple[bytes, bool]]:
    for text in _texts(item.fields["target"]):
        view = View(text)
        if _is_rare(view.squashed):
            # An answer that the question offers, such as a label, may be part of its instruction.
            offered = _texts([item.fields.get("input"), item.fields.get("choices")])
            yield view.line, not any(text.casefold() in each.casefold() for each in offered)
        elif view.squashed and not item.id.isdecimal():
            # A short answer tells nothing, unless it stands beside its item's id.
            id = View(item.id)
            if id.words and len(id.line) + len(view.squashed) >= 8:
                for between in (b"", b" answer", b" target"):
                    yield id.line[:-1] + between + view.line, True


def _is_rare(letters: bytes) -> bool:
    """Longer than words and names are, or a code."""
    return len(letters) >= 20 or (len(letters) >= 10 and not letters.isalpha())
