"""How often intervals cover and tests cry wolf, in seeded simulation."""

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


def chances(random, rate, correlation, shape):
    """Each sample's own chance to pass, such that its epochs have this correlation."""
    weight = 1 / correlation - 1
    return random.beta(rate * weight, (1 - rate) * weight, shape)


def holds(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


def intervals_and_differences(epochs=EPOCHS):
    random = np.random.default_rng(0)
    covered, alarms, covered_gain = {}, {}, {}
    for case in itertools.product(SAMPLES, epochs, RATES, CORRELATIONS):
        samples, count, rate, correlation = case
        own = chances(random, rate, correlation, (RUNS, samples))
        # The better agent always passes a tenth of the samples.
        better = np.where(random.random(own.shape) < 0.1, 1, own)
        a, b, c = (random.binomial(count, each) / count for each in (own, own, better))
        covered[case] = holds(map(mean_interval, a), rate)
        alarms[case] = np.mean([paired(each).p < 0.05 for each in b - a])
        covered_gain[case] = holds((paired(each).interval for each in c - a), 0.1 * (1 - rate))
    return (
        f"over {len(covered)} cases of {RUNS:,} runs: a score's interval covers "
        f"{_span(covered)}, a difference's {_span(covered_gain)}; "
        f"equal agents differ in {_span(alarms)}"
    )


def one_epoch():
    return intervals_and_differences(epochs=(1,))


def clustered():
    random = np.random.default_rng(0)
    covered, alarms = {}, {}
    for case in itertools.product((5, 20, 50), (0.2, 0.5), (0.1, 0.5), (False, True)):
        count, rate, correlation, uneven = case
        sizes = np.geomspace(2, 40, count).astype(int) if uneven else np.full(count, 10)
        clusters = np.repeat(np.arange(count), sizes).tolist()
        a, b = (
            random.binomial(3, chances(random, rate, correlation, (RUNS, count))[:, clusters]) / 3
            for _ in "ab"
        )
        covered[case] = holds((mean_interval(each, clusters=clusters) for each in a), rate)
        alarms[case] = np.mean([paired(each, clusters=clusters).p < 0.05 for each in b - a])
    return f"over {len(covered)} cases: covers {_span(covered)}; equals differ in {_span(alarms)}"


def false_causes():
    """Ordinary failures. Epochs run in turn, or back to back on one worker."""
    random = np.random.default_rng(0)
    rates = {"burst": {}, "worker": {}, "drift": {}}
    for case in itertools.product((20, 200), (1, 4), (0.1, 0.5), (np.tile, np.repeat)):
        count, epochs, rate, arrange = case
        samples = arrange(np.arange(count), epochs)
        workers = samples % 4 if arrange is np.repeat else random.integers(4, size=len(samples))
        runs = random.random((RUNS, len(samples)))
        runs = runs < chances(random, rate, 0.5, (RUNS, count))[:, samples]
        tests = {
            "burst": [trends.burst(run, samples).p for run in runs],
            "worker": [trends.concentration(run, samples, workers).min() for run in runs],
            "drift": [trends.trend(run * 1.0, samples).p for run in runs],
        }
        for name, p in tests.items():
            rates[name][case] = np.mean(np.less(p, 0.01))
    return "; ".join(f"{name} in {_span(each)}" for name, each in rates.items())


def _span(shares):
    return f"{min(shares.values()):.1%} to {max(shares.values()):.1%}"


if __name__ == "__main__":
    for each in (intervals_and_differences, one_epoch, clustered, false_causes):
        print(f"{each.__name__}: {each()}", flush=True)
