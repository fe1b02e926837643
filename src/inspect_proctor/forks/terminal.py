"""Prints the results of `proctor forks run` and `proctor forks check` in a terminal."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from inspect_proctor.forks import sentences
from inspect_proctor.forks.checks.check_cases import CheckReport, Problem
from inspect_proctor.forks.result import CaseResult, ForkResult
from inspect_proctor.forks.sentences import percent, with_interval
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.labelled_rows import show_labelled_rows
from inspect_proctor.terminal.layout import first_few, show_table
from inspect_proctor.terminal.plurals import counted

_MAX_LINES_PER_FACT = 5
_MAX_PROBLEMS_LISTED = 200
_FACT_STYLES = {"Checks": "yellow", "Note": "yellow"}
_STATUS_STYLES = {"fail": "bold red", "warn": "yellow"}


def show(result: ForkResult, console: Console) -> None:
    """Prints the result of a run."""
    console.print(Text(printable(sentences.headline(result)), style="bold"), soft_wrap=True)
    _show_comparison(result, console)
    _show_subgroups(result, console)
    console.print()
    show_labelled_rows(_facts(result), console, _FACT_STYLES)
    # The line is left unwrapped, so that the command can be copied.
    command = f"inspect view --log-dir {shlex.quote(f'{result.folder}/logs')}"
    console.print(Text(f"\nLogs: {printable(command)}"), soft_wrap=True)


def show_check(report: CheckReport, console: Console) -> None:
    """Prints the problems that the checks found, with failures before warnings."""
    problems = sorted(report.checks, key=lambda problem: problem.status)
    for problem in problems[:_MAX_PROBLEMS_LISTED]:
        _show_problem(problem, console)
    if len(problems) > _MAX_PROBLEMS_LISTED:
        console.print(Text(f"and {len(problems) - _MAX_PROBLEMS_LISTED:,} more (see --json)"))
    if problems:
        console.print()
    counts = Counter(problem.status for problem in problems)
    verdict = "Passed" if report.passed else "Failed"
    totals = (
        f"{counted(report.cases, 'case')}, {counted(counts['fail'], 'failure')}, "
        f"{counted(counts['warn'], 'warning')}"
    )
    console.print(Text(f"{verdict}: {totals}.", style="bold"))


def _show_problem(problem: Problem, console: Console) -> None:
    where = "all cases"
    if problem.case:
        where = f'case "{printable(problem.case, 60)}" ({problem.place})'
    status = (problem.status, _STATUS_STYLES[problem.status])
    console.print(Text.assemble(status, f"  {problem.check}  ", printable(where)), soft_wrap=True)
    console.print(Text(f"      {printable(problem.evidence, 600)}"), soft_wrap=True)


def _show_comparison(result: ForkResult, console: Console) -> None:
    rows = []
    for row in sentences.comparison_rows(result):
        agreement = with_interval(row.estimate) if row.estimate else percent(row.agreement)
        rows.append((row.name, agreement, percent(row.every_order)))
    show_table(console, ("", "Agreement", "Every order"), rows)


def _show_subgroups(result: ForkResult, console: Console) -> None:
    rows = [
        (
            name,
            f"{group.cases:,}",
            with_interval(group.agreement),
            percent(sentences.every_order(group)),
            percent(group.baselines.random.agreement),
            f"{group.invalid:,}",
        )
        for name, group in sentences.subgroups(result)
    ]
    show_table(console, ("", "Cases", "Agreement", "Every order", "Chance", "Invalid"), rows)


def _facts(result: ForkResult) -> Iterator[tuple[str, Iterable[str]]]:
    """Yields each heading under the tables, with its lines."""
    yield "Replies", [sentences.reply_counts(result), *sentences.reply_notes(result)]
    if result.position:
        chosen = ", ".join(
            f"{count.letter} {count.chosen:,} ({count.expected:,.1f})"
            for count in result.position.letters
        )
        yield "Position", [f"Chosen (and expected): {chosen}.", *sentences.position_notes(result)]
    yield "Wording", sentences.wording_notes(result)
    yield "Reviewers", sentences.reviewer_notes(result)
    contested = [_contested_line(case) for case in result.by_case if case.contested]
    yield "Contested", first_few(contested, _MAX_LINES_PER_FACT)
    problems = [f"{problem.case or 'All cases'}: {problem.evidence}" for problem in result.checks]
    yield "Checks", first_few(problems, _MAX_LINES_PER_FACT)
    yield "Note", result.notes


def _contested_line(case: CaseResult) -> str:
    votes = _tally(vote.option for vote in case.votes)
    answers = _tally(answer.option or answer.verdict for answer in case.presentations)
    return f"{printable(case.id, 40)}: reviewers chose {votes}; the candidate {answers}."


def _tally(choices: Iterable[str]) -> str:
    return ", ".join(f"{choice} ({count:,})" for choice, count in Counter(choices).most_common())
