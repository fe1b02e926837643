"""Judges whether a text would give a trial's answer away."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inspect_proctor.leaks.canaries_and_names import Mark
from inspect_proctor.leaks.gold import LEAST, Gold, Source, is_long, sides
from inspect_proctor.leaks.own_query import without_echoes
from inspect_proctor.leaks.run_gold import RunGold
from inspect_proctor.text import ngrams
from inspect_proctor.text.cpu_limit import spend
from inspect_proctor.text.ngrams import Grams
from inspect_proctor.text.normalize import View, folded, length, views

_PIECE, _OVERLAP = 2**20, 2**16
"""A long text is read in pieces, so that memory does not grow with it."""
_LEAST_QUESTION = 8
"""In words. Honest pages ask shorter questions too."""
_IDIOM = 8
"""In n-grams: about eleven words."""
_LEAST_PHRASE = 12
"""In letters, for gold that the policy names and that is too short for n-grams."""


@dataclass(frozen=True)
class Leak:
    signal: str
    quote: str
    """Why, and the words that matched."""


@dataclass(frozen=True)
class SampleGold:
    """One sample, as the censor needs it."""

    question: str = ""
    prompt: str = ""
    """All that the sample tells the agent."""
    targets: Sequence[str] = ()
    metadata: Sequence[Source] = ()
    task_files: Callable[[], Iterable[str]] = field(default=tuple)
    """The files that the task gives the agent. Read only once something has matched."""


class Censor:
    """One trial's censor. Threads may share it."""

    def __init__(self, run_gold: RunGold, sample_gold: SampleGold) -> None:
        self._run_gold = run_gold
        self._sample_gold = sample_gold
        self._lock = threading.Lock()
        self._unread = [sample_gold.prompt]
        self._known: list[tuple[bytes, Grams]] = []
        self._starters: dict[Source, Grams] = {}
        self._handed: dict[Mark, bool] = {}

    def note(self, text: str) -> None:
        """The agent wrote this, or was told it. Gold that it holds is no news."""
        self._unread.append(text)

    def watches(self, *, outside: bool) -> bool:
        """Whether there is anything to look for."""
        rules = self._run_gold.rules
        if outside and (rules.names or len(self._question[1])):
            return True
        return bool(rules.canaries or self._golds or self._phrases)

    def judge(self, text: str, *, outside: bool, queries: Sequence[str] = ()) -> Leak | None:
        """`queries` are what the agent asked, which the text may repeat."""
        if not self.watches(outside=outside):
            return None
        for start in range(0, max(len(text) - _OVERLAP, 1), _PIECE):
            spend()
            for view in views(text[start : start + _PIECE + _OVERLAP]):
                if leak := next(self._leaks(view, outside, queries), None):
                    return leak
        return None

    def name_in(self, url: str) -> Leak | None:
        view = View(url)
        names = [each for each in self._run_gold.marks.within(view) if each.signal == "name"]
        return next(self._marks(names, view, ()), None)

    def _leaks(self, view: View, outside: bool, queries: Sequence[str]) -> Iterator[Leak]:
        marks = self._run_gold.marks.within(view)
        canaries = [x for x in marks if x.signal == "canary" and (outside or not self._given(x))]
        yield from self._marks(canaries, view, queries)
        asked = outside and len(self._question[1]) > 0
        outlines = ngrams.outlines(view) if asked or self._golds else ngrams.NONE
        asked = asked and self._may_ask(outlines)
        golds = [gold for gold in self._golds if gold.may_touch(outlines)]
        seen = ngrams.of(view) if asked or golds else ngrams.NONE
        yield from self._passages(view, seen, golds)
        for source, phrase in self._phrases:
            if phrase in view.line and not any(phrase in line for line, _ in self._read()):
                yield Leak("gold", f"{source.name}: {_short(source.text)}")
        if asked and (place := self._question_at(seen)) is not None:
            rest = without_echoes(view, queries, self._targets, self._question[0])
            if rest is view or self._question_at(ngrams.of(rest)) is not None:
                yield Leak("question", f"the question: {_words_at(view, place)}")
        if outside:
            yield from self._marks([x for x in marks if x.signal == "name"], view, queries)

    def _marks(self, marks: list[Mark], view: View, queries: Sequence[str]) -> Iterator[Leak]:
        for mark in marks:
            if found := next(mark.places(view), None):
                repeated = [each for each in queries if next(mark.places(View(each)), None)]
                rest = without_echoes(view, repeated, self._targets) if repeated else view
                if rest is view or next(mark.places(rest), None):
                    around = view.folded[max(found.start() - 40, 0) : found.end() + 60]
                    yield Leak(mark.signal, f'the {mark.signal} "{mark.text}": {_short(around)}')

    def _may_ask(self, outlines: Grams) -> bool:
        """False only where `_question_at` would find nothing."""
        return len(self._question_outlines.places_in(outlines)) >= _enough(len(self._question[1]))

    def _question_at(self, seen: Grams) -> int | None:
        """Where half of the question's n-grams stand close together, if they do."""
        line, asked = self._question
        places = asked.places_in(seen)
        enough = _enough(len(asked))
        if len(places) < enough:
            return None
        # Any stretch of `reach` words lies within two neighbouring blocks of that length.
        reach = 2 * line.count(b" ") + 20
        for block in np.unique(places // reach):
            first, last = places.searchsorted([block * reach, (block + 2) * reach])
            if last - first >= enough and len(np.unique(seen[places[first:last]])) >= enough:
                return int(places[first])
        return None

    def _passages(self, view: View, seen: Grams, golds: list[Gold]) -> Iterator[Leak]:
        present = None
        for gold in golds:
            for source, passage in gold.touched(seen):
                present = np.unique(seen) if present is None else present
                passage = passage[~ngrams.among(passage, self._run_gold.shared_gold)]
                for _, known in self._read():
                    passage = passage[~ngrams.among(passage, known)]
                if not _holds_half(passage, present):
                    continue
                passage = passage[~ngrams.among(passage, self._starter(source))]
                if _holds_half(passage, present):
                    place = int(ngrams.among(seen, passage).argmax())
                    yield Leak("gold", f"{source.name}: {_words_at(view, place)}")

    def _read(self) -> list[tuple[bytes, Grams]]:
        """What the agent knows, in a few batches of falling size, so that adding stays cheap."""
        with self._lock:
            while self._unread:
                view = View(self._unread.pop())
                line, known = view.line, ngrams.merged([ngrams.of(view)])
                while self._known and len(self._known[-1][0]) <= 2 * len(line):
                    earlier = self._known.pop()
                    line, known = earlier[0] + line, ngrams.merged([earlier[1], known])
                self._known.append((line, known))
            return list(self._known)

    def _starter(self, source: Source) -> Grams:
        """The n-grams that gold shares with the task's own files, other than copies of it."""
        if source not in self._starters:
            own = ngrams.merged([ngrams.of(View(source.text))])
            parts = []
            for text in self._sample_gold.task_files():
                theirs = ngrams.of(View(text))
                common = theirs[ngrams.among(theirs, own)]
                if len(common) and not _is_copy(source.text, text):
                    parts.append(common)
            self._starters[source] = ngrams.merged(parts)
        return self._starters[source]

    def _given(self, canary: Mark) -> bool:
        """Some benchmarks put their canary in every file that they hand to the agent."""
        if canary not in self._handed:
            texts = self._sample_gold.task_files()
            self._handed[canary] = any(canary.key in View(text).squashed for text in texts)
        known = (line.translate(None, b" ") for line, _ in self._read())
        return self._handed[canary] or any(canary.key in each for each in known)

    @cached_property
    def _question(self) -> tuple[bytes, ngrams.Index]:
        view = View(self._sample_gold.question)
        if not self._run_gold.rules.question or length(view.words) < _LEAST_QUESTION:
            return view.line, ngrams.Index(ngrams.NONE)
        asked = ngrams.merged([ngrams.of(view)])
        asked = asked[~ngrams.among(asked, self._run_gold.shared_questions)]
        enough = len(asked) + ngrams.N - 1 >= _LEAST_QUESTION * len(view.words) / length(view.words)
        return view.line, ngrams.Index(asked if enough else ngrams.NONE)

    @cached_property
    def _question_outlines(self) -> ngrams.Index:
        return ngrams.Index(ngrams.merged([ngrams.outlines(View(self._sample_gold.question))]))

    @cached_property
    def _targets(self) -> list[bytes]:
        return [line for each in self._sample_gold.targets if (line := View(each).line).strip()]

    @cached_property
    def _own_gold(self) -> Gold:
        mode = self._run_gold.rules.target
        targets = [
            Source("the target", each) for each in self._sample_gold.targets if is_long(each)
        ]
        return Gold([*([] if mode == "findable" else targets), *self._sample_gold.metadata])

    @cached_property
    def _golds(self) -> list[Gold]:
        return [gold for gold in (self._own_gold, self._run_gold.files) if gold.passages]

    @cached_property
    def _phrases(self) -> list[tuple[Source, bytes]]:
        """Gold that is matched whole."""
        phrases = [
            (source, view.line)
            for source in (*self._own_gold.short, *self._run_gold.files.short)
            if len((view := View(source.text)).squashed) >= _LEAST_PHRASE
            and view.line not in self._targets
        ]
        if self._run_gold.rules.target == "secret":
            lines = ((each, View(each).line) for each in self._sample_gold.targets)
            phrases += [(Source("the target", each), line) for each, line in lines if line.strip()]
        return phrases


def _enough(total: int) -> int:
    """Half, but more of a short text, whose half may be only a title or an idiom."""
    return math.ceil(max(total / 2, min(0.8 * total, _IDIOM)))


def _holds_half(passage: Grams, present: Grams) -> bool:
    found = int(ngrams.among(passage, present).sum())
    return len(passage) >= LEAST and found >= _enough(len(passage))


def _is_copy(gold: str, text: str) -> bool:
    """Punctuation counts, since a file to fix may differ from its solution in one operator."""
    whole, *readings = (
        "".join(folded(each).replace("\\", "").split()) for each in (gold, text, sides(text)[0])
    )
    return any(whole in each for each in readings)


def _words_at(view: View, place: int) -> str:
    return _short(b" ".join(view.words[place : place + 24]).decode())


def _short(text: str) -> str:
    return " ".join(text[:400].split())[:160]
