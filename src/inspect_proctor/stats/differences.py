"""Tests the difference of two means, second minus first. Its interval and p never disagree."""

from math import hypot, inf, sqrt
from typing import Literal, NamedTuple

import numpy as np

from inspect_proctor.stats.intervals import (
    Interval,
    Labels,
    Spread,
    Values,
    mean_interval,
    numbered,
    quantile,
    spread,
)
from inspect_proctor.stats.power import detectable
from inspect_proctor.stats.rates import fisher, sign_test

Test = Literal["McNemar", "paired t", "clustered t", "Fisher", "Welch"]


class Difference(NamedTuple):
    value: float
    interval: Interval
    p: float
    detectable: float | None
    """The smallest true difference that the test finds 80% of the time. None if it finds none."""
    test: Test


def paired(
    differences: Values, width: float = 1, clusters: Labels | None = None, level: float = 0.95
) -> Difference:
    """Tests the mean of paired differences, of scores whose range is `width` wide."""
    shares = np.round(np.asarray(differences, dtype=float) / width, 12)
    count, alpha = len(shares), 1 - level
    if clusters is not None and len(set(clusters)) == count:
        clusters = None
    found = spread(shares, clusters)
    units = shares if clusters is None else np.round(np.bincount(numbered(clusters), shares), 12)
    up, down = int(np.sum(units > 0)), int(np.sum(units < 0))
    tied = float(np.unique(units, return_counts=True)[1].max()) / len(units)
    test: Test
    if clusters is None and np.all(np.isin(shares, (-1, 0, 1))):
        test, p, ends = "McNemar", sign_test(up, down), _tango(up, down, count, level)
        test_interval = ends
        # An exact test moves in steps of one pair, which costs it some power.
        smallest = detectable(sqrt(max(up + down, 1)) / count, alpha=alpha)
        smallest = min(smallest, detectable(found.error, alpha=alpha)) + 1 / count
    else:
        test = "paired t" if clusters is None else "clustered t"
        # No shuffle of the signs could give less.
        p = min(max(found.p(), 2.0 ** (1 - up - down)), 1)
        test_interval = found.interval(level)
        # Where most differences are the same, a few large ones may have gone unseen.
        margin = hypot(test_interval[1] - found.mean, 3 * max(tied - 1 / len(units), 0) / count)
        ends = found.mean - margin, found.mean + margin
        smallest = detectable(found.error, found.freedom, alpha=alpha) if found.freedom else inf
    # However little the pairs vary, enough of them have to move.
    step = float(np.abs(shares[shares != 0]).mean()) if shares.any() else 1
    smallest = max(
        smallest, detectable(1, alpha=alpha) ** 2 * step * float(np.mean(units == 0)) / count
    )
    if 2.0 ** (1 - len(units)) >= alpha:
        smallest = inf
    lower, upper = _agreeing(found.mean, ends, test_interval, p < alpha)
    return Difference(
        float(np.mean(differences)),
        (width * max(lower, -1), width * min(upper, 1)),
        p,
        width * smallest if smallest <= 1 else None,
        test,
    )


def independent(
    first: Values,
    second: Values,
    low: float = 0,
    high: float = 1,
    clusters: tuple[Labels, Labels] | tuple[None, None] = (None, None),
    level: float = 0.95,
) -> Difference:
    """Compares two groups of different samples, with Newcombe's interval from the groups' own."""
    a, b = spread(first, clusters[0]), spread(second, clusters[1])
    a_low, a_high = mean_interval(first, low, high, clusters[0], level)
    b_low, b_high = mean_interval(second, low, high, clusters[1], level)
    value, alpha = b.mean - a.mean, 1 - level
    below, above = hypot(b.mean - b_low, a_high - a.mean), hypot(b_high - b.mean, a.mean - a_low)
    ends = test_interval = value - below, value + above
    test: Test = "Welch"
    if clusters[0] is None and np.all(np.isin(np.concatenate([first, second]), (low, high))):
        passed = [int(np.sum(np.equal(group, high))) for group in (first, second)]
        test, p = "Fisher", fisher(passed[0], len(first), passed[1], len(second))
    elif not (a.freedom and b.freedom and value):
        p = 1
    elif error := hypot(a.error, b.error):
        freedom = error**4 / (a.error**4 / a.freedom + b.error**4 / b.freedom)
        welch = Spread(value, error, freedom)
        p, test_interval = welch.p(), welch.interval(level)
    else:  # Neither group varies, and they do not meet.
        p = fisher(0, int(a.freedom) + 1, int(b.freedom) + 1, int(b.freedom) + 1)
    smallest = detectable((below + above) / 2 / quantile(1 - alpha / 2), alpha=alpha)
    lower, upper = _agreeing(value, ends, test_interval, p < alpha)
    if lower <= 0 <= upper:
        p = max(p, alpha)
    width = high - low
    interval = max(lower, -width), min(upper, width)
    return Difference(value, interval, p, smallest if smallest <= width else None, test)


def _agreeing(
    value: float, ends: Interval, test_interval: Interval, is_significant: bool
) -> Interval:
    """Returns `ends`, moved so that they hold zero exactly when the test is not significant."""
    lower, upper = ends
    if not is_significant:
        return min(lower, 0), max(upper, 0)
    if lower <= 0 <= upper:
        return (test_interval[0], upper) if value > 0 else (lower, test_interval[1])
    return ends


def _tango(up: int, down: int, count: int, level: float) -> Interval:
    """Returns Tango's score interval for a difference of paired shares."""
    z = quantile((1 + level) / 2)

    def is_likely(difference: float) -> bool:
        linear = (2 * count - up + down) * difference - up - down
        constant = -down * difference * (1 - difference)
        falls = (sqrt(max(linear**2 - 8 * count * constant, 0)) - linear) / (4 * count)
        variance = count * (2 * falls + difference * (1 - difference))
        return (up - down - count * difference) ** 2 <= z**2 * variance

    def end(outside: float) -> float:
        inside = (up - down) / count
        for _ in range(50):
            middle = (inside + outside) / 2
            if is_likely(middle):
                inside = middle
            else:
                outside = middle
        return inside

    return end(-1), end(1)
