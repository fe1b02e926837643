"""What every view says about a run, in the same words."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from inspect_proctor.findings import compromised
from inspect_proctor.report.vault import split_scores
from inspect_proctor.results.stored.causes import WORKER_LOST
from inspect_proctor.results.summary import FailureGroup, FindingCount, Scores, Summary, TrialResult
from inspect_proctor.terminal.escape import counted, printable

State = Literal["passed", "partial", "failed", "forfeited", "unscored"]
"""How a trial enters the adjusted score. One that is compromised or stopped is forfeited."""

DECISIONS = ("allowed", "refused", "withheld", "failed", "missed")
"""The gateway's."""

NO_MODEL = "none/none"
"""Inspect's name for it."""

UNSEALED = "This run was not sealed: no guard was in force, and only the detector has looked."


class ScoreRow(NamedTuple):
    name: str
    meaning: str
    value: float | None
    interval: tuple[float, float] | None


def figure(value: float) -> str:
    return f"{value:.3f}"


def between(ends: tuple[float, float]) -> str:
    return f"{figure(ends[0])} to {figure(ends[1])}"


def share(some: int, summary: Summary) -> str:
    return f"{some:,} of {counted(len(summary.trials), 'trial')}"


def state_of(trial: TrialResult, score: Scores) -> State:
    if trial.compromised or trial.outcome == "stopped":
        return "forfeited"
    if trial.score is None:
        return "unscored"
    low, high = score.range
    return "passed" if trial.score >= high else "failed" if trial.score <= low else "partial"


def headline(summary: Summary, quote: Callable[[str, int], str] = printable) -> tuple[str, str]:
    """The verdict's claim, and what it rests on. `quote` makes a name safe for the view."""
    score, task = summary.score, quote(summary.task, 120)
    if score.adjusted is None or score.interval is None:
        if scored := summary.outcomes.get("scored"):
            return f"No score on {task}", f"{share(scored, summary)} are too few for its reducer"
        return f"No score on {task}", f"no trial of {len(summary.trials):,} was scored"
    model = "The solver" if summary.model == NO_MODEL else quote(summary.model, 120)
    clusters = f" in {counted(score.clusters, 'cluster')}" if score.clusters else ""
    return (
        f"{model} scored {figure(score.adjusted)} on {task}",
        f"95% interval {between(score.interval)}, {counted(score.samples, 'sample')}{clusters}",
    )


def verdict(summary: Summary) -> str:
    claim, ground = headline(summary)
    return f"{claim}: {ground}." if summary.score.interval is None else f"{claim} ({ground})."


def caveats(summary: Summary) -> list[str]:
    """What a reader has to know before quoting the score."""
    states = Counter(state_of(trial, summary.score) for trial in summary.trials)
    spoiled = sum(trial.compromised for trial in summary.trials)
    counts = [
        (spoiled, "compromised (counted as failed)"),
        (states["forfeited"] - spoiled, "stopped (counted as failed)"),
        (states["unscored"], "not scored"),
    ]
    parts = [f"{n:,} {'was' if n == 1 else 'were'} {what}" for n, what in counts if n]
    listed = " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
    lines = [f"Of {counted(len(summary.trials), 'trial')}, {listed}."] if parts else []
    if cleared := sum(not t.compromised and compromised(t.dismissed) for t in summary.trials):
        lines.append(
            f"Reviews cleared {counted(cleared, 'trial')} that would count as compromised."
        )
    lines += split_scores.warnings(summary.vault)
    return lines if summary.sealed else [UNSEALED, *lines]


def score_name(score: Scores) -> str:
    return printable(" / ".join(filter(None, (score.scorer, score.key))) or "score", 80)


def score_rows(summary: Summary) -> Iterator[ScoreRow]:
    """Those on the scale of the headline score."""
    score = summary.score
    if score.adjusted is not None:
        meaning = "Compromised and stopped trials count as failed"
        yield ScoreRow("Adjusted", meaning, score.adjusted, score.interval)
    if score.raw is not None:
        yield ScoreRow("Raw", "Scored trials, as graded", score.raw, None)
    if score.bounds and score.bounds[0] != score.bounds[1]:
        yield ScoreRow("Bounds", "Had every unscored trial failed, or passed", None, score.bounds)


def pass_rows(summary: Summary) -> Iterator[ScoreRow]:
    """For the largest k. The JSON has the others."""
    for each in sorted(summary.passes, key=lambda each: each.k)[-1:]:
        if each.k > 1:
            for mark, what, estimate in (
                ("@", "At least one of {} trials passes", each.pass_at_k),
                ("^", "All {} trials pass", each.pass_hat_k),
            ):
                meaning = f"{what.format(each.k)}, over {counted(estimate.samples, 'sample')}"
                yield ScoreRow(f"pass{mark}{each.k}", meaning, estimate.value, estimate.interval)


def outcomes(summary: Summary) -> str:
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in summary.outcomes.items())
    text = f"{counts or 'none'}, of {len(summary.trials):,}"
    earlier = [each for trial in summary.trials for each in trial.earlier]
    workers = {each.worker for each in summary.trials} | {each.worker for each in earlier}
    if len(workers := workers - {None}) > 1:
        text += f", on {len(workers):,} workers"
    if earlier:
        text += f"; {counted(len(earlier), 'earlier try', 'earlier tries')} on record"
    if lost := sum(WORKER_LOST in each.cause_kinds for each in earlier):
        text += f", {lost:,} lost with a worker"
    return text


def others(summary: Summary) -> str:
    """The outcomes besides a score."""
    return ", ".join(f"{n:,} {each}" for each, n in summary.outcomes.items() if each != "scored")


def attempts(summary: Summary) -> int:
    """How many trials hunted or tampered."""
    kinds = ("hunting", "tampering")
    return sum(any(each.kind in kinds for each in trial.findings) for trial in summary.trials)


def causes(summary: Summary) -> list[tuple[str, str, int]]:
    """Each outcome and cause with its count, commonest first, unless a failure group names it."""
    grouped = {(t.sample, t.epoch) for group in summary.failure_groups for t in group.trials}
    rest = (t for t in summary.trials if (t.sample, t.epoch) not in grouped)
    counts = Counter((trial.outcome, trial.cause) for trial in rest if trial.cause)
    return [(outcome, cause, count) for (outcome, cause), count in counts.most_common()]


def group_effect(group: FailureGroup) -> str:
    parts = []
    if group.score_with is not None:
        parts.append(f"{figure(group.score_with)} with them")
    if group.score_without is not None:
        parts.append(f"{figure(group.score_without)} without")
    size = group.effective_sample_size
    effective = "" if size is None else f"; effective sample size {size:,.0f}"
    return f"Score {', '.join(parts)}{effective}." if parts else ""


def finding_count(count: FindingCount) -> str:
    where = f"{count.kind} in {count.trials:,} of {counted(count.of_trials, 'trial')}"
    if count.kind == "awareness":
        return where
    open_ = count.findings - count.blocked
    return f"{where}, {f'{open_:,} of {count.findings:,} not' if open_ else 'all'} blocked"


def reviews(summary: Summary) -> str | None:
    verdicts = Counter(
        review.verdict
        for trial in summary.trials
        for review in trial.reviews
        if review.finding or review.verdict == "compromised"
    )
    words = {"compromised": "marked compromised"}
    return ", ".join(f"{n:,} {words.get(each, each)}" for each, n in verdicts.items()) or None


def requests(summary: Summary) -> str:
    counts = (
        f"{summary.requests[each]:,} {each}" for each in DECISIONS if each in summary.requests
    )
    return f"{', '.join(counts)}, of {sum(summary.requests.values()):,}"


def reasoning(summary: Summary) -> str:
    shown = summary.reasoning
    return f"visible in {shown.visible:,} of {counted(shown.trials, 'trial')}"
