"""Simulates how often intervals cover the truth, and how often tests give a false alarm."""

import itertools

import numpy as np

from inspect_proctor.stats import trends
from inspect_proctor.stats.differences import paired
from inspect_proctor.stats.intervals import mean_interval

RUNS = 10_000
SAMPLES = (20, 50, 150, 500)
EPOCHS = (2, 4, 10)
RATES = (0.05, 0.2, 0.5, 0.9)
CORRELATIONS = (0.1, 0.5, 0.9)


def chances(rng, rate, correlation, shape):
    """Draws each sample's own chance to pass, such that its epochs have this correlation."""
    weight = 1 / correlation - 1
    return rng.beta(rate * weight, (1 - rate) * weight, shape)


def coverage(intervals, truth):
    """Returns the share of the intervals that hold the truth."""
    return np.mean([low <= truth <= high for low, high in intervals])


def intervals_and_differences(epochs=EPOCHS):
    rng = np.random.default_rng(0)
    covered, alarms, covered_gain = {}, {}, {}
    for case in itertools.product(SAMPLES, epochs, RATES, CORRELATIONS):
        samples, count, rate, correlation = case
        own = chances(rng, rate, correlation, (RUNS, samples))
        # The better agent always passes a tenth of the samples.
        better = np.where(rng.random(own.shape) < 0.1, 1, own)
        a, b, c = (rng.binomial(count, chance) / count for chance in (own, own, better))
        covered[case] = coverage(map(mean_interval, a), rate)
        alarms[case] = np.mean([paired(differences).p < 0.05 for differences in b - a])
        covered_gain[case] = coverage(
            (paired(differences).interval for differences in c - a), 0.1 * (1 - rate)
        )
    return (
        f"over {len(covered)} cases of {RUNS:,} runs: a score's interval covers "
        f"{_format_range(covered)}, a difference's {_format_range(covered_gain)}; "
        f"equal agents differ in {_format_range(alarms)}"
    )


def one_epoch():
    return intervals_and_differences(epochs=(1,))


def clustered():
    """Simulates samples that come in clusters of even or uneven size."""
    rng = np.random.default_rng(0)
    covered, alarms = {}, {}
    for case in itertools.product((5, 20, 50), (0.2, 0.5), (0.1, 0.5), (False, True)):
        count, rate, correlation, uneven = case
        sizes = np.geomspace(2, 40, count).astype(int) if uneven else np.full(count, 10)
        clusters = np.repeat(np.arange(count), sizes).tolist()
        a, b = (
            rng.binomial(3, chances(rng, rate, correlation, (RUNS, count))[:, clusters]) / 3
            for _ in range(2)
        )
        covered[case] = coverage((mean_interval(scores, clusters=clusters) for scores in a), rate)
        alarms[case] = np.mean(
            [paired(differences, clusters=clusters).p < 0.05 for differences in b - a]
        )
    return (
        f"over {len(covered)} cases: covers {_format_range(covered)}; "
        f"equals differ in {_format_range(alarms)}"
    )


def false_causes():
    """Measures how often ordinary failures are blamed on a burst, a worker or drift.

    Epochs run in turn, or back to back on one worker.
    """
    rng = np.random.default_rng(0)
    rates = {"burst": {}, "worker": {}, "drift": {}}
    for case in itertools.product((20, 200), (1, 4), (0.1, 0.5), (np.tile, np.repeat)):
        count, epochs, rate, arrange = case
        samples = arrange(np.arange(count), epochs)
        workers = samples % 4 if arrange is np.repeat else rng.integers(4, size=len(samples))
        runs = rng.random((RUNS, len(samples)))
        runs = runs < chances(rng, rate, 0.5, (RUNS, count))[:, samples]
        tests = {
            "burst": [trends.burst(run, samples).p for run in runs],
            "worker": [trends.concentration(run, samples, workers).min() for run in runs],
            "drift": [trends.trend(run.astype(float), samples).p for run in runs],
        }
        for name, p in tests.items():
            rates[name][case] = np.mean(np.less(p, 0.01))
    return "; ".join(f"{name} in {_format_range(shares)}" for name, shares in rates.items())


def _format_range(shares):
    return f"{min(shares.values()):.1%} to {max(shares.values()):.1%}"


if __name__ == "__main__":
    for simulation in (intervals_and_differences, one_epoch, clustered, false_causes):
        print(f"{simulation.__name__}: {simulation()}", flush=True)
