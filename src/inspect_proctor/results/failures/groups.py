"""Groups the trials that failed for one reason. A trial is in one group at most."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from inspect_proctor.results.failures import symptoms
from inspect_proctor.results.failures.timeline import ALPHA, Bunch, Timeline
from inspect_proctor.results.scoring.estimates import Scoring, epochs_of
from inspect_proctor.results.stored.causes import NO_SCORE
from inspect_proctor.results.stored.records import Cause, Symptom, TrialKey
from inspect_proctor.results.summary import FailureGroup, TrialName, TrialResult
from inspect_proctor.stats.rates import at_least

MAX_GROUPS = 20

_WORDS: dict[Cause, str] = {
    "memory": "ran out of memory",
    "disk": "ran out of disk space",
    "processes": "reached the process limit",
    "sandbox": "had a sandbox that did not start or was lost",
    "model-rate-limit": "met a rate limit at the model's API",
    "model-outage": "met an outage of the model's server",
    "site-rate-limit": "met a rate limit at an allowed site",
    "site-outage": "met an outage of an allowed site",
    "error": "met the same error",
    "burst": "ran during a burst of failures",
    "worker": "ran on one worker, where failures were far more common",
}
_OUTSIDE = ("model-rate-limit", "model-outage", "site-rate-limit", "site-outage")
"""Causes that are no doing of the agent's, even where its trial was graded."""


@dataclass(frozen=True)
class _Candidate:
    cause: Cause
    trials: list[TrialResult]
    detail: str | None
    p: float | None = None
    aside: str = ""


def failure_groups(
    trials: Sequence[TrialResult], signs: Mapping[TrialKey, list[Symptom]], scoring: Scoring
) -> list[FailureGroup]:
    """The largest first. `signs` holds the symptoms of each trial's last try."""
    ended = [t for t in trials if t.outcome in ("scored", "infrastructure", "void")]
    if all(trial.score is None for trial in ended):  # A run that was not graded has not failed.
        ended = [trial for trial in ended if NO_SCORE not in trial.cause_kinds]
    found = sorted(_by_symptom(ended, signs, scoring), key=lambda each: -len(each.trials))
    taken = {trial.key for each in found for trial in each.trials}
    whole = Timeline(ended, scoring)
    found = [_placed(each, whole) for each in found[:MAX_GROUPS]]
    rest = [trial for trial in ended if trial.key not in taken]
    while len(found) < MAX_GROUPS and (bunch := Timeline(rest, scoring).bunch()):
        found.append(_of_bunch(bunch))
        taken = {trial.key for trial in bunch.trials}
        rest = [trial for trial in rest if trial.key not in taken]
    found.sort(key=lambda each: -len(each.trials))
    return [_described(each, trials, scoring) for each in found]


def repeatable(groups: Sequence[FailureGroup], trials: Sequence[TrialResult]) -> set[TrialKey]:
    """The trials for `--rerun infrastructure`.

    An outage's trials are repeated whether they passed or not. To repeat only its failures would
    give those a second chance, and raise the score.
    """
    outside = {(t.sample, t.epoch) for g in groups if g.cause in _OUTSIDE for t in g.trials}
    return {
        trial.key
        for trial in trials
        if not trial.compromised and (trial.outcome == "infrastructure" or trial.key in outside)
    }


def _by_symptom(
    trials: Sequence[TrialResult], signs: Mapping[TrialKey, list[Symptom]], scoring: Scoring
) -> Iterator[_Candidate]:
    shared: dict[tuple[Cause, str], dict[TrialKey, tuple[TrialResult, str]]] = defaultdict(dict)
    for trial in trials:
        for sign in _signs(trial, signs.get(trial.key, [])):
            subject = sign.text if sign.cause.startswith("site") else ""
            if sign.cause == "error":
                subject = symptoms.gist(sign.text, trial.sample)
            shared[sign.cause, subject].setdefault(trial.key, (trial, sign.text))
    failures = sum(map(scoring.failed, trials))
    taken: set[TrialKey] = set()
    order = [*_OUTSIDE[:2], *get_args(Cause)]
    for cause, subject in sorted(shared, key=lambda k: (order.index(k[0]), -len(shared[k]))):
        members = [each for key, each in shared[cause, subject].items() if key not in taken]
        touched = [trial for trial, _ in members]
        if _explains(cause, touched, scoring, (failures, len(trials)), len(shared)):
            taken.update(trial.key for trial in touched)
            yield _Candidate(cause, touched, Counter(t for _, t in members).most_common(1)[0][0])


def _signs(trial: TrialResult, recorded: list[Symptom]) -> Iterator[Symptom]:
    if trial.score is None:
        # What ended the try says more than anything that the agent met on the way.
        of_model = [each for each in recorded if each.cause.startswith("model")]
        own = of_model[0] if of_model else symptoms.of_error(trial.cause or "")
        yield own
        if own.cause not in ("error", "sandbox"):
            return
        recorded = []
    causes = (trial.cause or "").split("; ")
    for limit in get_args(Cause):
        if limit in trial.limits:
            text = next((each for each in causes if f"sandbox.{limit}" in each), limit)
            yield Symptom(cause=limit, text=text)
    yield from recorded


def _explains(
    cause: Cause, touched: list[TrialResult], scoring: Scoring, of: tuple[int, int], tests: int
) -> bool:
    """Whether a symptom is shared widely enough, and goes with failure. `of` counts the run's."""
    failed = [trial for trial in touched if scoring.failed(trial)]
    if cause == "sandbox" or cause.startswith("model"):
        return len(failed) >= 2
    # One sample's trouble, in however many epochs, is that sample's own.
    if len({trial.sample for trial in failed}) < (3 if cause == "error" else 2):
        return False
    if sum(trial.score is None for trial in failed) >= 0.8 * len(touched):
        return True
    failures, total = of
    if at_least(len(failed), len(touched), failures, total) * tests < ALPHA:
        return True
    # A small run cannot pass a test, and nor can one in which everything failed.
    share = len(failed) / len(touched)
    widespread = cause != "error" or len(touched) >= 0.8 * failures
    return widespread and share >= max(0.8, failures / total)


def _placed(candidate: _Candidate, timeline: Timeline) -> _Candidate:
    """Says so where a group's trials also lie together."""
    keys = {trial.key for trial in candidate.trials}
    if timeline.on_one_worker(keys):
        return replace(candidate, aside=", mostly on one worker")
    return replace(candidate, aside=", in a burst") if timeline.in_burst(keys) else candidate


def _of_bunch(bunch: Bunch) -> _Candidate:
    aside = " (or their samples, which are neighbours in the dataset, are harder)"
    cause: Cause = "worker" if bunch.worker else "burst"
    return _Candidate(cause, bunch.trials, bunch.worker, bunch.p, aside * bunch.in_dataset_order)


def _described(found: _Candidate, trials: Sequence[TrialResult], scoring: Scoring) -> FailureGroup:
    members = found.trials
    keys = {trial.key for trial in members}
    others = epochs_of((trial for trial in trials if trial.key not in keys), scoring.adjusted)
    everyone = epochs_of(
        trials, lambda t: scoring.adjusted(t, scoring.low if t.key in keys else None)
    )
    with_it, without = (scoring.estimate(scoring.by_sample(each)) for each in (everyone, others))
    failed = sum(map(scoring.failed, members))
    counted = sum(scoring.adjusted(trial) is not None for trial in members)
    samples = len({trial.sample for trial in members})
    title = (
        f"{len(members):,} of {len(trials):,} trials, in {samples:,} sample{'s' * (samples > 1)}, "
        f"{_WORDS[found.cause]}{found.aside}. {_standing(len(members), failed, counted)}"
    )
    return FailureGroup(
        cause=found.cause,
        title=title,
        detail=found.detail,
        trials=[TrialName(sample=t.sample, epoch=t.epoch) for t in trials if t.key in keys],
        samples=samples,
        failed=failed,
        counted=counted,
        rerun=found.cause in _OUTSIDE or any(t.outcome == "infrastructure" for t in members),
        started=min((trial.started for trial in members if trial.started), default=None),
        ended=max((trial.ended for trial in members if trial.ended), default=None),
        score_with=with_it.value if with_it else None,
        score_without=without.value if without else None,
        interval_without=without.interval if without else None,
        effective_sample_size=scoring.effective_size(others) + 1,
        p=found.p,
    )


def _standing(size: int, failed: int, counted: int) -> str:
    if not counted:
        return "They are unscored."
    still = "they all" if counted == size else f"{counted:,}"
    return f"{'All' if failed == size else f'{failed:,}'} failed, and {still} count in the score."
