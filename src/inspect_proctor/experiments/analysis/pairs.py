"""Pairs each condition's cells with the baseline's, and applies the rule. It does no I/O."""

import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspect_proctor.experiments.analysis.cells import CellResult
from inspect_proctor.experiments.analysis.noise import measure_noise
from inspect_proctor.experiments.analysis.result import (
    ClusterUnit,
    Comparison,
    DirectionCounts,
    Instrument,
    Interval,
    Noise,
    SubsetShift,
)
from inspect_proctor.experiments.plan.schema import Rule
from inspect_proctor.stats.shifts import Shift, interval, shift

_CELL_FIELDS = {"models": "model", "tests": "test", "draws": "draw"}


class Pair(NamedTuple):
    """Holds the baseline's cell and a condition's, for the same model, test and draw."""

    before: CellResult
    after: CellResult
    difference: float


class InstrumentScores:
    """Holds the scored cells of one instrument, and compares conditions on them."""

    def __init__(self, name: str, results: Sequence[CellResult], baseline: str, rule: Rule) -> None:
        self._rule = rule
        self._by_condition: dict[str, list[tuple[CellResult, float]]] = defaultdict(list)
        rounded_scores = []
        for result in results:
            if result.score is not None:
                self._by_condition[result.cell.condition].append((result, result.score))
                rounded_scores.append(round(result.score, 9))
        scored_baseline = self._by_condition[baseline]
        self._baseline = {_pair_key(result): (result, score) for result, score in scored_baseline}

        distinct_scores = np.unique(rounded_scores)
        pass_fail = len(distinct_scores) > 0 and set(distinct_scores) <= {0, 1}
        self._step = 1.0 if pass_fail else _smallest_gap(distinct_scores)
        baseline_scores = [score for _, score in self._baseline.values()]
        noise = measure_noise((result.cell, score) for result, score in scored_baseline)
        self.instrument = Instrument(
            name=name,
            tests=len({result.cell.test for result in results}),
            pass_fail=pass_fail,
            baseline_mean=fmean(baseline_scores) if baseline_scores else None,
            noise=noise,
            floor=_noise_floor(noise, rule),
        )

    def pairs(self, condition: str) -> list[Pair]:
        """Returns a pair for each scored cell of the condition whose baseline has a score too."""
        pairs = []
        for after, score in self._by_condition[condition]:
            baseline = self._baseline.get(_pair_key(after))
            if baseline:
                before, baseline_score = baseline
                pairs.append(Pair(before, after, round(score - baseline_score, 12)))
        return pairs

    def compare(self, condition: str, alpha: float) -> Comparison:
        """Returns a condition's shift and verdict. `alpha` is its share of the rule's alpha."""
        pairs = self.pairs(condition)
        comparison = Comparison(
            name=condition,
            instrument=self.instrument.name,
            shift=None,
            interval=None,
            pairs=len(pairs),
            verdict=None,
            reason="none of its cells has a scored baseline to pair with",
            unpaired=len(self._by_condition[condition]) - len(pairs),
        )
        if pairs:
            comparison.over = self._cluster_unit(pairs)
            self._add_verdict(comparison, pairs, alpha)
            self._add_subsets(comparison, pairs)
        return comparison

    def _cluster_unit(self, pairs: Sequence[Pair]) -> ClusterUnit:
        """With one model the claim can be only about that model, and likewise with one test."""
        units: tuple[ClusterUnit, ...] = (self._rule.over, "tests", "models")
        for unit in units:
            if len(_grouped(pairs, unit)) > 1:
                return unit
        return "draws"

    def _add_verdict(self, comparison: Comparison, pairs: Sequence[Pair], alpha: float) -> None:
        differences = _differences(pairs)
        clusters = _cluster_names(pairs, comparison.over)
        estimate = shift(
            differences,
            clusters,
            step=self._step,
            floor=self.instrument.floor or 0,
            alpha=alpha,
            rate=self.instrument.baseline_mean if self.instrument.pass_fail else None,
        )
        comparison.shift = estimate.value
        comparison.p = estimate.p
        comparison.clusters = len(set(clusters))
        comparison.interval = self._clipped(estimate.interval)
        comparison.corrected_interval = self._clipped(estimate.corrected)
        comparison.verdict, comparison.reason = self._verdict_and_reason(estimate)
        if comparison.verdict and estimate.detectable:
            comparison.detectable = estimate.detectable
        up = int(np.count_nonzero(differences > 0))
        down = int(np.count_nonzero(differences < 0))
        comparison.moved = DirectionCounts(up=up, down=down, same=len(pairs) - up - down)

    def _add_subsets(self, comparison: Comparison, pairs: Sequence[Pair]) -> None:
        """Adds the shift in each draw, model and test alone, and without flagged transcripts."""
        draws = _grouped(pairs, "draws")
        comparison.draws = [
            self._subset_shift(name, draws[name], comparison.over)
            for name in sorted(draws, key=_natural_order)
        ]
        models = _grouped(pairs, "models")
        comparison.models = [self._subset_shift(name, models[name]) for name in models]
        tests = _grouped(pairs, "tests")
        comparison.tests = [self._subset_shift(name, tests[name]) for name in tests]
        blind = [pair for pair in pairs if not (pair.before.giveaway or pair.after.giveaway)]
        if 0 < len(blind) < len(pairs):
            comparison.without_giveaways = self._subset_shift(
                comparison.name, blind, comparison.over
            )

    def _subset_shift(
        self, name: str, pairs: Sequence[Pair], unit: ClusterUnit | None = None
    ) -> SubsetShift:
        """Returns the shift in some of the pairs. It has an interval only if `unit` is given."""
        ends = None
        if unit:
            ends = interval(_differences(pairs), _cluster_names(pairs, unit), step=self._step)
        # Adding zero turns -0.0 into 0.0.
        mean = round(fmean(pair.difference for pair in pairs), 12) + 0.0
        return SubsetShift(name=name, shift=mean, pairs=len(pairs), interval=self._clipped(ends))

    def _clipped(self, ends: Interval | None) -> Interval | None:
        """Keeps an interval within what is possible: a pass rate cannot shift by more than 1."""
        if ends and self.instrument.pass_fail:
            return max(ends[0], -1), min(ends[1], 1)
        return ends

    def _verdict_and_reason(
        self, estimate: Shift
    ) -> tuple[Literal["real", "indistinguishable"] | None, str]:
        if self.instrument.floor is None:
            return None, "the baseline has only one scored draw, so the noise is unknown"
        if estimate.corrected is None:
            return None, "one pair gives no interval"
        if estimate.stands_out:
            return "real", "its corrected interval excludes zero, and it exceeds the noise floor"
        if estimate.corrected[0] <= 0 <= estimate.corrected[1]:
            return "indistinguishable", "its corrected interval includes zero"
        return "indistinguishable", "it does not exceed the noise floor"


def _smallest_gap(sorted_scores: NDArray[np.float64]) -> float:
    if len(sorted_scores) < 2:
        return 0.0
    return float(np.diff(sorted_scores).min())


def _noise_floor(noise: Noise, rule: Rule) -> float | None:
    """Returns what a shift must exceed, or None if the baseline has no repeats to tell."""
    if not noise.pairs:
        return None
    floors = [noise.shift or 0, rule.minimum]
    if rule.exceed == "mean-difference":
        floors.append(noise.mean_abs or 0)
    return max(floors)


def _natural_order(name: str) -> list[tuple[int, str]]:
    """Returns a key that sorts "2" before "10"."""
    pieces = re.findall(r"\d+|\D+", name)
    return [(len(piece) if piece.isdigit() else 0, piece) for piece in pieces]


def _pair_key(result: CellResult) -> tuple[str, str, str]:
    return result.cell.model, result.cell.test, result.cell.draw


def _differences(pairs: Sequence[Pair]) -> NDArray[np.float64]:
    return np.array([pair.difference for pair in pairs])


def _cluster_names(pairs: Sequence[Pair], unit: ClusterUnit) -> list[str]:
    """Returns each pair's model, test or draw."""
    field = _CELL_FIELDS[unit]
    return [getattr(pair.after.cell, field) for pair in pairs]


def _grouped(pairs: Sequence[Pair], unit: ClusterUnit) -> dict[str, list[Pair]]:
    groups = defaultdict(list)
    for name, pair in zip(_cluster_names(pairs, unit), pairs, strict=True):
        groups[name].append(pair)
    return groups
