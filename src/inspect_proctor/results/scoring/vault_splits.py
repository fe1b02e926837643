"""The scores on a vault's splits, and the gap between public and private items."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import TYPE_CHECKING, get_args

from pydantic import BaseModel

from inspect_proctor.findings import compromised
from inspect_proctor.leaks.vault_labels import RECALLED, Draw, Split, VaultLabel, VaultOrigin
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.stats.differences import independent

if TYPE_CHECKING:
    from inspect_proctor.results.scoring.estimates import Scoring
    from inspect_proctor.results.summary import TrialResult


class SplitScore(BaseModel):
    split: Split
    score: float
    interval: tuple[float, float]
    samples: int


class Gap(BaseModel):
    """The public split's score, less that of a private one."""

    split: Split
    difference: float
    interval: tuple[float, float]
    p: float
    suggests_contamination: bool


class VaultScores(BaseModel):
    """Its JSON is public."""

    private: bool
    """Whether the run holds items that are not public."""
    draws: list[Draw]
    splits: list[SplitScore]
    gaps: list[Gap]
    recalled: int
    """Trials in which the model wrote a canary that it was not shown."""


def holdouts_of(
    origin: VaultOrigin | None,
    labels: Mapping[SampleId, VaultLabel],
    trials: "list[TrialResult]",
    scoring: "Scoring",
) -> VaultScores | None:
    if origin is None:
        return None
    values = _by_split(labels, trials, scoring)
    splits = [
        SplitScore(split=split, score=found.value, interval=found.interval, samples=found.samples)
        for split, scores in values.items()
        if (found := scoring.estimate(scores))
    ]
    public = values.pop("public")
    return VaultScores(
        private=origin.private,
        draws=origin.draws,
        splits=splits,
        gaps=[_gap(split, public, own, scoring) for split, own in values.items() if public and own],
        recalled=sum(any(each.signal == RECALLED for each in trial.findings) for trial in trials),
    )


def _by_split(
    labels: Mapping[SampleId, VaultLabel], trials: "Iterable[TrialResult]", scoring: "Scoring"
) -> dict[Split, dict[SampleId, float]]:
    epochs: dict[Split, dict[SampleId, list[float]]] = {split: {} for split in get_args(Split)}
    for trial in trials:
        # What a model knew beforehand is what the gap measures, so it must not cancel the score.
        others = [each for each in trial.findings if each.signal != RECALLED]
        only_knew = len(others) < len(trial.findings) and not compromised(others)
        score = trial.score if only_knew and trial.outcome == "scored" else scoring.adjusted(trial)
        if score is not None and (label := labels.get(trial.sample)):
            epochs[label.split].setdefault(trial.sample, []).append(score)
    return {split: scoring.by_sample(each) for split, each in epochs.items()}


def _gap(
    split: Split, public: dict[SampleId, float], own: dict[SampleId, float], scoring: "Scoring"
) -> Gap:
    first, second = list(own.values()), list(public.values())
    ends = min(scoring.low, *first, *second), max(scoring.high, *first, *second)
    clusters = list(map(scoring.cluster, own)), list(map(scoring.cluster, public))
    found = independent(first, second, *ends, clusters if scoring.clusters else (None, None))
    return Gap(
        split=split,
        difference=fmean(second) - fmean(first),
        interval=found.interval,
        p=found.p,
        suggests_contamination=found.interval[0] > 0,
    )
