"""Turns trials into scores. Epochs are combined first, so every interval is over samples."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

from inspect_proctor.results.stored.records import Headline, SampleId
from inspect_proctor.results.summary import Estimate, Passes, Scores, TrialResult
from inspect_proctor.stats.intervals import effective_size, mean_interval
from inspect_proctor.stats.reducers import pass_at, pass_hat

Reduce = Callable[[SampleId, Sequence[float]], float]
Epochs = dict[SampleId, list[float]]
"""This holds each sample's scores, one for each epoch that has one."""

_USUAL_K = (1, 2, 3, 4, 5, 8, 10, 20, 50, 100)


@dataclass(frozen=True)
class Scoring:
    """The rules by which one run's trials add up: the range of scores, the reducer and clusters."""

    low: float
    high: float
    reduce: Reduce
    clusters: Mapping[SampleId, str] = field(default_factory=dict)
    """A sample that is not here is a cluster of its own."""
    shuffled: bool = False
    """If the samples were shuffled, their order says nothing about them."""

    def adjusted(self, trial: TrialResult, unscored: float | None = None) -> float | None:
        """Returns the trial's score, or the lowest score if it was compromised or stopped."""
        if trial.compromised or trial.outcome == "stopped":
            return self.low
        return unscored if trial.score is None else trial.score

    def failed(self, trial: TrialResult) -> bool:
        """Returns whether the trial is unscored, or was graded in the lower half of the range."""
        return trial.score is None or trial.score < (self.low + self.high) / 2

    def cluster(self, sample: SampleId) -> object:
        """Returns a value that is equal for just the samples of one cluster."""
        return self.clusters.get(sample, (sample,))

    def by_sample(self, epochs: Epochs) -> dict[SampleId, float]:
        """Reduces each sample's epochs to one value. A sample that gets none is left out."""
        values = {sample: self.reduce(sample, scores) for sample, scores in epochs.items()}
        return {sample: value for sample, value in values.items() if math.isfinite(value)}

    def estimate(self, values: Mapping[SampleId, float]) -> Estimate | None:
        """Returns the mean of the samples' values with its interval, or None if there are none."""
        if not values:
            return None
        numbers = list(values.values())
        # A reducer's values need not lie where scores do.
        low, high = min(self.low, *numbers), max(self.high, *numbers)
        clusters = list(map(self.cluster, values)) if self.clusters else None
        interval = mean_interval(numbers, low, high, clusters)
        return Estimate(value=fmean(numbers), interval=interval, samples=len(numbers))

    def effective_size(self, epochs: Epochs) -> float:
        """Returns how many independent trials would give the same precision as these."""
        all_scores: list[float] = []
        clusters: list[object] = []
        for sample, scores in epochs.items():
            all_scores += scores
            clusters += [self.cluster(sample)] * len(scores)
        if not all_scores:
            return 0
        return effective_size(all_scores, clusters)


def epochs_of(
    trials: Iterable[TrialResult], score: Callable[[TrialResult], float | None]
) -> Epochs:
    """Groups by sample what `score` gives for each trial, leaving out None."""
    epochs: Epochs = defaultdict(list)
    for trial in trials:
        value = score(trial)
        if value is not None:
            epochs[trial.sample].append(value)
    return epochs


def range_of(scores: Iterable[float | None], stated: tuple[float, float]) -> tuple[float, float]:
    """Returns the stated range, widened to hold every score."""
    numbers = [*stated, *(score for score in scores if score is not None)]
    return min(numbers), max(numbers)


def scores_of(trials: Sequence[TrialResult], scoring: Scoring, headline: Headline) -> Scores:
    """Returns the raw and the adjusted score of the trials."""
    raw = scoring.by_sample(epochs_of(trials, lambda trial: trial.score))
    epochs = epochs_of(trials, scoring.adjusted)
    adjusted = scoring.by_sample(epochs)
    worst = best = adjusted
    has_unscored_trials = sum(map(len, epochs.values())) < len(trials)
    if has_unscored_trials:
        worst = _with_unscored_as(scoring.low, trials, scoring)
        best = _with_unscored_as(scoring.high, trials, scoring)

    scores = Scores(
        raw=fmean(raw.values()) if raw else None,
        adjusted=None,
        interval=None,
        bounds=None,
        samples=len(adjusted),
        scorer=headline.scorer,
        key=headline.key,
        reducer=headline.reducer,
        range=(scoring.low, scoring.high),
    )
    estimate = scoring.estimate(adjusted)
    if estimate:
        scores.adjusted = estimate.value
        scores.interval = estimate.interval
        scores.effective_sample_size = float(scoring.effective_size(epochs))
    if worst and best:
        scores.bounds = fmean(worst.values()), fmean(best.values())
    if scoring.clusters:
        scores.clusters = len(set(map(scoring.cluster, adjusted)))
    return scores


def _with_unscored_as(
    score: float, trials: Sequence[TrialResult], scoring: Scoring
) -> dict[SampleId, float]:
    return scoring.by_sample(epochs_of(trials, partial(scoring.adjusted, unscored=score)))


def passes_of(trials: Sequence[TrialResult], scoring: Scoring) -> list[Passes]:
    """Returns pass@k and pass^k for the usual values of k, if the run has several epochs.

    A trial passes with the top score. A sample with fewer than k scored trials is left out.
    """
    epochs = epochs_of(trials, scoring.adjusted)
    most_epochs = max(map(len, epochs.values()), default=0)
    if most_epochs <= 1:
        return []
    chances = Scoring(0, 1, scoring.reduce, scoring.clusters)
    passes = []
    for k in [*(k for k in _USUAL_K if k < most_epochs), most_epochs]:
        any_passes = chances.estimate(_chance_by_sample(pass_at, k, epochs, scoring.high))
        all_pass = chances.estimate(_chance_by_sample(pass_hat, k, epochs, scoring.high))
        if any_passes and all_pass:
            passes.append(Passes(k=k, pass_at_k=any_passes, pass_hat_k=all_pass))
    return passes


def _chance_by_sample(
    chance: Callable[[int, Sequence[float], float], float], k: int, epochs: Epochs, top_score: float
) -> dict[SampleId, float]:
    # Most samples have the same scores as many others, so each list is worked out only once.
    by_scores: dict[tuple[float, ...], float] = {}
    by_sample = {}
    for sample, scores in epochs.items():
        if len(scores) < k:
            continue
        key = tuple(scores)
        if key not in by_scores:
            by_scores[key] = chance(k, scores, top_score)
        by_sample[sample] = by_scores[key]
    return by_sample
