"""Finds a vault's private items in a text, whole or in large part. Pure.

Time is linear in the items and in the text, so a leak of everything is found as fast as none.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from inspect_proctor.leaks import grams
from inspect_proctor.leaks.grams import Grams
from inspect_proctor.leaks.normal import View, views
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.phrases import Phrases
from inspect_proctor.leaks.provenance import RECIPE_KEY
from inspect_proctor.vault.contents import Item

_BOILERPLATE = 5
"""A text that this many items share is an instruction, and no item."""
_LEAST_OTHER = 8
"""In words, for a text that is neither a question nor an answer."""
_LEAST_PART, _ENOUGH = 6, 50
"""In n-grams that no other item has."""
_QUESTIONS = ("input", "observation", "prefix_text")


class Passages:
    def __init__(self, items: Sequence[Item]) -> None:
        owners: dict[bytes, list[int]] = defaultdict(list)
        for item in items:
            for line in set(_lines(item)) if item.split != "public" else ():
                owners[line].append(item.number)
        long = [line for line in owners if line.count(b" ") > grams.N]
        short = [line for line in owners if line.count(b" ") <= grams.N]
        self._owners = [owners[line] for line in (*long, *short)]
        self._short = Phrases(short) if short else None
        self._long = len(long)
        public = "\n".join(
            json.dumps({"id": x.id, **x.fields}) for x in items if x.split == "public"
        )
        self._index(long, grams.merged(grams.of(view) for view in views(public)))
        self._exempt = {n for n, each in enumerate(self._owners) if len(each) >= _BOILERPLATE}
        # What the public split holds too is no secret.
        self._exempt.update(n for view in views(public) for n in self._found(view))

    def items_in(self, view: View) -> set[int]:
        return {number for n in self._found(view) - self._exempt for number in self._owners[n]}

    def _index(self, lines: list[bytes], public: Grams) -> None:
        words = np.array([line.count(b" ") - 1 for line in lines], np.intp)
        everything = grams.of_words(b"".join(lines))
        starts, sizes = words.cumsum() - words, words - grams.N + 1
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
        self._firsts = grams.Index(np.unique(everything[starts]))

        each, places, counts = np.unique(everything[within], return_index=True, return_counts=True)
        own = (counts == 1) & ~grams.among(each, public)
        self._own = grams.Index(each[own])
        self._owner_of = owner[within][places[own]]
        total = np.bincount(self._owner_of, minlength=len(lines))
        self._needed = np.clip((total + 1) // 2, _LEAST_PART, _ENOUGH)

    def _found(self, view: View) -> set[int]:
        seen = grams.of(view)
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
                yield from map(self._by_sum.__getitem__, totals[grams.among(totals, self._wholes)])

    def _in_part(self, seen: Grams) -> Iterator[int]:
        present = np.unique(seen[self._own.places_in(seen)])
        counts = Counter(self._owner_of[self._own.known.searchsorted(present)].tolist())
        return (n for n, count in counts.items() if count >= self._needed[n])


def _sums(values: Grams) -> Grams:
    return np.concatenate([np.zeros(1, np.int64), values.cumsum()])


def _lines(item: Item) -> Iterator[bytes]:
    """The texts that are telling enough to look for, in their normal form."""
    for name, value in item.fields.items():
        if name == "metadata" and isinstance(value, dict):
            value = {key: each for key, each in value.items() if key != RECIPE_KEY}
        texts = [value] if isinstance(value, str) else [x for _, x in strings({name: value})]
        for view in map(View, texts):
            letters = view.squashed
            if name in _QUESTIONS:
                telling = _is_rare(letters) or (len(letters) >= 8 and len(view.words) >= grams.N)
            else:
                telling = _is_rare(letters) if name == "target" else len(view.words) >= _LEAST_OTHER
            if telling:
                yield view.line
            elif name == "target" and letters and not item.id.isdecimal():
                # A short answer tells nothing, unless it stands beside its item's id.
                id = View(item.id)
                if id.words and len(id.line) + len(letters) >= 8:
                    yield from (id.line[:-1] + x + view.line for x in (b"", b" answer", b" target"))


def _is_rare(letters: bytes) -> bool:
    """Longer than words and names are, or a code."""
    return len(letters) >= 20 or (len(letters) >= 10 and not letters.isalpha())
