"""Works out what a two-sided test can detect."""

from math import ceil, inf

from inspect_proctor.stats.intervals import quantile


def detectable(
    error: float, freedom: float = inf, *, power: float = 0.8, alpha: float = 0.05
) -> float:
    """Returns the smallest true difference found with this power, given its standard error."""
    return (quantile(1 - alpha / 2, freedom) + quantile(power, freedom)) * error


def samples_needed(
    difference: float, variance: float, *, power: float = 0.8, alpha: float = 0.05
) -> int:
    """`variance` is that of one sample's difference."""
    return ceil(variance * (detectable(1, power=power, alpha=alpha) / difference) ** 2)
