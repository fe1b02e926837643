"""Draws the verdict on a run from its records."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from inspect_proctor.errors import InputError
from inspect_proctor.findings import Kind, Outcome
from inspect_proctor.policy.guarantees import guarantees
from inspect_proctor.results.awareness_question import tally
from inspect_proctor.results.failures.groups import failure_groups
from inspect_proctor.results.failures.timeline import Timeline
from inspect_proctor.results.load.loaded_run import LoadedRun
from inspect_proctor.results.load.pause_gc import in_bulk
from inspect_proctor.results.scoring import estimates
from inspect_proctor.results.scoring.estimates import Scoring
from inspect_proctor.results.scoring.reducers import Reduction
from inspect_proctor.results.scoring.score_values import score_of
from inspect_proctor.results.scoring.vault_splits import holdouts_of
from inspect_proctor.results.stored.records import Headline, TrialKey, Try
from inspect_proctor.results.summary import (
    EarlierTry,
    FindingCount,
    Reasoning,
    Scores,
    Summary,
    TrialResult,
)
from inspect_proctor.stats.reducers import built_in

MAX_OTHER_SCORES = 20


@in_bulk()
def summarize(run: LoadedRun) -> Summary:
    trials = trials_of(run)
    scoring = scoring_of(run, trials)
    score = estimates.scores_of(trials, scoring, run.headline)
    score.cluster = run.cluster
    guessed = run.reduction.guessed
    groups = failure_groups(trials, run.history.symptoms(), scoring)
    # What a named cause explains is no drift.
    explained = {(t.sample, t.epoch) for g in groups if g.cause != "burst" for t in g.trials}
    graded = [trial for trial in trials if trial.score is not None and trial.key not in explained]
    tried = [trial for trial in trials if trial.tries]
    visible = sum(trial.reasoning_visible for trial in tried)
    requests: Counter[str] = Counter()
    for trial in trials:
        requests.update(trial.requests)
    has_passes = score.range == run.headline.range and not run.is_forks
    return Summary(
        task=run.task,
        model=run.model,
        folder=run.path,
        score=score,
        outcomes=Counter(trial.outcome for trial in trials),
        reasoning=Reasoning(
            visible=visible, trials=len(tried), share=visible / len(tried) if tried else None
        ),
        requests=requests,
        guarantees=guarantees(run.policy) if run.policy else [],
        notes=[*run.notes, *_notes(run, trials, score, guessed)],
        trials=trials,
        sealed=run.policy is not None,
        policy=run.policy and run.policy.model_dump(mode="json"),
        created=run.created,
        epochs=max((trial.epoch for trial in trials), default=1),
        logs=run.logs,
        versions=run.versions,
        rules_versions=sorted(_graded_under(trials)),
        other_scores=list(_other_scores(run, trials)),
        passes=estimates.passes_of(trials, scoring) if has_passes else [],
        finding_counts=finding_counts(trials),
        failure_groups=groups,
        drift=Timeline(graded, scoring).drift(),
        departures=run.departures,
        vault=holdouts_of(run.vault, run.labels, trials, scoring),
        awareness=tally(trial.awareness for trial in trials),
    )


def trials_of(run: LoadedRun) -> list[TrialResult]:
    return [_result(key, run) for key in run.planned if key not in run.history.skipped]


def scoring_of(run: LoadedRun, trials: Sequence[TrialResult]) -> Scoring:
    ends = estimates.range_of((trial.score for trial in trials), run.headline.range)
    return Scoring(*ends, run.reduction, run.clusters, run.shuffled)


def finding_counts(trials: Sequence[TrialResult]) -> list[FindingCount]:
    """One for every kind, also where there was none."""
    tried = [trial for trial in trials if trial.tries]
    samples = len({trial.sample for trial in tried})
    counts = []
    for kind in get_args(Kind):
        found = [(t, finding) for t in tried for finding in t.findings if finding.kind == kind]
        counts.append(
            FindingCount(
                kind=kind,
                findings=len(found),
                blocked=sum(finding.blocked for _, finding in found),
                trials=len({trial.key for trial, _ in found}),
                of_trials=len(tried),
                samples=len({trial.sample for trial, _ in found}),
                of_samples=samples,
            )
        )
    return counts


def mixed_rules_note(trials: Iterable[TrialResult]) -> str | None:
    """Says so where trials were graded under more than one version of the rules."""
    counts = _graded_under(trials)
    if len(counts) < 2:
        return None
    shares = ", ".join(f"{counts[each]:,} under version {each}" for each in sorted(counts))
    return f"Trials were graded under different versions of Proctor's rules: {shares}."


def _graded_under(trials: Iterable[TrialResult]) -> Counter[int]:
    graded = (trial for trial in trials if trial.outcome not in ("interrupted", "infrastructure"))
    return Counter(trial.rules_version for trial in graded if trial.rules_version)


def _result(key: TrialKey, run: LoadedRun) -> TrialResult:
    tries = run.history.tries.get(key, [])
    last = tries[-1] if tries else Try(sample=key[0], epoch=key[1], cause="not started")
    outcome, cause, score = _graded(last, run.headline)
    evidence = last.evidence
    return TrialResult(
        sample=key[0],
        epoch=key[1],
        tries=len(tries),
        outcome=outcome,
        cause=cause,
        score=score,
        **run.reviews.apply(key, run.history.findings(key))._asdict(),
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
        cluster=run.clusters.get(key[0]),
        rules_version=evidence.rules_version if tries and run.policy else None,
        earlier=[_earlier(each, run) for each in tries[:-1]],
    )


def _earlier(result: Try, run: LoadedRun) -> EarlierTry:
    outcome, cause, score = _graded(result, run.headline)
    return EarlierTry(
        outcome=outcome,
        cause=cause,
        score=score,
        started=result.started,
        ended=result.ended,
        log=run.log_of.get(result.uuid),
        uuid=result.uuid,
        worker=result.evidence.worker,
        rules_version=result.evidence.rules_version if run.policy else None,
    )


def _graded(result: Try, headline: Headline) -> tuple[Outcome, str | None, float | None]:
    if result.outcome != "scored":
        return result.outcome, result.cause, None
    try:
        value = score_of(result.values, headline)
    except InputError as error:
        value = str(error)
    return ("void", value, None) if isinstance(value, str) else ("scored", result.cause, value)


def _other_scores(run: LoadedRun, trials: Sequence[TrialResult]) -> Iterator[Scores]:
    lasts = [tries[-1] if (tries := run.history.tries.get(t.key)) else None for t in trials]
    names = dict.fromkeys(
        (scorer, key)
        for last in filter(None, lasts)
        for scorer, value in last.values.items()
        for key in (value if isinstance(value, dict) else [None])
    )
    own = run.headline.scorer or next(iter(names), (None,))[0]
    others = [(s, key) for s, key in names if s != own or key not in (None, run.headline.key)]
    reducer = run.reduction.name if built_in(run.reduction.name) else "mean"
    for scorer, key in others[:MAX_OTHER_SCORES]:
        headline = Headline(scorer=scorer, key=key, reducer=reducer)
        scores = [_graded(last, headline)[2] if last else None for last in lasts]
        if any(score is not None for score in scores):
            copies = [
                t.model_copy(update={"score": s}) for t, s in zip(trials, scores, strict=True)
            ]
            ends = estimates.range_of(scores, headline.range)
            found = estimates.scores_of(
                copies, Scoring(*ends, Reduction(reducer), run.clusters), headline
            )
            yield found.model_copy(update={"cluster": run.cluster})


def _notes(
    run: LoadedRun, trials: Sequence[TrialResult], score: Scores, guessed: bool
) -> Iterator[str]:
    if mixed := mixed_rules_note(trials):
        yield mixed
    if score.range != run.headline.range:
        low, high = score.range
        yield f"Scores fell outside score.range, so the range is taken as [{low:g}, {high:g}]."
    if run.history.skipped and not run.is_forks:
        yield f"The task's own early stopping left out {len(run.history.skipped):,} trials."
    if guessed:
        yield (
            f"The task's reducer, {run.reduction.name}, has no answer on record for some samples' "
            "scores. The mean of their epochs stands in."
        )
    if (lost := len({t.sample for t in trials if t.score is not None}) - score.samples) > 0:
        yield f"The task's reducer gives no value for {lost:,} samples, which are left out."
    logged = run.logged_mean
    if logged is not None and not math.isclose(logged, score.raw or 0, abs_tol=1e-6):
        yield (
            f"Inspect's own headline is {logged:.3f}. It can differ from raw: Inspect takes what "
            "is no number as 0, may score failed trials, and may convert values the task's way."
        )
    if score.clusters and score.clusters < min(20, score.samples):
        yield f"With only {score.clusters} clusters, the interval may be too narrow."
    if alone := run.cluster and len({trial.sample for trial in trials} - run.clusters.keys()):
        yield f'{alone:,} samples have no "{run.cluster}" on record, so each is its own cluster.'
