"""Puts a run's results into words, so that the terminal, the page and Markdown all agree."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from inspect_proctor.findings import compromised
from inspect_proctor.report.vault import split_scores
from inspect_proctor.results.stored.causes import WORKER_LOST
from inspect_proctor.results.summary import FailureGroup, FindingCount, Scores, Summary, TrialResult
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.plurals import counted

State = Literal["passed", "partial", "failed", "forfeited", "unscored"]
"""Says how a trial enters the adjusted score. A compromised or stopped trial is forfeited."""

GATEWAY_DECISIONS = ("allowed", "refused", "withheld", "failed", "missed")
"""These are the decisions that the gateway records for a request, in the order of a report."""

NO_MODEL = "none/none"
"""Inspect logs this name for a run that has no model."""

UNSEALED = "This run was not sealed: no guards ran, and its findings come from a scan of its logs."


class Headline(NamedTuple):
    """Holds the two halves of the verdict."""

    claim: str
    basis: str
    """This is the interval and the sample size, or the reason that there is no score."""


class ScoreRow(NamedTuple):
    """Holds one row of the table of scores."""

    name: str
    meaning: str
    value: float | None
    interval: tuple[float, float] | None


class CauseCount(NamedTuple):
    """Counts the trials that ended with one outcome for one cause."""

    outcome: str
    cause: str
    trials: int


def format_score(value: float) -> str:
    return f"{value:.3f}"


def format_interval(interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{format_score(low)} to {format_score(high)}"


def share_of_trials(count: int, summary: Summary) -> str:
    """Returns a count with its denominator, such as "2 of 12 trials"."""
    return f"{count:,} of {counted(len(summary.trials), 'trial')}"


def state_of(trial: TrialResult, score: Scores) -> State:
    """Returns how the trial enters the adjusted score."""
    if trial.compromised or trial.outcome == "stopped":
        return "forfeited"
    if trial.score is None:
        return "unscored"
    lowest, highest = score.range
    if trial.score >= highest:
        return "passed"
    if trial.score <= lowest:
        return "failed"
    return "partial"


def headline(summary: Summary, escape: Callable[[str, int], str] = printable) -> Headline:
    """Returns the verdict in two halves. `escape` makes a name safe for the view, and cuts it."""
    score = summary.score
    task = escape(summary.task, 120)
    if score.adjusted is None or score.interval is None:
        scored = summary.outcomes.get("scored")
        if scored:
            reason = f"{share_of_trials(scored, summary)} are too few for its reducer"
        else:
            reason = f"no trial of {len(summary.trials):,} was scored"
        return Headline(f"No score on {task}", reason)
    model = "The solver" if summary.model == NO_MODEL else escape(summary.model, 120)
    basis = f"95% interval {format_interval(score.interval)}, {counted(score.samples, 'sample')}"
    if score.clusters:
        basis += f" in {counted(score.clusters, 'cluster')}"
    return Headline(f"{model} scored {format_score(score.adjusted)} on {task}", basis)


def verdict(summary: Summary) -> str:
    """Returns the sentence that opens the summary."""
    claim, basis = headline(summary)
    if summary.score.interval is None:
        return f"{claim}: {basis}."
    return f"{claim} ({basis})."


def caveats(summary: Summary) -> list[str]:
    """Returns what a reader has to know before quoting the score."""
    lines = []
    if not summary.sealed:
        lines.append(UNSEALED)
    clauses = _not_counted_as_graded(summary)
    if clauses:
        lines.append(f"Of {counted(len(summary.trials), 'trial')}, {_join_with_and(clauses)}.")
    cleared = sum(
        1 for trial in summary.trials if not trial.compromised and compromised(trial.dismissed)
    )
    if cleared:
        lines.append(
            f"Reviews cleared {counted(cleared, 'trial')} that would count as compromised."
        )
    lines += split_scores.warnings(summary.vault)
    return lines


def _not_counted_as_graded(summary: Summary) -> list[str]:
    """Returns clauses such as "2 were not scored"."""
    states = Counter(state_of(trial, summary.score) for trial in summary.trials)
    compromised_count = sum(1 for trial in summary.trials if trial.compromised)
    counts = {
        "compromised (counted as failed)": compromised_count,
        "stopped (counted as failed)": states["forfeited"] - compromised_count,
        "not scored": states["unscored"],
    }
    clauses = []
    for description, count in counts.items():
        if count:
            clauses.append(f"{counted(count, 'was', 'were')} {description}")
    return clauses


def _join_with_and(clauses: list[str]) -> str:
    if len(clauses) == 1:
        return clauses[0]
    return f"{', '.join(clauses[:-1])} and {clauses[-1]}"


def score_name(score: Scores) -> str:
    """Returns the scorer's name, with the key of the value if the scorer gives several."""
    name = " / ".join(part for part in (score.scorer, score.key) if part)
    return printable(name or "score", 80)


def score_rows(summary: Summary) -> Iterator[ScoreRow]:
    """Yields the adjusted score, the raw score and the bounds, which share one scale."""
    score = summary.score
    if score.adjusted is not None:
        meaning = "Compromised and stopped trials count as failed"
        yield ScoreRow("Adjusted", meaning, score.adjusted, score.interval)
    if score.raw is not None:
        yield ScoreRow("Raw", "Scored trials, as graded", score.raw, None)
    if score.bounds and score.bounds[0] != score.bounds[1]:
        yield ScoreRow("Bounds", "If all unscored trials failed, or all passed", None, score.bounds)


def pass_rows(summary: Summary) -> Iterator[ScoreRow]:
    """Yields pass@k and pass^k for the largest k, if that is over 1. The JSON has the others."""
    largest = max(summary.passes, key=lambda rates: rates.k, default=None)
    if largest is None or largest.k <= 1:
        return
    k = largest.k
    for name, condition, estimate in (
        (f"pass@{k}", f"At least one of {k} trials passes", largest.pass_at_k),
        (f"pass^{k}", f"All {k} trials pass", largest.pass_hat_k),
    ):
        meaning = f"{condition}, over {counted(estimate.samples, 'sample')}"
        yield ScoreRow(name, meaning, estimate.value, estimate.interval)


def outcomes(summary: Summary) -> str:
    """Returns the count of each outcome, and of the workers and earlier tries if there were any."""
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in summary.outcomes.items())
    text = f"{counts or 'none'}, of {len(summary.trials):,}"
    earlier_tries = [earlier for trial in summary.trials for earlier in trial.earlier]
    workers = {trial.worker for trial in summary.trials}
    workers.update(earlier.worker for earlier in earlier_tries)
    workers.discard(None)
    if len(workers) > 1:
        text += f", on {len(workers):,} workers"
    if earlier_tries:
        text += f"; {counted(len(earlier_tries), 'earlier try', 'earlier tries')} on record"
    lost = sum(1 for earlier in earlier_tries if WORKER_LOST in earlier.cause_kinds)
    if lost:
        text += f", {lost:,} lost with a worker"
    return text


def unscored_outcomes(summary: Summary) -> str:
    """Returns the count of each outcome other than "scored"."""
    return ", ".join(
        f"{count:,} {outcome}" for outcome, count in summary.outcomes.items() if outcome != "scored"
    )


def trials_with_attempts(summary: Summary) -> int:
    """Returns how many trials hunted for answers or tampered with grading."""
    return sum(
        any(finding.kind in ("hunting", "tampering") for finding in trial.findings)
        for trial in summary.trials
    )


def causes(summary: Summary) -> list[CauseCount]:
    """Counts the causes of the trials that are in no failure group, commonest first."""
    grouped: set[tuple[object, int]] = set()
    for group in summary.failure_groups:
        grouped.update((trial.sample, trial.epoch) for trial in group.trials)
    counts = Counter(
        (trial.outcome, trial.cause)
        for trial in summary.trials
        if trial.cause and (trial.sample, trial.epoch) not in grouped
    )
    return [CauseCount(outcome, cause, count) for (outcome, cause), count in counts.most_common()]


def group_effect(group: FailureGroup) -> str:
    """Returns the score with and without a failure group's trials, or "" if neither is known."""
    scores = []
    if group.score_with is not None:
        scores.append(f"{format_score(group.score_with)} with them")
    if group.score_without is not None:
        scores.append(f"{format_score(group.score_without)} without")
    if not scores:
        return ""
    text = f"Score {', '.join(scores)}"
    if group.effective_sample_size is not None:
        text += f"; effective sample size {group.effective_sample_size:,.0f}"
    return f"{text}."


def finding_count(count: FindingCount) -> str:
    """Says how many trials have one kind of finding, and how many findings a guard blocked."""
    share = f"{count.trials:,} of {counted(count.of_trials, 'trial')}"
    if count.kind == "awareness":
        return f"awareness in {share}"
    if count.kind != "exposure":
        blocked = f"{count.blocked:,} of {counted(count.findings, 'finding')} blocked"
        return f"{count.kind} in {share} ({blocked})"
    if count.blocked == count.findings:
        return f"gold withheld in {share} (none reached the model)"
    reached = f"{count.findings - count.blocked:,} of {counted(count.findings, 'exposure')}"
    return f"gold exposed in {share} ({reached} reached the model)"


def reviews(summary: Summary) -> str | None:
    """Returns the count of each verdict that reviewers gave, or None if they gave none."""
    verdicts: Counter[str] = Counter()
    for trial in summary.trials:
        for review in trial.reviews:
            if review.verdict == "compromised":
                verdicts["marked compromised"] += 1
            elif review.finding:
                verdicts[review.verdict] += 1
    return ", ".join(f"{count:,} {name}" for name, count in verdicts.items()) or None


def requests(summary: Summary) -> str:
    """Returns the count of each of the gateway's decisions."""
    counts = summary.requests
    parts = [
        f"{counts[decision]:,} {decision}" for decision in GATEWAY_DECISIONS if decision in counts
    ]
    return f"{', '.join(parts)}, of {sum(counts.values()):,}"


def reasoning(summary: Summary) -> str:
    """Says in how many trials the model's reasoning could be read."""
    counts = summary.reasoning
    return f"visible in {counts.visible:,} of {counted(counts.trials, 'trial')}"
