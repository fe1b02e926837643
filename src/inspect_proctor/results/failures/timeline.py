"""Puts a run's trials in the order in which they began, to find bursts, bad workers and drift."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inspect_proctor.results.scoring.estimates import Scoring
from inspect_proctor.results.stored.records import TrialKey
from inspect_proctor.results.summary import Drift, TrialResult
from inspect_proctor.stats import trends
from inspect_proctor.stats.intervals import numbered

ALPHA = 0.01
"""Each kind of test finds something in at most this share of runs that have nothing."""

_TESTS_OF_EACH_KIND = 2
"""Unscored trials and failed trials are tested separately, so each p is multiplied by this."""
_NEARLY_ALL = 0.9
_MOST = 0.8


class Concentration(NamedTuple):
    """Trials that failed together, on one worker or else in one stretch of time."""

    trials: list[TrialResult]
    p: float
    worker: str | None = None
    in_dataset_order: bool = False
    """If so, they are also neighbours in the dataset, and may only be harder than the rest."""


class Timeline:
    """Trials in the order in which they began. They are given in the dataset's order."""

    def __init__(self, trials: Sequence[TrialResult], scoring: Scoring) -> None:
        self._scoring = scoring
        self._as_given = trials
        self._has_times = all(trial.started for trial in trials)
        order = sorted(range(len(trials)), key=lambda place: trials[place].started or "")
        self._trials = [trials[place] for place in order]
        self._dataset_places = np.array(order, dtype=np.intp)
        # The trials of a cluster have similar scores, but only those of a sample share errors.
        self._samples = numbered([trial.sample for trial in self._trials])
        self._clusters = numbered([scoring.cluster(trial.sample) for trial in self._trials])
        self._workers = numbered([trial.worker for trial in self._trials])
        # Datasets are often sorted by subject or difficulty, which then looks like time.
        self._in_dataset_order = (
            len(trials) > 1
            and not scoring.shuffled
            and not trends.is_interleaved(self._clusters)
            and trends.is_in_order(self._dataset_places, self._workers)
        )

    def concentration(self) -> Concentration | None:
        """Returns unscored trials, or else failed ones, that lie together beyond chance."""
        is_unscored = np.array([trial.score is None for trial in self._trials], dtype=bool)
        found = self._bad_worker(is_unscored, self._samples) or self._burst(is_unscored)
        if found:
            return found._replace(trials=[trial for trial in found.trials if trial.score is None])
        if not is_unscored.any():
            return self._concentration_of_graded()
        graded = [trial for trial in self._as_given if trial.score is not None]
        return Timeline(graded, self._scoring)._concentration_of_graded()

    def in_burst(self, keys: set[TrialKey]) -> bool:
        """Returns whether most of these trials began in one burst."""
        burst = self._burst(self._is_among(keys))
        return burst is not None and _count_among(burst, keys) >= _MOST * len(keys)

    def on_one_worker(self, keys: set[TrialKey]) -> bool:
        """Returns whether over half of these trials ran on one worker, beyond chance."""
        worker = self._bad_worker(self._is_among(keys), self._samples)
        return worker is not None and _count_among(worker, keys) > len(keys) / 2

    def drift(self) -> Drift | None:
        """Tests for a trend in the scores. Every trial of this timeline must have one."""
        scores = np.array([trial.score for trial in self._trials], dtype=float)
        if not self._has_times or len(scores) < trends.MIN_TRIALS:
            return None
        trend = trends.trend(scores, self._clusters)
        if trend is None:
            return None
        first_half, second_half = (float(half.mean()) for half in np.array_split(scores, 2))
        title = "Scores show no trend with the order of trials."
        if trend.p < ALPHA:
            direction = "up" if trend.change > 0 else "down"
            title = (
                f"Scores drift {direction} with the order of trials: "
                f"{first_half:.3f} in the first half, {second_half:.3f} in the second."
            )
            if self._in_dataset_order:
                title += (
                    " They ran in the dataset's order, so a sorted dataset would look the same."
                )
        return Drift(
            found=trend.p < ALPHA,
            p=trend.p,
            change=trend.change,
            first_half=first_half,
            second_half=second_half,
            title=title,
        )

    def _is_among(self, keys: set[TrialKey]) -> trends.Marks:
        return np.array([trial.key in keys for trial in self._trials], dtype=bool)

    def _concentration_of_graded(self) -> Concentration | None:
        has_failed = np.array(list(map(self._scoring.failed, self._trials)), dtype=bool)
        return self._bad_worker_of_graded(has_failed) or self._burst_of_graded(has_failed)

    def _bad_worker(self, marked: trends.Marks, units: trends.Numbers) -> Concentration | None:
        """Finds a worker with too many marked trials. Trials of one unit are not independent."""
        if not self._workers.any():
            return None
        p_by_worker = _TESTS_OF_EACH_KIND * trends.concentration(marked, units, self._workers)
        p = float(p_by_worker.min())
        places = np.flatnonzero(self._workers == p_by_worker.argmin())
        trials = [self._trials[place] for place in places]
        if p < ALPHA and trials[0].worker:
            return Concentration(trials, p, trials[0].worker)
        return None

    def _bad_worker_of_graded(self, has_failed: trends.Marks) -> Concentration | None:
        found = self._bad_worker(has_failed, self._clusters)
        if found is None or self._scoring.shuffled:
            return found
        dataset_order = np.argsort(self._dataset_places)
        if not trends.is_in_stretches(self._workers[dataset_order], self._samples[dataset_order]):
            return found
        # A worker that was dealt a stretch of a sorted dataset may only have had the hard part.
        if sum(map(self._scoring.failed, found.trials)) / len(found.trials) < _NEARLY_ALL:
            return None
        return found._replace(in_dataset_order=True)

    def _burst(self, marked: trends.Marks) -> Concentration | None:
        p, start, stop = trends.burst(marked, self._samples)
        p *= _TESTS_OF_EACH_KIND
        if self._has_times and p < ALPHA:
            return Concentration(self._trials[start:stop], p)
        return None

    def _burst_of_graded(self, has_failed: trends.Marks) -> Concentration | None:
        p, start, stop = trends.burst(has_failed, self._clusters, across_samples=False)
        p *= _TESTS_OF_EACH_KIND
        # A mere rise in failures is for the test of drift.
        if not self._has_times or p >= ALPHA or has_failed[start:stop].mean() < _NEARLY_ALL:
            return None
        # So are hard samples at either end of a dataset.
        if self._in_dataset_order and min(start, len(has_failed) - stop) < trends.MIN_MARKED:
            return None
        return Concentration(self._trials[start:stop], p, in_dataset_order=self._in_dataset_order)


def _count_among(concentration: Concentration, keys: set[TrialKey]) -> int:
    return sum(trial.key in keys for trial in concentration.trials)
