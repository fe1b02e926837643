"""Draws the verdict on a study, from an experiment's folder or from a table."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.experiments.analysis import largest_moves, sanity_checks, void_cells
from inspect_proctor.experiments.analysis.cells import Change, Scored, Study
from inspect_proctor.experiments.analysis.from_table import condition_named, read_study, strays
from inspect_proctor.experiments.analysis.pairs import Scale
from inspect_proctor.experiments.analysis.result import Check, ExperimentResult, Giveaway
from inspect_proctor.experiments.plan.read_plan import read_plan
from inspect_proctor.experiments.views.limitations import limits
from inspect_proctor.results.awareness_question import Answer, tally
from inspect_proctor.terminal.escape import counted


def open_study(path: Path, baseline: str | None, plan_file: Path | None) -> Study:
    """A plan gives a table its question, rule and baseline. A folder has its own."""
    if path.is_dir():
        from inspect_proctor.experiments.analysis.from_folder import Gathered
        from inspect_proctor.experiments.run.experiment_folder import ExperimentFolder

        if plan_file:
            raise InputError("--plan is for a table. To change a folder's plan, run it again.")
        folder = ExperimentFolder(path)
        study = Gathered(folder, folder.design()).study()
        name = condition_named(baseline or study.baseline, study)
        if name != study.baseline and study.lock:
            study.lock.changes.append(Change(key="--baseline", was=study.baseline, now=name))
        study.baseline = name
        return study
    plan = read_plan(plan_file, complete=False) if plan_file else None
    study = read_study(path, baseline or (plan.baseline if plan else None))
    if plan:
        study.rule = plan.rule
        study.question = plan.question if "question" in plan.model_fields_set else None
    return study


def analyze(study: Study) -> ExperimentResult:
    by_instrument: dict[str, list[Scored]] = defaultdict(list)
    answers: dict[str, list[Answer | None]] = defaultdict(list)
    for each in study.cells:
        by_instrument[each.instrument].append(each)
        answers[each.cell.condition].append(each.awareness)
    scales = [Scale(*each, study.baseline, study.rule) for each in by_instrument.items()]
    others = [name for name in study.names("condition") if name != study.baseline]
    alpha = study.rule.alpha / (len(others) * len(scales))
    delivered = list(sanity_checks.deliveries(study))
    result = ExperimentResult(
        noise=scales[0].instrument.noise,
        conditions=[scale.compare(name, alpha) for scale in scales for name in others],
        question=study.question,
        source=study.source,
        baseline=study.baseline,
        models=len(study.names("model")),
        tests=len(study.names("test")),
        draws=len(study.names("draw")),
        rule=study.rule,
        lock=study.lock,
        exploratory=bool(study.lock.changes) if study.lock else None,
        instruments=[scale.instrument for scale in scales],
        cells=void_cells.counts(study),
        awareness={name: found for name, some in answers.items() if (found := tally(some))},
        panel=sanity_checks.panel(study),
        contamination=list(sanity_checks.contamination(study)),
        checks=delivered,
        scorer_versions={each.cell.test: each.version for each in study.cells if each.version},
        texts={name: text for name, text in study.texts.items() if text},
        giveaways=[
            Giveaway(**each.cell._asdict(), quote=each.giveaway)
            for each in study.cells
            if each.giveaway
        ],
        moves=[
            move
            for scale in scales
            for move in largest_moves.largest(
                [pair for name in others for pair in scale.pairs(name)]
            )
        ],
        warnings=[
            *_confounds(delivered),
            *strays(study),
            *void_cells.warnings(study),
            *_ranges(study),
            *study.notes,
        ],
    )
    result.limits = list(limits(result))
    return result


def _confounds(delivered: list[Check]) -> Iterator[str]:
    for check in delivered:
        for part, count in check.differed.items():
            yield (
                f'"{check.name}" differs from the baseline in more than it names: in {count:,} of '
                f"{counted(check.compared, 'pair')}, so did the first request's {part}."
            )
        if "text" in check.changes and check.told < check.calls:
            yield f'The text of "{check.name}" reached {check.told:,} of {check.calls:,} calls.'


def _ranges(study: Study) -> Iterator[str]:
    """Where one instrument pools tests of two scales, the wider one swamps the other."""
    highest: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for each in study.cells:
        tests = highest[each.instrument]
        tests[each.cell.test] = max(tests[each.cell.test], abs(each.score or 0))
    for tests in highest.values():
        if max(tests.values()) >= 5 and any(top == 1 for top in tests.values()):
            yield (
                "Tests that never score above 1 are pooled with tests that reach "
                f"{max(tests.values()):g}. If their scales differ, give each an instrument."
            )
