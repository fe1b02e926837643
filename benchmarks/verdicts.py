"""Simulates how often an experiment calls a null real, and finds a shift of detectable size.

python benchmarks/verdicts.py [STUDIES]
"""

import sys
from dataclasses import dataclass
from functools import cache

import numpy as np

from inspect_proctor.experiments.analysis.cells import Cell, CellResult
from inspect_proctor.experiments.analysis.pairs import InstrumentScores
from inspect_proctor.experiments.plan.schema import Rule


@dataclass(frozen=True)
class Design:
    """A design says how a simulated study is laid out, and how its scores are drawn."""

    models: int = 20
    tests: int = 3
    draws: int = 2
    conditions: int = 2
    """This does not count the baseline."""
    reaction: float = 0.5
    """Models differ this much in their reaction to a condition, in units of a repeat's noise."""
    void: float = 0.1
    uneven: bool = False
    """Models lose from none to most of their cells."""
    rate: float | None = None
    """Where scores are pass or fail, this is the baseline's pass rate."""
    skewed: bool = False
    """Reactions are exponential about their mean of zero, and not normal."""
    whole: bool = False
    """Scores are whole numbers."""


DESIGNS = {
    "20 models, 3 tests, 2 draws": Design(),
    "models react alike": Design(reaction=0),
    "models react very differently": Design(reaction=2),
    "skewed reactions": Design(skewed=True, reaction=1),
    "one condition": Design(conditions=1),
    "five conditions": Design(conditions=5),
    "5 draws": Design(draws=5, reaction=0.2),
    "very uneven voids": Design(uneven=True, reaction=1),
    "whole-number scores": Design(whole=True),
    "8 models": Design(models=8),
    "5 models": Design(models=5),
    "3 models": Design(models=3),
    "2 models": Design(models=2),
    "3 models, whole numbers": Design(models=3, whole=True),
    "1 model, 12 tests": Design(models=1, tests=12, reaction=0),
    "pass or fail at 50%": Design(rate=0.5),
    "pass or fail at 10%": Design(rate=0.1, reaction=0.3),
    "pass or fail at 0%": Design(rate=0, reaction=0),
    "pass or fail, 8 models": Design(rate=0.3, models=8),
    "pass or fail, 3 models": Design(rate=0.5, models=3, reaction=1, conditions=1),
    "pass or fail, 2 models": Design(rate=0.5, models=2, reaction=1, conditions=1),
}


def simulated(design, rng, planted=0.0):
    """Returns the cells of one study. The shift is planted in the first condition, "1"."""
    shape = design.models, design.tests, design.conditions + 1, design.draws
    reactions = rng.normal(0, design.reaction, (shape[0], 1, shape[2], 1))
    if design.skewed:
        reactions = design.reaction * (rng.exponential(1, reactions.shape) - 1)
    reactions[:, :, 0] = 0
    shift = np.array([0, planted] + [0] * (design.conditions - 1))[:, None]
    if design.rate is None:
        scores = rng.normal(5, 1.5, (*shape[:2], 1, 1)) + reactions + shift
        scores = scores + rng.normal(0, 1, shape)
        if design.whole:
            scores = scores.round()
    else:
        # Chances are kept within 0 and 1 on both sides alike, so the true shift is the planted one.
        room = np.maximum(np.minimum(design.rate + shift, 1 - design.rate - shift), 0)
        level = rng.uniform(-0.4, 0.4, (*shape[:2], 1, 1))
        chances = design.rate + shift + room * (level + np.clip(reactions / 2, -0.6, 0.6))
        scores = (rng.random(shape) < chances).astype(float)
    lost = rng.uniform(0, 0.7, (shape[0], 1, 1, 1)) if design.uneven else design.void
    void = rng.random(shape) < lost
    return list(map(CellResult, _cells(shape), np.where(void, None, scores).ravel().tolist()))


@cache
def _cells(shape):
    return [Cell(*map(str, place)) for place in np.ndindex(shape)]


def compared(design, cells):
    """Yields the comparison of each condition with the baseline."""
    scale = InstrumentScores("score", cells, "0", Rule())
    return (scale.compare(str(n + 1), 0.05 / design.conditions) for n in range(design.conditions))


def calibration(design, studies, planted=None, seed=0):
    """Returns the share of null studies with a real verdict, the detectable size, and the power."""
    rng = np.random.default_rng(seed)
    nulls = [list(compared(design, simulated(design, rng))) for _ in range(studies)]
    false_alarms = np.mean([any(shift.verdict == "real" for shift in null) for null in nulls])
    sizes = [null[0].detectable for null in nulls if null[0].detectable]
    if len(sizes) < 0.9 * studies:
        return false_alarms, None, None
    size = float(np.mean(sizes))
    shifted = (simulated(design, rng, size) for _ in range(planted or studies))
    power = np.mean([next(compared(design, cells)).verdict == "real" for cells in shifted])
    return false_alarms, size, power


def verdicts(studies=2000):
    for name, design in DESIGNS.items():
        false_alarms, size, power = calibration(design, studies)
        found = f"detectable {size:.2f}, found {power:.1%}" if size else "often none detectable"
        print(f"{name:32} any real {false_alarms:.1%}; {found}", flush=True)


if __name__ == "__main__":
    verdicts(*map(int, sys.argv[1:]))
