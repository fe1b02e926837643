"""Compares counts by exact methods."""

from math import inf
from typing import NamedTuple

import numpy as np


class Ratio(NamedTuple):
    value: float | None
    """Infinite where only the second count is above zero, and None where neither is."""
    interval: tuple[float, float]
    p: float


def rate_ratio(a: int, of_a: int, b: int, of_b: int, level: float = 0.95) -> Ratio:
    """Returns the second rate over the first, with Fisher's p.

    The interval is exact given the total of the two counts: Clopper and Pearson's, for the
    second's share of it. It is made for rare events, and is wider than it need be for common ones.
    """
    from scipy.special import betaincinv

    tail, scale = (1 - level) / 2, of_a / of_b
    value, lower, upper = None, 0.0, inf
    if b:
        share = float(betaincinv(b, a + 1, tail))
        value, lower = inf, scale * share / (1 - share)
    if a:
        share = float(betaincinv(b + 1, a, 1 - tail))
        value, upper = scale * b / a, scale * share / (1 - share)
    return Ratio(value, (lower, upper), fisher(a, of_a, b, of_b))


def fisher(a: int, of_a: int, b: int, of_b: int) -> float:
    """Returns the p of Fisher's exact test, two-sided."""
    from scipy.stats import fisher_exact

    return float(fisher_exact(np.array([[a, of_a - a], [b, of_b - b]])).pvalue)


def at_least(found: int, drawn: int, marked: int, total: int) -> float:
    """Returns the chance of `found` or more marked ones among `drawn` of `total`.

    This is `scipy.stats.hypergeom.sf`. A report asks for it whenever a few trials have failed, and
    importing `scipy.stats` would take longer than the rest of the report.
    """
    counts = np.arange(max(0, drawn + marked - total), min(drawn, marked) + 1)
    k = counts[:-1].astype(float)
    # Each count's chance follows from its ratio to the one before it.
    ratios = (drawn - k) * (marked - k) / ((k + 1) * (total - drawn - marked + k + 1))
    logs = np.concatenate([[0], np.cumsum(np.log(ratios))])
    weights = np.exp(logs - logs.max())
    return min(float(weights[counts >= found].sum() / weights.sum()), 1)


def sign_test(up: int, down: int) -> float:
    """Returns the exact two-sided p. For paired passes and failures, this is McNemar's test."""
    from scipy.special import bdtr

    if up + down == 0:
        return 1.0
    return min(2 * float(bdtr(min(up, down), up + down, 0.5)), 1)
