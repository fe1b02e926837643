"""Counts a run's trials by when they ended, for the page's bar chart of failures over time."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from math import ceil

from inspect_proctor.report.sentences import State, state_of
from inspect_proctor.results.stored.records import sortable_time
from inspect_proctor.results.summary import Summary, TrialResult

_MIN_BARS = 12
_MAX_BARS = 60
_TRIALS_PER_BAR = 6
_AXIS_DIVISIONS = 4
_MIN_TRIALS_WITHOUT_TIMES = 24

_Point = tuple[float, State]
"""This is a try's place on the axis, and how it ended."""


@dataclass(frozen=True)
class TimeChart:
    """Holds the chart's bars, each of which counts the trials in each state."""

    bars: list[Counter[State]]
    labels: list[str]
    """These name the start of each bar, and then the end of the last."""
    is_timed: bool
    """This is False where the log has no times, and the trials are taken in their order."""

    @property
    def tallest(self) -> int:
        """Returns the number of trials in the tallest bar."""
        return max(bar.total() for bar in self.bars)

    @property
    def ticks(self) -> list[int]:
        """Returns the indexes of the labels that the axis shows."""
        divisions = range(_AXIS_DIVISIONS + 1)
        return sorted({round(tick * len(self.bars) / _AXIS_DIVISIONS) for tick in divisions})


def time_chart(summary: Summary) -> TimeChart | None:
    """Returns the chart, or None where there are too few trials to show a pattern."""
    trials = [trial for trial in summary.trials if trial.tries]
    if len(trials) < 2:
        return None
    points = _timed_points(trials, summary)
    if points:
        first, last = min(points)[0], max(points)[0]
        bars, edges = _fill_bars(points, first, last)
        return TimeChart(bars, [_format_time(edge, last - first) for edge in edges], is_timed=True)
    if len(trials) < _MIN_TRIALS_WITHOUT_TIMES:
        return None
    points = [(index, state_of(trial, summary.score)) for index, trial in enumerate(trials)]
    bars, edges = _fill_bars(points, 0, len(trials))
    return TimeChart(bars, [f"{edge:,.0f}" for edge in edges], is_timed=False)


def _timed_points(trials: list[TrialResult], summary: Summary) -> list[_Point]:
    """Returns when each try ended, or nothing unless most have times and those differ."""
    endings: list[tuple[str | None, State]] = []
    for trial in trials:
        endings.append((trial.ended or trial.started, state_of(trial, summary.score)))
        # A try that was repeated failed at its own time, which is what the chart is there to show.
        endings += [
            (earlier.ended, "unscored") for earlier in trial.earlier if earlier.score is None
        ]
    points = []
    for time, state in endings:
        valid_time = sortable_time(time)
        if valid_time:
            points.append((datetime.fromisoformat(valid_time).timestamp(), state))
    if len(points) * 2 <= len(endings) or len({seconds for seconds, _ in points}) < 2:
        return []
    return points


def _fill_bars(
    points: list[_Point], first: float, last: float
) -> tuple[list[Counter[State]], list[float]]:
    """Divides the axis evenly, and returns the bars and the places of their edges."""
    count = min(_MAX_BARS, len(points), max(ceil(len(points) / _TRIALS_PER_BAR), _MIN_BARS))
    bars: list[Counter[State]] = [Counter() for _ in range(count)]
    for position, state in points:
        index = int((position - first) / (last - first) * count)
        bars[min(index, count - 1)][state] += 1
    edges = [first + (last - first) * index / count for index in range(count + 1)]
    return bars, edges


def _format_time(timestamp: float, span_seconds: float) -> str:
    """Formats a time with as much precision as an axis of this span needs."""
    time = datetime.fromtimestamp(timestamp, UTC)
    if span_seconds < 8:
        return f"{time:%H:%M:%S}.{time.microsecond // 10_000:02}"
    if span_seconds < 1200:
        return f"{time:%H:%M:%S}"
    if span_seconds < 80_000:
        return f"{time:%H:%M}"
    return f"{time:%d %b %H:%M}"
