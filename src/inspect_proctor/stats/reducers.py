"""Reduces a sample's epochs to one value as Inspect does, or to NaN where there is none."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from math import comb, nan
from statistics import fmean, median

Reducer = Callable[[Sequence[float]], float]


def pass_at(k: int, scores: Sequence[float], mark: float = 1) -> float:
    """Returns the chance that at least one of `k` trials reaches the mark, without bias."""
    count = len(scores)
    failed = sum(score < mark for score in scores)
    return 1 - comb(failed, k) / comb(count, k) if count >= k else nan


def pass_hat(k: int, scores: Sequence[float], mark: float = 1) -> float:
    """Returns the chance that all of `k` trials reach the mark, without bias."""
    count = len(scores)
    return comb(sum(score >= mark for score in scores), k) / comb(count, k) if count >= k else nan


def _at_least(k: int, scores: Sequence[float]) -> float:
    return float(sum(score >= 1 for score in scores) >= k)


def _mode(scores: Sequence[float]) -> float:
    return Counter(scores).most_common(1)[0][0]


def _majority(scores: Sequence[float]) -> float:
    value, count = Counter(scores).most_common(1)[0]
    return value if 2 * count > len(scores) else nan


_PLAIN: dict[str, Reducer] = {
    "mean": fmean,
    "median": median,
    "mode": _mode,
    "majority": _majority,
    "max": max,
    "min": min,
}
_WITH_K: dict[str, Callable[[int, Sequence[float]], float]] = {
    "at_least": _at_least,
    "pass_at": pass_at,
    "pass_k": pass_hat,
}


def built_in(name: str) -> Reducer | None:
    """Returns the reducer with this name in a log, such as "max" or "pass_at_5"."""
    found = re.fullmatch(r"(.*)_(\d{1,6})", name)
    if found and found[1] in _WITH_K:
        return partial(_WITH_K[found[1]], int(found[2]))
    return _PLAIN.get(name)
