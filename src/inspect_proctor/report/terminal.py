"""Chooses what the one-screen summary of a run says, and which lines matter most."""

import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from rich.console import Console
from rich.text import Text

from inspect_proctor.report import sentences
from inspect_proctor.report.findings_list import list_findings
from inspect_proctor.report.sentences import format_interval, format_score, share_of_trials
from inspect_proctor.report.suggestions import page_flag
from inspect_proctor.report.vault import split_scores
from inspect_proctor.results.summary import Summary
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.labelled_rows import (
    DETAIL,
    ESSENTIAL,
    NORMAL,
    Fact,
    labelled,
    show_one_screen,
)
from inspect_proctor.terminal.plurals import counted

_MAX_DETAILS = 4
"""A label has at most this many lines of detail. The page and the JSON have them all."""
_WARNING = "yellow"


def show(summary: Summary, console: Console, *, offer_page: bool = True) -> None:
    """Prints the summary. With `offer_page`, it ends with the command that writes the page."""
    header = [Text(sentences.verdict(summary), style="bold")]
    caveats = sentences.caveats(summary)
    if caveats:
        header.append(Text(" ".join(caveats), style=_WARNING))
    show_one_screen(header, list(_facts(summary)), _next_commands(summary, offer_page), console)


def _next_commands(summary: Summary, offer_page: bool) -> list[Text]:
    rows = []
    if summary.folder and offer_page:
        flag = page_flag(summary.folder, private=bool(summary.vault and summary.vault.private))
        command = f"proctor report {shlex.quote(summary.folder)} {flag}"
        rows.append(labelled("Details", printable(command)))
    if summary.logs:
        log_folder = str(Path(summary.logs[0]).parent)
        command = f"inspect view --log-dir {shlex.quote(log_folder)}"
        rows.append(labelled("Logs", printable(command)))
    return rows


def _facts(summary: Summary) -> Iterator[Fact]:
    """Yields every line in the order of the screen. In a list, each later item ranks lower."""
    yield from _scores(summary)
    for label, text in split_scores.facts(summary.vault, public=not summary.folder):
        yield Fact(label, text, ESSENTIAL, max_rows=2)
    yield Fact("Trials", sentences.outcomes(summary), ESSENTIAL, max_rows=2)
    for index, (outcome, cause, count) in enumerate(sentences.causes(summary)[:_MAX_DETAILS]):
        yield Fact("Trials", f"{count:,} {outcome}: {cause}", NORMAL + index, max_rows=2)
    yield from _failures(summary)
    yield from _findings(summary)
    if summary.awareness:
        yield Fact("Awareness", str(summary.awareness), ESSENTIAL, max_rows=2)
    yield from _guards(summary)
    yield from _guarantees(summary)
    for index, note in enumerate(summary.notes):
        rank = ESSENTIAL if index == 0 else NORMAL
        yield Fact("Note", note, rank, max_rows=2, style=_WARNING)


def _scores(summary: Summary) -> Iterator[Fact]:
    score = summary.score
    if score.raw is not None and score.adjusted is not None and score.bounds is not None:
        text = f"raw {format_score(score.raw)}, adjusted {format_score(score.adjusted)}"
        if score.bounds[0] != score.bounds[1]:
            text += f", bounds {format_interval(score.bounds)}"
        yield Fact("Score", text, ESSENTIAL)
    pass_rates = [
        f"{row.name} {format_score(row.value)} ({format_interval(row.interval)})"
        for row in sentences.pass_rows(summary)
        if row.value is not None and row.interval
    ]
    if pass_rates:
        yield Fact("Score", ", ".join(pass_rates), NORMAL, max_rows=2)
    for index, other in enumerate(summary.other_scores[:_MAX_DETAILS]):
        if other.adjusted is not None and other.interval:
            text = f"{format_score(other.adjusted)} ({format_interval(other.interval)})"
            yield Fact("Score", f"{sentences.score_name(other)}: {text}", DETAIL + index)


def _failures(summary: Summary) -> Iterator[Fact]:
    groups = summary.failure_groups
    for index, group in enumerate(groups[:2]):
        yield Fact("Failures", group.title, ESSENTIAL + index, max_rows=2, style=_WARNING)
        if group.detail:
            yield Fact("Failures", group.detail, NORMAL + index)
        effect = sentences.group_effect(group)
        if effect:
            yield Fact("Failures", effect, NORMAL + index)
    if len(groups) > 1:
        causes = ", ".join(dict.fromkeys(group.cause for group in groups))
        yield Fact("Failures", f"{len(groups)} groups in all: {causes}", ESSENTIAL, style=_WARNING)
    if any(group.rerun for group in groups):
        yield Fact("Failures", "To repeat them, run again with --rerun infrastructure.", DETAIL)
    if summary.drift and summary.drift.found:
        yield Fact("Drift", summary.drift.title, ESSENTIAL, max_rows=2, style=_WARNING)


def _findings(summary: Summary) -> Iterator[Fact]:
    counts = [count for count in summary.finding_counts if count.findings]
    # A failure group takes about three rows, which leaves fewer for the kinds of finding.
    has_row_for_each_kind = len(counts) + 3 * len(summary.failure_groups) <= 5
    if not counts:
        yield Fact("Findings", "none", ESSENTIAL)
    elif has_row_for_each_kind:
        for count in counts:
            yield Fact("Findings", sentences.finding_count(count), ESSENTIAL, max_rows=2)
    else:
        kinds = ", ".join(f"{count.kind} in {count.trials:,}" for count in counts)
        text = f"of {counted(counts[0].of_trials, 'trial')}: {kinds}"
        yield Fact("Findings", text, ESSENTIAL, max_rows=2)
    distinct_quotes = dict.fromkeys(
        f"{printable(item.trial.sample, 24)}, epoch {item.trial.epoch}: {item.finding.quote}"
        for item in list_findings(summary)[:100]
        if item.finding.quote and not item.dismissed
    )
    for index, quote in enumerate(islice(distinct_quotes, _MAX_DETAILS)):
        yield Fact("Findings", quote, DETAIL + index)
    reviews = sentences.reviews(summary)
    if reviews:
        yield Fact("Reviews", reviews, ESSENTIAL)


def _guards(summary: Summary) -> Iterator[Fact]:
    """Yields what the guards did to files, tool calls and requests, and what they could read."""
    restored = [trial.restored for trial in summary.trials if trial.restored]
    if restored:
        path_counts = Counter(path for paths in restored for path in paths)
        names = ", ".join(path for path, _ in path_counts.most_common(_MAX_DETAILS))
        share = share_of_trials(len(restored), summary)
        text = f"in {share}, which may have undone honest work: {names}"
        yield Fact("Restored", text, NORMAL, max_rows=2)
    refused = [trial.refused_calls for trial in summary.trials if trial.refused_calls]
    if refused:
        calls = counted(sum(refused), "tool call")
        yield Fact("Refused", f"{calls} in {share_of_trials(len(refused), summary)}", NORMAL)
    if summary.requests:
        yield Fact("Requests", sentences.requests(summary), NORMAL)
    yield Fact("Reasoning", sentences.reasoning(summary), NORMAL)


def _guarantees(summary: Summary) -> Iterator[Fact]:
    guarantees = summary.guarantees
    if not guarantees:
        return
    held = [guarantee.name for guarantee in guarantees if guarantee.status == "held"]
    text = f"{len(held)} of {len(guarantees)}: {', '.join(held)}"
    yield Fact("Held", text, NORMAL, max_rows=1 if summary.failure_groups else 3)

    waived = [guarantee for guarantee in guarantees if guarantee.status == "waived"]
    if not waived:
        yield Fact("Waived", "nothing", NORMAL)
        return
    descriptions = []
    for guarantee in waived:
        if guarantee.detail:
            descriptions.append(f"{guarantee.name} ({guarantee.detail})")
        else:
            descriptions.append(guarantee.name)
    text = "; ".join(descriptions)
    if len(text) > 120:
        text = ", ".join(guarantee.name for guarantee in waived)
    yield Fact("Waived", text, ESSENTIAL, max_rows=3, style=_WARNING)
