"""Measures how much the baseline's scores vary from one draw to another. It does no I/O."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from math import sqrt

import numpy as np

from inspect_proctor.experiments.analysis.cells import Cell
from inspect_proctor.experiments.analysis.result import Noise

_MAX_DRAWS_IN_A_LOOP = 8
"""With more draws than these, arrays are quicker than a loop over their pairs."""


def measure_noise(baseline_scores: Iterable[tuple[Cell, float]]) -> Noise:
    """Compares every two draws of one model and test, each of which count as a pair."""
    draw_numbers: dict[str, int] = {}
    repeats: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for cell, score in baseline_scores:
        number = draw_numbers.setdefault(cell.draw, len(draw_numbers))
        repeats[cell.model, cell.test][number] = score

    # Entry [a, b] holds the sum of the differences from draw a to draw b, or their number.
    sums, counts = np.zeros((2, len(draw_numbers), len(draw_numbers)))
    total_distance = 0.0
    for scores in repeats.values():
        if len(scores) > _MAX_DRAWS_IN_A_LOOP:
            entries = np.ix_(list(scores), list(scores))
            values = np.array(list(scores.values()))
            differences = values - values[:, None]
            sums[entries] += differences
            counts[entries] += 1
            total_distance += float(np.abs(differences).sum()) / 2
        else:
            for first, second in combinations(sorted(scores), 2):
                difference = scores[second] - scores[first]
                sums[first, second] += difference
                counts[first, second] += 1
                total_distance += abs(difference)

    has_pairs = np.triu(counts, 1) > 0
    pairs = int(counts[has_pairs].sum())
    if not pairs:
        return Noise(mean_abs=None, pairs=0, shift=None)
    # Shifts are weighted by their pairs, so that a draw with a few cells cannot set the floor.
    mean_square = float(np.sum(sums[has_pairs] ** 2 / counts[has_pairs])) / pairs
    return Noise(mean_abs=total_distance / pairs, pairs=pairs, shift=round(sqrt(mean_square), 12))
