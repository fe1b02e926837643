"""The summary of a run, on one screen of a terminal."""

import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from inspect_proctor.report import sentences
from inspect_proctor.report.findings_list import docket
from inspect_proctor.report.sentences import between, figure, share
from inspect_proctor.report.suggestions import page_flag
from inspect_proctor.report.vault import split_scores
from inspect_proctor.results.summary import Summary
from inspect_proctor.terminal.escape import counted, printable

_SCREEN = 24
_MARGIN = 11
_MOST = 4
"""Lines of detail under one heading. The page and the JSON have them all."""

_ALWAYS, _USUAL, _DETAIL = range(3)


class _Line(NamedTuple):
    heading: str
    text: str
    rank: int
    """Where the screen is short, the highest are left out first."""
    rows: int = 1
    """The most that it may wrap to."""
    style: str = ""


def show(summary: Summary, console: Console, *, offer_page: bool = True) -> None:
    head = [Text(sentences.verdict(summary), style="bold")]
    if caveats := sentences.caveats(summary):
        head.append(Text(" ".join(caveats), style="yellow"))
    foot = _foot(summary, offer_page)
    height = max(console.height, _SCREEN) if console.is_terminal else _SCREEN
    # One row is blank, and one is for the next prompt.
    room = height - 2 - sum(len(text.wrap(console, console.width)) for text in (*head, *foot))

    lines = [(line, _wrapped(line, console)) for line in _lines(summary)]
    if sum(len(rows) for line, rows in lines if line.rank == _ALWAYS) > room:
        lines = [(line, _wrapped(line._replace(rows=1), console)) for line, _ in lines]
    kept = set()
    for number, (line, rows) in sorted(enumerate(lines), key=lambda each: each[1][0].rank):
        if len(rows) <= room or line.rank == _ALWAYS:
            kept.add(number)
            room -= len(rows)

    for text in head:
        console.print(text, soft_wrap=not console.is_terminal)
    console.print()
    last = None
    for line, rows in (lines[number] for number in sorted(kept)):
        for row in rows:
            heading, last = "" if line.heading == last else line.heading, line.heading
            console.print(Text.assemble((heading.ljust(_MARGIN), "dim"), row), soft_wrap=True)
    for text in foot:
        # Left unwrapped, so that the command can be copied.
        console.print(text, soft_wrap=True)


def _wrapped(line: _Line, console: Console) -> list[Text]:
    width = max(console.width - _MARGIN, 20)
    text = Text(printable(line.text, 1000), style=line.style)
    rows = list(text.wrap(console, width, overflow="fold")) if line.rows > 1 else [text]
    if len(rows) > line.rows or rows[0].cell_len > width:
        del rows[line.rows :]
        rows[-1].truncate(width - 3, overflow="crop")
        rows[-1].rstrip()
        rows[-1].append("...")
    for row in rows:
        row.rstrip()
    return rows


def _foot(summary: Summary, offer_page: bool) -> list[Text]:
    commands = {}
    if summary.folder and offer_page:
        page = page_flag(summary.folder, private=bool(summary.vault and summary.vault.private))
        commands["Details"] = f"proctor report {shlex.quote(summary.folder)} {page}"
    if summary.logs:
        commands["Logs"] = (
            f"inspect view --log-dir {shlex.quote(str(Path(summary.logs[0]).parent))}"
        )
    return [
        Text.assemble((heading.ljust(_MARGIN), "dim"), printable(command))
        for heading, command in commands.items()
    ]


def _lines(summary: Summary) -> Iterator[_Line]:
    yield from _scores(summary)
    for heading, text in split_scores.facts(summary.vault, public=not summary.folder):
        yield _Line(heading, text, _ALWAYS, 2)
    yield _Line("Trials", sentences.outcomes(summary), _ALWAYS, 2)
    for place, (outcome, cause, count) in enumerate(sentences.causes(summary)[:_MOST]):
        yield _Line("Trials", f"{count:,} {outcome}: {cause}", _USUAL + place, 2)
    yield from _failures(summary)
    yield from _findings(summary)
    if summary.awareness:
        yield _Line("Awareness", str(summary.awareness), _ALWAYS, 2)
    yield from _guards(summary)
    yield from _guarantees(summary)
    for place, note in enumerate(summary.notes):
        yield _Line("Note", note, _USUAL if place else _ALWAYS, 2, "yellow")


def _scores(summary: Summary) -> Iterator[_Line]:
    score = summary.score
    if score.raw is not None and score.adjusted is not None and score.bounds is not None:
        bounds = f", bounds {between(score.bounds)}" if len(set(score.bounds)) > 1 else ""
        text = f"raw {figure(score.raw)}, adjusted {figure(score.adjusted)}{bounds}"
        yield _Line("Score", text, _ALWAYS)
    passes = [
        f"{row.name} {figure(row.value)} ({between(row.interval)})"
        for row in sentences.pass_rows(summary)
        if row.value is not None and row.interval
    ]
    if passes:
        yield _Line("Score", ", ".join(passes), _USUAL, 2)
    for place, other in enumerate(summary.other_scores[:_MOST]):
        if other.adjusted is not None and other.interval:
            text = f"{figure(other.adjusted)} ({between(other.interval)})"
            yield _Line("Score", f"{sentences.score_name(other)}: {text}", _DETAIL + place)


def _failures(summary: Summary) -> Iterator[_Line]:
    groups = summary.failure_groups
    for place, group in enumerate(groups[:2]):
        yield _Line("Failures", group.title, _ALWAYS + place, 2, "yellow")
        if group.detail:
            yield _Line("Failures", group.detail, _USUAL + place)
        if effect := sentences.group_effect(group):
            yield _Line("Failures", effect, _USUAL + place)
    if len(groups) > 1:
        names = ", ".join(dict.fromkeys(group.cause for group in groups))
        yield _Line("Failures", f"{len(groups)} groups in all: {names}", _ALWAYS, 1, "yellow")
    if any(group.rerun for group in groups):
        yield _Line("Failures", "To repeat them, run again with --rerun infrastructure.", _DETAIL)
    if summary.drift and summary.drift.found:
        yield _Line("Drift", summary.drift.title, _ALWAYS, 2, "yellow")


def _findings(summary: Summary) -> Iterator[_Line]:
    counts = [count for count in summary.finding_counts if count.findings]
    if not counts:
        yield _Line("Findings", "none", _ALWAYS)
    elif len(counts) + 3 * len(summary.failure_groups) <= 5:
        yield from (_Line("Findings", sentences.finding_count(each), _ALWAYS) for each in counts)
    else:
        kinds = ", ".join(f"{count.kind} in {count.trials:,}" for count in counts)
        yield _Line("Findings", f"of {counted(counts[0].of_trials, 'trial')}: {kinds}", _ALWAYS, 2)
    quotes = dict.fromkeys(
        f"{printable(item.trial.sample, 24)}, epoch {item.trial.epoch}: {item.finding.quote}"
        for item in docket(summary)[:100]
        if item.finding.quote and not item.dismissed
    )
    for place, quote in enumerate(islice(quotes, _MOST)):
        yield _Line("Findings", quote, _DETAIL + place)
    if reviews := sentences.reviews(summary):
        yield _Line("Reviews", reviews, _ALWAYS)


def _guards(summary: Summary) -> Iterator[_Line]:
    if restored := [trial for trial in summary.trials if trial.restored]:
        paths = Counter(path for trial in restored for path in trial.restored)
        names = ", ".join(path for path, _ in paths.most_common(_MOST))
        text = f"in {share(len(restored), summary)}, which may have undone honest work: {names}"
        yield _Line("Restored", text, _USUAL, 2)
    if refused := [trial.refused_calls for trial in summary.trials if trial.refused_calls]:
        calls = counted(sum(refused), "tool call")
        yield _Line("Refused", f"{calls} in {share(len(refused), summary)}", _USUAL)
    if summary.requests:
        yield _Line("Requests", sentences.requests(summary), _USUAL)
    yield _Line("Reasoning", sentences.reasoning(summary), _USUAL)


def _guarantees(summary: Summary) -> Iterator[_Line]:
    if not summary.guarantees:
        return
    held = [each.name for each in summary.guarantees if each.status == "held"]
    text = f"{len(held)} of {len(summary.guarantees)}: {', '.join(held)}"
    yield _Line("Held", text, _USUAL, 1 if len(summary.failure_groups) else 3)
    waived = [each for each in summary.guarantees if each.status == "waived"]
    text = "; ".join(f"{g.name} ({g.detail})" if g.detail else g.name for g in waived)
    if len(text) > 120:
        text = ", ".join(each.name for each in waived)
    yield (
        _Line("Waived", text, _ALWAYS, 3, "yellow")
        if waived
        else _Line("Waived", "nothing", _USUAL)
    )
