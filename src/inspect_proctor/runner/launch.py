"""One launch of `proctor run`: start a run, or carry on with one."""

import re
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, redirect_stdout, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from inspect_ai import Task, task_with
from inspect_ai.model import get_model

from inspect_proctor.errors import InputError, MachineError, ProctorError
from inspect_proctor.findings import compromised
from inspect_proctor.policy import Policy
from inspect_proctor.results.failures import repeatable
from inspect_proctor.results.folder import RunFolder, pins_of
from inspect_proctor.results.headlines import Choice
from inspect_proctor.results.journal import Reduced
from inspect_proctor.results.opening import run_of_folder
from inspect_proctor.results.records import Manifest, TrialKey
from inspect_proctor.results.summarizing import summarize
from inspect_proctor.results.summary import Summary
from inspect_proctor.runner import loading, planning, recovery
from inspect_proctor.runner.evaluating import evaluate
from inspect_proctor.runner.ledger import JournalLedger
from inspect_proctor.runner.policy_choice import policy_for
from inspect_proctor.runner.progress import RunProgress
from inspect_proctor.runner.request import Request
from inspect_proctor.sealing import debrief, fit, model_rules, sources
from inspect_proctor.sealing.seal import policy_of, seal, unsealed
from inspect_proctor.sealing.vault_draws import origin_of_task
from inspect_proctor.vault.drawing import pinned


@dataclass(frozen=True)
class Launched:
    summary: Summary
    problem: ProctorError | None
    """Why the run is not complete, if it is not."""
    interrupted: bool = False
    """Also where the signal came too late to cost a trial."""


def run(request: Request, progress: RunProgress, spread: "Spread") -> Launched:
    """Raises `ProctorError` where there is nothing to sum up."""
    policy = Policy.load(request.policy) if request.policy else None
    with pinned(pins_of(request.out)):  # A task's file may open a vault as it is imported.
        with redirect_stdout(sys.stderr):  # Tasks print, and standard output is for the result.
            source = loading.find(request.task)
        return start(request, source, policy, progress, spread)


def start(
    request: Request,
    source: loading.TaskSource,
    policy: Policy | None,
    progress: RunProgress,
    spread: "Spread | None" = None,
) -> Launched:
    """Like `run`, for a task and a policy that are at hand."""
    with redirect_stdout(sys.stderr), closing(Launch(request, source, policy, progress)) as launch:
        (done,) = (spread or here)([launch])
        return done.finish()


def here(launches: "Iterable[Launch]") -> "Generator[Launch, None, None]":
    for launch in launches:
        launch.evaluate(here=True)
        yield launch


class Launch:
    """Holds its folder until it is closed."""

    def __init__(
        self,
        request: Request,
        source: loading.TaskSource,
        policy: Policy | None,
        progress: RunProgress,
    ) -> None:
        name = re.sub(r"[^\w.-]", "-", source.name.rpartition("/")[2])
        self.folder = RunFolder(
            request.out or Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}")
        )
        self.request = request
        self.source = source
        self.policy = policy
        self.progress = progress
        self.ledger = JournalLedger(self.folder, progress.advance)
        self.task: Task | None = None
        """Sealed. Once trials are wanted, it has only their samples."""
        self.problem: ProctorError | None = None
        self.interrupted = False
        manifest = self.folder.manifest
        self._is_new = manifest is None
        self._is_private = bool(manifest and manifest.vault and manifest.vault.private)

    def evaluate(self, *, here: bool) -> None:
        """Plan the run, or check it against its plan. With `here`, run the wanted trials too."""
        make = partial(self._prepare, here)
        attempt = partial(evaluate, self.request, make, self.ledger, self.folder.logs)
        was_private = self._is_private
        with pinned(pins_of(self.folder.path)):
            done = attempt(buffered=not was_private)
            if self._is_private and not was_private:  # That buffer lies outside the run folder.
                done = attempt(buffered=False)
        self.problem = (self.ledger.run and self.ledger.run.failure) or done.problem
        self.interrupted = done.interrupted

    def finish(self) -> Launched:
        """Raises `ProctorError` where there is nothing to sum up."""
        self.progress.stop()
        folder, manifest, problem = self.folder, self.folder.manifest, self.problem
        if self.task is None or manifest is None or self.policy is None:
            raise problem or MachineError("Interrupted before the first trial.")
        if self.ledger.meter:
            try:
                recovery.mend(folder, self.policy)
            except MachineError as error:
                problem = problem or error
        summary = self._summary(manifest, self.task)
        if problem and not any(t.score is not None or t.findings for t in summary.trials):
            # A resumed run keeps its record, whatever was wrong with this launch.
            if isinstance(problem, InputError) and self._is_new:
                folder.set_aside()
            raise problem
        return Launched(summary, problem or self._unfinished(summary), self.interrupted)

    def close(self) -> None:
        self.progress.stop()
        self.folder.close()

    def _summary(self, manifest: Manifest, task: Task) -> Summary:
        journal = self.folder.journal
        run = run_of_folder(self.folder.path, manifest, journal.history, Choice())
        run.reduction.adopt(planning.reducer(task))
        summary = summarize(run)
        news = [each for each in run.reduction.news().items() if each[0] not in run.history.reduced]
        if news:
            with suppress(MachineError):  # Without them, a later report says what it lacks.
                journal.append(Reduced(answers=news))
        return summary

    def _prepare(self, here: bool, args: dict[str, object]) -> Task | None:
        folder = self.folder
        original = self.source.create(args)
        origin = origin_of_task(original)
        if here and origin and origin.private and not self._is_private:
            self._is_private = True
            return None
        policy = policy_for(
            named=self.policy, sealed_under=policy_of(original), file=self.source.policy_file
        )
        policy = self.policy = self.source.fitted(policy, args)
        sources.conceal(
            folder.path, Path((self.request.solver or "").partition("@")[0] or folder.path)
        )
        sealed = seal(original, policy)
        # The refusals that a first trial would meet, where they can be seen without one.
        if here:
            fit.check_sandboxes(unsealed(original), policy, self.source.folder)
        if self.request.conditions.get("cache") and not policy.model.cache:
            raise InputError(model_rules.CACHE_REFUSAL)

        planning.set_epochs(sealed, self.request.selection)
        model = str(sealed.model or get_model())
        manifest = planning.plan(self.request, self.source, sealed, policy, model)
        if folder.manifest is None:
            manifest.departures = planning.departures(self.request, original, manifest)
            manifest.vault = origin
            folder.begin(manifest)
        else:
            planning.check_unchanged(folder.manifest, manifest, folder.path)
            manifest = folder.manifest
            recovery.mend(folder, policy)
        self.task = sealed

        wanted = self._wanted(manifest, sealed)
        if not wanted:
            return None
        ids = {id for id, _ in wanted}
        planning.set_samples(sealed, [sample for sample in manifest.samples if sample[0] in ids])
        debrief.attach(sealed, self.request.preambles, awareness=self.request.awareness)
        self.ledger.wanted, self.ledger.own = wanted, sealed.early_stopping
        total = len(manifest.trials())
        self.progress.start(f"{manifest.task} in {folder.path}", total, total - len(wanted))
        return task_with(sealed, name=original.name, early_stopping=self.ledger) if here else None

    def _wanted(self, manifest: Manifest, task: Task) -> set[TrialKey]:
        history = self.folder.journal.history
        wanted = {key for key in manifest.trials() if history.is_open(key)}
        if self.request.rerun_infrastructure:
            summary = self._summary(manifest, task)
            again = repeatable(summary.failure_groups, summary.trials)
            wanted |= {key for key in again if not compromised(history.findings(key))}
        return wanted

    def _unfinished(self, summary: Summary) -> ProctorError | None:
        history = self.folder.journal.history
        left = sum(history.is_open((trial.sample, trial.epoch)) for trial in summary.trials)
        share = f"{left:,} of {len(summary.trials):,} trials unfinished"
        meter = self.ledger.meter
        if left and meter and (spent := meter.overdrawn(before_model=True)):
            return MachineError(f"The run reached its {spent}, with {share}.")
        if left:
            return MachineError(
                f"Interrupted, with {share}. Run again with --out {self.folder.path} to resume."
            )
        if summary.score.adjusted is None:
            again = " Add --rerun infrastructure to repeat the trials that failed so."
            return MachineError(
                f"No trial was scored.{again * ('infrastructure' in summary.outcomes)}"
            )
        return None


Spread = Callable[[Iterable[Launch]], Generator[Launch, None, None]]
"""Runs the trials of launches, and gives each launch back when it is ready to be finished."""
