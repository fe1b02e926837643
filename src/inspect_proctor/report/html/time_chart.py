"""Counts a run's trials by when they ended, for a chart."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from math import ceil

from inspect_proctor.report.sentences import State, state_of
from inspect_proctor.results.stored.records import moment
from inspect_proctor.results.summary import Summary

_MOST = 60
_TICKS = 4
_FEWEST_UNTIMED = 24


@dataclass(frozen=True)
class Periods:
    counts: list[Counter[State]]
    names: list[str]
    """Of each period's start, and then of the last one's end."""
    timed: bool
    """False where the log has no times, and the trials are taken in their order."""

    @property
    def tallest(self) -> int:
        return max(count.total() for count in self.counts)

    @property
    def ticks(self) -> list[int]:
        return sorted({round(tick * len(self.counts) / _TICKS) for tick in range(_TICKS + 1)})


def periods(summary: Summary) -> Periods | None:
    """None where there are too few trials to show a pattern."""
    tried = [trial for trial in summary.trials if trial.tries]
    if len(tried) < 2:
        return None
    # A try that was repeated failed at its own time, which is what the chart is there to show.
    ends: list[tuple[float | None, State]] = [
        *((_seconds(t.ended or t.started), state_of(t, summary.score)) for t in tried),
        *((_seconds(e.ended), "unscored") for t in tried for e in t.earlier if e.score is None),
    ]
    points = [(time, state) for time, state in ends if time is not None]
    timed = len(points) * 2 > len(ends) and len({time for time, _ in points}) > 1
    if not timed:
        if len(tried) < _FEWEST_UNTIMED:
            return None
        points = [(float(number), state) for number, (_, state) in enumerate(ends[: len(tried)])]
    first, last = min(points)[0], max(points)[0] + (not timed)
    size = min(_MOST, len(points), max(ceil(len(points) / 6), 12))
    counts: list[Counter[State]] = [Counter() for _ in range(size)]
    for time, state in points:
        counts[min(int((time - first) / (last - first) * size), size - 1)][state] += 1
    edges = [first + (last - first) * number / size for number in range(size + 1)]
    names = [_clock(edge, last - first) if timed else f"{edge:,.0f}" for edge in edges]
    return Periods(counts, names, timed)


def _seconds(time: str | None) -> float | None:
    known = moment(time)
    return datetime.fromisoformat(known).timestamp() if known else None


def _clock(seconds: float, span: float) -> str:
    time = datetime.fromtimestamp(seconds, UTC)
    if span < 8:
        return f"{time:%H:%M:%S.%f}"[:-4]
    return time.strftime("%H:%M:%S" if span < 1200 else "%H:%M" if span < 80_000 else "%d %b %H:%M")
