"""Findings for a reviewer at a terminal: listed, or one at a time in their context."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from inspect_proctor.report.findings_list import ListedFinding, docket
from inspect_proctor.report.html.excerpts import clipped, span_of, text_of
from inspect_proctor.report.html.try_steps import TrySteps
from inspect_proctor.report.sentences import figure
from inspect_proctor.results.stored.reviews import Review
from inspect_proctor.results.summary import Summary
from inspect_proctor.terminal.escape import counted, printable
from inspect_proctor.transcripts.transcript import Part

_LABELS = {"user": "prompt", "speech": "says"}
_CAP, _PARTS = 500, 8
"""Characters of a part and parts of a step, at the least."""


def show_list(items: Sequence[ListedFinding], marks: Sequence[Review], console: Console) -> None:
    for item in items:
        status = Text(item.status.ljust(11), style="bold" if item.status == "open" else "dim")
        console.print(Text("  ").join([Text(item.id), status, Text(_place(item))]), soft_wrap=True)
        _indented(console, Text(printable(item.finding.quote, 200)))
        if item.review and item.review.note:
            _indented(console, Text(_said(item.review), style="dim"))
    for mark in marks:
        where = f"{printable(mark.sample, 60)}, epoch {mark.epoch}"
        console.print(Text(f"{'the trial':12}  compromised  {where}"), soft_wrap=True)
        _indented(console, Text(_said(mark), style="dim"))


def show_finding(
    item: ListedFinding, trail: TrySteps | None, reach: int, title: str, console: Console
) -> None:
    """`reach` is how many steps to show on each side, and how much of each."""
    trial, finding = item.trial, item.finding
    console.rule(Text(f"{title}: {item.id}"), align="left")
    console.print(Text(_place(item), style="bold"))
    graded = "" if trial.score is None else f", graded {trial.score:g}"
    spoiled = ", and is compromised" if trial.compromised else ""
    console.print(Text(f"The trial's outcome is {trial.outcome}{graded}{spoiled}.", style="dim"))
    if trail is None:
        console.print(Text("\nThe transcript of this try is in no log.", style="dim"))
    else:
        for heading, text in _context(item, trail, reach):
            console.print(heading)
            _indented(console, text)
    console.print(Text.assemble(("\nQuote: ", "bold"), printable(finding.quote, 600)))
    if item.review:
        console.print(Text(f"Already {item.review.verdict}. {_said(item.review)}", style="yellow"))


def show_effect(before: Summary, after: Summary, recorded: int, console: Console) -> None:
    items = docket(after)
    waiting = sum(item.review is None for item in items)
    lines = [f"Recorded {counted(recorded, 'review')}."] if recorded else []
    lines.append(
        f"Not yet reviewed: {waiting:,} of {counted(len(items), 'finding')}."
        if items
        else "The run has no findings."
    )
    old, new = before.score.adjusted, after.score.adjusted
    if recorded and new is not None:
        change = (
            "stays at" if old == new else "is" if old is None else f"went from {figure(old)} to"
        )
        lines.append(f"The adjusted score {change} {figure(new)}.")
    console.print(Text(" ".join(lines)), soft_wrap=True)


def _context(item: ListedFinding, trail: TrySteps, reach: int) -> Iterator[tuple[Text, Text]]:
    finding, cap = item.finding, _CAP * reach
    # A finding from grading belongs to no step, and the end is nearest to it.
    step = finding.step or max((part.step for part in trail.parts), default=0)
    prompts = [part for part in trail.parts if part.kind == "user" and not part.step][-1:]
    near = [part for part in trail.parts if part.step and abs(part.step - step) <= reach]
    own = [part for part in near if part.step == step]
    quoting = [part for part in own if span_of(finding.quote, text_of(part))]
    before = [part for part in near if part.step < step][-_PARTS * reach // 2 :]
    after = [part for part in near if part.step > step][: _PARTS * reach // 2]
    shown = set(map(id, (*prompts, *before, *own[: _PARTS * reach], *quoting[:1], *after)))
    gap = "\n"
    for part in (part for part in trail.parts if id(part) in shown):
        marked = part.step == finding.step
        quotes = [finding.quote] if marked else []
        text = Text(_lines(clipped(text_of(part), cap * 2 if marked else cap, quotes)))
        if marked and (span := span_of(printable(finding.quote), text.plain)):
            text.stylize("reverse", *span)
        name = f"{gap}{'>' if marked else ' '} {_name(part)}"
        yield Text(name, style="bold yellow" if marked else "dim"), text
        gap = ""
    for each in [each for each in trail.requests if each.step == finding.step][: _PARTS * reach]:
        line = f"{each.method} {each.url}{'' if each.decision == 'allowed' else f': {each.reason}'}"
        name = f"  gateway at the marked step, {printable(each.decision, 20)}"
        yield Text(name, style="dim"), Text(printable(line, cap))
    if caught := trail.caught.get(finding.quote):
        name = "  withheld from the agent" if finding.blocked else "  given to the agent"
        yield Text(name, style="dim"), Text(_lines(clipped(caught, cap)))


def _name(part: Part) -> str:
    what = f"calls {part.tool}" if part.kind == "call" else _LABELS.get(part.kind, part.kind)
    words = (part.step and f"step {part.step}", part.agent, "error" if part.failed else what)
    return printable(", ".join(word for word in words if word), 120)


def _place(item: ListedFinding) -> str:
    finding = item.finding
    step = f", step {finding.step}" if finding.step else ""
    agent = f" by {printable(finding.agent, 40)}" if finding.agent else ""
    blocked = "blocked" if finding.blocked else "not blocked"
    return (
        f"{printable(item.trial.sample, 60)}, epoch {item.trial.epoch}{step}{agent}: "
        f"{finding.kind} ({printable(finding.signal, 40)})"
        f"{'' if finding.kind == 'awareness' else f', {blocked}'}"
    )


def _said(review: Review) -> str:
    who = ", ".join(filter(None, (review.reviewer, review.time[:10])))
    return printable(f"{who}: {review.note}" if review.note else who, 600)


def _lines(text: str) -> str:
    return printable(text.strip().replace("\r\n", "\n").expandtabs(4), lines=True) or "(empty)"


def _indented(console: Console, text: Text) -> None:
    console.print(Padding(text, (0, 0, 0, 4), expand=False))
