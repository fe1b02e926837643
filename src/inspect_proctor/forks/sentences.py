"""Makes the sentences and table rows that the terminal and the HTML page both show of a result."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from inspect_proctor.forks.result import Estimate, ForkResult, Group
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.plurals import counted

_MAX_CAUSES_LISTED = 4


class ComparisonRow(NamedTuple):
    """Gives the scores of the candidate, or of one baseline, for the table that compares them."""

    name: str
    agreement: float
    every_order: float | None
    estimate: Estimate | None
    """This is the agreement with its interval. A baseline is exact, and has none."""


def headline(result: ForkResult) -> str:
    if result.agreement is None:
        return f"No result: {result.candidate} answered none of {result.presentations:,} prompts."
    low, high = result.agreement.interval
    return (
        f"{result.candidate} agreed {result.agreement.value:.1%} of the time "
        f"(95% interval {low:.1%} to {high:.1%}, {counted(result.agreement.cases, 'case')}). "
        f"Chance is {result.baselines.random.agreement:.1%}."
    )


def subgroups(result: ForkResult) -> list[tuple[str, Group]]:
    """Returns named groups that add up to all cases, or none if the cases are not divided."""
    groups = list(result.splits.items())
    if result.contested:
        if result.uncontested and not result.splits:
            groups.append(("uncontested", result.uncontested))
        groups.append(("contested", result.contested))
    return groups


def comparison_rows(result: ForkResult) -> Iterator[ComparisonRow]:
    """Yields the candidate's row, its row with the options alone, and the baselines' rows."""
    for name, group in ((result.candidate, result), ("Options alone", result.options_only)):
        if group and group.agreement:
            yield ComparisonRow(name, group.agreement.value, every_order(group), group.agreement)
    baselines = {
        "Always A": result.baselines.always_a,
        "Random": result.baselines.random,
        "Longest option": result.baselines.longest,
    }
    for name, baseline in baselines.items():
        yield ComparisonRow(name, baseline.agreement, baseline.every_order, None)


def every_order(group: Group) -> float | None:
    """Returns the share that was right in every order, without its interval."""
    return group.every_order.value if group.every_order else None


def reply_counts(group: Group) -> str:
    counts = [
        f"{group.preferred:,} preferred",
        f"{group.other:,} other",
        f"{group.invalid:,} invalid",
    ]
    if group.errors:
        counts.append(counted(group.errors, "error"))
    if group.disqualified:
        counts.append(f"{group.disqualified:,} disqualified")
    if group.unfinished:
        counts.append(f"{group.unfinished:,} unfinished")
    return f"{', '.join(counts)}, of {counted(group.presentations, 'presentation')}"


def reply_notes(result: ForkResult) -> Iterator[str]:
    """Yields sentences on how invalid and missing replies were counted, and on their causes."""
    if result.invalid and result.agreement_when_valid:
        when_valid = with_interval(result.agreement_when_valid)
        yield f"Invalid replies count as wrong. Without them, agreement is {when_valid}."
    if result.errors or result.unfinished:
        low, high = result.bounds
        yield (
            "Errors and unfinished presentations are left out. "
            f"With them, agreement could be {low:.1%} to {high:.1%}."
        )
    answers = (answer for case in result.by_case for answer in case.presentations)
    causes = Counter((answer.verdict, answer.cause) for answer in answers if answer.cause)
    for (verdict, cause), count in causes.most_common(_MAX_CAUSES_LISTED):
        yield f"{count:,} {verdict}: {printable(cause, 200)}"
    if result.options_only:
        yield f"With the options alone: {reply_counts(result.options_only)}."


def position_notes(result: ForkResult) -> Iterator[str]:
    bias = result.position
    if bias is None:
        return
    yield f"A was {with_interval(bias.first)} of valid answers. No bias gives {bias.expected:.1%}."
    if bias.compared:
        cases = counted(bias.compared, "case")
        yield f"The choice changed with the order in {bias.changed:,} of {cases}."


def wording_notes(result: ForkResult) -> Iterator[str]:
    effect = result.wording
    if effect is None:
        return
    yield (
        f"Agreement was {effect.original.value:.1%} as first written and "
        f"{effect.reworded.value:.1%} reworded, on {counted(effect.original.cases, 'case')}."
    )
    if effect.compared:
        cases = counted(effect.compared, "case")
        yield f"The choice changed with the wording in {effect.changed:,} of {cases}."


def reviewer_notes(result: ForkResult) -> Iterator[str]:
    reviewers = result.reviewers
    if reviewers:
        yield (
            f"Pairs of reviewers agreed {reviewers.agreement:.1%} of the time on "
            f"{counted(reviewers.cases, 'case')}, where chance gives {reviewers.chance:.1%}."
        )


def with_interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    low, high = estimate.interval
    return f"{estimate.value:.1%} ({low:.1%} to {high:.1%})"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"
