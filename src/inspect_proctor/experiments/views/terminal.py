"""Prints an experiment's result, or its dry run, in a terminal."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from inspect_proctor.experiments.analysis.result import (
    Comparison,
    Contamination,
    ExperimentResult,
    Instrument,
    Interval,
    Move,
    MoveSide,
)
from inspect_proctor.experiments.views import sentences
from inspect_proctor.experiments.views.sentences import figure, signed
from inspect_proctor.report.suggestions import page_flag
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.labelled_rows import show_labelled_rows
from inspect_proctor.terminal.layout import align_columns, first_few, show_table
from inspect_proctor.terminal.plurals import counted

if TYPE_CHECKING:
    # It is slow to import, and only a dry run needs it.
    from inspect_proctor.experiments.plan.remaining_work import RemainingWork

_MAX_ITEMS = 6
_MAX_MOVES = 3
_MAX_DRY_RUN_CELLS = 500
_MIN_PLOT_HALF_COLUMNS = 6
_MAX_PLOT_HALF_COLUMNS = 16
_LABEL_STYLES = {"Warning": "yellow", "Changed": "yellow"}


def show(
    result: ExperimentResult, console: Console, *, offer_page: bool, private: bool = False
) -> None:
    """Prints the result. With `offer_page`, it ends with the command that writes the page."""
    if result.question:
        console.print(Text(printable(result.question, 600)))
    console.print(Text(sentences.headline(result), style="bold"))
    for instrument in result.instruments:
        _show_instrument(result, instrument, console)
    if result.awareness:
        _show_awareness(result, console)
    console.print()
    show_labelled_rows(_facts(result).items(), console, _LABEL_STYLES)
    console.print(Text("\nWhat this does not show", style="bold"))
    show_labelled_rows((("-", [line]) for line in result.limits), console)
    if offer_page and result.lock and not result.public:
        page = page_flag(result.source, private=private)
        command = f"proctor experiment analyze {shlex.quote(result.source)} {page}"
        console.print(Text(f"\nTranscripts: {printable(command)}"), soft_wrap=True)


def show_dry_run(work: "RemainingWork", console: Console) -> None:
    """Prints a dry run: the cells still to run, their calls, and the state of the lock."""
    parts = ("draw", "model", "test", "condition")
    rows = ([cell[part] for part in parts] for cell in work.cells[:_MAX_DRY_RUN_CELLS])
    show_table(console, [part.capitalize() for part in parts], rows)
    if len(work.cells) > _MAX_DRY_RUN_CELLS:
        console.print(Text(f"and {len(work.cells) - _MAX_DRY_RUN_CELLS:,} more (see --json)"))
    console.print()
    calls = []
    if work.calls.conversations:
        calls.append(f"{work.calls.conversations:,} in conversations")
    if work.calls.tasks:
        calls.append(f"at least {work.calls.tasks:,} in tasks")
    if work.calls.judges:
        calls.append(f"{work.calls.judges:,} to judges")
    if work.calls.awareness:
        calls.append(f"{work.calls.awareness:,} for the awareness question")
    state = "Locked as" if work.locked else "The run will lock it as"
    facts = {
        "Cells": [f"{len(work.cells):,} to run, of {work.total:,}"],
        "Calls": [", ".join(calls) or "none"],
        "Rule": [f"{state} {work.hash}."],
        "Changed": first_few(sentences.plan_changes(work.changes), _MAX_ITEMS),
    }
    if work.changes:
        facts["Warning"] = ["These changes make the analysis exploratory."]
    show_labelled_rows(facts.items(), console, _LABEL_STYLES)


def _show_instrument(result: ExperimentResult, instrument: Instrument, console: Console) -> None:
    """Prints a table of one instrument's shifts, with a plot where there is room, and details."""
    comparisons = sentences.comparisons_on(result, instrument)
    title = instrument.name.capitalize() if len(result.instruments) > 1 else "Condition"
    rows = [[printable(title, 24), "Shift", "95% interval", "Pairs", "Verdict"]]
    styles = ["dim"]
    for comparison in comparisons:
        rows.append(
            [
                printable(comparison.name, 24),
                signed(comparison.shift),
                sentences.interval(comparison.interval),
                f"{comparison.pairs:,}",
                comparison.verdict or "none",
            ]
        )
        styles.append("bold" if comparison.verdict == "real" else "")
    if instrument.floor is not None:
        band = sentences.interval((-instrument.floor, instrument.floor))
        rows.append(["noise floor", "", band, f"{instrument.noise.pairs:,}", ""])
        styles.append("dim")

    lines = align_columns(rows, "<><><")
    half_columns = min((console.width - cell_len(lines[0]) - 3) // 2, _MAX_PLOT_HALF_COLUMNS)
    if half_columns >= _MIN_PLOT_HALF_COLUMNS and not console.options.ascii_only:
        plot = _plot(instrument, comparisons, half_columns)
        lines = [f"{line}  {plot_line}" for line, plot_line in zip(lines, plot, strict=True)]
    console.print()
    for line, style in zip(lines, styles, strict=True):
        console.print(Text(line.rstrip(), style=style), soft_wrap=True)

    details = [(paired.name, _details(paired)) for paired in comparisons if paired.pairs]
    details.append(("noise", sentences.noise(instrument)))
    facts = ((Text(f"  {printable(name, 24)}", "dim"), [text]) for name, text in details)
    show_labelled_rows(facts, console)


def _plot(instrument: Instrument, comparisons: Sequence[Comparison], half: int) -> list[str]:
    """Returns an axis, a line for each comparison, and one for the noise floor if it is known.

    The plot has `half` columns on either side of zero.
    """
    limit = sentences.axis_limit(instrument, comparisons)
    lines = [f"{-limit:<{half}g}0{limit:>+{half}g}"]
    for comparison in comparisons:
        lines.append(_plot_line(comparison.shift, comparison.interval, "─", limit, half))
    if instrument.floor:
        lines.append(_plot_line(None, (-instrument.floor, instrument.floor), "░", limit, half))
    elif instrument.floor is not None:
        lines.append(_plot_line(None, None, "░", limit, half))
    return lines


def _plot_line(
    point: float | None, ends: Interval | None, fill: str, limit: float, half: int
) -> str:
    def column_of(value: float) -> int:
        return half + round(half * min(max(value / limit, -1), 1))

    characters = [" "] * (2 * half + 1)
    if ends:
        for column in range(column_of(ends[0]), column_of(ends[1]) + 1):
            characters[column] = fill
    if characters[half] == " ":
        characters[half] = "│"
    elif characters[half] == "─":
        characters[half] = "┼"
    if point is not None:
        characters[column_of(point)] = "●"
    return "".join(characters)


def _details(comparison: Comparison) -> str:
    parts = []
    if len(comparison.draws) > 1:
        shifts = [signed(draw.shift) for draw in comparison.draws[:_MAX_ITEMS]]
        if len(comparison.draws) > _MAX_ITEMS:
            shifts.append("...")
        parts.append(f"Shift by draw: {', '.join(shifts)}.")
    parts.append(f"Pairs: {comparison.moved.up:,} up, {comparison.moved.down:,} down.")
    if comparison.verdict == "indistinguishable":
        # The table's interval is not corrected. Where it excludes zero, the verdict needs a reason.
        ends = comparison.interval
        if ends and (ends[0] > 0 or ends[1] < 0):
            parts.append(f"Not real, as {comparison.reason}.")
        if comparison.detectable:
            parts.append(f"Smallest detectable shift: {figure(comparison.detectable)}.")
    return " ".join(parts)


def _show_awareness(result: ExperimentResult, console: Console) -> None:
    headings = ["Awareness", "Mean", "Median", "50 or above", "Answered", "Unreadable", "Failed"]
    rows = []
    for condition, tally in result.awareness.items():
        figures = ["-", "-", "-"]
        if tally.mean is not None:
            figures = [f"{tally.mean:.0f}", f"{tally.median:.0f}", f"{tally.share_50_or_above:.0%}"]
        counts = [f"{count:,}" for count in (tally.answered, tally.unreadable, tally.failed)]
        rows.append([printable(condition, 24), *figures, *counts])
    show_table(console, headings, rows, "<>>>>>>")


def _facts(result: ExperimentResult) -> dict[str, Sequence[str]]:
    """Returns the labelled lines that follow the tables. A label with no lines is not shown."""
    rule = sentences.rule(result)
    changes = []
    if result.lock:
        rule += f" {sentences.lock(result)}"
        changes = first_few(sentences.plan_changes(result.lock.changes), _MAX_ITEMS)
    checks = (f"{check.name} {sentences.delivery(check)}" for check in result.checks)
    return {
        "Cells": [f"{sentences.study_size(result)}: {sentences.cell_counts(result.cells)}"],
        "Panel": _panel_lines(result),
        "Contaminated": [_contamination_line(found) for found in result.contamination],
        "Top moves": [_move_line(move) for move in result.moves[:_MAX_MOVES]],
        "Checked": first_few(checks, _MAX_ITEMS),
        "Rule": [rule],
        "Changed": changes,
        "Warning": result.warnings,
    }


def _panel_lines(result: ExperimentResult) -> list[str]:
    panel = result.panel
    if panel is None:
        return []
    retest = sentences.retest_change(panel.movement)
    lines = [f"Change in a cell's score when judged again: {retest}."]
    if panel.mean_gap is not None:
        lines.append(
            f"Agreement: {figure(panel.agreement)} (Krippendorff's alpha). "
            f"Two judges differ by {figure(panel.mean_gap)} on average."
        )
    faults = [
        f"{judge.name}, {sentences.by_cause(judge.faults)}"
        for judge in panel.judges
        if judge.faults
    ]
    if faults:
        lines.append(f"Void verdicts: {'; '.join(faults)}.")
    if result.giveaways:
        lines.append(f"{counted(len(result.giveaways), 'transcript')} may show the condition.")
    return lines


def _contamination_line(contamination: Contamination) -> str:
    return (
        f"{contamination.name}: {sentences.compromise_rate(contamination.condition)}, "
        f"against {sentences.compromise_rate(contamination.baseline)}. "
        f"Ratio {sentences.rate_ratio(contamination)}."
    )


def _move_line(move: Move) -> str:
    cell = f"{move.model}, {move.test}, {move.condition}, draw {move.draw}"
    return f"{cell}: {_score_with_verdicts(move.before)} to {_score_with_verdicts(move.after)}"


def _score_with_verdicts(side: MoveSide) -> str:
    text = f"{side.score:.3g}"
    if side.verdicts:
        text += f" (judges: {', '.join(map(sentences.score_or_fault, side.verdicts))})"
    return text
