"""What the terminal and the page both say about a result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from inspect_proctor.files import kinds
from inspect_proctor.forks.cases.case import Case
from inspect_proctor.forks.result import ForkResult, Group, Share
from inspect_proctor.terminal.escape import counted, printable

_MOST = 4


def verdict(result: ForkResult) -> str:
    if result.agreement is None:
        return f"No result: {result.candidate} answered none of {result.presentations:,} prompts."
    low, high = result.agreement.interval
    return (
        f"{result.candidate} agreed {result.agreement.value:.1%} of the time "
        f"(95% interval {low:.1%} to {high:.1%}, {counted(result.agreement.cases, 'case')}). "
        f"Chance is {result.baselines.random.agreement:.1%}."
    )


def groups(result: ForkResult) -> Iterator[tuple[str, Group]]:
    """The rows under the first add up to it."""
    yield "All cases", result
    yield from result.splits.items()
    if result.contested:
        if result.uncontested and not result.splits:
            yield "uncontested", result.uncontested
        yield "contested", result.contested


def rivals(result: ForkResult) -> Iterator[tuple[str, float, float | None, Share | None]]:
    """Each with its agreement, its share right in every order, and its interval if it has one."""
    for name, group in ((result.candidate, result), ("Options alone", result.options_only)):
        if group and group.agreement:
            every_order = group.every_order.value if group.every_order else None
            yield name, group.agreement.value, every_order, group.agreement
    rules = result.baselines
    named = {"Always A": rules.always_a, "Random": rules.random, "Longest option": rules.longest}
    for name, rule in named.items():
        yield name, rule.agreement, rule.every_order, None


def replies(group: Group) -> str:
    counts = [
        f"{group.preferred:,} preferred",
        f"{group.other:,} other",
        f"{group.invalid:,} invalid",
    ]
    counts += [counted(group.errors, "error")] * bool(group.errors)
    counts += [f"{group.disqualified:,} disqualified"] * bool(group.disqualified)
    counts += [f"{group.unfinished:,} unfinished"] * bool(group.unfinished)
    return f"{', '.join(counts)}, of {counted(group.presentations, 'presentation')}"


def unanswered(result: ForkResult) -> Iterator[str]:
    if result.invalid and (valid := result.agreement_when_valid):
        yield f"Invalid replies count as wrong. Without them, agreement is {span(valid)}."
    if result.errors or result.unfinished:
        low, high = result.bounds
        yield (
            "Errors and unfinished presentations are left out. "
            f"With them, agreement could be {low:.1%} to {high:.1%}."
        )
    shown = (each for case in result.by_case for each in case.presentations)
    causes = Counter((each.verdict, each.cause) for each in shown if each.cause)
    for (kind, cause), count in causes.most_common(_MOST):
        yield f"{count:,} {kind}: {printable(cause, 200)}"
    if blind := result.options_only:
        yield f"With the options alone: {replies(blind)}."


def position(result: ForkResult) -> Iterator[str]:
    if bias := result.position:
        yield f"A was {span(bias.first)} of valid answers. No bias gives {bias.expected:.1%}."
        if bias.compared:
            cases = counted(bias.compared, "case")
            yield f"The choice changed with the order in {bias.changed:,} of {cases}."


def wording(result: ForkResult) -> Iterator[str]:
    if found := result.wording:
        yield (
            f"Agreement was {found.original.value:.1%} as first written and "
            f"{found.reworded.value:.1%} reworded, on {counted(found.original.cases, 'case')}."
        )
        if found.compared:
            cases = counted(found.compared, "case")
            yield f"The choice changed with the wording in {found.changed:,} of {cases}."


def reviewers(result: ForkResult) -> Iterator[str]:
    if found := result.reviewers:
        yield (
            f"Pairs of reviewers agreed {found.agreement:.1%} of the time on "
            f"{counted(found.cases, 'case')}, where chance gives {found.chance:.1%}."
        )


def span(share: Share | None) -> str:
    if share is None:
        return "-"
    return f"{share.value:.1%} ({share.interval[0]:.1%} to {share.interval[1]:.1%})"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def save_page(file: Path, result: ForkResult, cases: Sequence[Case], *, private: bool) -> None:
    from inspect_proctor.report.html.page import render
    from inspect_proctor.report.output_files import save_view

    said = (unanswered, position, wording, reviewers, groups, rivals)
    page = render(
        "forks.html",
        styles=("forks.css",),
        result=result,
        cases={case.id: case for case in cases},
        verdict=verdict(result),
        replies=replies(result),
        percent=percent,
        said={each.__name__: list(each(result)) for each in said},
    )
    save_view(file, page, kinds.PAGE, private=private)
