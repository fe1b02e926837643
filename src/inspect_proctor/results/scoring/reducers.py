"""Combines a sample's epochs as the task's reducer would, even where the task is not loaded.

A log keeps what the reducer gave, but not its code or its arguments, such as a threshold.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from statistics import fmean

from inspect_proctor.errors import InputError
from inspect_proctor.results.scoring.score_values import score_of
from inspect_proctor.results.stored.records import Headline, SampleId
from inspect_proctor.stats.reducers import Reducer, built_in
from inspect_proctor.transcripts.inspect_log.log_file import LogFile
from inspect_proctor.transcripts.json_values import as_list, as_object, objects_in

EpochScores = tuple[float, ...]
Answers = dict[EpochScores, float]
"""This holds what a reducer gave for each list of scores."""


class Reduction:
    """A stand-in for the task's reducer, which is called with a sample and its scores.

    It takes the first answer that it has: the log's for this sample, the task's own reducer's,
    the built-in reducer's of that name, the log's for the same scores, or else the mean.
    """

    def __init__(self, name: str = "mean") -> None:
        self.name = name
        self.answers: Answers = {}
        """The task's own reducer gave these, now or when the journal was written."""
        self.guessed = False
        """This turns True once the mean has had to stand in."""
        self._task_reducer: Reducer | None = None
        self._built_in = built_in(name)
        self._logged_by_sample: dict[tuple[SampleId, EpochScores], float] = {}
        self._logged_by_scores: Answers = {}

    def __call__(self, sample: SampleId, scores: Sequence[float]) -> float:
        key = tuple(scores)
        if (sample, key) in self._logged_by_sample:
            return self._logged_by_sample[sample, key]
        if self._task_reducer and key not in self.answers:
            try:
                self.answers[key] = self._task_reducer(scores)
            except Exception:  # This is the task's code, on scores that it may never have met.
                self._task_reducer = None
        if key in self.answers:
            return self.answers[key]
        if self._built_in:
            return self._built_in(scores)
        if key in self._logged_by_scores:
            return self._logged_by_scores[key]
        self.guessed = True
        return fmean(scores)

    def learn(self, logs: Iterable[LogFile], headline: Headline) -> None:
        """Takes the answers in the logs, and drops the built-in reducer if it contradicts them."""
        for log in logs:
            reduced = _logged_reductions(log, headline, self.name)
            if not reduced:
                continue
            for sample, scores in _logged_epoch_scores(log, headline).items():
                if sample in reduced:
                    self._logged_by_sample[sample, scores] = reduced[sample]
                    self._logged_by_scores[scores] = reduced[sample]
        if self._built_in and not self._agrees_with_logs(self._built_in):
            self._built_in = None

    def adopt(self, task_reducer: Reducer | None) -> None:
        """Uses the task's reducer, unless the logs show that it reads more than a score's value."""
        with suppress(Exception):
            if task_reducer and self._agrees_with_logs(task_reducer):
                self._task_reducer = task_reducer

    def answers_to_store(self) -> Answers:
        """Returns the task's own answers that could not be worked out again without it."""
        return {
            scores: value
            for scores, value in self.answers.items()
            if not (self._built_in and _is_same(self._built_in(scores), value))
        }

    def _agrees_with_logs(self, reducer: Reducer) -> bool:
        distinct = {(scores, value) for (_, scores), value in self._logged_by_sample.items()}
        return all(_is_same(reducer(scores), value) for scores, value in distinct)


def logged_reducer_name(logs: Iterable[LogFile], name: str | None) -> str:
    """Returns a reducer's name with its `k`, as in "pass_at_5". None means the task's first."""
    for log in logs:
        stored = as_list(as_object(log.spec.get("config")).get("epochs_reducer"))
        logged_names = [without_package(registry_name) for registry_name in stored]
        if name in logged_names:
            continue
        for logged_name in logged_names:
            if name is None or logged_name.rpartition("_")[0] == name:
                return logged_name
    return name or "mean"


def without_package(registry_name: object) -> str:
    """Returns "mean" for "inspect_ai/mean"."""
    return str(registry_name).rpartition("/")[2]


def _logged_reductions(log: LogFile, headline: Headline, name: str) -> dict[SampleId, float]:
    """Returns what the reducer of this name gave for each sample."""
    for reduction in objects_in(log.reductions()):
        reducer = without_package(reduction.get("reducer") or "mean")
        if reduction.get("scorer") != headline.scorer or reducer != name:
            continue
        reduced: dict[SampleId, float] = {}
        for sample in objects_in(reduction.get("samples")):
            number = _number(sample.get("value"), headline)
            if isinstance(sample.get("sample_id"), int | str) and number is not None:
                reduced[sample["sample_id"]] = number
        return reduced
    return {}


def _logged_epoch_scores(log: LogFile, headline: Headline) -> dict[SampleId, EpochScores]:
    by_epoch: dict[SampleId, dict[int, float]] = defaultdict(dict)
    for sample in log.summaries():
        score = (sample.scores or {}).get(headline.scorer or "")
        if not score:
            continue
        number = _number(score.value, headline)
        if number is not None:
            by_epoch[sample.id][sample.epoch] = number
    return {
        sample: tuple(scores[epoch] for epoch in sorted(scores))
        for sample, scores in by_epoch.items()
    }


def _number(value: object, headline: Headline) -> float | None:
    try:
        number = score_of(as_object({headline.scorer: value}), headline)
    except InputError:
        return None
    return None if isinstance(number, str) else number


def _is_same(one: float, other: float) -> bool:
    return math.isclose(one, other, abs_tol=1e-9) or (math.isnan(one) and math.isnan(other))
