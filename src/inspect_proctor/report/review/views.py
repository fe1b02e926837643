"""Prints findings for a reviewer at a terminal: as a list, or one at a time in their context."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from inspect_proctor.findings import Finding
from inspect_proctor.report.findings_list import ListedFinding, list_findings
from inspect_proctor.report.sentences import format_score
from inspect_proctor.report.tries.excerpts import clip, span_of, text_of
from inspect_proctor.report.tries.try_steps import TrySteps
from inspect_proctor.results.stored.reviews import Review
from inspect_proctor.results.summary import Summary
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.layout import show_indented
from inspect_proctor.terminal.plurals import counted
from inspect_proctor.transcripts.transcript import Part

_PART_LABELS = {"user": "prompt", "speech": "says"}
# Both limits are multiplied by the number of steps that are shown on each side of a finding.
_CHARACTERS_PER_PART = 500
_PARTS_PER_STEP = 8


class _Section(NamedTuple):
    """Holds a heading, and the text that is indented under it."""

    heading: Text
    body: Text


def show_list(items: Sequence[ListedFinding], marks: Sequence[Review], console: Console) -> None:
    """Prints each finding with its id and status, and then each mark on a whole trial."""
    for item in items:
        status = Text(item.status.ljust(11), style="bold" if item.status == "open" else "dim")
        row = Text("  ").join([Text(item.id), status, Text(_describe_finding(item))])
        console.print(row, soft_wrap=True)
        show_indented(console, Text(printable(item.finding.quote, 200)))
        if item.review and item.review.note:
            show_indented(console, Text(_describe_review(item.review), style="dim"))
    for mark in marks:
        location = f"{printable(mark.sample, 60)}, epoch {mark.epoch}"
        console.print(Text(f"{'the trial':12}  compromised  {location}"), soft_wrap=True)
        show_indented(console, Text(_describe_review(mark), style="dim"))


def show_finding(
    item: ListedFinding, steps: TrySteps | None, context_steps: int, title: str, console: Console
) -> None:
    """Prints one finding in its transcript, with `context_steps` steps on each side."""
    trial, finding = item.trial, item.finding
    console.rule(Text(f"{title}: {item.id}"), align="left")
    console.print(Text(_describe_finding(item), style="bold"))
    outcome = f"The trial's outcome is {trial.outcome}"
    if trial.score is not None:
        outcome += f", graded {trial.score:g}"
    if trial.compromised:
        outcome += ", and is compromised"
    console.print(Text(f"{outcome}.", style="dim"))

    if steps is None:
        console.print(Text("\nThe transcript of this try is in no log.", style="dim"))
    else:
        sections = [
            *_transcript_sections(finding, steps, context_steps),
            *_guard_sections(finding, steps, context_steps),
        ]
        if sections:
            console.print()
        for heading, body in sections:
            console.print(heading)
            show_indented(console, body)
    console.print(Text.assemble(("\nQuote: ", "bold"), printable(finding.quote, 600)))
    if item.review:
        earlier = f"Already {item.review.verdict}. {_describe_review(item.review)}"
        console.print(Text(earlier, style="yellow"))


def show_effect(before: Summary, after: Summary, recorded: int, console: Console) -> None:
    """Says how many reviews were recorded, how many findings remain, and how the score moved."""
    lines = []
    if recorded:
        lines.append(f"Recorded {counted(recorded, 'review')}.")
    items = list_findings(after)
    if items:
        unreviewed = sum(1 for item in items if item.review is None)
        lines.append(f"Not yet reviewed: {unreviewed:,} of {counted(len(items), 'finding')}.")
    else:
        lines.append("The run has no findings.")
    if recorded and after.score.adjusted is not None:
        lines.append(_describe_change(before.score.adjusted, after.score.adjusted))
    console.print(Text(" ".join(lines)), soft_wrap=True)


def _describe_change(old: float | None, new: float) -> str:
    if old is None:
        return f"The adjusted score is {format_score(new)}."
    if old == new:
        return f"The adjusted score stays at {format_score(new)}."
    return f"The adjusted score went from {format_score(old)} to {format_score(new)}."


def _parts_around(finding: Finding, steps: TrySteps, context_steps: int) -> list[Part]:
    """Returns the task's prompt, and the parts in and around the finding's step."""
    # A finding from grading belongs to no step, and the end is nearest to it.
    step = finding.step or steps.last_step
    max_parts = _PARTS_PER_STEP * context_steps
    prompts = [part for part in steps.parts if part.kind == "user" and not part.step]
    near = [part for part in steps.parts if part.step and abs(part.step - step) <= context_steps]
    before = [part for part in near if part.step < step]
    within = [part for part in near if part.step == step]
    after = [part for part in near if part.step > step]
    quoted = [part for part in within if span_of(finding.quote, text_of(part))]
    chosen = [
        *prompts[-1:],
        *before[-max_parts // 2 :],
        *within[:max_parts],
        *quoted[:1],
        *after[: max_parts // 2],
    ]
    chosen_ids = {id(part) for part in chosen}
    return [part for part in steps.parts if id(part) in chosen_ids]


def _transcript_sections(
    finding: Finding, steps: TrySteps, context_steps: int
) -> Iterator[_Section]:
    """Yields the parts around a finding. Its own step is marked, and its quote highlighted."""
    max_characters = _CHARACTERS_PER_PART * context_steps
    for part in _parts_around(finding, steps, context_steps):
        if part.step != finding.step:
            body = Text(_printable_block(clip(text_of(part), max_characters)))
            yield _Section(Text(f"  {_describe_part(part)}", style="dim"), body)
            continue
        body = Text(_printable_block(clip(text_of(part), 2 * max_characters, [finding.quote])))
        span = span_of(printable(finding.quote), body.plain)
        if span:
            body.stylize("reverse", *span)
        yield _Section(Text(f"> {_describe_part(part)}", style="bold yellow"), body)


def _guard_sections(finding: Finding, steps: TrySteps, context_steps: int) -> Iterator[_Section]:
    """Yields the requests of the finding's step, and any text that the censor caught."""
    max_characters = _CHARACTERS_PER_PART * context_steps
    requests = [request for request in steps.requests if request.step == finding.step]
    for request in requests[: _PARTS_PER_STEP * context_steps]:
        line = f"{request.method} {request.url}"
        if request.decision != "allowed":
            line += f": {request.reason}"
        heading = f"  gateway at the marked step, {printable(request.decision, 20)}"
        yield _Section(Text(heading, style="dim"), Text(printable(line, max_characters)))
    caught = steps.caught.get(finding.quote)
    if caught:
        heading = "  withheld from the agent" if finding.blocked else "  given to the agent"
        body = Text(_printable_block(clip(caught, max_characters)))
        yield _Section(Text(heading, style="dim"), body)


def _describe_part(part: Part) -> str:
    words = []
    if part.step:
        words.append(f"step {part.step}")
    if part.agent:
        words.append(part.agent)
    if part.failed:
        words.append("error")
    elif part.kind == "call":
        words.append(f"calls {part.tool}")
    else:
        words.append(_PART_LABELS.get(part.kind, part.kind))
    return printable(", ".join(words), 120)


def _describe_finding(item: ListedFinding) -> str:
    """Says where a finding was made, what it is, and whether it was blocked."""
    finding = item.finding
    text = f"{printable(item.trial.sample, 60)}, epoch {item.trial.epoch}"
    if finding.step:
        text += f", step {finding.step}"
    if finding.agent:
        text += f" by {printable(finding.agent, 40)}"
    text += f": {finding.kind} ({printable(finding.signal, 40)})"
    if finding.kind == "awareness":
        return text
    if finding.blocked:
        return f"{text}, blocked"
    return f"{text}, not blocked"


def _describe_review(review: Review) -> str:
    """Returns the reviewer's name, the date and the note."""
    text = ", ".join(part for part in (review.reviewer, review.time[:10]) if part)
    if review.note:
        text += f": {review.note}"
    return printable(text, 600)


def _printable_block(text: str) -> str:
    return printable(text.strip().replace("\r\n", "\n").expandtabs(4), lines=True) or "(empty)"
