"""What can be checked besides the shifts: the panel, the conditions' delivery, contamination."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from math import inf
from statistics import fmean

import numpy as np

from inspect_proctor.experiments.analysis.cells import Scored, Study
from inspect_proctor.experiments.analysis.result import (
    Check,
    Contamination,
    Judge,
    Movement,
    PanelReport,
    Rate,
)
from inspect_proctor.stats.agreement import krippendorff
from inspect_proctor.stats.rates import rate_ratio

_MAY_CHANGE = {"solver": {"prompt", "tools", "settings"}, "policy": {"tools"}}


def panel(study: Study) -> PanelReport | None:
    cells = [each for each in study.cells if each.verdicts]
    if not cells or study.quorum is None:
        return None
    firsts = [{x.judge: x.score for x in each.verdicts if x.score is not None} for each in cells]
    moves = [
        {
            x.judge: x.score - first[x.judge]
            for x in each.second_verdicts
            if x.score is not None and x.judge in first
        }
        for each, first in zip(cells, firsts, strict=True)
    ]
    verdicts = [verdict for each in cells for verdict in each.verdicts]
    judges = []
    for name in dict.fromkeys(verdict.judge for verdict in verdicts):
        own = [verdict for verdict in verdicts if verdict.judge == name]
        scores = [verdict.score for verdict in own if verdict.score is not None]
        judges.append(
            Judge(
                name=name,
                verdicts=len(own),
                faults=Counter[str](verdict.fault for verdict in own if verdict.fault),
                mean=fmean(scores) if scores else None,
                movement=_movement([move[name] for move in moves if name in move]),
            )
        )
    gaps = [abs(a - b) for first in firsts for a, b in combinations(first.values(), 2)]
    return PanelReport(
        quorum=study.quorum,
        judges=judges,
        movement=_movement([fmean(move.values()) for move in moves if len(move) >= study.quorum]),
        agreement=krippendorff(list(first.values()) for first in firsts),
        mean_gap=fmean(gaps) if gaps else None,
        tokens=sum(x.tokens for each in cells for x in (*each.verdicts, *each.second_verdicts)),
    )


def _movement(moves: Sequence[float]) -> Movement | None:
    if not moves:
        return None
    median, p90 = np.percentile(np.abs(moves), [50, 90])
    return Movement(cells=len(moves), median=float(median), p90=float(p90))


def deliveries(study: Study) -> Iterator[Check]:
    """Sets each cell's first request, less the condition's text, beside its baseline's."""
    openings = {x.cell: x.delivery.opening for x in study.cells if x.delivery and x.delivery.calls}
    for name, changes in study.changes.items():
        if name == study.baseline:
            continue
        named = [*changes, *study.changes[study.baseline]]
        free = {part for change in named for part in _MAY_CHANGE.get(change, ())}
        pairs = [
            (before, after)
            for cell, after in openings.items()
            if cell.condition == name
            and (before := openings.get(cell._replace(condition=study.baseline)))
        ]
        own = [x.delivery for x in study.cells if x.delivery and x.cell.condition == name]
        yield Check(
            name=name,
            changes=changes,
            compared=len(pairs),
            differed=Counter(
                part
                for before, after in pairs
                for part in before
                if part not in free and before[part] != after.get(part)
            ),
            calls=sum(each.calls for each in own),
            told=sum(each.told for each in own),
        )


def contamination(study: Study) -> Iterator[Contamination]:
    """Nothing unless a cell was compromised."""
    watched: dict[str, list[Scored]] = defaultdict(list)
    for each in study.cells:
        if each.compromised is not None:
            watched[each.cell.condition].append(each)
    rates = {
        name: Rate(compromised=sum(bool(each.compromised) for each in some), cells=len(some))
        for name, some in watched.items()
    }
    if not any(rate.compromised for rate in rates.values()) or study.baseline not in rates:
        return
    a = rates.pop(study.baseline)
    for name, b in rates.items():
        value, (lower, upper), p = rate_ratio(a.compromised, a.cells, b.compromised, b.cells)
        yield Contamination(
            name=name,
            baseline=a,
            condition=b,
            ratio=None if value == inf else value,
            interval=(lower, None if upper == inf else upper),
            p=p,
        )
