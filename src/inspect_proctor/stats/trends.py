"""Tests for failures that bunch in time or place, and for scores that drift.

Trials come in the order in which they began. Trials of one sample are alike, so every test either
takes one trial of each sample, or measures a trial against the others of its sample. Each p allows
for all that was searched.
"""

from collections.abc import Iterator
from math import ceil, erfc, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspect_proctor.stats.rates import at_least

Marks = NDArray[np.bool_]
Numbers = NDArray[np.intp]
Floats = NDArray[np.float64]

MIN_TRIALS = 8
MIN_MARKED = 3


class Burst(NamedTuple):
    p: float
    start: int
    stop: int


class Trend(NamedTuple):
    p: float
    change: float
    """From the first trial to the last, along a straight line."""


_NO_BURST = Burst(1, 0, 0)


def is_interleaved(samples: Numbers) -> bool:
    """Whether each sample's trials lie far enough apart in time to be measured against another."""
    places = np.arange(len(samples), dtype=float)
    return len(samples) > 1 and bool(_within(places, samples).var() >= 0.1 * places.var())


def is_in_order(places: Numbers, workers: Numbers) -> bool:
    """Whether each worker took its trials roughly in the order of their places."""
    x, y = (_within(order.astype(float), workers) for order in (places, np.arange(len(places))))
    return bool(np.mean(x * y) > 0.5 * x.std() * y.std())


def is_in_stretches(workers: Numbers, samples: Numbers) -> bool:
    """Whether neighbouring samples share a worker far more often than by chance."""
    same = (workers[1:] == workers[:-1])[samples[1:] != samples[:-1]]
    chance = float(np.sum((np.bincount(workers) / len(workers)) ** 2))
    return bool(same.sum() > len(same) * (1 + chance) / 2)


def burst(marked: Marks, samples: Numbers, *, across_samples: bool = True) -> Burst:
    """Finds the stretch in which marks are densest.

    Without `across_samples`, a stretch of samples that are always marked is no burst.
    """
    if len(marked) < MIN_TRIALS or not MIN_MARKED <= marked.sum() < len(marked):
        return _NO_BURST
    rates = marked - _within(marked.astype(float), samples)
    interleaved = is_interleaved(samples)
    tests = []
    if interleaved:
        tests.append(_against_own_rate(marked, rates))
    if across_samples or not interleaved:
        rounds = _rounds(samples)
        if interleaved:
            rounds = [round_places[rates[round_places] < 1] for round_places in rounds]
        found = [_among_equals(marked, round_places) for round_places in rounds] or [_NO_BURST]
        tests.append(min(found)._replace(p=min(found).p * len(found)))
    best = min(tests)
    if best.p * len(tests) >= 1:
        return _NO_BURST
    return Burst(best.p * len(tests), *_fitted(marked, best.start, best.stop))


def concentration(marked: Marks, samples: Numbers, places: Numbers) -> Floats:
    """Returns, for each place, the p of its having so many of the marks."""
    count = int(places.max()) + 1
    if count < 2 or not MIN_MARKED <= marked.sum() < len(marked):
        return np.ones(count)
    firsts = np.unique(samples, return_index=True)[1]
    sizes = np.bincount(places[firsts], minlength=count)
    found = np.bincount(places[firsts], marked[firsts], count).astype(int)
    total = int(found.sum())
    tests = [[at_least(k, n, total, len(firsts)) for k, n in zip(found, sizes, strict=True)]]
    if len(firsts) < len(samples):
        rates = marked - _within(marked.astype(float), samples)
        sums = (np.bincount(places, weights, count) for weights in (marked, None, rates))
        tests.append([_binomial_tail(*place_sums) for place_sums in zip(*sums, strict=True)])
    return np.asarray(np.minimum(np.min(tests, axis=0) * len(tests) * count, 1))


def trend(scores: Floats, samples: Numbers) -> Trend | None:
    """Tests the slope by permutation, in its normal form. Returns None with too few trials."""
    places = np.linspace(0, 1, len(scores))
    sizes = np.bincount(samples)
    if is_interleaved(samples):
        x, y, member = _within(places, samples), _within(scores, samples), samples
    else:
        x, y = (np.bincount(samples, values) / sizes for values in (places, scores))
        x, y, member = x - x.mean(), y - y.mean(), np.zeros(len(sizes), dtype=np.intp)
    if len(x) < MIN_TRIALS:
        return None
    square_products = np.bincount(member, x**2) * np.bincount(member, y**2)
    variance = float(np.sum(square_products / np.maximum(np.bincount(member) - 1, 1)))
    if variance < 1e-18:
        return Trend(1, 0)
    product = float(x @ y)
    return Trend(erfc(abs(product) / sqrt(2 * variance)), product / float(x @ x))


def _within(values: Floats, samples: Numbers) -> Floats:
    """Returns each value minus its sample's mean."""
    means = np.bincount(samples, values) / np.maximum(np.bincount(samples), 1)
    return np.asarray(values - means[samples])


def _rounds(samples: Numbers) -> list[Numbers]:
    """Returns the places of every sample's first trial, then those of the second, and so on."""
    order = np.argsort(samples, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(samples[order], samples[order])
    rounds = np.split(np.argsort(turns, kind="stable"), np.cumsum(np.bincount(turns))[:-1])
    return [round_places for round_places in rounds if len(round_places) >= MIN_TRIALS]


def _lengths(count: int) -> Iterator[int]:
    length = MIN_MARKED
    while length < count:
        yield length
        length = ceil(length * 1.15)


def _sums(values: Marks | Floats, length: int) -> Floats:
    running = np.concatenate([[0], np.cumsum(values)])
    return np.asarray(running[length:] - running[:-length], dtype=float)


def _among_equals(marked: Marks, places: Numbers) -> Burst:
    marks, best = marked[places], _NO_BURST
    count, total = len(marks), int(marks.sum())
    if not MIN_MARKED <= total < count:
        return _NO_BURST
    lengths = list(_lengths(count))
    for length in lengths:
        sums = _sums(marks, length)
        at = int(sums.argmax())
        p = at_least(int(sums[at]), length, total, count) * len(sums) * len(lengths)
        best = min(best, Burst(p, int(places[at]), int(places[at + length - 1]) + 1))
    return best


def _against_own_rate(marked: Marks, rates: Floats) -> Burst:
    best, lengths = _NO_BURST, list(_lengths(len(marked)))
    for length in lengths:
        found, expected = _sums(marked, length), _sums(rates, length)
        at = int(np.argmax((found - expected) / np.sqrt(expected * (1 - expected / length) + 0.25)))
        p = _binomial_tail(found[at], length, expected[at]) * len(found) * len(lengths)
        best = min(best, Burst(p, at, at + length))
    return best


def _binomial_tail(found: float, size: float, expected: float) -> float:
    """Bounds the tail of any mix of unequal chances from above, by Hoeffding's theorem of 1956."""
    if found < expected + 1:
        return 1.0
    from scipy.special import bdtrc

    return float(bdtrc(round(found) - 1, round(size), max(expected, 0) / size))


def _fitted(marked: Marks, start: int, stop: int) -> tuple[int, int]:
    """Moves the ends of a stretch to where the density changes."""
    inside = float(marked[start:stop].mean())
    outside = (int(marked.sum()) - inside * (stop - start)) / max(len(marked) - stop + start, 1)
    gains = np.concatenate([[0], np.cumsum(marked - (inside + outside) / 2)])
    hits = start + np.flatnonzero(marked[start:stop])
    middle = int(hits[len(hits) // 2])
    return int(gains[: middle + 1].argmin()), middle + 1 + int(gains[middle + 1 :].argmax())
