"""Counts the cells that have no score, and warns where they are concentrated. It does no I/O."""

from collections import Counter
from collections.abc import Iterator

from inspect_proctor.experiments.analysis.cells import UNFINISHED, Study
from inspect_proctor.experiments.analysis.result import CellCounts
from inspect_proctor.stats.rates import at_least
from inspect_proctor.terminal.escape import printable

_ALPHA = 0.025
"""This is the level for each way of grouping, allowing for the number of groups."""
_MAX_GROUPS_SHOWN = 3
_MAX_CAUSES_SHOWN = 20


def count_cells(study: Study) -> CellCounts:
    causes = Counter(result.cause or "" for result in study.cells if result.score is None)
    unfinished = causes.pop(UNFINISHED, 0)
    present = len({result.cell for result in study.cells})
    return CellCounts(
        total=len(study.cells),
        scored=len(study.cells) - causes.total() - unfinished,
        void=causes.total(),
        unfinished=unfinished,
        absent=_expected_cells(study, "model").total() - present,
        excluded=study.excluded,
        judged_again=study.judged_again,
        causes=dict(causes.most_common(_MAX_CAUSES_SHOWN)),
    )


def concentration_warnings(study: Study) -> Iterator[str]:
    """Warns of a condition, test, model or judge that has more than its share of voids.

    A cell that a table has no row for counts as void here, since voids are often left out.
    """
    not_void = set()
    verdicts: Counter[str] = Counter()
    void_verdicts: Counter[str] = Counter()
    for result in study.cells:
        if result.score is not None or result.cause == UNFINISHED:
            not_void.add(result.cell)
        for verdict in result.verdicts:
            verdicts[verdict.judge] += 1
            if verdict.fault:
                void_verdicts[verdict.judge] += 1
    for part in ("condition", "test", "model"):
        expected = _expected_cells(study, part)
        voids = expected - Counter(getattr(cell, part) for cell in not_void)
        yield from _warnings_for(part, voids, expected, "cells")
    yield from _warnings_for("judge", void_verdicts, verdicts, "verdicts")


def _expected_cells(study: Study, part: str) -> Counter[str]:
    """Returns how many cells each model, test or condition would have in a full grid.

    The grid is each model's tests, times the conditions and draws that are in use.
    """
    cells = [result.cell for result in study.cells]
    rows = {(cell.model, cell.test): cell for cell in cells}
    columns = {(cell.condition, cell.draw): cell for cell in cells}
    # Draws that are named afresh for each model or test, as by a run's id, form no grid.
    if len(rows) * len(columns) > 2 * len(cells):
        return Counter(getattr(cell, part) for cell in dict.fromkeys(cells))
    expected: Counter[str] = Counter()
    if part == "condition":
        for cell in columns.values():
            expected[cell.condition] += len(rows)
    else:
        for cell in rows.values():
            expected[getattr(cell, part)] += len(columns)
    return expected


def _warnings_for(part: str, voids: Counter[str], sizes: Counter[str], unit: str) -> Iterator[str]:
    """Applies Fisher's test to the groups with the highest shares of voids."""
    if len(sizes) < 2:
        return
    all_voids = voids.total()
    total = sizes.total()
    worst_first = sorted(voids, key=lambda name: -voids[name] / sizes[name])
    for name in worst_first[:_MAX_GROUPS_SHOWN]:
        count = voids[name]
        size = sizes[name]
        if at_least(count, size, all_voids, total) * len(sizes) < _ALPHA:
            yield (
                f'Voids are concentrated in the {part} "{printable(name, 60)}": {count:,} of its '
                f"{size:,} {unit}, against {all_voids - count:,} of {total - size:,} elsewhere."
            )
