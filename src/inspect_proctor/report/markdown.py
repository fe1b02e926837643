"""Writes a run's summary as Markdown that is short enough for a comment on a pull request."""

import re
from collections.abc import Iterable, Iterator

from inspect_proctor.report import sentences
from inspect_proctor.report.findings_list import ListedFinding, list_findings
from inspect_proctor.report.sentences import ScoreRow, format_interval, format_score
from inspect_proctor.report.vault import split_scores
from inspect_proctor.results.summary import Summary
from inspect_proctor.terminal.escape import printable

_MAX_LIST_ITEMS = 10
"""With the cap on each item's length, this keeps a comment within GitHub's 65,536 characters."""
_MAX_NAMES = 40


def markdown_summary(summary: Summary) -> str:
    """Returns the whole document."""
    return "\n\n".join(block for block in _blocks(summary) if block) + "\n"


def code_span(text: object, width: int = 200) -> str:
    """Returns the text as a code span, in which nothing is markup, a link or a mention."""
    # Escapes make the text longer, so it is cut a second time.
    plain = printable(printable(text, width), width)
    longest_backtick_run = max(map(len, re.findall("`+", plain)), default=0)
    fence = "`" * (longest_backtick_run + 1)
    if "`" in plain or not plain:
        plain = f" {plain} "
    return f"{fence}{plain}{fence}"


def _blocks(summary: Summary) -> Iterator[str]:
    claim, basis = sentences.headline(summary, code_span)
    yield f"### {claim}"
    yield " ".join([f"{basis[0].upper()}{basis[1:]}.", *sentences.caveats(summary)])
    yield _score_table(summary)
    yield _bullets(_facts(summary), max_items=20)
    if summary.failure_groups or (summary.drift and summary.drift.found):
        yield "**Failures with a shared cause**"
        yield _bullets(_failures(summary))
    if summary.notes:
        yield _bullets(code_span(note, 400) for note in summary.notes)
    quoted = [item for item in list_findings(summary) if item.finding.quote and not item.dismissed]
    if quoted:
        yield "<details><summary>Findings, most severe first</summary>"
        yield _bullets(map(_finding, quoted))
        yield "</details>"


def _score_table(summary: Summary) -> str:
    rows = [*sentences.score_rows(summary), *sentences.pass_rows(summary)]
    for score in summary.other_scores[:_MAX_LIST_ITEMS]:
        name = code_span(sentences.score_name(score))
        rows.append(ScoreRow(name, "Another score", score.adjusted, score.interval))
    if not rows:
        return ""
    lines = ["| Score | Value | Interval | Meaning |", "| --- | --: | --: | --- |"]
    for row in rows:
        # A table is split into cells before its code spans are read.
        name = row.name.replace("|", "\\|")
        value = "" if row.value is None else format_score(row.value)
        interval = format_interval(row.interval) if row.interval else ""
        lines.append(f"| {name} | {value} | {interval} | {row.meaning} |")
    return "\n".join(lines)


def _facts(summary: Summary) -> Iterator[str]:
    yield f"**Trials:** {sentences.outcomes(summary)}"
    for label, text in split_scores.facts(summary.vault, public=not summary.folder):
        if label == "Vault":
            # This line holds a nonce, which is a user's text.
            text = code_span(text)
        yield f"**{label}:** {text}"
    counts = [sentences.finding_count(count) for count in summary.finding_counts if count.findings]
    yield f"**Findings:** {'; '.join(counts) or 'none'}"
    reviews = sentences.reviews(summary)
    if reviews:
        yield f"**Reviews:** {reviews}"
    if summary.requests:
        yield f"**Requests:** {sentences.requests(summary)}"
    yield f"**Reasoning:** {sentences.reasoning(summary)}"
    for status in ("held", "waived"):
        names = [guarantee.name for guarantee in summary.guarantees if guarantee.status == status]
        if names:
            yield f"**Guarantees {status}:** {_join_names(names)}"
    if summary.departures:
        names = [departure.name for departure in summary.departures]
        yield f"**Differs from the task's own set-up in:** {_join_names(names)}"


def _failures(summary: Summary) -> Iterator[str]:
    if summary.drift and summary.drift.found:
        yield summary.drift.title
    for group in summary.failure_groups:
        parts = [group.title, sentences.group_effect(group)]
        if group.detail:
            parts.append(code_span(group.detail))
        yield " ".join(part for part in parts if part)


def _finding(item: ListedFinding) -> str:
    finding, trial = item.finding, item.trial
    kind = f"{finding.kind} ({code_span(finding.signal, 40)})"
    if finding.blocked:
        kind += ", blocked"
    location = f"{code_span(trial.sample, 60)}, epoch {trial.epoch}"
    return f"{kind}, in {location}: {code_span(finding.quote)}"


def _join_names(names: list[str]) -> str:
    return ", ".join(code_span(name, 60) for name in names[:_MAX_NAMES])


def _bullets(items: Iterable[str], max_items: int = _MAX_LIST_ITEMS) -> str:
    lines = list(items)
    if len(lines) > max_items:
        lines[max_items:] = [f"and {len(lines) - max_items:,} more"]
    return "\n".join(f"- {line}" for line in lines)
