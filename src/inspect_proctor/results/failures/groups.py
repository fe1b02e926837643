"""Groups the trials that failed for one reason. A trial is in one group at most.

Trials are first grouped by a symptom that they share. The rest are then searched for failures
that lie together in time or on one worker. `docs/statistics.md` gives the rules in a table.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

from inspect_proctor.policy import Policy
from inspect_proctor.results.failures import symptoms
from inspect_proctor.results.failures.timeline import ALPHA, Concentration, Timeline
from inspect_proctor.results.scoring.estimates import Scoring, epochs_of
from inspect_proctor.results.stored.causes import NO_SCORE
from inspect_proctor.results.stored.records import FailureCause, Symptom, TrialKey
from inspect_proctor.results.summary import FailureGroup, TrialName, TrialResult
from inspect_proctor.stats.rates import at_least
from inspect_proctor.terminal.plurals import counted

MAX_GROUPS = 20

_DESCRIPTIONS: dict[FailureCause, str] = {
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
_SANDBOX_LIMITS: tuple[FailureCause, ...] = ("memory", "disk", "processes")
_MODEL_CAUSES = ("model-rate-limit", "model-outage")
_SITE_CAUSES = ("site-rate-limit", "site-outage")
_EXTERNAL_CAUSES = (*_MODEL_CAUSES, *_SITE_CAUSES)
"""These are not the agent's doing, even where its trial was graded."""
_PRECEDENCE = (*_MODEL_CAUSES, *get_args(FailureCause))
"""A trial with several symptoms joins the group of the one that comes first here."""
_MOST = 0.8
"""This share of trials counts as most of them."""


@dataclass
class _Group:
    """A group that has been found, before its scores are worked out."""

    cause: FailureCause
    trials: list[TrialResult]
    detail: str | None
    p: float | None = None
    remark: str = ""
    """The title adds this to the description of the cause."""


class _Member(NamedTuple):
    """A trial that shows a symptom, with that symptom's text."""

    trial: TrialResult
    text: str


class _RunCounts(NamedTuple):
    """The run's totals, against which one symptom is tested."""

    failures: int
    trials: int
    symptoms: int


def failure_groups(
    trials: Sequence[TrialResult],
    recorded: Mapping[TrialKey, list[Symptom]],
    scoring: Scoring,
    policy: Policy | None,
) -> list[FailureGroup]:
    """Returns the groups, largest first. `recorded` has the symptoms of each trial's last try."""
    ended = [trial for trial in trials if trial.outcome in ("scored", "infrastructure", "void")]
    if all(trial.score is None for trial in ended):  # A run that was not graded has not failed.
        ended = [trial for trial in ended if NO_SCORE not in trial.cause_kinds]

    groups = _largest_first(list(_groups_by_symptom(ended, recorded, scoring, policy)))
    grouped = {trial.key for group in groups for trial in group.trials}
    groups = groups[:MAX_GROUPS]
    if groups:
        timeline = Timeline(ended, scoring)
        for group in groups:
            group.remark = _remark_on_place(group, timeline)

    rest = [trial for trial in ended if trial.key not in grouped]
    while len(groups) < MAX_GROUPS:
        concentration = Timeline(rest, scoring).concentration()
        if concentration is None:
            break
        groups.append(_group_of(concentration))
        grouped = {trial.key for trial in concentration.trials}
        rest = [trial for trial in rest if trial.key not in grouped]
    return [_with_scores(group, trials, scoring) for group in _largest_first(groups)]


def trials_to_rerun(groups: Sequence[FailureGroup], trials: Sequence[TrialResult]) -> set[TrialKey]:
    """Returns the trials that `--rerun infrastructure` repeats.

    An outage's trials are repeated whether they passed or not. To repeat only its failures would
    give those a second chance, and raise the score.
    """
    in_outage: set[TrialKey] = set()
    for group in groups:
        if group.cause in _EXTERNAL_CAUSES:
            in_outage.update((name.sample, name.epoch) for name in group.trials)
    return {
        trial.key
        for trial in trials
        if not trial.compromised and (trial.outcome == "infrastructure" or trial.key in in_outage)
    }


def _largest_first(groups: list[_Group]) -> list[_Group]:
    return sorted(groups, key=lambda group: -len(group.trials))


def _groups_by_symptom(
    trials: Sequence[TrialResult],
    recorded: Mapping[TrialKey, list[Symptom]],
    scoring: Scoring,
    policy: Policy | None,
) -> Iterator[_Group]:
    members_of: dict[tuple[FailureCause, str], dict[TrialKey, _Member]] = defaultdict(dict)
    for trial in trials:
        for symptom in _symptoms_of(trial, recorded.get(trial.key, []), policy):
            shared = symptom.cause, _subject(symptom, trial)
            members_of[shared].setdefault(trial.key, _Member(trial, symptom.text))

    def precedence(shared: tuple[FailureCause, str]) -> tuple[int, int]:
        cause, _ = shared
        return _PRECEDENCE.index(cause), -len(members_of[shared])

    counts = _RunCounts(sum(map(scoring.failed, trials)), len(trials), len(members_of))
    grouped: set[TrialKey] = set()
    for cause, subject in sorted(members_of, key=precedence):
        members = [
            member for key, member in members_of[cause, subject].items() if key not in grouped
        ]
        touched = [member.trial for member in members]
        if _explains_failures(cause, touched, scoring, counts):
            grouped.update(trial.key for trial in touched)
            commonest_text, _ = Counter(member.text for member in members).most_common(1)[0]
            yield _Group(cause, touched, commonest_text)


def _subject(symptom: Symptom, trial: TrialResult) -> str:
    """Returns what two symptoms of one cause must also share: the site, or the error's gist."""
    if symptom.cause in _SITE_CAUSES:
        return symptom.text
    if symptom.cause == "error":
        return symptoms.gist(symptom.text, trial.sample)
    return ""


def _symptoms_of(
    trial: TrialResult, recorded: list[Symptom], policy: Policy | None
) -> list[Symptom]:
    if trial.score is not None:
        return [*_limits_reached(trial, policy), *recorded]
    # What ended the try says more than anything that the agent met on the way.
    of_model = [symptom for symptom in recorded if symptom.cause in _MODEL_CAUSES]
    fatal = of_model[0] if of_model else symptoms.of_error(trial.cause or "")
    if fatal.cause in ("error", "sandbox"):
        return [fatal, *_limits_reached(trial, policy)]
    return [fatal]


def _limits_reached(trial: TrialResult, policy: Policy | None) -> list[Symptom]:
    return [
        Symptom(cause=limit, text=policy.sandbox.describe_limit(limit) if policy else limit)
        for limit in _SANDBOX_LIMITS
        if limit in trial.limits
    ]


def _explains_failures(
    cause: FailureCause, touched: list[TrialResult], scoring: Scoring, run: _RunCounts
) -> bool:
    """Returns whether a symptom is shared widely enough, and goes with failure."""
    failed = [trial for trial in touched if scoring.failed(trial)]
    if cause == "sandbox" or cause in _MODEL_CAUSES:
        return len(failed) >= 2
    # One sample's trouble, in however many epochs, is that sample's own.
    min_samples = 3 if cause == "error" else 2
    if len({trial.sample for trial in failed}) < min_samples:
        return False
    if sum(trial.score is None for trial in failed) >= _MOST * len(touched):
        return True
    p = at_least(len(failed), len(touched), run.failures, run.trials)
    if p * run.symptoms < ALPHA:
        return True
    # A small run cannot pass a test, and nor can one in which everything failed.
    if cause == "error" and len(touched) < _MOST * run.failures:
        return False
    return len(failed) / len(touched) >= max(_MOST, run.failures / run.trials)


def _remark_on_place(group: _Group, timeline: Timeline) -> str:
    """Returns the words to add if a group's trials also lie together, on a worker or in time."""
    keys = {trial.key for trial in group.trials}
    if timeline.on_one_worker(keys):
        return ", mostly on one worker"
    if timeline.in_burst(keys):
        return ", in a burst"
    return ""


def _group_of(found: Concentration) -> _Group:
    group = _Group("worker" if found.worker else "burst", found.trials, found.worker, found.p)
    if found.in_dataset_order:
        group.remark = " (or their samples, which are neighbours in the dataset, are harder)"
    return group


def _with_scores(group: _Group, trials: Sequence[TrialResult], scoring: Scoring) -> FailureGroup:
    """Describes a group, with the run's score both with and without its trials."""
    members = group.trials
    keys = {trial.key for trial in members}

    def score_if_group_failed(trial: TrialResult) -> float | None:
        if trial.key in keys:
            return scoring.adjusted(trial, unscored=scoring.low)
        return scoring.adjusted(trial)

    others = epochs_of((trial for trial in trials if trial.key not in keys), scoring.adjusted)
    with_group = scoring.estimate(scoring.by_sample(epochs_of(trials, score_if_group_failed)))
    without_group = scoring.estimate(scoring.by_sample(others))
    failed = sum(map(scoring.failed, members))
    in_score = sum(scoring.adjusted(trial) is not None for trial in members)
    samples = len({trial.sample for trial in members})
    title = (
        f"{len(members):,} of {len(trials):,} trials, in {counted(samples, 'sample')}, "
        f"{_DESCRIPTIONS[group.cause]}{group.remark}. "
        f"{_effect_on_score(len(members), failed, in_score)}"
    )
    has_infrastructure_failure = any(trial.outcome == "infrastructure" for trial in members)
    return FailureGroup(
        cause=group.cause,
        title=title,
        detail=group.detail,
        trials=[
            TrialName(sample=trial.sample, epoch=trial.epoch)
            for trial in trials
            if trial.key in keys
        ],
        samples=samples,
        failed=failed,
        counted=in_score,
        rerun=group.cause in _EXTERNAL_CAUSES or has_infrastructure_failure,
        started=min((trial.started for trial in members if trial.started), default=None),
        ended=max((trial.ended for trial in members if trial.ended), default=None),
        score_with=with_group.value if with_group else None,
        score_without=without_group.value if without_group else None,
        interval_without=without_group.interval if without_group else None,
        effective_sample_size=scoring.effective_size(others) + 1,
        p=group.p,
    )


def _effect_on_score(size: int, failed: int, in_score: int) -> str:
    if not in_score:
        return "They are unscored."
    how_many_failed = "All" if failed == size else f"{failed:,}"
    how_many_count = "they all" if in_score == size else f"{in_score:,}"
    return f"{how_many_failed} failed, and {how_many_count} count in the score."
