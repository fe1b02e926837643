"""Judges the mean of paired differences that come in clusters against a floor of noise."""

from math import exp, inf, lgamma, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspect_proctor.stats.intervals import Interval, Labels, Spread, spread

POWER = 0.8
_SHARES = (np.arange(64) + 0.5) / 64


class Shift(NamedTuple):
    value: float
    interval: Interval | None
    """This is the 95% interval, or None for a single cluster."""
    corrected: Interval | None
    """This is the interval at the level that the test uses."""
    p: float | None
    stands_out: bool
    """Whether `corrected` excludes zero, and the value exceeds the floor."""
    detectable: float | None
    """The smallest true shift that would stand out 80% of the time. None if none could."""


def shift(
    differences: NDArray[np.float64],
    clusters: Labels,
    *,
    step: float,
    floor: float,
    alpha: float,
    rate: float | None = None,
) -> Shift:
    """`step` is the smallest gap between scores. `rate` is the baseline's, for pass or fail."""
    test, count = _Test(differences, clusters, step), len(differences)
    value, p = test.found.mean, test.p
    if not test.found.freedom:
        return Shift(value, None, None, None, False, None)
    # Fewer pairs than this could not reach significance, even if all moved the same way.
    min_pairs = next(moved for moved in range(1, 2000) if 2.0 ** (1 - moved) < alpha)
    if count < min_pairs:
        detectable = None
    elif rate is None:
        detectable = _detectable(test.found, test.min_error, floor, alpha)
    else:
        detectable = _detectable_for_passes(
            test.observed, test.min_error, floor, alpha, rate, count, min_pairs
        )
    stands_out = p < alpha and abs(value) > floor + 1e-9
    return Shift(value, test.interval(0.05), test.interval(alpha), p, stands_out, detectable)


def interval(differences: NDArray[np.float64], clusters: Labels, *, step: float) -> Interval | None:
    """Returns only the 95% interval of `shift`."""
    return _Test(differences, clusters, step).interval(0.05)


class _Test:
    def __init__(self, differences: NDArray[np.float64], clusters: Labels, step: float) -> None:
        self.observed = observed = spread(differences, clusters)
        # A few clusters of coarse scores often agree exactly by chance, and so show no error.
        # Each cluster's sum is therefore taken to be unsure by half a step at the least.
        self.min_error = sqrt(len(set(clusters))) * step / 2 / len(differences)
        self.found = Spread(
            round(observed.mean, 12) + 0.0, max(observed.error, self.min_error), observed.freedom
        )
        # No shuffle of the pairs' signs could give a lower p.
        self.p = min(max(self.found.p(), 2.0 ** (1 - int(np.count_nonzero(differences)))), 1)

    def interval(self, alpha: float) -> Interval | None:
        if not self.found.freedom:
            return None
        lower, upper = self.found.interval(1 - alpha)
        if self.p < alpha:
            return lower, upper
        return min(lower, 0), max(upper, 0)


def _detectable(found: Spread, min_error: float, floor: float, alpha: float) -> float:
    """Power is averaged over the error that a repeat of the study might estimate."""
    from scipy.special import gammaincinv, ndtr, stdtrit

    freedom = found.freedom
    if not found.error:
        return floor
    # A standard deviation from a few clusters is too small on average.
    bias = sqrt(2 / freedom) * exp(lgamma((freedom + 1) / 2) - lgamma(freedom / 2))
    error = found.error / bias
    estimates = error * np.sqrt(2 * gammaincinv(freedom / 2, _SHARES) / freedom)
    thresholds = np.maximum(
        stdtrit(freedom, 1 - alpha / 2) * np.maximum(estimates, min_error), floor
    )
    low, high = 0.0, float(thresholds.max()) + error
    for _ in range(16):
        middle = (low + high) / 2
        if ndtr((middle - thresholds) / error).mean() >= POWER:
            high = middle
        else:
            low = middle
    return high


def _detectable_for_passes(
    found: Spread,
    min_error: float,
    floor: float,
    alpha: float,
    rate: float,
    count: int,
    min_pairs: int,
) -> float | None:
    """A rate that moves towards a half varies more, which the pairs at hand cannot show."""
    from scipy.special import gammaincinv

    near = min(rate, 1 - rate)
    other = min(max(rate + found.mean, 0), 1)
    size = inf
    for _ in range(4):
        moved = min(near + size, 1) if size < inf else 0.5
        added = (moved * (1 - moved) - other * (1 - other)) / count
        variance = max(found.error**2 + added, found.error**2 / 2, min_error**2)
        size = _detectable(found._replace(error=sqrt(variance)), min_error, floor, alpha)
    # Where nothing moves by chance, the shift itself has to move enough pairs.
    size = max(size, float(gammaincinv(min_pairs, POWER)) / count)
    return size if size <= 1 else None
