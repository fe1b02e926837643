"""Writes a run's journal while Inspect runs, and tells Inspect which trials to leave out."""

from collections.abc import Callable
from pathlib import Path

from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample, EvalSpec
from inspect_ai.scorer import SampleScore
from inspect_ai.util import EarlyStop, EarlyStopping
from pydantic import JsonValue

from inspect_proctor.errors import InputError
from inspect_proctor.findings import Finding, compromised
from inspect_proctor.leaks.query_store import QueryStore
from inspect_proctor.policy.budget import RUN_SECTION, Meter
from inspect_proctor.policy.schema import Allowance, Policy
from inspect_proctor.results.scoring.score_values import score_of
from inspect_proctor.results.stored.journal import Began, Ended, Found, Journal, Skipped, Spent
from inspect_proctor.results.stored.records import (
    LEFT_FOR_ANOTHER_LOG,
    RULES_VERSION,
    TrialKey,
    Try,
)
from inspect_proctor.results.stored.run_folder import RunFolder
from inspect_proctor.runner import recovery
from inspect_proctor.runner.full_disk import interrupt_if_disk_full
from inspect_proctor.sealing.active_run import NOT_GUARDED, ActiveRun


class _JournalledMeter(Meter):
    """Counts the run's spending from where earlier launches left it, and journals it if capped."""

    def __init__(self, allowance: Allowance, journal: Journal) -> None:
        super().__init__(allowance, RUN_SECTION, journal.history.spend)
        self._journal = journal

    def add(self, **amounts: float) -> None:
        super().add(**amounts)
        if self.caps():
            self._journal.append(Spent(total=self.spend.model_copy()))


class JournalRecorder:
    """Records every try and finding of a launch in the run's journal.

    The guards know it as a `Recorder`, which documents those methods. Inspect knows it as the
    task's `EarlyStopping`, which it asks before every try.
    """

    worker: str | None = None
    commands: int | None = None

    def __init__(
        self, folder: RunFolder, on_trial_end: Callable[[Try], None], shared_queries: Path | None
    ) -> None:
        """`shared_queries` is the file of queries that an experiment's batches share."""
        self.run: ActiveRun | None = None
        """This is set once Inspect starts the task, if the trials run in this process."""
        self.meter: Meter | None = None
        """This counts the run's spending. It is None until trials may begin."""
        self.owed_trials: set[TrialKey] = set()
        """This launch is to try these trials, and no others."""
        self.task_early_stopping: EarlyStopping | None = None
        """This is the task's own early stopping, which the recorder replaces and passes on to."""
        self._folder = folder
        self._journal = folder.journal
        self._on_trial_end = on_trial_end
        self._shared_queries = shared_queries

    @property
    def trials_began(self) -> bool:
        """Says whether this launch got as far as running trials, here or on workers."""
        return self.meter is not None

    def schedule(self, trials: set[TrialKey], task_early_stopping: EarlyStopping | None) -> None:
        """Sets the trials that this launch is to try."""
        self.owed_trials = trials
        self.task_early_stopping = task_early_stopping

    def open(self, policy: Policy) -> Meter:
        """Lets trials begin, and returns the meter for the run's budget."""
        self.meter = _JournalledMeter(policy.budget.run, self._journal)
        return self.meter

    def opened(self, run: ActiveRun) -> Meter:
        self.run = run
        return self.open(run.policy)

    def run_name_and_query_file(self) -> tuple[str, Path]:
        began = self._folder.manifest.created if self._folder.manifest else ""
        # A batch that an earlier release began has queries of its own, under a key of its own.
        if self._shared_queries is None or self._folder.queries.exists():
            return f"begun {began}", self._folder.queries
        return f"{self._folder.path.name}, begun {began}", self._shared_queries

    def queries(self, policy: Policy) -> QueryStore:
        name, file = self.run_name_and_query_file()
        return QueryStore(name, policy.leaks.queries or file)

    def found(self, key: TrialKey, finding: Finding) -> None:
        self._journal.append(Found(sample=key[0], epoch=key[1], finding=finding))

    def ended(self, result: Try, sample: EvalSample | None) -> None:
        result, disk_error = interrupt_if_disk_full(result, self._folder.logs)
        packed_sample = recovery.pack_sample(result, sample)
        if packed_sample:
            recovery.store_sample(self._folder.unsaved, packed_sample)
        self.record(result, is_last=sample is not None)
        if disk_error:
            raise disk_error

    def record(self, result: Try, *, is_last: bool) -> None:
        """Journals a try that has ended. `is_last` is false for one that is to be repeated."""
        self._journal.append(Ended(result=result))
        if self.meter:
            self.meter.add()  # This counts the time that has passed.
        if is_last:
            self._on_trial_end(result)
        if result.outcome == "scored" and self._folder.manifest:
            # This raises at the first score that the policy cannot read, to save the others' cost.
            score_of(result.values, self._folder.manifest.headline)

    # The rest is Inspect's `EarlyStopping`.

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        if self.task_early_stopping:
            return await self.task_early_stopping.start_task(task, samples, epochs)
        return "proctor"

    async def schedule_sample(
        self, id: str | int, epoch: int, worker: str | None = None
    ) -> EarlyStop | None:
        """Returns why a trial is left out, or else journals that a try begins and returns None."""
        reason = self._reason_to_leave_out((id, epoch))
        if reason:
            return EarlyStop(id=id, epoch=epoch, reason=reason)
        if self.task_early_stopping:
            stop = await self.task_early_stopping.schedule_sample(id, epoch)
            if stop:
                self._journal.append(Skipped(sample=id, epoch=epoch))
                return stop
        self._journal.append(
            Began(sample=id, epoch=epoch, worker=worker, rules_version=RULES_VERSION)
        )
        return None

    async def complete_sample(
        self, id: str | int, epoch: int, scores: dict[str, SampleScore]
    ) -> None:
        if self.task_early_stopping:
            await self.task_early_stopping.complete_sample(id, epoch, scores)

    async def complete_task(self) -> dict[str, JsonValue]:
        if self.task_early_stopping:
            return await self.task_early_stopping.complete_task()
        return {}

    def _reason_to_leave_out(self, key: TrialKey) -> str | None:
        if key not in self.owed_trials:
            return LEFT_FOR_ANOTHER_LOG
        if compromised(self._journal.history.findings(key)):
            return "compromised"
        if self.meter is None:
            raise InputError(NOT_GUARDED)
        if self.run and self.run.failure:
            return str(self.run.failure)
        limit = self.meter.spent_limit(before_model=True)
        return str(limit) if limit else None
