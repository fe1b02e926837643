"""One run from start to end. Start reading here.

A launch is one process's work on a run: it begins the run, or resumes it. `run` loads the task, and
a `Launch` takes it through five steps:

1. Choose the policy (`policy_choice.py`).
2. Seal the task (`sealing/seal.py`).
3. Plan the run (`manifest.py`), or check and repair the one that its folder holds (`recovery.py`).
4. Run the trials that are still owed (`call_inspect.py`), and record each try (`recorder.py`).
   `sealing/lifecycle.py` tells what happens inside a trial.
5. Summarise the run from its record (`run_status.py`).
"""

import re
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, redirect_stdout
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from inspect_ai import Task, task_with

from inspect_proctor.errors import InputError, MachineError, ProctorError
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.records import Manifest
from inspect_proctor.results.stored.run_folder import RunFolder, pins_of
from inspect_proctor.results.summary import Summary
from inspect_proctor.runner import call_inspect, load_task, recovery, run_status
from inspect_proctor.runner.fingerprint.recipe import Recipe
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.runner.manifest import (
    check_unchanged,
    departures,
    new_manifest,
    policy_in_force,
    recipe_for,
    set_epochs,
    set_samples,
)
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.runner.policy_choice import policy_for
from inspect_proctor.runner.progress import RunProgress
from inspect_proctor.runner.recorder import JournalRecorder
from inspect_proctor.sealing import preflight, private_files
from inspect_proctor.sealing.conditions import ask_awareness
from inspect_proctor.sealing.guards import model_rules
from inspect_proctor.sealing.seal import policy_of, seal, unsealed
from inspect_proctor.sealing.vault.drawn_items import origin_of_task
from inspect_proctor.vault.items.draw import pinned

Executor = Callable[[Iterable["Launch"]], Generator["Launch", None, None]]
"""An executor takes launches through steps 1 to 4, and yields each when its trials have ended.

There are two. The one below runs trials in this process, and `cluster/` has one that uses Ray.
"""


@dataclass(frozen=True)
class LaunchResult:
    """Holds the run's summary, and says how the launch ended."""

    summary: Summary
    problem: ProctorError | None
    """This says why the run is not complete, if it is not."""
    interrupted: bool = False
    """This is true after Ctrl-C or SIGTERM, even one that came too late to cost a trial."""


def run(options: RunOptions, progress: RunProgress, executor: Executor) -> LaunchResult:
    """Loads a task and runs it. Raises `ProctorError` where there is nothing to summarise."""
    policy = Policy.load(options.policy) if options.policy else None
    # A resumed run must draw the same items from a vault, which its task's file may do on import.
    with pinned(pins_of(options.out)):
        with redirect_stdout(sys.stderr):  # Tasks print, and standard output is for the result.
            source = load_task.find(options.task)
        return start(options, source, policy, progress, executor)


def execute_locally(launches: Iterable["Launch"]) -> Generator["Launch", None, None]:
    """Runs the trials of each launch in this process. It is the default executor."""
    for launch in launches:
        launch.evaluate(in_this_process=True)
        yield launch


def start(
    options: RunOptions,
    source: TaskSource,
    policy: Policy | None,
    progress: RunProgress,
    executor: Executor = execute_locally,
) -> LaunchResult:
    """Runs a task that is already loaded. `policy` is the one that the user named, if any."""
    with redirect_stdout(sys.stderr), closing(Launch(options, source, policy, progress)) as launch:
        (evaluated,) = executor([launch])
        return evaluated.finish()


class Launch:
    """Takes a run through the five steps. It holds the run folder's lock until it is closed."""

    def __init__(
        self,
        options: RunOptions,
        source: TaskSource,
        policy: Policy | None,
        progress: RunProgress,
    ) -> None:
        self.options = options
        self.source = source
        self.progress = progress
        self.folder = RunFolder(options.out or _default_folder(source))
        self.recorder = JournalRecorder(self.folder, progress.advance, options.queries)
        self.policy: Policy | None = None
        """Trials run under this policy. It is None until the run is planned."""
        self.task: Task | None = None
        """This is the sealed task. Where trials are owed, it has only their samples."""
        self.problem: ProctorError | None = None
        self.interrupted = False
        self._named_policy = policy
        stored = self.folder.manifest
        self._is_new_run = stored is None
        self._has_private_items = bool(stored and stored.vault and stored.vault.private)

    def evaluate(self, *, in_this_process: bool) -> None:
        """Takes steps 1 to 3, and runs the trials too if they are to run `in_this_process`.

        Otherwise the caller has the owed trials run elsewhere, before it calls `finish`.
        """
        # Inspect buffers running samples in the home folder, where a vault's private items must not
        # go. A new run learns that it has any only inside Inspect's call, which then ends before
        # any trial, and is made again without the buffer.
        began_with_buffer = not self._has_private_items
        with pinned(pins_of(self.folder.path)):
            result = self._call_inspect(in_this_process, buffered=began_with_buffer)
            if began_with_buffer and self._has_private_items:
                result = self._call_inspect(in_this_process, buffered=False)

        self.interrupted = result.interrupted
        self.problem = result.problem
        active_run = self.recorder.run
        if active_run and active_run.failure:
            self.problem = active_run.failure

    def _call_inspect(self, in_this_process: bool, *, buffered: bool) -> call_inspect.EvalResult:
        """Has Inspect make the model, call `_prepare_task`, and run the task that it returns."""
        make_task = partial(self._prepare_task, in_this_process)
        return call_inspect.evaluate(
            self.options, make_task, self.recorder, self.folder.logs, buffered=buffered
        )

    def _prepare_task(self, in_this_process: bool, task_args: dict[str, object]) -> Task | None:
        """Takes steps 1 to 3, and returns the task for Inspect to run.

        Inspect calls this, since a task may need its model to exist. None ends Inspect's call with
        no trial: it is to be made again, the trials run elsewhere, or none is owed.
        """
        original = self.source.create(task_args)
        vault = origin_of_task(original)
        if in_this_process and vault and vault.private and not self._has_private_items:
            self._has_private_items = True
            return None  # `evaluate` calls Inspect again, without its buffer.

        recipe, policy = self._choose_policy(original, task_args)
        sealed = self._seal(original, policy, in_this_process)
        manifest = self._plan_or_resume(original, sealed, policy, recipe)
        self.policy, self.task = policy, sealed
        self._schedule_owed_trials(sealed, manifest, recipe)

        if not in_this_process or not self.recorder.owed_trials:
            return None
        # Inspect asks `early_stopping` before each try, so the recorder can leave out the rest.
        return task_with(sealed, name=original.name, early_stopping=self.recorder)

    # 1. Choose the policy

    def _choose_policy(self, task: Task, task_args: dict[str, object]) -> tuple[Recipe, Policy]:
        """Returns the recipe for the run's fingerprints, and the policy for its trials."""
        chosen = policy_for(
            named=self._named_policy, sealed_under=policy_of(task), file=self.source.policy_file
        )
        recipe = recipe_for(self.options, self.folder, self.source, task_args, chosen)
        return recipe, policy_in_force(self.folder, recipe)

    # 2. Seal the task

    def _seal(self, task: Task, policy: Policy, in_this_process: bool) -> Task:
        """Returns the sealed task, or refuses one that cannot run, before anything is stored."""
        private_files.conceal(self.folder.path)
        if self.options.solver:
            solver_file = self.options.solver.partition("@")[0]
            private_files.conceal(Path(solver_file))
        sealed = seal(task, policy)
        if in_this_process:
            preflight.check_sandboxes(unsealed(task), policy, self.source.folder)
        if self.options.conditions.get("cache") and not policy.model.cache:
            raise InputError(model_rules.CACHE_REFUSAL)
        set_epochs(sealed, self.options.selection)
        return sealed

    # 3. Plan the run, or resume it

    def _plan_or_resume(
        self, original: Task, sealed: Task, policy: Policy, recipe: Recipe
    ) -> Manifest:
        """Returns the run's manifest: the stored one if the run is unchanged, or else a new one."""
        manifest = new_manifest(self.options, sealed, policy, recipe)
        stored = self.folder.manifest
        if stored:
            check_unchanged(stored, manifest, self.folder.path)
            recovery.repair(self.folder, policy)
            return stored
        manifest.departures = departures(self.options, original, manifest)
        manifest.vault = origin_of_task(original)
        self.folder.begin(manifest)
        return manifest

    # 4. Run the trials that are still owed

    def _schedule_owed_trials(self, sealed: Task, manifest: Manifest, recipe: Recipe) -> None:
        """Cuts the task down to the samples that owe a trial, and tells the recorder of them."""
        owed = run_status.owed_trials(self.folder, manifest, sealed, self.options)
        if not owed:
            return
        owed_ids = {sample_id for sample_id, _ in owed}
        samples = [(id, fingerprint) for id, fingerprint in manifest.samples if id in owed_ids]
        set_samples(sealed, samples, recipe)
        ask_awareness.attach(
            sealed, self.options.condition_prompts, awareness=self.options.awareness
        )
        self.recorder.schedule(owed, task_early_stopping=sealed.early_stopping)
        total = len(manifest.trials())
        self.progress.start(f"{manifest.task} in {self.folder.path}", total, total - len(owed))

    # 5. Summarise the run

    def finish(self) -> LaunchResult:
        """Returns the run's summary. Raises `ProctorError` where there is nothing to summarise."""
        self.progress.stop()
        manifest, problem = self.folder.manifest, self.problem
        if self.task is None or manifest is None or self.policy is None:
            raise problem or MachineError("Interrupted before the first trial.")

        if self.recorder.trials_began:
            try:
                recovery.repair(self.folder, self.policy)
            except MachineError as error:
                problem = problem or error

        summary = run_status.summary_of(self.folder, manifest, self.task)
        if problem is None:
            problem = run_status.why_incomplete(self.folder, summary, self.recorder.meter)
        elif not _has_results(summary):
            # A resumed run keeps its record, whatever was wrong with this launch.
            if isinstance(problem, InputError) and self._is_new_run:
                self.folder.set_aside()
            raise problem
        return LaunchResult(summary, problem, self.interrupted)

    def close(self) -> None:
        self.progress.stop()
        self.folder.close()


def _has_results(summary: Summary) -> bool:
    return any(trial.score is not None or trial.findings for trial in summary.trials)


def _default_folder(source: TaskSource) -> Path:
    """Returns `runs/TASK-TIME`, for a run without `--out`."""
    name = re.sub(r"[^\w.-]", "-", source.name.rpartition("/")[2])
    return Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}")
