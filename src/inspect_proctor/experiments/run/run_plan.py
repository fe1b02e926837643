"""Runs an experiment from start to end.

`run` opens the plan's tasks, locks its rule, runs each batch of cells as one sealed run, has the
panel judge the conversations, and returns the cells for analysis. The same call resumes.
"""

import sys
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
from dotenv import find_dotenv, load_dotenv

from inspect_proctor.errors import InputError, MachineError, ProctorError
from inspect_proctor.experiments.analysis.cells import Study
from inspect_proctor.experiments.analysis.from_folder import (
    FinishedCell,
    StoredResults,
    finished_cells,
)
from inspect_proctor.experiments.analysis.from_table import as_csv
from inspect_proctor.experiments.plan.design import Design
from inspect_proctor.experiments.plan.load_tasks import LoadedPlan
from inspect_proctor.experiments.plan.recipes import recipe_for
from inspect_proctor.experiments.plan.remaining_work import (
    RemainingWork,
    new_batches,
    remaining_work,
    resumable_batches,
)
from inspect_proctor.experiments.plan.schema import Model, Plan
from inspect_proctor.experiments.run.experiment_folder import (
    BatchEntry,
    ExperimentFolder,
    draws_on_vault,
    open_for_writing,
)
from inspect_proctor.experiments.run.judge_panel import JudgePanel, make_model
from inspect_proctor.files import kinds, write
from inspect_proctor.files.destinations import check_private
from inspect_proctor.files.privacy import make_private
from inspect_proctor.runner.call_inspect import terminate_as_interrupt
from inspect_proctor.runner.launch import Executor, Launch
from inspect_proctor.runner.progress import BatchProgress
from inspect_proctor.sealing import private_files
from inspect_proctor.vault.items.draw import pinned

DEFAULT_MAX_RETRIES = 5
"""A call that got no reply is repeated so often. Inspect's default is to try for ever."""
_LOCAL_PROVIDERS = ("hf/", "vllm/", "sglang/", "transformer_lens/")
"""Making one of these providers' models loads its weights."""
_INTERRUPTED = "Interrupted. Run the same command to resume."


@dataclass(frozen=True)
class LaunchOptions:
    """Says how this launch of an experiment runs. The launch that resumes it may differ."""

    pace: dict[str, object]
    """Inspect's options for concurrency, retries and timeouts."""
    rerun: bool
    """Whether to repeat the cells that ended in an infrastructure failure."""
    progress: BatchProgress
    spread: Executor
    """This runs the batches, on this machine or on a cluster."""
    page: Path | None = None
    """Where the page with transcripts will be written afterwards."""


@dataclass(frozen=True)
class Preview:
    """Holds what a dry run found."""

    work: RemainingWork
    is_private: bool
    """Whether a vault gave any of the tests."""


def preview(plan: Plan, file: Path, out: Path) -> Preview:
    """Returns what `run` would do. No model is called, and nothing is written."""
    folder = ExperimentFolder(out)
    with redirect_stdout(sys.stderr), pinned(folder.pins()) as pins:
        loaded = LoadedPlan(plan, file, recipe_for(folder))
    stored = StoredResults(folder, loaded.design)
    if stored.is_empty:
        folder.forget_lock()
    work = remaining_work(folder, loaded.design, stored)
    return Preview(work, loaded.is_private or draws_on_vault(pins))


def run(
    plan: Plan, file: Path, out: Path, options: LaunchOptions
) -> tuple[Study, ProctorError | None]:
    """Runs or resumes the experiment in `out`.

    Returns the cells so far, and why the experiment is not complete, if it is not.
    """
    pace = {"max_retries": DEFAULT_MAX_RETRIES, "log_level": "error", **options.pace}
    options = replace(options, pace=pace)
    # Inspect reads the keys in `.env` only when it starts an evaluation, and judges need them too.
    load_dotenv(find_dotenv(usecwd=True))
    with (
        redirect_stdout(sys.stderr),
        open_for_writing(out) as folder,
        pinned(folder.pins()) as pins,
    ):
        # Inspect announces the hooks that it finds when it makes its first model. Ours come later.
        make_model(Model(model="mockllm/model"), None, {})
        loaded = LoadedPlan(plan, file, recipe_for(folder))
        design = loaded.design
        private_files.conceal(out)
        is_private = loaded.is_private or draws_on_vault(pins)
        if is_private and options.page:
            _check_private_page(options.page, out)

        before = StoredResults(folder, design)
        if before.is_empty:
            folder.forget_lock()
        if len(before.finished) < len(design.cells):
            _check_models(plan)
        folder.begin(design, pins)
        if loaded.is_private:
            make_private(out)
        for batch in list(new_batches(folder, design, before)):
            folder.append(BatchEntry(batch=batch))

        problem = _run_and_judge(loaded, folder, before, options)

        after = StoredResults(folder, design)
        if problem and not after.finished:
            raise problem
        study = after.study()
        study.private = is_private
        write.replace(out / "cells.csv", as_csv(study).encode(), private=is_private)
        return study, problem


def _check_private_page(page: Path, out: Path) -> None:
    # The experiment's own folder is about to be ignored by git.
    if not page.resolve().is_relative_to(out.resolve()):
        check_private("--html", page, kinds.PAGE)


def _check_models(plan: Plan) -> None:
    """Shows up a mistyped name or a missing key before the rule is locked or money is spent."""
    for model in plan.models:
        if not model.model.startswith(_LOCAL_PROVIDERS):
            make_model(model, plan.settings, {})
    if plan.conversations:
        for judge in plan.panel.judges:
            if not judge.model.startswith(_LOCAL_PROVIDERS):
                make_model(judge, None, {})


def _run_and_judge(
    loaded: LoadedPlan, folder: ExperimentFolder, before: StoredResults, options: LaunchOptions
) -> ProctorError | None:
    """Runs the batches and then the panel. Returns what stopped them, if anything did."""
    try:
        with terminate_as_interrupt():
            problem = _run_batches(loaded, folder, before, options)
            if problem is None and loaded.design.plan.conversations:
                panel = JudgePanel(folder, loaded.design, options.pace, options.progress.console)
                problem = anyio.run(panel.judge_all)
            return problem
    except KeyboardInterrupt:
        return MachineError(_INTERRUPTED)
    except ProctorError as error:
        return error


def _run_batches(
    loaded: LoadedPlan, folder: ExperimentFolder, before: StoredResults, options: LaunchOptions
) -> ProctorError | None:
    """Runs every batch that has work left. After a problem, no further batch is started."""
    design = loaded.design
    to_repeat = []
    if options.rerun:
        to_repeat = _infrastructure_failures(folder, design, before)
    numbers = set(resumable_batches(folder, design, before))
    numbers.update(finished.batch_number for finished in to_repeat)
    if not numbers:
        return None
    running: dict[Launch, int] = {}
    problems: list[ProctorError] = []

    def launches() -> Iterator[Launch]:
        for number in sorted(numbers):
            if problems:
                return
            launch = _launch_of(number, loaded, folder, options)
            running[launch] = number
            yield launch

    already_done = len(before.finished) - len(to_repeat)
    options.progress.begin(f"the experiment in {folder.path}", len(design.cells), already_done)
    try:
        with closing(options.spread(launches())) as ended:
            for launch in ended:
                with closing(launch):
                    problem = _finish(launch, folder, running.pop(launch))
                    if problem:
                        problems.append(problem)
    finally:
        options.progress.end()
        for launch in running:
            launch.close()
    return next(iter(problems), None)


def _infrastructure_failures(
    folder: ExperimentFolder, design: Design, stored: StoredResults
) -> list[FinishedCell]:
    """Returns the cells that ended in an infrastructure failure, and whose batch can resume."""
    failures = []
    for finished in stored.finished.values():
        has_failed = finished.trial is not None and finished.trial.outcome == "infrastructure"
        if has_failed and design.can_resume(folder.batches[finished.batch_number]):
            failures.append(finished)
    return failures


def _launch_of(
    number: int, loaded: LoadedPlan, folder: ExperimentFolder, options: LaunchOptions
) -> Launch:
    batch_run = loaded.run_of(folder.batches[number])
    run_options = replace(
        batch_run.options,
        out=folder.run_path(number),
        queries=folder.queries,
        pace=options.pace,
        rerun_infrastructure=options.rerun,
    )
    return Launch(run_options, batch_run.source, batch_run.policy, options.progress)


def _finish(launch: Launch, folder: ExperimentFolder, number: int) -> ProctorError | None:
    """Finishes a batch's run, and returns its problem if that should stop the experiment."""
    try:
        problem = launch.finish().problem
    except MachineError as error:
        problem = error
    except InputError as error:
        return error
    if launch.interrupted and not launch.problem:
        return MachineError(_INTERRUPTED)
    # A batch in which no cell got a score is a result too.
    is_whole = len(list(finished_cells(folder, number))) >= len(folder.batches[number].cells)
    if is_whole and not isinstance(problem, InputError):
        return None
    return problem
