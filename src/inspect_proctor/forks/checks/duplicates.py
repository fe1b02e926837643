"""Cases that tell the same situation. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from inspect_proctor.forks.cases.case import Case
from inspect_proctor.text import ngrams
from inspect_proctor.text.ngrams import Grams
from inspect_proctor.text.normalize import View

_ALIKE = 0.5
"""The share of two observations' n-grams that they have in common."""
_PROBES = 16
_MOST_COMPARED = 20
"""For each probe. An n-gram in more cases than this is a template's."""


def duplicates(cases: Sequence[Case]) -> Iterator[tuple[Case, Case, bool]]:
    """Each case that repeats an earlier one, that one, and whether it does so word for word.

    Of several earlier ones, one in another split is given.
    """
    texts: list[tuple[Case, bytes]] = []
    sets = []
    for case in cases:
        for view in map(View, dict.fromkeys(wording.observed for wording in case.wordings)):
            texts.append((case, view.line))
            sets.append(ngrams.merged([ngrams.of(view)]))
    # A system prompt that most cases have does not make them the same.
    by_case = defaultdict(list)
    for (case, _), each in zip(texts, sets, strict=True):
        by_case[id(case)].append(each)
    once = [ngrams.merged(each) for each in by_case.values()]
    every, counts = np.unique(np.concatenate([ngrams.NONE, *once]), return_counts=True)
    template = every[counts >= max(4, min(_MOST_COMPARED, len(cases) / 2))]
    sets = [each[~ngrams.among(each, template)] for each in sets]

    same: dict[bytes, dict[str | None, Case]] = defaultdict(dict)
    probed: dict[int, list[int]] = defaultdict(list)
    found: dict[int, list[tuple[Case, bool]]] = defaultdict(list)
    for at, (case, line) in enumerate(texts):
        found[id(case)] += [(earlier, True) for earlier in same[line].values()]
        same[line].setdefault(case.split, case)
        # The sets are sorted by hash, so their first few are a sample that two alike sets share.
        probes = [probed[gram] for gram in sets[at][:_PROBES].tolist()]
        for other in sorted({each for probe in probes for each in probe[:_MOST_COMPARED]}):
            if _likeness(sets[at], sets[other]) >= _ALIKE:
                found[id(case)].append((texts[other][0], False))
        for probe in probes:
            probe.append(at)
    for case in cases:
        if others := [each for each in found[id(case)] if each[0] is not case]:
            yield case, *max(others, key=lambda each: (each[0].split != case.split, each[1]))


def _likeness(ours: Grams, theirs: Grams) -> float:
    common = int(ngrams.among(ours, theirs).sum())
    return common / (len(ours) + len(theirs) - common)
