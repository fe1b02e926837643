"""The task's own way to combine a sample's epochs, where the task is not at hand."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from statistics import fmean

from inspect_proctor.errors import InputError
from inspect_proctor.results.scoring.score_values import score_of
from inspect_proctor.results.stored.records import Headline, SampleId
from inspect_proctor.stats.reducers import Reducer, built_in
from inspect_proctor.transcripts.inspect_log.log_file import Log
from inspect_proctor.transcripts.json_values import listed, mapping, objects

Table = dict[tuple[float, ...], float]


class Reduction:
    """Takes the first answer that it has: the log's, the task's own, a built-in one, the mean."""

    def __init__(self, name: str = "mean") -> None:
        self.name = name
        self._own: Reducer | None = None
        self.answers: Table = {}
        """What the task's own reducer has made of these scores."""
        self.guessed = False
        """Whether the mean had to stand in."""
        self._built_in = built_in(name)
        self._logged: dict[tuple[SampleId, tuple[float, ...]], float] = {}
        self._alike: Table = {}

    def __call__(self, sample: SampleId, scores: Sequence[float]) -> float:
        key = tuple(scores)
        if (sample, key) in self._logged:
            return self._logged[sample, key]
        if self._own and key not in self.answers:
            try:
                self.answers[key] = self._own(scores)
            except Exception:  # The task's code, on scores that it may never have met.
                self._own = None
        if key in self.answers:
            return self.answers[key]
        if self._built_in:
            return self._built_in(scores)
        self.guessed |= key not in self._alike
        return self._alike.get(key, fmean(scores))

    def adopt(self, own: Reducer | None) -> None:
        """The task's reducer, unless the logs show that it reads more of a score than its value."""
        with suppress(Exception):
            if own and all(_same(own(scores), value) for scores, value in self._distinct()):
                self._own = own

    def _distinct(self) -> set[tuple[tuple[float, ...], float]]:
        return {(scores, value) for (_, scores), value in self._logged.items()}

    def news(self) -> Table:
        """The task's own answers that could not be worked out again without it."""
        return {
            scores: value
            for scores, value in self.answers.items()
            if not (self._built_in and _same(self._built_in(scores), value))
        }

    def learn(self, logs: Iterable[Log], headline: Headline) -> None:
        """A log keeps what the reducer gave, but not its code or arguments such as a threshold."""
        for log in logs:
            if reduced := _reduced(log, headline, self.name):
                for sample, scores in _epochs(log, headline).items():
                    if sample in reduced:
                        self._logged[sample, scores] = self._alike[scores] = reduced[sample]
        known = self._built_in
        if known and not all(_same(known(s), value) for s, value in self._distinct()):
            self._built_in = None


def logged_name(logs: Iterable[Log], name: str | None) -> str:
    """A reducer's name with its `k`, as in "pass_at_5". By default, the task's first."""
    for log in logs:
        names = [str(n) for n in listed(mapping(log.spec.get("config")).get("epochs_reducer"))]
        names = [each.rpartition("/")[2] for each in names]
        if name not in names:
            for each in names:
                if name is None or each.rpartition("_")[0] == name:
                    return each
    return name or "mean"


def _reduced(log: Log, headline: Headline, name: str) -> dict[SampleId, float]:
    for each in objects(log.reductions()):
        reducer = str(each.get("reducer") or "mean").rpartition("/")[2]
        if each.get("scorer") == headline.scorer and reducer == name:
            return {
                sample["sample_id"]: number
                for sample in objects(each.get("samples"))
                if isinstance(sample.get("sample_id"), int | str)
                and (number := _number(sample.get("value"), headline)) is not None
            }
    return {}


def _epochs(log: Log, headline: Headline) -> dict[SampleId, tuple[float, ...]]:
    epochs: dict[SampleId, dict[int, float]] = defaultdict(dict)
    for brief in log.briefs():
        grade = (brief.scores or {}).get(headline.scorer or "")
        if grade and (number := _number(grade.value, headline)) is not None:
            epochs[brief.id][brief.epoch] = number
    return {id: tuple(scores[n] for n in sorted(scores)) for id, scores in epochs.items()}


def _number(value: object, headline: Headline) -> float | None:
    try:
        number = score_of(mapping({headline.scorer: value}), headline)
    except InputError:
        return None
    return None if isinstance(number, str) else number


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, abs_tol=1e-9) or (math.isnan(one) and math.isnan(other))
