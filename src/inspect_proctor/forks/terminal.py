"""A result and a check, for a terminal."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from inspect_proctor.forks import sentences
from inspect_proctor.forks.checks.check_cases import Checked
from inspect_proctor.forks.result import ForkResult
from inspect_proctor.forks.sentences import percent, span
from inspect_proctor.terminal.columns import show_facts
from inspect_proctor.terminal.escape import counted, printable
from inspect_proctor.terminal.layout import first_few, show_table

_MOST = 5
_MOST_PROBLEMS = 200
_STYLES = {"Checks": "yellow", "Note": "yellow"}


def show(result: ForkResult, console: Console) -> None:
    console.print(Text(printable(sentences.verdict(result)), style="bold"), soft_wrap=True)
    rivals = [
        (name, span(share) if share else percent(agreement), percent(every_order))
        for name, agreement, every_order, share in sentences.rivals(result)
    ]
    show_table(console, ("", "Agreement", "Every order"), rivals)
    groups = [
        (
            name,
            f"{each.cases:,}",
            span(each.agreement),
            percent(each.every_order.value if each.every_order else None),
            percent(each.baselines.random.agreement),
            f"{each.invalid:,}",
        )
        for name, each in list(sentences.groups(result))[1:]
    ]
    show_table(console, ("", "Cases", "Agreement", "Every order", "Chance", "Invalid"), groups)
    console.print()
    show_facts(_rows(result), console, _STYLES)
    # Left unwrapped, so that the command can be copied.
    logs = f"inspect view --log-dir {shlex.quote(f'{result.folder}/logs')}"
    console.print(Text(f"\nLogs: {printable(logs)}"), soft_wrap=True)


def show_check(checked: Checked, console: Console) -> None:
    problems = sorted(checked.checks, key=lambda each: each.status)
    for each in problems[:_MOST_PROBLEMS]:
        where = f'case "{printable(each.case, 60)}" ({each.place})' if each.case else "all cases"
        style = "bold red" if each.status == "fail" else "yellow"
        heading = Text.assemble((each.status, style), f"  {each.check}  ", printable(where))
        console.print(heading, soft_wrap=True)
        console.print(Text(f"      {printable(each.evidence, 600)}"), soft_wrap=True)
    if len(problems) > _MOST_PROBLEMS:
        console.print(Text(f"and {len(problems) - _MOST_PROBLEMS:,} more (see --json)"))
    counts = Counter(each.status for each in problems)
    found = f"{counted(counts['fail'], 'failure')}, {counted(counts['warn'], 'warning')}"
    ending = (
        f"{'Passed' if checked.passed else 'Failed'}: {counted(checked.cases, 'case')}, {found}."
    )
    console.print(Text("\n" * bool(problems) + ending, style="bold"))


def _rows(result: ForkResult) -> Iterator[tuple[str, Iterable[str]]]:
    yield "Replies", [sentences.replies(result), *sentences.unanswered(result)]
    if bias := result.position:
        chosen = ", ".join(f"{x.letter} {x.chosen:,} ({x.expected:,.1f})" for x in bias.letters)
        yield "Position", [f"Chosen (and expected): {chosen}.", *sentences.position(result)]
    yield "Wording", sentences.wording(result)
    yield "Reviewers", sentences.reviewers(result)
    contested = [
        f"{printable(case.id, 40)}: reviewers chose {_tally(x.option for x in case.votes)}; "
        f"the candidate {_tally(x.option or x.verdict for x in case.presentations)}."
        for case in result.by_case
        if case.contested
    ]
    yield "Contested", first_few(contested, _MOST)
    checks = [f"{each.case or 'All cases'}: {each.evidence}" for each in result.checks]
    yield "Checks", first_few(checks, _MOST)
    yield "Note", result.notes


def _tally(choices: Iterable[str]) -> str:
    return ", ".join(f"{choice} ({count:,})" for choice, count in Counter(choices).most_common())
