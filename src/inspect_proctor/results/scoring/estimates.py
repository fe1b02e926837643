"""From trials to scores: epochs are combined first, and every interval is over samples."""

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

_USUAL_K = (1, 2, 3, 4, 5, 8, 10, 20, 50, 100)


@dataclass(frozen=True)
class Scoring:
    """How a run's trials add up."""

    low: float
    high: float
    reduce: Reduce
    clusters: Mapping[SampleId, str] = field(default_factory=dict)
    """A sample that is not here stands alone."""
    shuffled: bool = False
    """Whether the samples' order says nothing about them."""

    def adjusted(self, trial: TrialResult, unscored: float | None = None) -> float | None:
        if trial.compromised or trial.outcome == "stopped":
            return self.low
        return unscored if trial.score is None else trial.score

    def failed(self, trial: TrialResult) -> bool:
        """Unscored, or in the lower half of the range as graded."""
        return trial.score is None or trial.score < (self.low + self.high) / 2

    def cluster(self, sample: SampleId) -> object:
        return self.clusters.get(sample, (sample,))

    def by_sample(self, epochs: Epochs) -> dict[SampleId, float]:
        values = {sample: self.reduce(sample, scores) for sample, scores in epochs.items()}
        return {sample: value for sample, value in values.items() if math.isfinite(value)}

    def estimate(self, values: Mapping[SampleId, float]) -> Estimate | None:
        if not values:
            return None
        numbers = list(values.values())
        clusters = list(map(self.cluster, values)) if self.clusters else None
        # A reducer's values need not lie where scores do.
        ends = min(self.low, *numbers), max(self.high, *numbers)
        interval = mean_interval(numbers, *ends, clusters)
        return Estimate(value=fmean(numbers), interval=interval, samples=len(numbers))

    def effective_size(self, epochs: Epochs) -> float:
        scores = [score for each in epochs.values() for score in each]
        clusters = [self.cluster(sample) for sample, each in epochs.items() for _ in each]
        return effective_size(scores, clusters) if scores else 0


def epochs_of(
    trials: Iterable[TrialResult], score: Callable[[TrialResult], float | None]
) -> Epochs:
    epochs: Epochs = defaultdict(list)
    for trial in trials:
        if (value := score(trial)) is not None:
            epochs[trial.sample].append(value)
    return epochs


def range_of(scores: Iterable[float | None], stated: tuple[float, float]) -> tuple[float, float]:
    """The stated range, widened to hold every score."""
    graded = [*stated, *(score for score in scores if score is not None)]
    return min(graded), max(graded)


def scores_of(trials: Sequence[TrialResult], scoring: Scoring, headline: Headline) -> Scores:
    raw = scoring.by_sample(epochs_of(trials, lambda trial: trial.score))
    epochs = epochs_of(trials, scoring.adjusted)
    values = scoring.by_sample(epochs)
    worst = best = values
    if sum(map(len, epochs.values())) < len(trials):
        worst, best = (
            scoring.by_sample(epochs_of(trials, partial(scoring.adjusted, unscored=end)))
            for end in (scoring.low, scoring.high)
        )
    estimate = scoring.estimate(values)
    return Scores(
        raw=fmean(raw.values()) if raw else None,
        adjusted=estimate.value if estimate else None,
        interval=estimate.interval if estimate else None,
        bounds=(fmean(worst.values()), fmean(best.values())) if worst and best else None,
        samples=len(values),
        scorer=headline.scorer,
        key=headline.key,
        reducer=headline.reducer,
        range=(scoring.low, scoring.high),
        clusters=len(set(map(scoring.cluster, values))) if scoring.clusters else None,
        effective_sample_size=scoring.effective_size(epochs) if values else None,
    )


def passes_of(trials: Sequence[TrialResult], scoring: Scoring) -> list[Passes]:
    """A trial passes with the top score. A sample with fewer than `k` scored trials is left out."""
    epochs = epochs_of(trials, scoring.adjusted)
    most = max(map(len, epochs.values()), default=0)
    passes = []
    for k in sorted({most, *(k for k in _USUAL_K if k <= most)} if most > 1 else ()):
        any_of, all_of = (
            Scoring(0, 1, scoring.reduce, scoring.clusters).estimate(
                {s: chance(k, each, scoring.high) for s, each in epochs.items() if len(each) >= k}
            )
            for chance in (pass_at, pass_hat)
        )
        if any_of and all_of:
            passes.append(Passes(k=k, pass_at_k=any_of, pass_hat_k=all_of))
    return passes
