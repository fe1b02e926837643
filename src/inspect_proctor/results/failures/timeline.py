"""A run's trials in the order in which they began: bursts, bad workers and drift."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inspect_proctor.results.scoring.estimates import Scoring
from inspect_proctor.results.stored.records import TrialKey
from inspect_proctor.results.summary import Drift, TrialResult
from inspect_proctor.stats import trends
from inspect_proctor.stats.intervals import numbered

ALPHA = 0.01
"""The most often that each kind of test finds something in a run that has nothing."""

_NEARLY_ALL = 0.9


class Bunch(NamedTuple):
    trials: list[TrialResult]
    p: float
    worker: str | None = None
    in_dataset_order: bool = False


class Timeline:
    def __init__(self, trials: Sequence[TrialResult], scoring: Scoring) -> None:
        """`trials` are in the dataset's order."""
        self._scoring = scoring
        self._planned = trials
        self._timed = all(trial.started for trial in trials)
        order = sorted(range(len(trials)), key=lambda at: trials[at].started or "")
        self._trials = [trials[at] for at in order]
        self._samples = numbered([trial.sample for trial in self._trials])
        self._clusters = numbered([scoring.cluster(trial.sample) for trial in self._trials])
        """What is alike in its scores, if not in its errors."""
        self._workers = numbered([trial.worker for trial in self._trials])
        self._places = np.array(order, dtype=np.intp)
        """Each one's place in the dataset's order."""
        # Datasets are often sorted by subject or difficulty, which then looks like time.
        self._in_dataset_order = (
            len(trials) > 1
            and not scoring.shuffled
            and not trends.is_interleaved(self._clusters)
            and trends.is_in_order(self._places, self._workers)
        )

    def bunch(self) -> Bunch | None:
        """Unscored trials, or else failures, that lie together beyond chance."""
        unscored = np.array([trial.score is None for trial in self._trials], dtype=bool)
        bunch = self._worker(unscored, self._samples) or self._burst(unscored)
        if bunch:
            return bunch._replace(trials=[trial for trial in bunch.trials if trial.score is None])
        graded = self._only([trial for trial in self._planned if trial.score is not None])
        failed = np.array(list(map(self._scoring.failed, graded._trials)), dtype=bool)
        return graded._worker_of_graded(failed) or graded._burst_of_graded(failed)

    def in_burst(self, keys: set[TrialKey]) -> bool:
        bunch = self._burst(self._marks(keys))
        return bool(bunch and sum(trial.key in keys for trial in bunch.trials) >= 0.8 * len(keys))

    def on_one_worker(self, keys: set[TrialKey]) -> bool:
        bunch = self._worker(self._marks(keys), self._samples)
        return bool(bunch and sum(trial.key in keys for trial in bunch.trials) > len(keys) / 2)

    def drift(self) -> Drift | None:
        """For a timeline of scored trials."""
        scores = np.array([trial.score for trial in self._trials], dtype=float)
        if not self._timed or len(scores) < trends.MIN_TRIALS:
            return None
        if (trend := trends.trend(scores, self._clusters)) is None:
            return None
        first, second = (float(half.mean()) for half in np.array_split(scores, 2))
        title = "Scores show no trend with the order of trials."
        if trend.p < ALPHA:
            title = (
                f"Scores drift {'up' if trend.change > 0 else 'down'} with the order of trials: "
                f"{first:.3f} in the first half, {second:.3f} in the second."
            )
            if self._in_dataset_order:
                title += (
                    " They ran in the dataset's order, so a sorted dataset would look the same."
                )
        return Drift(
            found=trend.p < ALPHA,
            p=trend.p,
            change=trend.change,
            first_half=first,
            second_half=second,
            title=title,
        )

    def _only(self, trials: Sequence[TrialResult]) -> "Timeline":
        return self if len(trials) == len(self._trials) else Timeline(trials, self._scoring)

    def _marks(self, keys: set[TrialKey]) -> trends.Marks:
        return np.array([trial.key in keys for trial in self._trials], dtype=bool)

    # Unscored and failed trials are each tested, so each gets half of the allowance.

    def _worker(self, marked: trends.Marks, alike: trends.Numbers) -> Bunch | None:
        if not self._workers.any():
            return None
        p = 2 * trends.concentration(marked, alike, self._workers)
        trials = [self._trials[at] for at in np.flatnonzero(self._workers == p.argmin())]
        found = p.min() < ALPHA and trials[0].worker
        return Bunch(trials, float(p.min()), trials[0].worker) if found else None

    def _worker_of_graded(self, failed: trends.Marks) -> Bunch | None:
        bunch = self._worker(failed, self._clusters)
        if bunch is None or self._scoring.shuffled:
            return bunch
        planned = np.argsort(self._places)
        if not trends.is_in_stretches(self._workers[planned], self._samples[planned]):
            return bunch
        # A worker that was dealt a stretch of a sorted dataset may only have had the hard part.
        share = sum(map(self._scoring.failed, bunch.trials)) / len(bunch.trials)
        return bunch._replace(in_dataset_order=True) if share >= _NEARLY_ALL else None

    def _burst(self, marked: trends.Marks) -> Bunch | None:
        p, start, stop = trends.burst(marked, self._samples)
        return Bunch(self._trials[start:stop], 2 * p) if self._timed and 2 * p < ALPHA else None

    def _burst_of_graded(self, failed: trends.Marks) -> Bunch | None:
        p, start, stop = trends.burst(failed, self._clusters, across_samples=False)
        # A mere rise in failures is for the test of drift.
        if not self._timed or 2 * p >= ALPHA or failed[start:stop].mean() < _NEARLY_ALL:
            return None
        # So are hard samples at either end of a dataset.
        if self._in_dataset_order and min(start, len(failed) - stop) < trends.MIN_MARKED:
            return None
        return Bunch(self._trials[start:stop], 2 * p, in_dataset_order=self._in_dataset_order)
