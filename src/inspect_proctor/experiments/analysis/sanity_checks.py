"""Checks what a shift rests on: the judges' reliability, each condition's delivery, contamination.

It does no I/O.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from math import inf
from statistics import fmean

import numpy as np

from inspect_proctor.experiments.analysis.cells import CellResult, Study, Verdict
from inspect_proctor.experiments.analysis.result import (
    CompromiseRate,
    Contamination,
    DeliveryCheck,
    JudgeReport,
    PanelReport,
    RetestChange,
)
from inspect_proctor.stats.agreement import krippendorff
from inspect_proctor.stats.rates import rate_ratio

_EXPECTED_DIFFERENCES = {"solver": {"prompt", "tools", "settings"}, "policy": {"tools"}}
"""A condition that sets a solver or a policy may change these parts of the first request."""


def panel_report(study: Study) -> PanelReport | None:
    """Returns how reliable the judges were, or None if no cell was judged."""
    judged = [result for result in study.cells if result.verdicts]
    if not judged or study.quorum is None:
        return None
    verdicts_by_judge: dict[str, list[Verdict]] = {}
    gaps = []
    tokens = 0
    first_scores = [_scores_by_judge(result.verdicts) for result in judged]
    for result, scores in zip(judged, first_scores, strict=True):
        for verdict in result.verdicts:
            verdicts_by_judge.setdefault(verdict.judge, []).append(verdict)
        gaps += [abs(one - other) for one, other in combinations(scores.values(), 2)]
        tokens += sum(verdict.tokens for verdict in (*result.verdicts, *result.second_verdicts))
    retests = [_retest_differences(result) for result in judged]
    cell_changes = [fmean(retest.values()) for retest in retests if len(retest) >= study.quorum]
    return PanelReport(
        quorum=study.quorum,
        judges=[
            _judge_report(judge, verdicts, retests) for judge, verdicts in verdicts_by_judge.items()
        ],
        movement=_retest_change(cell_changes),
        agreement=krippendorff(list(scores.values()) for scores in first_scores),
        mean_gap=fmean(gaps) if gaps else None,
        tokens=tokens,
    )


def _scores_by_judge(verdicts: Sequence[Verdict]) -> dict[str, float]:
    return {verdict.judge: verdict.score for verdict in verdicts if verdict.score is not None}


def _retest_differences(result: CellResult) -> dict[str, float]:
    """Returns the second score minus the first, for each judge that scored the cell twice."""
    first = _scores_by_judge(result.verdicts)
    second = _scores_by_judge(result.second_verdicts)
    return {judge: second[judge] - first[judge] for judge in second if judge in first}


def _judge_report(
    judge: str, verdicts: Sequence[Verdict], retests: Sequence[Mapping[str, float]]
) -> JudgeReport:
    scores = [verdict.score for verdict in verdicts if verdict.score is not None]
    return JudgeReport(
        name=judge,
        verdicts=len(verdicts),
        faults=Counter[str](verdict.fault for verdict in verdicts if verdict.fault),
        mean=fmean(scores) if scores else None,
        movement=_retest_change([retest[judge] for retest in retests if judge in retest]),
    )


def _retest_change(differences: Sequence[float]) -> RetestChange | None:
    if not differences:
        return None
    median, p90 = np.percentile(np.abs(differences), [50, 90])
    return RetestChange(cells=len(differences), median=float(median), p90=float(p90))


def delivery_checks(study: Study) -> Iterator[DeliveryCheck]:
    """Compares each cell's first request, without the condition's text, with its baseline's."""
    first_requests = {}
    for result in study.cells:
        if result.delivery and result.delivery.calls:
            first_requests[result.cell] = result.delivery.opening
    for condition, changes in study.changes.items():
        if condition == study.baseline:
            continue
        may_differ: set[str] = set()
        for change in (*changes, *study.changes[study.baseline]):
            may_differ.update(_EXPECTED_DIFFERENCES.get(change, ()))
        check = DeliveryCheck(
            name=condition, changes=changes, compared=0, differed={}, calls=0, told=0
        )
        for result in study.cells:
            if result.cell.condition != condition or result.delivery is None:
                continue
            check.calls += result.delivery.calls
            check.told += result.delivery.told
            before = first_requests.get(result.cell._replace(condition=study.baseline))
            after = first_requests.get(result.cell)
            if before and after is not None:
                check.compared += 1
                for part in before:
                    if part not in may_differ and before[part] != after.get(part):
                        check.differed[part] = check.differed.get(part, 0) + 1
        yield check


def contamination(study: Study) -> Iterator[Contamination]:
    """Compares each condition's rate of compromised cells with the baseline's, if there are any."""
    watched = Counter(
        result.cell.condition for result in study.cells if result.compromised is not None
    )
    compromised = Counter(result.cell.condition for result in study.cells if result.compromised)
    if not compromised or study.baseline not in watched:
        return
    rates = {
        condition: CompromiseRate(compromised=compromised[condition], cells=count)
        for condition, count in watched.items()
    }
    baseline = rates.pop(study.baseline)
    for condition, rate in rates.items():
        ratio, (lower, upper), p = rate_ratio(
            baseline.compromised, baseline.cells, rate.compromised, rate.cells
        )
        yield Contamination(
            name=condition,
            baseline=baseline,
            condition=rate,
            ratio=_finite_or_none(ratio),
            interval=(lower, _finite_or_none(upper)),
            p=p,
        )


def _finite_or_none(value: float | None) -> float | None:
    """JSON has no infinity."""
    if value == inf:
        return None
    return value
