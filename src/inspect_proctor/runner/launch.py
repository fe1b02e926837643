"""A run from start to end. Start reading here.

`run` loads the task, and a `Launch` takes it through the rest, in this order:

1. Choose its policy.
2. Seal it. `sealing/` tells what then happens in each trial.
3. Plan the run, or check it against the plan that its folder holds.
4. Evaluate the trials that are still owed, while a `JournalRecorder` records each try.
5. Summarise the run from that record.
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
from inspect_proctor.runner import load_task, recovery, run_status
from inspect_proctor.runner import manifest as planning
from inspect_proctor.runner.call_inspect import evaluate
from inspect_proctor.runner.fingerprint.recipe import Recipe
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


@dataclass(frozen=True)
class LaunchResult:
    summary: Summary
    problem: ProctorError | None
    """Says why the run is not complete, if it is not."""
    interrupted: bool = False
    """This is also true where the signal came too late to cost a trial."""


def run(request: RunOptions, progress: RunProgress, spread: "Spread") -> LaunchResult:
    """Loads a task and runs it. Raises `ProctorError` where there is nothing to summarise."""
    policy = Policy.load(request.policy) if request.policy else None
    with pinned(pins_of(request.out)):  # A task's file may open a vault as it is imported.
        with redirect_stdout(sys.stderr):  # Tasks print, and standard output is for the result.
            source = load_task.find(request.task)
        return start(request, source, policy, progress, spread)


def start(
    request: RunOptions,
    source: load_task.TaskSource,
    policy: Policy | None,
    progress: RunProgress,
    spread: "Spread | None" = None,
) -> LaunchResult:
    """Runs a task that is already loaded."""
    with redirect_stdout(sys.stderr), closing(Launch(request, source, policy, progress)) as launch:
        (done,) = (spread or here)([launch])
        return done.finish()


def here(launches: "Iterable[Launch]") -> "Generator[Launch, None, None]":
    """The `Spread` that runs every trial in this process. `cluster/` has the other."""
    for launch in launches:
        launch.evaluate(here=True)
        yield launch


class Launch:
    """One process's work on a run, which it begins or resumes. It holds the folder until closed."""

    def __init__(
        self,
        request: RunOptions,
        source: load_task.TaskSource,
        policy: Policy | None,
        progress: RunProgress,
    ) -> None:
        self.request = request
        self.source = source
        self.progress = progress
        self.folder = RunFolder(request.out or _new_folder(source))
        self.ledger = JournalRecorder(self.folder, progress.advance, request)
        self.policy: Policy | None = None
        """The policy that trials run under, once it is chosen."""
        self.task: Task | None = None
        """The sealed task. Once trials are wanted, it has only their samples."""
        self.problem: ProctorError | None = None
        self.interrupted = False
        self._named_policy = policy
        manifest = self.folder.manifest
        self._is_new = manifest is None
        self._is_private = bool(manifest and manifest.vault and manifest.vault.private)

    def evaluate(self, *, here: bool) -> None:
        """Takes steps 1 to 3. With `here`, this process takes step 4 too."""
        make = partial(self._prepare, here)
        attempt = partial(evaluate, self.request, make, self.ledger, self.folder.logs)
        was_private = self._is_private
        with pinned(pins_of(self.folder.path)):
            done = attempt(buffered=not was_private)
            if self._is_private and not was_private:
                done = attempt(buffered=False)
        self.problem = (self.ledger.run and self.ledger.run.failure) or done.problem
        self.interrupted = done.interrupted

    def _prepare(self, here: bool, args: dict[str, object]) -> Task | None:
        """Returns the task to evaluate, if any. Inspect calls this once it has made the model."""
        original = self.source.create(args)
        origin = origin_of_task(original)
        if here and origin and origin.private and not self._is_private:
            # Inspect's buffer lies outside the run folder, so `evaluate` starts again without it.
            self._is_private = True
            return None
        recipe, policy = self._choose_policy(original, args)
        sealed = self._seal(original, policy, here)
        manifest = self._plan_or_resume(original, sealed, policy, recipe)
        self.policy, self.task = policy, sealed
        self._keep_owed_trials(sealed, manifest, recipe)
        if here and self.ledger.wanted:
            return task_with(sealed, name=original.name, early_stopping=self.ledger)
        return None

    def _choose_policy(self, task: Task, args: dict[str, object]) -> tuple[Recipe, Policy]:
        chosen = policy_for(
            named=self._named_policy, sealed_under=policy_of(task), file=self.source.policy_file
        )
        recipe = planning.recipe_for(self.request, self.folder, self.source, args, chosen)
        return recipe, planning.policy_in_force(self.folder, recipe)

    def _seal(self, task: Task, policy: Policy, here: bool) -> Task:
        """Also makes the refusals that a first trial would meet, before anything is stored."""
        private_files.conceal(self.folder.path)
        if self.request.solver:
            private_files.conceal(Path(self.request.solver.partition("@")[0]))
        sealed = seal(task, policy)
        if here:
            preflight.check_sandboxes(unsealed(task), policy, self.source.folder)
        if self.request.conditions.get("cache") and not policy.model.cache:
            raise InputError(model_rules.CACHE_REFUSAL)
        planning.set_epochs(sealed, self.request.selection)
        return sealed

    def _plan_or_resume(
        self, original: Task, sealed: Task, policy: Policy, recipe: Recipe
    ) -> Manifest:
        manifest = planning.plan(self.request, sealed, policy, recipe)
        if stored := self.folder.manifest:
            planning.check_unchanged(stored, manifest, self.folder.path)
            recovery.mend(self.folder, policy)
            return stored
        manifest.departures = planning.departures(self.request, original, manifest)
        manifest.vault = origin_of_task(original)
        self.folder.begin(manifest)
        return manifest

    def _keep_owed_trials(self, sealed: Task, manifest: Manifest, recipe: Recipe) -> None:
        wanted = run_status.owed_trials(self.folder, manifest, sealed, self.request)
        if not wanted:
            return
        ids = {id for id, _ in wanted}
        planning.set_samples(sealed, [each for each in manifest.samples if each[0] in ids], recipe)
        ask_awareness.attach(sealed, self.request.preambles, awareness=self.request.awareness)
        self.ledger.wanted, self.ledger.own = wanted, sealed.early_stopping
        total = len(manifest.trials())
        self.progress.start(f"{manifest.task} in {self.folder.path}", total, total - len(wanted))

    def finish(self) -> LaunchResult:
        """Takes step 5. Raises `ProctorError` where there is nothing to summarise."""
        self.progress.stop()
        folder, manifest, problem = self.folder, self.folder.manifest, self.problem
        if self.task is None or manifest is None or self.policy is None:
            raise problem or MachineError("Interrupted before the first trial.")
        if self.ledger.meter:
            try:
                recovery.mend(folder, self.policy)
            except MachineError as error:
                problem = problem or error
        summary = run_status.summary_of(folder, manifest, self.task)
        if problem and not any(t.score is not None or t.findings for t in summary.trials):
            # A resumed run keeps its record, whatever was wrong with this launch.
            if isinstance(problem, InputError) and self._is_new:
                folder.set_aside()
            raise problem
        problem = problem or run_status.why_incomplete(folder, summary, self.ledger.meter)
        return LaunchResult(summary, problem, self.interrupted)

    def close(self) -> None:
        self.progress.stop()
        self.folder.close()


def _new_folder(source: load_task.TaskSource) -> Path:
    name = re.sub(r"[^\w.-]", "-", source.name.rpartition("/")[2])
    return Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}")


Spread = Callable[[Iterable[Launch]], Generator[Launch, None, None]]
"""Runs the trials of launches, and gives each launch back when it is ready to be finished."""
