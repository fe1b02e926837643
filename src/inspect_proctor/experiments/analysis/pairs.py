"""Pairs each condition with the baseline, measures the noise, and applies the rule. Pure."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from math import sqrt
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspect_proctor.experiments.analysis.cells import Scored
from inspect_proctor.experiments.analysis.result import (
    Comparison,
    Ends,
    Instrument,
    Moved,
    Noise,
    Part,
)
from inspect_proctor.experiments.plan.schema import Rule
from inspect_proctor.stats.shifts import Shift, interval, shift

Over = Literal["models", "tests", "draws"]


class Pair(NamedTuple):
    before: Scored
    after: Scored
    difference: float


class Scale:
    """The scored cells of one instrument."""

    def __init__(self, name: str, cells: Sequence[Scored], baseline: str, rule: Rule) -> None:
        self._rule = rule
        self._conditions: dict[str, list[tuple[Scored, float]]] = defaultdict(list)
        for each in cells:
            if each.score is not None:
                self._conditions[each.cell.condition].append((each, each.score))
        self._baseline = {_slot(each[0]): each for each in self._conditions[baseline]}
        values = np.unique([round(each.score, 9) for each in cells if each.score is not None])
        pass_fail = bool(len(values)) and set(values) <= {0, 1}
        self._step = 1.0 if pass_fail else float(np.diff(values).min()) if len(values) > 1 else 0.0
        own = [score for _, score in self._baseline.values()]
        noise = _noise(self._conditions[baseline])
        floors = [noise.shift or 0, rule.minimum]
        if rule.exceed == "mean-difference":
            floors.append(noise.mean_abs or 0)
        self.instrument = Instrument(
            name=name,
            tests=len({each.cell.test for each in cells}),
            pass_fail=pass_fail,
            baseline_mean=fmean(own) if own else None,
            noise=noise,
            floor=max(floors) if noise.pairs else None,
        )

    def pairs(self, condition: str) -> list[Pair]:
        return [
            Pair(before[0], after, round(score - before[1], 12))
            for after, score in self._conditions[condition]
            if (before := self._baseline.get(_slot(after)))
        ]

    def compare(self, condition: str, alpha: float) -> Comparison:
        """`alpha` is this comparison's share of the rule's."""
        pairs = self.pairs(condition)
        result = Comparison(
            name=condition,
            instrument=self.instrument.name,
            shift=None,
            interval=None,
            pairs=len(pairs),
            verdict=None,
            reason="none of its cells has a scored baseline to pair with",
            unpaired=len(self._conditions[condition]) - len(pairs),
        )
        if not pairs:
            return result
        result.over = over = self._over(pairs)
        rate = self.instrument.baseline_mean if self.instrument.pass_fail else None
        floor = self.instrument.floor or 0
        found = shift(*_columns(pairs, over), step=self._step, floor=floor, alpha=alpha, rate=rate)
        result.shift, result.p, result.clusters = found.value, found.p, len(_groups(pairs, over))
        result.interval = self._possible(found.interval)
        result.corrected_interval = self._possible(found.corrected)
        result.verdict, result.reason = self._verdict(found)
        result.detectable = (found.detectable or None) if result.verdict else None
        signs = np.sign([pair.difference for pair in pairs])
        up, down = int(np.sum(signs > 0)), int(np.sum(signs < 0))
        result.moved = Moved(up=up, down=down, same=len(pairs) - up - down)
        draws = sorted(_groups(pairs, "draws").items(), key=lambda each: natural(each[0]))
        result.draws = [self._part(name, some, over) for name, some in draws]
        result.models = [self._part(*each) for each in _groups(pairs, "models").items()]
        result.tests = [self._part(*each) for each in _groups(pairs, "tests").items()]
        blind = [pair for pair in pairs if not (pair.before.giveaway or pair.after.giveaway)]
        if 0 < len(blind) < len(pairs):
            result.without_giveaways = self._part(condition, blind, over)
        return result

    def _over(self, pairs: Sequence[Pair]) -> Over:
        """With one model the claim can be only about that model, and likewise with one test."""
        choices: tuple[Over, ...] = (self._rule.over, "tests", "models")
        return next((each for each in choices if len(_groups(pairs, each)) > 1), "draws")

    def _part(self, name: str, pairs: Sequence[Pair], over: Over | None = None) -> Part:
        ends = interval(*_columns(pairs, over), step=self._step) if over else None
        return Part(
            name=name,
            shift=round(fmean(pair.difference for pair in pairs), 12) + 0.0,
            pairs=len(pairs),
            interval=self._possible(ends),
        )

    def _possible(self, ends: Ends | None) -> Ends | None:
        return (max(ends[0], -1), min(ends[1], 1)) if ends and self.instrument.pass_fail else ends

    def _verdict(self, found: Shift) -> tuple[Literal["real", "indistinguishable"] | None, str]:
        if self.instrument.floor is None:
            return None, "the baseline has only one scored draw, so the noise is unknown"
        if found.corrected is None:
            return None, "one pair gives no interval"
        if found.stands_out:
            return "real", "its corrected interval excludes zero, and it exceeds the noise floor"
        if found.corrected[0] <= 0 <= found.corrected[1]:
            return "indistinguishable", "its corrected interval holds zero"
        return "indistinguishable", "it does not exceed the noise floor"


def natural(name: str) -> list[tuple[int, str]]:
    """A key that sorts "2" before "10"."""
    return [(len(x) if x.isdigit() else 0, x) for x in re.findall(r"\d+|\D+", name)]


def _slot(scored: Scored) -> tuple[str, str, str]:
    return scored.cell.model, scored.cell.test, scored.cell.draw


def _columns(pairs: Sequence[Pair], over: Over) -> tuple[NDArray[np.float64], list[str]]:
    clusters = [getattr(pair.after.cell, over[:-1]) for pair in pairs]
    return np.array([pair.difference for pair in pairs]), clusters


def _groups(pairs: Sequence[Pair], over: Over) -> dict[str, list[Pair]]:
    groups = defaultdict(list)
    for pair in pairs:
        groups[getattr(pair.after.cell, over[:-1])].append(pair)
    return groups


def _noise(baseline: Sequence[tuple[Scored, float]]) -> Noise:
    """Every two draws of one model and test are a pair."""
    numbers: dict[str, int] = {}
    repeats: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for each, score in baseline:
        draw = numbers.setdefault(each.cell.draw, len(numbers))
        repeats[each.cell.model, each.cell.test][draw] = score
    sums, counts = np.zeros((2, len(numbers), len(numbers)))
    distance = 0.0
    for scores in repeats.values():
        if len(scores) > 8:
            places, values = np.ix_(list(scores), list(scores)), np.array(list(scores.values()))
            gaps = values - values[:, None]
            sums[places] += gaps
            counts[places] += 1
            distance += float(np.abs(gaps).sum()) / 2
            continue
        for (first, a), (second, b) in combinations(sorted(scores.items()), 2):
            sums[first, second] += b - a
            counts[first, second] += 1
            distance += abs(b - a)
    used = np.triu(counts, 1) > 0
    if not (pairs := int(counts[used].sum())):
        return Noise(mean_abs=None, pairs=0, shift=None)
    # Weighted by their pairs, so that a draw with a few cells cannot set the floor.
    squares = float(np.sum(sums[used] ** 2 / counts[used])) / pairs
    return Noise(mean_abs=distance / pairs, pairs=pairs, shift=round(sqrt(squares), 12))
