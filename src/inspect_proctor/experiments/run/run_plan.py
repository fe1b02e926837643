"""Runs a plan's cells through the runner, batch by batch, and then has them judged."""

import sys
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import anyio
from dotenv import find_dotenv, load_dotenv

from inspect_proctor.errors import InputError, MachineError, ProctorError
from inspect_proctor.experiments.analysis.cells import Study
from inspect_proctor.experiments.analysis.from_folder import Gathered, finished_in
from inspect_proctor.experiments.analysis.from_table import as_csv
from inspect_proctor.experiments.plan.design import Design
from inspect_proctor.experiments.plan.load_tasks import LoadedPlan
from inspect_proctor.experiments.plan.recipes import recipe_for
from inspect_proctor.experiments.plan.remaining_work import (
    RemainingWork,
    agenda,
    new_batches,
    open_batches,
)
from inspect_proctor.experiments.plan.schema import Model, Plan
from inspect_proctor.experiments.run.experiment_folder import Arranged, ExperimentFolder, held
from inspect_proctor.experiments.run.judge_panel import JudgePanel, model_of
from inspect_proctor.files import kinds, write
from inspect_proctor.files.destinations import check_private
from inspect_proctor.files.privacy import make_private
from inspect_proctor.runner.call_inspect import terminate_as_interrupt
from inspect_proctor.runner.launch import Launch, Spread
from inspect_proctor.runner.progress import BatchProgress
from inspect_proctor.sealing import private_files
from inspect_proctor.vault.items.draw import pinned

RETRIES = 5
"""Of a call that got no reply. Inspect's default is to try for ever."""
_LOADED_HERE = ("hf/", "vllm/", "sglang/", "transformer_lens/")
_INTERRUPTED = "Interrupted. Run the same command to resume."


@dataclass(frozen=True)
class LaunchOptions:
    """How this launch of an experiment goes about it. The next may differ."""

    pace: dict[str, object]
    rerun: bool
    progress: BatchProgress
    spread: Spread
    page: Path | None = None
    """Where the page with transcripts will be written afterwards."""


def rehearse(plan: Plan, file: Path, out: Path) -> RemainingWork:
    """What `run` would do. No model is called, and nothing is written."""
    folder = ExperimentFolder(out)
    with redirect_stdout(sys.stderr), pinned(folder.pins()):
        design = LoadedPlan(plan, file, recipe_for(folder)).design
    return agenda(folder, design, _gathered(folder, design))


def run(
    plan: Plan, file: Path, out: Path, options: LaunchOptions
) -> tuple[Study, ProctorError | None]:
    """The cells so far, and why the experiment is not complete if it is not."""
    options = replace(options, pace={"max_retries": RETRIES, "log_level": "error", **options.pace})
    # Inspect reads the keys in `.env` only when it starts an evaluation, and judges need them too.
    load_dotenv(find_dotenv(usecwd=True))
    with redirect_stdout(sys.stderr), held(out) as folder, pinned(folder.pins()) as pins:
        # Inspect announces the hooks that it finds when it makes its first model. Ours come later.
        model_of(Model(model="mockllm/model"), None, {})
        loaded = LoadedPlan(plan, file, recipe_for(folder))
        design = loaded.design
        private_files.conceal(out)
        private = loaded.is_private or bool(pins.nonce or pins.releases)
        # The experiment's own folder is about to be ignored by git.
        if private and options.page and not options.page.resolve().is_relative_to(out.resolve()):
            check_private("--html", options.page, kinds.PAGE)
        before = _gathered(folder, design)
        if len(before.finished) < len(design.marks):
            _check_models(plan)
        folder.begin(design, pins)
        if loaded.is_private:
            make_private(out)
        for batch in list(new_batches(folder, design, before)):
            folder.append(Arranged(batch=batch))
        try:
            with terminate_as_interrupt():
                problem = _run_batches(loaded, folder, before, options)
                if problem is None and plan.conversations:
                    panel = JudgePanel(folder, design, options.pace, options.progress.console)
                    problem = anyio.run(panel.judge_all)
        except KeyboardInterrupt:
            problem = MachineError(_INTERRUPTED)
        except ProctorError as error:
            problem = error
        after = Gathered(folder, design)
        if problem and not after.finished:
            raise problem
        study = after.study()
        study.private = private
        write.replace(out / "cells.csv", as_csv(study.cells).encode(), private=private)
        return study, problem


def _gathered(folder: ExperimentFolder, design: Design) -> Gathered:
    gathered = Gathered(folder, design)
    if not gathered.finished and not gathered.excluded:
        folder.unlock()
    return gathered


def _check_models(plan: Plan) -> None:
    """A mistyped name or a missing key shows before the rule is locked or money is spent."""
    judges = plan.panel.judges if plan.conversations else ()
    for spec, shared in [*((x, plan.settings) for x in plan.models), *((x, None) for x in judges)]:
        if not spec.model.startswith(_LOADED_HERE):
            model_of(spec, shared, {})


def _run_batches(
    loaded: LoadedPlan, folder: ExperimentFolder, before: Gathered, options: LaunchOptions
) -> ProctorError | None:
    design, progress = loaded.design, options.progress
    failed = [
        each
        for each in before.finished.values()
        if options.rerun and each.trial and each.trial.outcome == "infrastructure"
        if design.can_resume(folder.batches[each.batch])
    ]
    numbers = sorted({*open_batches(folder, design, before), *(each.batch for each in failed)})
    if not numbers:
        return None
    running: dict[Launch, int] = {}
    problems: list[ProctorError] = []

    def launches() -> Iterator[Launch]:
        for number in takewhile(lambda _: not problems, numbers):
            request, source, policy = loaded.launch_of(folder.batches[number])
            request = replace(
                request,
                out=folder.run_of(number),
                queries=folder.queries,
                pace=options.pace,
                rerun_infrastructure=options.rerun,
            )
            running[launch := Launch(request, source, policy, progress)] = number
            yield launch

    total = len(design.marks)
    progress.begin(f"the experiment in {folder.path}", total, len(before.finished) - len(failed))
    try:
        with closing(options.spread(launches())) as done:
            for launch in done:
                with closing(launch):
                    if problem := _problem_of(launch, folder, running.pop(launch)):
                        problems.append(problem)
    finally:
        progress.end()
        for launch in running:
            launch.close()
    return next(iter(problems), None)


def _problem_of(launch: Launch, folder: ExperimentFolder, number: int) -> ProctorError | None:
    try:
        problem = launch.finish().problem
    except MachineError as error:
        problem = error
    except InputError as error:
        return error
    if launch.interrupted and not launch.problem:
        return MachineError(_INTERRUPTED)
    # A batch in which no cell got a score is a result too.
    is_whole = len(list(finished_in(folder, number))) >= len(folder.batches[number].seats)
    return None if is_whole and not isinstance(problem, InputError) else problem
