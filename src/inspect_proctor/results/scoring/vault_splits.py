"""Scores each split of a vault, and tests the gap between its public and private items."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import get_args

from inspect_proctor.findings import compromised
from inspect_proctor.leaks.vault_labels import (
    RECALLED_CANARY_SIGNAL,
    Split,
    VaultLabel,
    VaultOrigin,
)
from inspect_proctor.results.scoring.estimates import Epochs, Scoring
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.results.summary import Gap, SplitScore, TrialResult, VaultScores
from inspect_proctor.stats.differences import independent


def vault_scores(
    origin: VaultOrigin | None,
    labels: Mapping[SampleId, VaultLabel],
    trials: Sequence[TrialResult],
    scoring: Scoring,
) -> VaultScores | None:
    """Returns the scores by split, or None if no sample came from a vault."""
    if origin is None:
        return None
    scores_by_split = _scores_by_split(labels, trials, scoring)
    public_scores = scores_by_split["public"]
    splits = []
    gaps = []
    for split, scores in scores_by_split.items():
        estimate = scoring.estimate(scores)
        if estimate is None:
            continue
        splits.append(
            SplitScore(
                split=split,
                score=estimate.value,
                interval=estimate.interval,
                samples=estimate.samples,
            )
        )
        if split != "public" and public_scores:
            gaps.append(_gap(split, public_scores, scores, scoring))
    return VaultScores(
        private=origin.private,
        draws=origin.draws,
        splits=splits,
        gaps=gaps,
        recalled=sum(map(_recalled_a_canary, trials)),
    )


def _recalled_a_canary(trial: TrialResult) -> bool:
    return any(finding.signal == RECALLED_CANARY_SIGNAL for finding in trial.findings)


def _scores_by_split(
    labels: Mapping[SampleId, VaultLabel], trials: Iterable[TrialResult], scoring: Scoring
) -> dict[Split, dict[SampleId, float]]:
    epochs_by_split: dict[Split, Epochs] = {split: {} for split in get_args(Split)}
    for trial in trials:
        score = _score_for_gap(trial, scoring)
        label = labels.get(trial.sample)
        if score is not None and label:
            epochs_by_split[label.split].setdefault(trial.sample, []).append(score)
    return {split: scoring.by_sample(epochs) for split, epochs in epochs_by_split.items()}


def _score_for_gap(trial: TrialResult, scoring: Scoring) -> float | None:
    # What a model knew beforehand is what the gap measures, so it must not cancel the score.
    if trial.outcome == "scored" and _recalled_a_canary(trial):
        other_findings = [
            finding for finding in trial.findings if finding.signal != RECALLED_CANARY_SIGNAL
        ]
        if not compromised(other_findings):
            return trial.score
    return scoring.adjusted(trial)


def _gap(
    split: Split, public: dict[SampleId, float], private: dict[SampleId, float], scoring: Scoring
) -> Gap:
    private_scores, public_scores = list(private.values()), list(public.values())
    low = min(scoring.low, *private_scores, *public_scores)
    high = max(scoring.high, *private_scores, *public_scores)
    if scoring.clusters:
        clusters = list(map(scoring.cluster, private)), list(map(scoring.cluster, public))
        difference = independent(private_scores, public_scores, low, high, clusters)
    else:
        difference = independent(private_scores, public_scores, low, high, (None, None))
    return Gap(
        split=split,
        difference=fmean(public_scores) - fmean(private_scores),
        interval=difference.interval,
        p=difference.p,
        suggests_contamination=difference.interval[0] > 0,
    )
