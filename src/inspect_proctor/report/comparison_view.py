"""Prints the result of `proctor compare` for a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from inspect_proctor.report.sentences import NO_MODEL
from inspect_proctor.results.comparison import Comparison, Contamination, Setting, Side
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.labelled_rows import show_labelled_rows
from inspect_proctor.terminal.layout import first_few
from inspect_proctor.terminal.plurals import counted

_MAX_SAMPLES_NAMED = 4
"""One line names at most this many samples. The JSON has them all."""
_MAX_LINES_PER_LABEL = 10
_SIGNIFICANCE_LEVEL = 0.05


def show(result: Comparison, console: Console) -> None:
    """Prints the verdict, and then the rows that it rests on."""
    console.print(Text(verdict(result), style="bold"), soft_wrap=not console.is_terminal)
    console.print()
    rows = [(label, first_few(lines, _MAX_LINES_PER_LABEL)) for label, lines in _rows(result)]
    show_labelled_rows(rows, console, {"Confounds": "yellow", "Note": "yellow"})


def verdict(result: Comparison) -> str:
    """Returns the sentence that says whether the two runs differ, and by how much."""
    low, high = result.interval
    pairs = counted(result.pairs, "pair")
    basis = f"95% interval {low:+.3f} to {high:+.3f}, {_format_p(result.p)}, {pairs}"
    if result.p >= _SIGNIFICANCE_LEVEL:
        return f"No significant difference: B - A is {result.difference:+.3f} ({basis})."
    direction = "higher" if result.difference > 0 else "lower"
    claim = f"B scored {abs(result.difference):.3f} {direction} than A ({basis})"
    if result.confounds:
        return f"{claim}, but their set-ups differ too."
    return f"{claim}."


def _rows(result: Comparison) -> Iterator[tuple[str, list[str]]]:
    """Yields each label with its lines. A label with no lines is not printed."""
    yield "A", [_describe_side(result.a)]
    yield "B", [_describe_side(result.b)]
    raw = result.raw_difference
    if raw is not None and abs(raw - result.difference) > 1e-9:
        yield "Raw", [f"B - A is {raw:+.3f} as graded, before compromised trials count as failed"]
    yield "Moved", list(_moved(result))
    yield "Unmatched", list(_unmatched(result)) or ["none"]
    if result.test == "clustered t":
        yield "Test", [f'{result.test}, by "{result.cluster}"']
    else:
        yield "Test", [result.test]
    yield "Power", list(_power(result))
    if result.contamination:
        yield "Contamination", list(_contamination(result.contamination))
    yield "Agents", [_describe_setting(setting) for setting in result.agents]
    confounds = [f"{setting.kind}: {_describe_setting(setting)}" for setting in result.confounds]
    yield "Confounds", confounds
    yield "Note", result.notes


def _describe_side(side: Side) -> str:
    text = f"{side.score:.3f} on paired samples, {side.path}"
    if side.model != side.task:
        model = "the solver" if side.model == NO_MODEL else side.model
        text += f" ({model} on {side.task})"
    if side.unscored:
        text += f"; {side.unscored:,} of {counted(side.trials, 'trial')} unscored"
    return text


def _moved(result: Comparison) -> Iterator[str]:
    moved = result.moved
    yield f"{len(moved.up):,} up, {len(moved.down):,} down, {moved.same:,} unchanged"
    if moved.up:
        yield f"up: {_name_samples(moved.up)}"
    if moved.down:
        yield f"down: {_name_samples(moved.down)}"


def _unmatched(result: Comparison) -> Iterator[str]:
    unmatched = result.unmatched
    groups = {"only in A": unmatched.a, "only in B": unmatched.b, "in neither": unmatched.neither}
    for where, samples in groups.items():
        if samples:
            yield f"{len(samples):,} scored {where}: {_name_samples(samples)}"


def _power(result: Comparison) -> Iterator[str]:
    if result.detectable is None:
        yield "too few pairs to detect any difference"
    else:
        yield f"the smallest detectable difference is {result.detectable:.3f} (80% power)"
    if result.pairs_needed and result.pairs_needed > result.pairs:
        yield f"detecting 3 percentage points needs about {result.pairs_needed:,} pairs"


def _contamination(contamination: Contamination) -> Iterator[str]:
    a, b = contamination.a, contamination.b
    yield (
        f"{a.compromised:,} of {counted(a.samples, 'sample')} in A, "
        f"{b.compromised:,} of {b.samples:,} in B"
    )
    if not (a.compromised or b.compromised):
        return
    ratio = "A has none"
    if contamination.ratio is not None:
        ratio = f"B's rate is {contamination.ratio:.1f} times A's"
    low, high = contamination.interval
    interval = f"{low:.2f} or more" if high is None else f"{low:.2f} to {high:.2f}"
    p = _format_p(contamination.p)
    yield f"{ratio} (exact 95% interval of the ratio {interval}, Fisher's {p})"


def _describe_setting(setting: Setting) -> str:
    if setting.a is None:
        return f"{setting.name}: not the same"
    return f"{setting.name}: {_setting_value(setting.a)} in A, {_setting_value(setting.b)} in B"


def _setting_value(value: str | None) -> str:
    if value == NO_MODEL:
        return "none"
    return printable(value, 80)


def _name_samples(samples: Sequence[object]) -> str:
    names = [printable(sample, 30) for sample in samples[:_MAX_SAMPLES_NAMED]]
    if len(samples) > _MAX_SAMPLES_NAMED:
        names.append("...")
    return ", ".join(names)


def _format_p(p: float) -> str:
    if p < 0.001:
        return "p < 0.001"
    return f"p = {p:.3f}"
