"""Estimates the mean of values that may come in clusters, and its interval."""

from collections.abc import Hashable, Sequence
from math import inf, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = Sequence[float] | NDArray[np.float64]
Labels = Sequence[Hashable]
Interval = tuple[float, float]


class Spread(NamedTuple):
    mean: float
    error: float
    """The mean's standard error. Infinite for a single cluster."""
    freedom: float
    """Degrees of freedom, by Satterthwaite: one less than the clusters, or fewer if uneven."""

    def interval(self, level: float = 0.95) -> Interval:
        """Returns Student's interval, for values that have no known range."""
        margin = quantile((1 + level) / 2, self.freedom) * self.error if self.freedom else inf
        return self.mean - margin, self.mean + margin

    def p(self) -> float:
        """Returns the two-sided p, against a mean of zero."""
        from scipy.special import stdtr

        if not self.freedom or not self.mean:
            return 1.0
        if not self.error:
            return 0.0
        return float(2 * stdtr(self.freedom, -abs(self.mean) / self.error))


def quantile(share: float, freedom: float = inf) -> float:
    """Returns a quantile of Student's distribution, or by default of the normal one."""
    if freedom == inf:
        return NormalDist().inv_cdf(share)
    from scipy.special import stdtrit

    return float(stdtrit(freedom, share))


def numbered(labels: Labels) -> NDArray[np.intp]:
    """Numbers the labels 0, 1, 2 and so on, in the order in which they first appear."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], dtype=np.intp)


def spread(values: Values, clusters: Labels | None = None) -> Spread:
    """With clusters, the error is the bias-reduced sandwich (CR2). Without, it is the usual one."""
    data = np.asarray(values, dtype=float)
    member = np.arange(len(data)) if clusters is None else numbered(clusters)
    weights = np.bincount(member) / len(data)
    mean = float(data.mean())
    if len(weights) == 1:
        return Spread(mean, inf, 0)
    residuals = np.bincount(member, data - mean) / len(data)
    error = sqrt(np.sum(residuals**2 / (1 - weights)))
    equals = float(np.sum(weights**2) ** 2 / np.sum(weights**4))
    return Spread(mean, error, max(round(equals - 1, 6), 1))


def _kish_size(clusters: Labels) -> float:
    """Returns the number of equal clusters that would weigh the same, by Kish's formula."""
    return round(len(clusters) ** 2 / float(np.sum(np.bincount(numbered(clusters)) ** 2)), 6)


def wilson(share: float, count: float, level: float = 0.95) -> Interval:
    """Returns Wilson's interval for a share of `count` independent passes and failures."""
    z = quantile((1 + level) / 2)
    weight = z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    margin = z * sqrt(max(share * (1 - share), 0) / count + weight / (4 * count)) / (1 + weight)
    return max(min(centre - margin, share), 0), min(max(centre + margin, share), 1)


def mean_interval(
    values: Values,
    low: float = 0,
    high: float = 1,
    clusters: Labels | None = None,
    level: float = 0.95,
) -> Interval:
    """Returns an interval for the mean of values from `low` to `high`, inside that range.

    It is Wilson's, at the number of passes and failures that would vary as the values do
    (Korn and Graubard's way). For independent passes and failures, that is their own number.
    """
    shares = (np.asarray(values, dtype=float) - low) / (high - low)
    count, share = len(shares), min(max(fmean(shares), 0), 1)
    z = quantile((1 + level) / 2)
    max_variance = share * (1 - share)
    # A small sample can miss rare values at the ends, so a few are imagined there.
    imagined = z**2 * (share**2 + (1 - share) ** 2) / 2
    variance = (float(np.sum((shares - share) ** 2)) + imagined) / (count + z**2)
    size = count * max(max_variance / variance, 1)
    if clusters is not None and len(set(clusters)) < count:
        _, error, freedom = spread(shares, clusters)
        if not freedom or max_variance < 1e-12:
            size = _kish_size(clusters)
        elif error:
            margin = quantile((1 + level) / 2, freedom) * error
            size = min(size, max(max_variance * (z / margin) ** 2, _kish_size(clusters)))
    lower, upper = wilson(share, size, level)
    return max(low + (high - low) * lower, low), min(low + (high - low) * upper, high)


def effective_size(values: Values, clusters: Labels) -> float:
    """Returns how many independent values would give as precise a mean.

    Where all are equal nothing can be measured, and each cluster counts as one.
    """
    data = np.asarray(values, dtype=float)
    _, error, freedom = spread(data, clusters)
    if not freedom or np.ptp(data) == 0:
        return float(len(set(clusters)))
    size = float(data.var(ddof=1)) / error**2 if error > 1e-12 else inf
    return round(min(max(size, _kish_size(clusters)), len(data)), 6)
