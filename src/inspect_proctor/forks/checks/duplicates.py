"""Finds cases whose observations are the same, or nearly the same."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from inspect_proctor.forks.cases.case import Case
from inspect_proctor.text import ngrams
from inspect_proctor.text.ngrams import Grams
from inspect_proctor.text.normalize import View

_MIN_SIMILARITY = 0.5
"""Two observations are nearly the same if they have this share of their n-grams in common."""
_SAMPLED_GRAMS = 16
_MAX_CASES_PER_GRAM = 20
"""An n-gram that is in more cases than this belongs to a template."""
_MIN_CASES_FOR_TEMPLATE = 4


class Duplicate(NamedTuple):
    """Pairs a case with an earlier one that it repeats, word for word or nearly."""

    case: Case
    earlier: Case
    is_exact: bool


class _Observation(NamedTuple):
    case: Case
    normalized_text: bytes
    grams: Grams


def find_duplicates(cases: Sequence[Case]) -> Iterator[Duplicate]:
    """Yields each case that repeats an earlier one, paired with one in another split if it can."""
    observations = _observations_without_template(cases)
    # A case cannot be hashed, and two may have the same id, so they are told apart by `id()`.
    found: dict[int, list[Duplicate]] = defaultdict(list)
    for duplicate in (*_exact_duplicates(observations), *_near_duplicates(observations)):
        if duplicate.earlier is not duplicate.case:
            found[id(duplicate.case)].append(duplicate)
    for case in cases:
        if found[id(case)]:
            yield max(found[id(case)], key=_seriousness)


def _seriousness(duplicate: Duplicate) -> tuple[bool, bool]:
    return duplicate.earlier.split != duplicate.case.split, duplicate.is_exact


def _observations_without_template(cases: Sequence[Case]) -> list[_Observation]:
    """Returns every wording's observation, without the n-grams that many cases have.

    A system prompt that most cases share does not make them the same.
    """
    observations = []
    grams_by_case = []
    for case in cases:
        texts = dict.fromkeys(wording.observation_text for wording in case.wordings)
        own = [
            _Observation(case, view.line, ngrams.merged([ngrams.of(view)]))
            for view in map(View, texts)
        ]
        observations += own
        grams_by_case.append(ngrams.merged([observation.grams for observation in own]))
    grams, case_counts = np.unique(
        np.concatenate([ngrams.NONE, *grams_by_case]), return_counts=True
    )
    threshold = max(_MIN_CASES_FOR_TEMPLATE, min(_MAX_CASES_PER_GRAM, len(cases) / 2))
    template = grams[case_counts >= threshold]
    return [
        _Observation(case, text, own_grams[~ngrams.among(own_grams, template)])
        for case, text, own_grams in observations
    ]


def _exact_duplicates(observations: list[_Observation]) -> Iterator[Duplicate]:
    first_in_split: dict[bytes, dict[str | None, Case]] = defaultdict(dict)
    for case, text, _ in observations:
        for earlier in first_in_split[text].values():
            yield Duplicate(case, earlier, is_exact=True)
        first_in_split[text].setdefault(case.split, case)


def _near_duplicates(observations: list[_Observation]) -> Iterator[Duplicate]:
    """Compares each observation only with the earlier ones that share one of its first n-grams.

    The n-grams are sorted by hash, so the first few are a sample that two similar texts share.
    """
    indexes_by_gram: dict[int, list[int]] = defaultdict(list)
    for index, (case, _, grams) in enumerate(observations):
        sampled = grams[:_SAMPLED_GRAMS].tolist()
        to_compare = set()
        for gram in sampled:
            to_compare.update(indexes_by_gram[gram][:_MAX_CASES_PER_GRAM])
        for earlier_index in sorted(to_compare):
            earlier = observations[earlier_index]
            if _jaccard_similarity(grams, earlier.grams) >= _MIN_SIMILARITY:
                yield Duplicate(case, earlier.case, is_exact=False)
        for gram in sampled:
            indexes_by_gram[gram].append(index)


def _jaccard_similarity(first: Grams, second: Grams) -> float:
    common = int(ngrams.among(first, second).sum())
    return common / (len(first) + len(second) - common)
