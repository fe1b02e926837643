"""Turns a loaded run's records into its `Summary`. Start at `summarize`."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, get_args

from inspect_proctor.errors import InputError
from inspect_proctor.findings import Kind, Outcome
from inspect_proctor.garbage_collector import gc_paused
from inspect_proctor.policy.guarantees import guarantees
from inspect_proctor.results.awareness_question import tally
from inspect_proctor.results.failures.groups import failure_groups
from inspect_proctor.results.failures.timeline import Timeline
from inspect_proctor.results.load.loaded_run import LoadedRun
from inspect_proctor.results.scoring.estimates import Scoring, passes_of, range_of, scores_of
from inspect_proctor.results.scoring.reducers import Reduction
from inspect_proctor.results.scoring.score_values import has_score, score_of
from inspect_proctor.results.scoring.vault_splits import vault_scores
from inspect_proctor.results.stored.causes import NO_SCORE, NOT_STARTED, CauseKind
from inspect_proctor.results.stored.records import Headline, TrialKey, Try
from inspect_proctor.results.summary import (
    Drift,
    EarlierTry,
    FailureGroup,
    FindingCount,
    Note,
    Reasoning,
    Scores,
    Summary,
    TrialResult,
)
from inspect_proctor.stats.reducers import built_in

MAX_OTHER_SCORES = 20
_FEW_CLUSTERS = 20


@gc_paused()
def summarize(run: LoadedRun) -> Summary:
    """Returns the scores, findings and failure groups of a run, with a result for each trial."""
    trials = trials_of(run)
    scoring = scoring_of(run, trials)
    score = scores_of(trials, scoring, run.headline)
    score.cluster = run.cluster
    # The notes come now, because the estimates below use the reducer too and may make it guess.
    notes = [*run.notes, *_notes(run, trials, score)]
    groups = failure_groups(trials, run.history.symptoms(), scoring, run.policy)
    summary = Summary(
        task=run.task,
        model=run.model,
        folder=run.path,
        score=score,
        outcomes=Counter(trial.outcome for trial in trials),
        reasoning=_reasoning(trials),
        requests=_request_counts(trials),
        guarantees=[],
        notes=[],
        trials=trials,
        sealed=run.policy is not None,
        created=run.created,
        epochs=max((trial.epoch for trial in trials), default=1),
        logs=run.logs,
        versions=run.versions,
        rules_versions=sorted(_trials_by_rules_version(trials)),
        other_scores=list(_other_scores(run, trials)),
        finding_counts=finding_counts(trials),
        failure_groups=groups,
        drift=_drift(trials, groups, scoring),
        departures=run.departures,
        vault=vault_scores(run.vault, run.labels, trials, scoring),
        awareness=tally(trial.awareness for trial in trials),
    )
    if run.policy:
        summary.guarantees = list(guarantees(run.policy))
        summary.policy = run.policy.model_dump(mode="json")
    if score.range == run.headline.range and not run.is_forks:
        summary.passes = passes_of(trials, scoring)
    for note in notes:
        summary.add_note(note)
    return summary


def trials_of(run: LoadedRun) -> list[TrialResult]:
    """Returns a result for each trial that the run was to make, in the dataset's order."""
    return [_trial_result(key, run) for key in run.planned if key not in run.history.skipped]


def scoring_of(run: LoadedRun, trials: Sequence[TrialResult]) -> Scoring:
    low, high = range_of((trial.score for trial in trials), run.headline.range)
    return Scoring(low, high, run.reduction, run.clusters, run.shuffled)


def finding_counts(trials: Sequence[TrialResult]) -> list[FindingCount]:
    """Returns a count for every kind of finding, even one that did not occur."""
    tried = [trial for trial in trials if trial.tries]
    tried_samples = len({trial.sample for trial in tried})
    all_findings = [(trial, finding) for trial in tried for finding in trial.findings]
    counts = []
    for kind in get_args(Kind):
        found = [(trial, finding) for trial, finding in all_findings if finding.kind == kind]
        counts.append(
            FindingCount(
                kind=kind,
                findings=len(found),
                blocked=sum(finding.blocked for _, finding in found),
                trials=len({trial.key for trial, _ in found}),
                of_trials=len(tried),
                samples=len({trial.sample for trial, _ in found}),
                of_samples=tried_samples,
            )
        )
    return counts


def mixed_rules_note(trials: Iterable[TrialResult]) -> str | None:
    """Returns a warning if trials were graded under more than one version of the rules."""
    counts = _trials_by_rules_version(trials)
    if len(counts) < 2:
        return None
    shares = [f"{count:,} under version {version}" for version, count in sorted(counts.items())]
    return f"Trials were graded under different versions of Proctor's rules: {', '.join(shares)}."


def _trials_by_rules_version(trials: Iterable[TrialResult]) -> Counter[int]:
    graded = (trial for trial in trials if trial.outcome not in ("interrupted", "infrastructure"))
    return Counter(trial.rules_version for trial in graded if trial.rules_version)


def _reasoning(trials: Sequence[TrialResult]) -> Reasoning:
    tried = [trial for trial in trials if trial.tries]
    visible = sum(trial.reasoning_visible for trial in tried)
    share = visible / len(tried) if tried else None
    return Reasoning(visible=visible, trials=len(tried), share=share)


def _request_counts(trials: Sequence[TrialResult]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for trial in trials:
        if trial.requests:
            counts.update(trial.requests)
    return counts


def _drift(
    trials: Sequence[TrialResult], groups: Sequence[FailureGroup], scoring: Scoring
) -> Drift | None:
    # What a named cause explains is no drift.
    explained: set[TrialKey] = set()
    for group in groups:
        if group.cause != "burst":
            explained.update((name.sample, name.epoch) for name in group.trials)
    graded = [trial for trial in trials if trial.score is not None and trial.key not in explained]
    return Timeline(graded, scoring).drift()


class _Grade(NamedTuple):
    """How a try ended, once its headline score has been looked up."""

    outcome: Outcome
    cause: str | None
    cause_kinds: list[CauseKind]
    score: float | None


def _grade(result: Try, headline: Headline) -> _Grade:
    if result.outcome != "scored":
        return _Grade(result.outcome, result.cause, result.cause_kinds, None)
    try:
        score = score_of(result.values, headline)
    except InputError as error:
        return _Grade("void", str(error), [], None)
    if not isinstance(score, str):
        return _Grade("scored", result.cause, result.cause_kinds, score)
    if not has_score(result.values, headline):
        return _Grade("void", score, [NO_SCORE], None)
    return _Grade("void", score, [], None)


def _trial_result(key: TrialKey, run: LoadedRun) -> TrialResult:
    sample, epoch = key
    tries = run.history.tries.get(key, [])
    last = tries[-1] if tries else Try.ended_by(NOT_STARTED, key)
    grade = _grade(last, run.headline)
    reviewed = run.reviews.apply(key, run.history.findings(key))
    evidence = last.evidence
    return TrialResult(
        sample=sample,
        epoch=epoch,
        tries=len(tries),
        outcome=grade.outcome,
        cause=grade.cause,
        cause_kinds=grade.cause_kinds,
        score=grade.score,
        findings=reviewed.findings,
        dismissed=reviewed.dismissed,
        reviews=reviewed.reviews,
        compromised=reviewed.compromised,
        clean_start=evidence.clean_start,
        limits=evidence.limits,
        restored=evidence.restored,
        refused_calls=evidence.refused_calls,
        requests=evidence.requests,
        reasoning_visible=evidence.reasoning_visible,
        started=last.started,
        ended=last.ended,
        tokens=last.tokens or evidence.spend.tokens,
        worker=evidence.worker,
        awareness=evidence.awareness,
        log=run.log_of.get(last.uuid or key),
        uuid=last.uuid,
        cluster=run.clusters.get(sample),
        rules_version=evidence.rules_version if tries and run.policy else None,
        earlier=[_earlier_try(result, run) for result in tries[:-1]],
    )


def _earlier_try(result: Try, run: LoadedRun) -> EarlierTry:
    grade = _grade(result, run.headline)
    return EarlierTry(
        outcome=grade.outcome,
        cause=grade.cause,
        cause_kinds=grade.cause_kinds,
        score=grade.score,
        started=result.started,
        ended=result.ended,
        log=run.log_of.get(result.uuid),
        uuid=result.uuid,
        worker=result.evidence.worker,
        rules_version=result.evidence.rules_version if run.policy else None,
    )


def _other_scores(run: LoadedRun, trials: Sequence[TrialResult]) -> Iterator[Scores]:
    """Yields the scores for each scorer and key other than the run's headline."""
    last_tries = [run.history.last_try(trial.key) for trial in trials]
    for headline in _other_headlines(run, last_tries):
        values = [_grade(last, headline).score if last else None for last in last_tries]
        if all(value is None for value in values):
            continue
        rescored = [
            trial.model_copy(update={"score": value})
            for trial, value in zip(trials, values, strict=True)
        ]
        low, high = range_of(values, headline.range)
        scoring = Scoring(low, high, Reduction(headline.reducer), run.clusters)
        scores = scores_of(rescored, scoring, headline)
        scores.cluster = run.cluster
        yield scores


def _other_headlines(run: LoadedRun, last_tries: Iterable[Try | None]) -> list[Headline]:
    names: dict[tuple[str, str | None], None] = {}
    for last in filter(None, last_tries):
        for scorer, value in last.values.items():
            if isinstance(value, dict):
                names.update(dict.fromkeys((scorer, key) for key in value))
            else:
                names[scorer, None] = None
    if not names:
        return []
    first_scorer, _ = next(iter(names))
    main_scorer = run.headline.scorer or first_scorer
    main_names = [(main_scorer, None), (main_scorer, run.headline.key)]
    others = [name for name in names if name not in main_names][:MAX_OTHER_SCORES]
    reducer = run.reduction.name if built_in(run.reduction.name) else "mean"
    return [Headline(scorer=scorer, key=key, reducer=reducer) for scorer, key in others]


def _notes(run: LoadedRun, trials: Sequence[TrialResult], score: Scores) -> Iterator[Note]:
    mixed_rules = mixed_rules_note(trials)
    if mixed_rules:
        yield Note(mixed_rules, is_public=True)
    if score.range != run.headline.range:
        low, high = score.range
        yield Note(
            f"Scores fell outside score.range, so the range is taken as [{low:g}, {high:g}].",
            is_public=True,
        )
    if run.history.skipped and not run.is_forks:
        yield Note(
            f"The task's own early stopping left out {len(run.history.skipped):,} trials.",
            is_public=True,
        )
    if run.reduction.guessed:
        yield Note(
            f"The task's reducer, {run.reduction.name}, has no answer on record for some samples' "
            "scores. The mean of their epochs stands in."
        )
    scored_samples = {trial.sample for trial in trials if trial.score is not None}
    without_value = len(scored_samples) - score.samples
    if without_value > 0:
        yield Note(
            f"The task's reducer gives no value for {without_value:,} samples, which are left out.",
            is_public=True,
        )
    logged = run.logged_mean
    if logged is not None and not math.isclose(logged, score.raw or 0, abs_tol=1e-6):
        yield Note(
            f"Inspect's own headline is {logged:.3f}. It can differ from raw: Inspect takes what "
            "is no number as 0, may score failed trials, and may convert values the task's way.",
            is_public=True,
        )
    if score.clusters and score.clusters < min(_FEW_CLUSTERS, score.samples):
        yield Note(
            f"With only {score.clusters} clusters, the interval may be too narrow.", is_public=True
        )
    if run.cluster:
        alone = len({trial.sample for trial in trials} - run.clusters.keys())
        if alone:
            yield Note(
                f'{alone:,} samples have no "{run.cluster}" on record, so each is its own cluster.'
            )
