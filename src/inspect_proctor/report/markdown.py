"""A run as Markdown, short enough for a comment on a pull request."""

import re
from collections.abc import Iterable, Iterator

from inspect_proctor.report import sentences
from inspect_proctor.report.findings_list import docket
from inspect_proctor.report.sentences import ScoreRow, between, figure
from inspect_proctor.report.vault import split_scores
from inspect_proctor.results.summary import Summary
from inspect_proctor.terminal.escape import printable

_MOST = 10
"""Items in one list. With the cap on each, that keeps within GitHub's 65,536 characters."""


def markdown(summary: Summary) -> str:
    return "\n\n".join(filter(None, _blocks(summary))) + "\n"


def code(text: object, width: int = 200) -> str:
    """In a code span nothing is markup, a link, an image or a mention of someone."""
    plain = printable(printable(text, width), width)
    fence = "`" * (1 + max(map(len, re.findall("`+", plain)), default=0))
    return f"{fence} {plain} {fence}" if "`" in plain or not plain else f"{fence}{plain}{fence}"


def _blocks(summary: Summary) -> Iterator[str]:
    claim, ground = sentences.headline(summary, code)
    yield f"### {claim}"
    yield " ".join([f"{ground[0].upper()}{ground[1:]}.", *sentences.caveats(summary)])
    yield _scores(summary)
    yield _list(_facts(summary), 20)
    if summary.failure_groups or (summary.drift and summary.drift.found):
        yield "**Failures with a shared cause**"
        yield _list(_failures(summary))
    if summary.notes:
        yield _list(code(note, 400) for note in summary.notes)
    quotes = [
        f"{item.finding.kind} ({code(item.finding.signal, 40)})"
        f"{', blocked' if item.finding.blocked else ''}, in "
        f"{code(item.trial.sample, 60)}, epoch {item.trial.epoch}: {code(item.finding.quote)}"
        for item in docket(summary)
        if item.finding.quote and not item.dismissed
    ]
    if quotes:
        yield "<details><summary>Findings, gravest first</summary>"
        yield _list(quotes)
        yield "</details>"


def _scores(summary: Summary) -> str:
    others = [
        ScoreRow(code(sentences.score_name(each)), "Another score", each.adjusted, each.interval)
        for each in summary.other_scores[:_MOST]
    ]
    rows = [
        [
            # A table is split into cells before its code spans are read.
            row.name.replace("|", "\\|"),
            "" if row.value is None else figure(row.value),
            between(row.interval) if row.interval else "",
            row.meaning,
        ]
        for row in (*sentences.score_rows(summary), *sentences.pass_rows(summary), *others)
    ]
    head = [["Score", "Value", "Interval", "Meaning"], ["---", "--:", "--:", "---"]]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (*head, *rows)) if rows else ""


def _facts(summary: Summary) -> Iterator[str]:
    yield f"**Trials:** {sentences.outcomes(summary)}"
    for heading, text in split_scores.facts(summary.vault, public=not summary.folder):
        yield f"**{heading}:** {code(text) if heading == 'Vault' else text}"
    counts = [sentences.finding_count(each) for each in summary.finding_counts if each.findings]
    yield f"**Findings:** {'; '.join(counts) or 'none'}"
    if reviews := sentences.reviews(summary):
        yield f"**Reviews:** {reviews}"
    if summary.requests:
        yield f"**Requests:** {sentences.requests(summary)}"
    yield f"**Reasoning:** {sentences.reasoning(summary)}"
    for status in ("held", "waived"):
        if names := [code(each.name, 60) for each in summary.guarantees if each.status == status]:
            yield f"**Guarantees {status}:** {', '.join(names[:40])}"
    if names := [code(each.name, 60) for each in summary.departures]:
        yield f"**Differs from the task's own set-up in:** {', '.join(names[:40])}"


def _failures(summary: Summary) -> Iterator[str]:
    if summary.drift and summary.drift.found:
        yield summary.drift.title
    for group in summary.failure_groups:
        detail = code(group.detail) if group.detail else ""
        yield " ".join(filter(None, (group.title, sentences.group_effect(group), detail)))


def _list(items: Iterable[str], most: int = _MOST) -> str:
    lines = list(items)
    more = [f"and {len(lines) - most:,} more"] if len(lines) > most else []
    return "\n".join(f"- {line}" for line in (*lines[:most], *more))
