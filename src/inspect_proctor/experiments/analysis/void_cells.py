"""Counts the cells that have no score, and warns where they gather. Pure."""

from collections import Counter
from collections.abc import Iterator, Sequence

from inspect_proctor.experiments.analysis.cells import UNFINISHED, Cell, Study
from inspect_proctor.experiments.analysis.result import Counts
from inspect_proctor.stats.rates import at_least
from inspect_proctor.terminal.escape import printable

_ALPHA = 0.025
"""For each way of grouping, allowing for the number of groups."""
_MOST = 3
_MOST_CAUSES = 20


def counts(study: Study) -> Counts:
    causes = Counter(each.cause or "" for each in study.cells if each.score is None)
    unfinished = causes.pop(UNFINISHED, 0)
    return Counts(
        total=len(study.cells),
        scored=len(study.cells) - causes.total() - unfinished,
        void=causes.total(),
        unfinished=unfinished,
        absent=_expected(study, "model").total() - len({each.cell for each in study.cells}),
        excluded=study.excluded,
        judged_again=study.judged_again,
        causes=dict(causes.most_common(_MOST_CAUSES)),
    )


def warnings(study: Study) -> Iterator[str]:
    """A cell that a table has no row for counts as void here, since voids are often left out."""
    fine = {x.cell for x in study.cells if x.score is not None or x.cause == UNFINISHED}
    for part in ("condition", "test", "model"):
        expected = _expected(study, part)
        void = expected - Counter(getattr(cell, part) for cell in fine)
        yield from _gathered(part, void, expected, "cells")
    verdicts = [verdict for each in study.cells for verdict in each.verdicts]
    void = Counter(verdict.judge for verdict in verdicts if verdict.fault)
    yield from _gathered("judge", void, Counter(each.judge for each in verdicts), "verdicts")


def _expected(study: Study, part: str) -> Counter[str]:
    """Each model's tests, times the conditions and draws that are in use."""
    cells: Sequence[Cell] = [each.cell for each in study.cells]
    slots = dict.fromkeys((cell.model, cell.test) for cell in cells)
    rounds = dict.fromkeys((cell.condition, cell.draw) for cell in cells)
    # Draws that are named afresh for each model or test, as by a run's id, form no grid.
    if len(slots) * len(rounds) > 2 * len(cells):
        return Counter(getattr(cell, part) for cell in dict.fromkeys(cells))
    names, each = (
        ((name for name, _ in rounds), len(slots))
        if part == "condition"
        else ((slot[part == "test"] for slot in slots), len(rounds))
    )
    return Counter({name: count * each for name, count in Counter(names).items()})


def _gathered(part: str, void: Counter[str], sizes: Counter[str], unit: str) -> Iterator[str]:
    all_void, total = void.total(), sizes.total()
    worst = sorted(void, key=lambda name: -void[name] / sizes[name])[:_MOST]
    if len(sizes) < 2:
        return
    for name in worst:
        own, size = void[name], sizes[name]
        if at_least(own, size, all_void, total) * len(sizes) < _ALPHA:
            yield (
                f'Voids are concentrated in the {part} "{printable(name, 60)}": {own:,} of its '
                f"{size:,} {unit}, against {all_void - own:,} of {total - size:,} elsewhere."
            )
