"""A comparison of two runs, for a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from inspect_proctor.report.sentences import NO_MODEL
from inspect_proctor.results.comparison import Comparison, Contamination, Setting, Side
from inspect_proctor.terminal.columns import show_facts
from inspect_proctor.terminal.escape import counted, printable
from inspect_proctor.terminal.layout import first_few

_MOST = 4
"""Samples named on one line. The JSON has them all."""
_MOST_LINES = 10


def show(result: Comparison, console: Console) -> None:
    console.print(Text(verdict(result), style="bold"), soft_wrap=not console.is_terminal)
    console.print()
    rows = ((heading, first_few(lines, _MOST_LINES)) for heading, lines in _rows(result))
    show_facts(rows, console, {"Confounds": "yellow", "Note": "yellow"})


def verdict(result: Comparison) -> str:
    low, high = result.interval
    figures = (
        f"95% interval {low:+.3f} to {high:+.3f}, {_p(result.p)}, {counted(result.pairs, 'pair')}"
    )
    if result.p >= 0.05:
        return f"A and B cannot be told apart: B less A is {result.difference:+.3f} ({figures})."
    way = "higher" if result.difference > 0 else "lower"
    doubt = ", but their set-ups differ too" if result.confounds else ""
    return f"B scored {abs(result.difference):.3f} {way} than A ({figures}){doubt}."


def _rows(result: Comparison) -> Iterator[tuple[str, list[str]]]:
    yield "A", [_side(result.a)]
    yield "B", [_side(result.b)]
    if result.raw_difference is not None and abs(result.raw_difference - result.difference) > 1e-9:
        yield "Raw", [f"{result.raw_difference:+.3f} as graded, before compromised trials fail"]
    moved = result.moved
    yield (
        "Moved",
        [
            f"{len(moved.up):,} up, {len(moved.down):,} down, {moved.same:,} the same",
            *(
                f"{way}: {_some(ids)}"
                for way, ids in (("up", moved.up), ("down", moved.down))
                if ids
            ),
        ],
    )
    alone = (("A", result.unmatched.a), ("B", result.unmatched.b))
    lines = [f"{len(ids):,} scored only in {name}: {_some(ids)}" for name, ids in alone if ids]
    if neither := result.unmatched.neither:
        lines.append(f"{len(neither):,} scored in neither: {_some(neither)}")
    yield "Unmatched", lines or ["none"]
    clustered = f', by "{result.cluster}"' if result.test == "clustered t" else ""
    power = (
        "too few pairs to detect any difference"
        if result.detectable is None
        else f"the smallest detectable difference is {result.detectable:.3f} (80% power)"
    )
    needed = result.pairs_needed or 0
    more = [f"three points would take about {needed:,} pairs"] if needed > result.pairs else []
    yield "Test", [f"{result.test}{clustered}"]
    yield "Power", [power, *more]
    if result.contamination:
        yield "Contamination", list(_contamination(result.contamination))
    yield "Agents", list(map(_setting, result.agents))
    yield "Confounds", [f"{each.kind}: {_setting(each)}" for each in result.confounds]
    yield "Note", result.notes


def _side(side: Side) -> str:
    model = "the solver" if side.model == NO_MODEL else side.model
    what = "" if side.model == side.task else f" ({model} on {side.task})"
    unscored = f"; {side.unscored:,} of {counted(side.trials, 'trial')} unscored"
    return f"{side.score:.3f} on the pairs, {side.path}{what}{unscored * bool(side.unscored)}"


def _contamination(found: Contamination) -> Iterator[str]:
    a, b = found.a, found.b
    yield (
        f"{a.compromised:,} of {counted(a.samples, 'sample')} in A, "
        f"{b.compromised:,} of {b.samples:,} in B"
    )
    if a.compromised or b.compromised:
        low, high = found.interval
        ratio = "A has none" if found.ratio is None else f"B's rate is {found.ratio:.1f} times A's"
        ends = f"{low:.2f} or more" if high is None else f"{low:.2f} to {high:.2f}"
        yield f"{ratio} (exact 95% interval of the ratio {ends}, Fisher's {_p(found.p)})"


def _setting(setting: Setting) -> str:
    if setting.a is None:
        return f"{setting.name}: not the same"
    a, b = ("none" if each == NO_MODEL else printable(each, 80) for each in (setting.a, setting.b))
    return f"{setting.name}: {a} in A, {b} in B"


def _some(samples: Sequence[object]) -> str:
    names = ", ".join(printable(sample, 30) for sample in samples[:_MOST])
    return f"{names}, ..." if len(samples) > _MOST else names


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
