"""An experiment's result, and its dry run, for a terminal."""

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from inspect_proctor.experiments.analysis.result import (
    Comparison,
    ExperimentResult,
    Instrument,
    Move,
)
from inspect_proctor.experiments.views import sentences
from inspect_proctor.experiments.views.sentences import between, figure, signed
from inspect_proctor.report.suggestions import page_flag
from inspect_proctor.terminal.columns import show_facts
from inspect_proctor.terminal.escape import counted, printable
from inspect_proctor.terminal.layout import aligned, first_few, show_table

if TYPE_CHECKING:
    from inspect_proctor.experiments.plan.remaining_work import RemainingWork

_MOST = 6
_MOST_CELLS = 500
_HALF = 16
"""Of a drawing, in characters, at the most."""
_STYLES = {"Warning": "yellow", "Changed": "yellow"}


def show(
    result: ExperimentResult, console: Console, *, offer_page: bool, private: bool = False
) -> None:
    if result.question:
        console.print(Text(printable(result.question, 600)))
    console.print(Text(sentences.headline(result), style="bold"))
    for instrument in result.instruments:
        _instrument(result, instrument, console)
    if result.awareness:
        _awareness(result, console)
    console.print()
    show_facts(_rows(result), console, _STYLES)
    console.print(Text("\nWhat this does not show", style="bold"))
    show_facts((("-", [line]) for line in result.limits), console)
    if offer_page and result.lock and not result.public:
        page = page_flag(result.source, private=private)
        command = f"proctor experiment analyze {shlex.quote(result.source)} {page}"
        console.print(Text(f"\nTranscripts: {printable(command)}"), soft_wrap=True)


def show_agenda(agenda: "RemainingWork", console: Console) -> None:
    parts = ("draw", "model", "test", "condition")
    cells = ([cell[part] for part in parts] for cell in agenda.cells[:_MOST_CELLS])
    show_table(console, [part.capitalize() for part in parts], cells)
    if (more := len(agenda.cells) - _MOST_CELLS) > 0:
        console.print(Text(f"and {more:,} more (see --json)"))
    console.print()
    calls = agenda.calls
    kinds = {
        f"{calls.conversations:,} in conversations": calls.conversations,
        f"at least {calls.tasks:,} in tasks": calls.tasks,
        f"{calls.judges:,} to judges": calls.judges,
        f"{calls.awareness:,} for the awareness question": calls.awareness,
    }
    state = "Locked as" if agenda.locked else "The run will lock it as"
    rows = {
        "Cells": [f"{len(agenda.cells):,} to run, of {agenda.total:,}"],
        "Calls": [", ".join(text for text, count in kinds.items() if count) or "none"],
        "Rule": [f"{state} {agenda.hash}."],
        "Changed": first_few(sentences.changes(agenda.changes), _MOST),
    }
    if agenda.changes:
        rows["Warning"] = ["These changes make the analysis exploratory."]
    show_facts(rows.items(), console, _STYLES)


def _instrument(result: ExperimentResult, instrument: Instrument, console: Console) -> None:
    comparisons = sentences.of_instrument(result, instrument)
    title = instrument.name.capitalize() if len(result.instruments) > 1 else "Condition"
    rows = [[printable(title, 24), "Shift", "95% interval", "Pairs", "Verdict"]]
    rows += [
        [
            printable(x.name, 24),
            signed(x.shift),
            between(x.interval),
            f"{x.pairs:,}",
            x.verdict or "none",
        ]
        for x in comparisons
    ]
    if (floor := instrument.floor) is not None:
        rows.append(
            ["noise floor", "", between((-floor, floor)), f"{instrument.noise.pairs:,}", ""]
        )
    lines = aligned(rows, "<><><")
    half = min((console.width - cell_len(lines[0]) - 3) // 2, _HALF)
    if half >= 6 and not console.options.ascii_only:
        reach = sentences.reach(instrument, comparisons)
        drawings = [f"{-reach:<{half}g}0{reach:>+{half}g}"]
        drawings += [_drawing(x.shift, x.interval, "─", reach, half) for x in comparisons]
        drawings.append(_drawing(None, (-floor, floor) if floor else None, "░", reach, half))
        lines = [f"{line}  {drawing}" for line, drawing in zip(lines, drawings, strict=False)]
    styles = ["dim", *("bold" if each.verdict == "real" else "" for each in comparisons), "dim"]
    console.print()
    for line, style in zip(lines, styles, strict=False):
        console.print(Text(line.rstrip(), style=style), soft_wrap=True)
    details = [(x.name, _detail(x)) for x in comparisons if x.pairs]
    details.append(("noise", sentences.noise(instrument)))
    show_facts(((Text(f"  {printable(x, 24)}", "dim"), [line]) for x, line in details), console)


def _drawing(
    value: float | None, ends: tuple[float, float] | None, mark: str, reach: float, half: int
) -> str:
    def place(value: float) -> int:
        return half + round(half * min(max(value / reach, -1), 1))

    marks = [" "] * (2 * half + 1)
    if ends:
        for at in range(place(ends[0]), place(ends[1]) + 1):
            marks[at] = mark
    marks[half] = {" ": "│", "─": "┼"}.get(marks[half], mark)
    if value is not None:
        marks[place(value)] = "●"
    return "".join(marks)


def _awareness(result: ExperimentResult, console: Console) -> None:
    heads = ["Awareness", "Mean", "Median", "50 or above", "Answered", "Unreadable", "Failed"]
    rows = []
    for name, each in result.awareness.items():
        figures = [f"{x:.0f}" for x in (each.mean, each.median) if x is not None]
        figures += [f"{each.share_50_or_above:.0%}"] if figures else ["-"] * 3
        counts = [f"{count:,}" for count in (each.answered, each.unreadable, each.failed)]
        rows.append([printable(name, 24), *figures, *counts])
    show_table(console, heads, rows, "<>>>>>>")


def _detail(each: Comparison) -> str:
    draws = ", ".join(signed(draw.shift) for draw in each.draws[:_MOST])
    if len(each.draws) > _MOST:
        draws += ", ..."
    parts = []
    if len(each.draws) > 1:
        parts.append(f"By draw {draws}.")
    parts.append(f"{each.moved.up:,} up, {each.moved.down:,} down.")
    if each.verdict == "indistinguishable":
        if each.interval and each.interval[0] * each.interval[1] > 0:
            parts.append(f"Not real, as {each.reason}.")
        if each.detectable:
            parts.append(f"Would see {figure(each.detectable)}.")
    return " ".join(parts)


def _rows(result: ExperimentResult) -> Iterator[tuple[str, Sequence[str]]]:
    yield "Cells", [f"{sentences.size(result)}: {sentences.cells(result.cells)}"]
    if panel := result.panel:
        lines = [f"Judged twice, a cell's score moved by: {sentences.movement(panel.movement)}."]
        if panel.mean_gap is not None:
            lines.append(
                f"Agreement {figure(panel.agreement)} (Krippendorff's alpha). "
                f"Two judges differ by {figure(panel.mean_gap)} on average."
            )
        if faults := [f"{x.name}, {sentences.tallied(x.faults)}" for x in panel.judges if x.faults]:
            lines.append(f"Void verdicts: {'; '.join(faults)}.")
        if result.giveaways:
            lines.append(f"{counted(len(result.giveaways), 'transcript')} may show the condition.")
        yield "Panel", lines
    yield (
        "Contaminated",
        [
            f"{each.name}: {sentences.rate(each.condition)}, "
            f"against {sentences.rate(each.baseline)}. "
            f"Ratio {sentences.ratio(each)}."
            for each in result.contamination
        ],
    )
    yield "Largest", [_move(move) for move in result.moves[:3]]
    yield "Checked", first_few((f"{x.name} {sentences.check(x)}" for x in result.checks), _MOST)
    yield "Rule", [f"{sentences.rule(result)} {sentences.lock(result) if result.lock else ''}"]
    yield "Changed", first_few(sentences.changes(result.lock.changes if result.lock else ()), _MOST)
    yield "Warning", result.warnings


def _move(move: Move) -> str:
    before, after = (
        f"{side.score:.3g}"
        + f" ({', '.join(map(sentences.verdict, side.verdicts))})" * bool(side.verdicts)
        for side in (move.before, move.after)
    )
    return f"{move.model}, {move.test}, {move.condition}, draw {move.draw}: {before} to {after}"
