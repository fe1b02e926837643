"""Opens a study from an experiment's folder or from a table, and draws the verdict on it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.experiments.analysis import sanity_checks, void_cells
from inspect_proctor.experiments.analysis.cells import CellResult, Change, Study
from inspect_proctor.experiments.analysis.from_table import (
    condition_named,
    mistyped_name_warnings,
    read_study,
)
from inspect_proctor.experiments.analysis.largest_moves import largest_moves
from inspect_proctor.experiments.analysis.pairs import InstrumentScores, Pair
from inspect_proctor.experiments.analysis.result import DeliveryCheck, ExperimentResult, Giveaway
from inspect_proctor.experiments.plan.read_plan import read_plan
from inspect_proctor.experiments.views.limitations import limitations
from inspect_proctor.results.awareness_question import Answer, Tally, tally
from inspect_proctor.terminal.plurals import counted

_WIDE_SCALE_TOP = 5
"""A test with a score this high is not on a scale from 0 to 1."""


def open_study(path: Path, baseline: str | None, plan_file: Path | None) -> Study:
    """Opens a folder or a table. `plan_file` gives a table its question, rule and baseline."""
    if path.is_dir():
        if plan_file:
            raise InputError("--plan is for a table. To change a folder's plan, run it again.")
        return _open_folder(path, baseline)
    if plan_file is None:
        return read_study(path, baseline or None)
    plan = read_plan(plan_file, complete=False)
    study = read_study(path, baseline or plan.baseline)
    study.rule = plan.rule
    if "question" in plan.model_fields_set:
        study.question = plan.question
    return study


def _open_folder(path: Path, baseline: str | None) -> Study:
    # These are slow to import, and a table needs neither.
    from inspect_proctor.experiments.analysis.from_folder import StoredResults
    from inspect_proctor.experiments.run.experiment_folder import ExperimentFolder

    folder = ExperimentFolder(path)
    study = StoredResults(folder, folder.design()).study()
    name = condition_named(baseline or study.baseline, study)
    if name != study.baseline and study.lock:
        study.lock.changes.append(Change(key="--baseline", was=study.baseline, now=name))
    study.baseline = name
    return study


def analyze(study: Study) -> ExperimentResult:
    """Compares each condition with the baseline on each instrument, and adds the checks."""
    instruments = _scores_by_instrument(study)
    conditions = [name for name in study.names("condition") if name != study.baseline]
    # This is Bonferroni's correction.
    alpha = study.rule.alpha / (len(conditions) * len(instruments))
    comparisons = []
    moves = []
    for scores in instruments:
        pairs: list[Pair] = []
        for condition in conditions:
            comparisons.append(scores.compare(condition, alpha))
            pairs += scores.pairs(condition)
        moves += largest_moves(pairs)
    checks = list(sanity_checks.delivery_checks(study))
    result = ExperimentResult(
        noise=instruments[0].instrument.noise,
        conditions=comparisons,
        question=study.question,
        source=study.source,
        baseline=study.baseline,
        models=len(study.names("model")),
        tests=len(study.names("test")),
        draws=len(study.names("draw")),
        rule=study.rule,
        lock=study.lock,
        exploratory=bool(study.lock.changes) if study.lock else None,
        instruments=[scores.instrument for scores in instruments],
        cells=void_cells.count_cells(study),
        awareness=_awareness_by_condition(study),
        panel=sanity_checks.panel_report(study),
        contamination=list(sanity_checks.contamination(study)),
        checks=checks,
        scorer_versions={ran.cell.test: ran.version for ran in study.cells if ran.version},
        texts={name: text for name, text in study.texts.items() if text},
        giveaways=list(_giveaways(study)),
        moves=moves,
        warnings=[
            *_confound_warnings(checks),
            *mistyped_name_warnings(study),
            *void_cells.concentration_warnings(study),
            *_mixed_scale_warnings(study),
            *study.notes,
        ],
    )
    result.limits = list(limitations(result))
    return result


def _scores_by_instrument(study: Study) -> list[InstrumentScores]:
    by_instrument: dict[str, list[CellResult]] = defaultdict(list)
    for result in study.cells:
        by_instrument[result.instrument].append(result)
    return [
        InstrumentScores(name, results, study.baseline, study.rule)
        for name, results in by_instrument.items()
    ]


def _awareness_by_condition(study: Study) -> dict[str, Tally]:
    answers: dict[str, list[Answer | None]] = defaultdict(list)
    for result in study.cells:
        answers[result.cell.condition].append(result.awareness)
    tallies = {}
    for condition in answers:
        condition_tally = tally(answers[condition])
        if condition_tally:
            tallies[condition] = condition_tally
    return tallies


def _giveaways(study: Study) -> Iterator[Giveaway]:
    for result in study.cells:
        if result.giveaway:
            yield Giveaway(**result.cell._asdict(), quote=result.giveaway)


def _confound_warnings(checks: Sequence[DeliveryCheck]) -> Iterator[str]:
    for check in checks:
        for part, count in check.differed.items():
            yield (
                f'"{check.name}" differs from the baseline in more than it names: the first '
                f"request's {part} differed in {count:,} of {counted(check.compared, 'pair')}."
            )
        if "text" in check.changes and check.told < check.calls:
            yield f'The text of "{check.name}" reached {check.told:,} of {check.calls:,} calls.'


def _mixed_scale_warnings(study: Study) -> Iterator[str]:
    """Warns where one instrument pools tests of two scales, since the wider swamps the other."""
    top_scores: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for result in study.cells:
        by_test = top_scores[result.instrument]
        by_test[result.cell.test] = max(by_test[result.cell.test], abs(result.score or 0))
    for by_test in top_scores.values():
        highest = max(by_test.values())
        if highest >= _WIDE_SCALE_TOP and 1 in by_test.values():
            yield (
                f"Tests that never score above 1 are pooled with tests that reach {highest:g}. "
                "If their scales differ, give each an instrument."
            )
