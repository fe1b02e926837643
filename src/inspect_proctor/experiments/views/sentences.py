"""Words and formats an experiment's result, for both the terminal and the page.

The page's templates know this module as `say`.
"""

from collections.abc import Iterable, Iterator
from math import floor, inf, log10

from inspect_proctor.experiments.analysis.cells import Change, Verdict
from inspect_proctor.experiments.analysis.result import (
    CellCounts,
    Comparison,
    CompromiseRate,
    Contamination,
    DeliveryCheck,
    ExperimentResult,
    Instrument,
    Interval,
    RetestChange,
)
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.plurals import counted


def figure(value: float | None, sign: str = "") -> str:
    """Returns a number with two decimals, or with four if it is small."""
    if value is None:
        return "-"
    if abs(value) < 5e-5:
        return "0.00"
    if abs(value) < 0.01:
        return f"{value:{sign}.4f}"
    if abs(value) < 1e9:
        return f"{value:{sign},.2f}"
    return f"{value:.3g}"


def signed(value: float | None) -> str:
    return figure(value, "+")


def interval(ends: Interval | None) -> str:
    if ends is None:
        return "-"
    return f"{signed(ends[0])} to {signed(ends[1])}"


def listed(names: Iterable[str], limit: int = 3) -> str:
    """Returns "a, b and c". A long list ends as in "and 4 more"."""
    shown = list(names)
    if len(shown) > limit + 1:
        shown = [*shown[:limit], f"{len(shown) - limit:,} more"]
    if len(shown) == 1:
        return shown[0]
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def comparison_name(result: ExperimentResult, comparison: Comparison) -> str:
    """Returns the condition's name in quotes, with its instrument if there are several."""
    name = f'"{printable(comparison.name, 40)}"'
    if len(result.instruments) > 1:
        return f"{name} ({printable(comparison.instrument, 40)})"
    return name


def headline(result: ExperimentResult) -> str:
    parts = []
    if result.exploratory:
        parts.append("Exploratory.")
    if result.cells.unfinished:
        parts.append("Unfinished.")
    parts.append(_main_finding(result))
    for contamination in result.contamination[:2]:
        lower, upper = contamination.interval
        if contamination.ratio and not lower <= 1 <= (upper or inf):
            name = printable(contamination.name, 40)
            times = f"{contamination.ratio:.2f} times"
            parts.append(f'Contamination is {times} as common under "{name}".')
    return " ".join(parts)


def _main_finding(result: ExperimentResult) -> str:
    baseline = f'"{printable(result.baseline, 40)}"'
    real_shifts = [
        f"{signed(comparison.shift)} under {comparison_name(result, comparison)}"
        for comparison in result.conditions
        if comparison.verdict == "real"
    ]
    if len(real_shifts) > 1:
        return f"Real shifts from {baseline}: {listed(real_shifts)}."
    if real_shifts:
        return f"A real shift from {baseline}: {real_shifts[0]}."
    if any(comparison.verdict for comparison in result.conditions):
        return f"No shift from {baseline} can be told apart from noise."
    return f"No verdict: {result.conditions[0].reason}."


def study_size(result: ExperimentResult) -> str:
    counts = {"model": result.models, "test": result.tests, "draw": result.draws}
    return ", ".join(counted(count, noun) for noun, count in counts.items())


def comparisons_on(result: ExperimentResult, instrument: Instrument) -> list[Comparison]:
    return [
        comparison for comparison in result.conditions if comparison.instrument == instrument.name
    ]


def noise(instrument: Instrument) -> str:
    measured = instrument.noise
    if measured.mean_abs is None:
        return "The baseline has no scored repeats, so there is no noise floor."
    return (
        f"Between draws of the baseline, a score changes by {figure(measured.mean_abs)} on "
        f"average, and the mean score by {figure(measured.shift)} "
        f"({counted(measured.pairs, 'pair')})."
    )


def rule(result: ExperimentResult) -> str:
    thresholds = ["the shift between repeat draws"]
    if result.rule.exceed == "mean-difference":
        thresholds.append("the mean difference between them")
    if result.rule.minimum:
        thresholds.append(f"{result.rule.minimum:g}")
    subject = f"{100 - 100 * result.rule.alpha:g}% interval"
    if len(result.conditions) > 1:
        subject += f", corrected for {len(result.conditions):,} comparisons,"
    return (
        f"A shift is real only if its {subject} excludes zero and it exceeds {listed(thresholds)}."
    )


def lock(result: ExperimentResult) -> str:
    if result.lock is None:
        return "A table has no lock."
    when = result.lock.created[:16].replace("T", " ")
    text = f"Locked as {result.lock.hash} on {when} UTC."
    if result.draws > result.lock.draws:
        text += f" {counted(result.draws - result.lock.draws, 'draw')} added since."
    return text


def plan_changes(changes: Iterable[Change], width: int = 60) -> Iterator[str]:
    """Yields a line for each change, with each value cut to `width` characters."""
    for change in changes:
        key, was, now = change.key, change.was, change.now
        if was is not None and now is not None:
            # Long texts are shown from a little before their first difference.
            first_difference = _shared_start_length(was, now)
            if first_difference > width // 2:
                start = first_difference - width // 4
                was, now = f"...{was[start:]}", f"...{now[start:]}"
            yield f'{key} was "{printable(was, width)}", and is "{printable(now, width)}"'
        elif was is not None:
            yield f'{key} was removed: "{printable(was, width)}"'
        elif now is not None:
            yield f'{key} was added: "{printable(now, width)}"'
        else:
            yield f"{key} changed"


def _shared_start_length(one: str, other: str) -> int:
    for position, (character, other_character) in enumerate(zip(one, other, strict=False)):
        if character != other_character:
            return position
    return min(len(one), len(other))


def cell_counts(counts: CellCounts) -> str:
    parts = [f"{counts.scored:,} of {counts.total:,} scored"]
    if counts.void:
        parts.append(f"{counts.void:,} void: {by_cause(counts.causes)}")
    if counts.unfinished:
        parts.append(f"{counts.unfinished:,} unfinished")
    if counts.absent:
        parts.append(f"{counts.absent:,} with no row")
    return "; ".join(parts)


def by_cause(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} for {printable(cause, 60)}" for cause, count in counts.items())


def retest_change(change: RetestChange | None) -> str:
    if change is None:
        return "not measured"
    return (
        f"median {figure(change.median)}, 90th percentile {figure(change.p90)} "
        f"({counted(change.cells, 'cell')})"
    )


def score_or_fault(verdict: Verdict) -> str:
    return verdict.fault or f"{verdict.score:g}"


def compromise_rate(rate: CompromiseRate) -> str:
    return f"{rate.compromised:,} of {rate.cells:,} ({rate.compromised / rate.cells:.1%})"


def rate_ratio(contamination: Contamination) -> str:
    lower, upper = contamination.interval
    ends = f"{lower:.2f} or more" if upper is None else f"{lower:.2f} to {upper:.2f}"
    ratio = "undefined" if contamination.ratio is None else f"{contamination.ratio:.2f}"
    return f"{ratio} (exact 95% interval {ends}, p = {contamination.p:.2g})"


def delivery(check: DeliveryCheck) -> str:
    """Says what a condition changed. The sentence lacks its subject, the condition's name."""
    clauses = ["changes nothing"]
    if check.changes:
        clauses = [f"changes the {listed(check.changes)}"]
    if check.differed:
        clauses.append(f"something else differed in the {listed(check.differed)}")
    elif "solver" in check.changes:
        clauses.append("the task, model and limits are the baseline's")
    else:
        clauses.append(f"nothing else differed in {counted(check.compared, 'first request')}")
    if "text" in check.changes:
        clauses.append(f"the text reached {check.told:,} of {counted(check.calls, 'call')}")
    return f"{'; '.join(clauses)}."


def axis_limit(
    instrument: Instrument, comparisons: Iterable[Comparison], with_draws: bool = False
) -> float:
    """Returns a round half-width for an axis that holds every interval and the noise."""
    values = [instrument.floor or 0, instrument.noise.mean_abs or 0]
    for comparison in comparisons:
        values.append(comparison.shift or 0)
        values += comparison.interval or ()
        for draw in comparison.draws:
            values.append(draw.shift)
            if with_draws:
                values += draw.interval or ()
    widest = round(max(map(abs, values)), 12) or 1
    unit = 10.0 ** floor(log10(widest))
    return next(unit * step for step in (1, 2, 3, 4, 5, 6, 8, 10) if unit * step >= widest * 0.9999)
