"""Measures how far raters agree."""

from collections.abc import Iterable, Sequence
from statistics import variance


def krippendorff(units: Iterable[Sequence[float]]) -> float | None:
    """Returns Krippendorff's alpha for an interval scale, or None where nothing varies.

    1 is full agreement, and 0 that of chance. A unit holds the ratings that one thing was given.
    """
    rated = [unit for unit in units if len(unit) > 1]
    values = [value for unit in rated for value in unit]
    if len(set(values)) < 2:
        return None
    within = sum(len(unit) * variance(unit) for unit in rated) / len(values)
    return 1 - within / variance(values)
