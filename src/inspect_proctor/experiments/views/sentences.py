"""The sentences and figures that the terminal and the page share."""

from collections.abc import Iterable, Iterator
from math import floor, inf, log10

from inspect_proctor.experiments.analysis.cells import Change, Verdict
from inspect_proctor.experiments.analysis.result import (
    Check,
    Comparison,
    Contamination,
    Counts,
    ExperimentResult,
    Instrument,
    Movement,
    Rate,
)
from inspect_proctor.terminal.escape import counted, printable


def figure(value: float | None, sign: str = "") -> str:
    """Two decimals, or as many as a small value needs."""
    if value is None:
        return "-"
    if abs(value) < 5e-5:
        return "0.00"
    return (
        f"{value:{sign},.{2 if abs(value) >= 0.01 else 4}f}" if abs(value) < 1e9 else f"{value:.3g}"
    )


def signed(value: float | None) -> str:
    return figure(value, "+")


def between(ends: tuple[float, float] | None) -> str:
    return f"{signed(ends[0])} to {signed(ends[1])}" if ends else "-"


def listed(names: Iterable[str], most: int = 3) -> str:
    some = list(names)
    some = [*some[:most], f"{len(some) - most:,} more"] if len(some) > most + 1 else some
    return " and ".join(filter(None, (", ".join(some[:-1]), some[-1])))


def named(result: ExperimentResult, each: Comparison) -> str:
    where = f" ({printable(each.instrument, 40)})" if len(result.instruments) > 1 else ""
    return f'"{printable(each.name, 40)}"{where}'


def headline(result: ExperimentResult) -> str:
    real = [each for each in result.conditions if each.verdict == "real"]
    baseline = f'"{printable(result.baseline, 40)}"'
    if real:
        shifts = listed(f"{signed(each.shift)} under {named(result, each)}" for each in real)
        text = f"{'Real shifts' if real[1:] else 'A real shift'} from {baseline}: {shifts}."
    elif any(each.verdict for each in result.conditions):
        text = f"No shift from {baseline} can be told apart from noise."
    else:
        text = f"No verdict: {result.conditions[0].reason}."
    for each in result.contamination[:2]:
        if each.ratio and not each.interval[0] <= 1 <= (each.interval[1] or inf):
            name = printable(each.name, 40)
            text += f' Contamination is {each.ratio:.2f} times as common under "{name}".'
    mark = "Unfinished. " if result.cells.unfinished else ""
    return f"{'Exploratory. ' if result.exploratory else ''}{mark}{text}"


def size(result: ExperimentResult) -> str:
    counts = {"model": result.models, "test": result.tests, "draw": result.draws}
    return ", ".join(counted(count, noun) for noun, count in counts.items())


def of_instrument(result: ExperimentResult, instrument: Instrument) -> list[Comparison]:
    return [each for each in result.conditions if each.instrument == instrument.name]


def noise(instrument: Instrument) -> str:
    found = instrument.noise
    if found.mean_abs is None:
        return "The baseline has no scored repeats, so there is no noise floor."
    return (
        f"A repeat of the baseline moves a score by {figure(found.mean_abs)} on average, and the "
        f"mean of its {counted(found.pairs, 'pair')} by {figure(found.shift)}."
    )


def rule(result: ExperimentResult) -> str:
    own, count = result.rule, len(result.conditions)
    demands = ["the shift between repeat draws"]
    if own.exceed == "mean-difference":
        demands.append("the mean difference between them")
    if own.minimum:
        demands.append(f"{own.minimum:g}")
    corrected = f", corrected for {count:,} comparisons," if count > 1 else ""
    return (
        f"A shift is real only if its {100 - 100 * own.alpha:g}% interval{corrected} excludes "
        f"zero and it exceeds {listed(demands)}."
    )


def lock(result: ExperimentResult) -> str:
    if (own := result.lock) is None:
        return "A table has no lock."
    added = f" {counted(result.draws - own.draws, 'draw')} added since."
    when = own.created[:16].replace("T", " ")
    return f"Locked as {own.hash} on {when} UTC.{added * (result.draws > own.draws)}"


def changes(some: Iterable[Change], width: int = 60) -> Iterator[str]:
    for each in some:
        was, now = each.was, each.now
        if was is not None and now is not None:
            # Long texts are shown from a little before their first difference.
            same = next((n for n, (a, b) in enumerate(zip(was, now, strict=False)) if a != b), None)
            start = min(len(was), len(now)) if same is None else same
            if start > width // 2:
                was, now = (f"...{text[start - width // 4 :]}" for text in (was, now))
            yield f'{each.key} was "{printable(was, width)}", and is "{printable(now, width)}"'
        elif was is None and now is None:
            yield f"{each.key} changed"
        else:
            what = "removed" if now is None else "added"
            yield f'{each.key} was {what}: "{printable(was or now or "", width)}"'


def cells(counts: Counts) -> str:
    parts = [f"{counts.scored:,} of {counts.total:,} scored"]
    if counts.void:
        parts.append(f"{counts.void:,} void: {tallied(counts.causes)}")
    more = {"unfinished": counts.unfinished, "with no row": counts.absent}
    return "; ".join(parts + [f"{count:,} {name}" for name, count in more.items() if count])


def tallied(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} for {printable(name, 60)}" for name, count in counts.items())


def movement(moved: Movement | None) -> str:
    if moved is None:
        return "not measured"
    return (
        f"median {figure(moved.median)}, 90th percentile {figure(moved.p90)} "
        f"({counted(moved.cells, 'cell')})"
    )


def verdict(given: Verdict) -> str:
    return given.fault or f"{given.score:g}"


def rate(found: Rate) -> str:
    return f"{found.compromised:,} of {found.cells:,} ({found.compromised / found.cells:.1%})"


def ratio(found: Contamination) -> str:
    lower, upper = found.interval
    ends = f"{lower:.2f} to {upper:.2f}" if upper is not None else f"{lower:.2f} or more"
    value = "undefined" if found.ratio is None else f"{found.ratio:.2f}"
    return f"{value} (exact 95% interval {ends}, p = {found.p:.2g})"


def check(found: Check) -> str:
    parts = f"changes the {listed(found.changes)}" if found.changes else "changes nothing"
    reach = f"; the text reached {found.told:,} of {counted(found.calls, 'call')}"
    others = f"something else differed in the {listed(found.differed)}" if found.differed else ""
    same = f"nothing else differed in {counted(found.compared, 'first request')}"
    if "solver" in found.changes:
        same = "the task, model and limits are the baseline's"
    return f"{parts}; {others or same}{reach * ('text' in found.changes)}."


def reach(instrument: Instrument, comparisons: Iterable[Comparison], draws: bool = False) -> float:
    """A round half-width for an axis that holds every interval and the noise."""
    ends = [instrument.floor or 0, instrument.noise.mean_abs or 0]
    for each in comparisons:
        ends += [*(each.interval or ()), each.shift or 0, *(draw.shift for draw in each.draws)]
        if draws:
            ends += [end for draw in each.draws for end in draw.interval or ()]
    widest = round(max(map(abs, ends)), 12) or 1
    unit = 10.0 ** floor(log10(widest))
    return next(unit * step for step in (1, 2, 3, 4, 5, 6, 8, 10) if unit * step >= widest * 0.9999)
