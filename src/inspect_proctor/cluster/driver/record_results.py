"""Keeps the driver's record of one launch: what its workers report goes into the run folder.

This is also where the run's budget is counted, and where a lost worker's trials are queued again.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from inspect_ai.log import EvalLog
from inspect_ai.util import EarlyStop

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.driver.assign_trials import RUN_WIDE_CAPS, ShareProgress, TrialQueue
from inspect_proctor.cluster.driver.shared_queries import SharedQueries
from inspect_proctor.cluster.protocol import Job, Share
from inspect_proctor.errors import ProctorError
from inspect_proctor.findings import Outcome
from inspect_proctor.gateway import recording
from inspect_proctor.leaks.query_store import StoredQuery
from inspect_proctor.results.stored.causes import WORKER_LOST
from inspect_proctor.results.stored.records import LEFT_FOR_ANOTHER_LOG, TrialKey, Try, TryEvidence
from inspect_proctor.runner import recovery
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.runner.launch import Launch
from inspect_proctor.sealing.vault.usage_record import UsageTracker

MAX_LOSSES_PER_TRIAL = 3
"""A trial that is cut short this often, the last time on a worker of its own, is given up."""
_PARTIAL_LOG_NAME = "part"


@dataclass(eq=False)
class Assignment:
    """Tracks one share from when it is given to a worker until that worker is done or lost."""

    recorder: "ResultRecorder"
    node_name: str
    progress: ShareProgress
    caps: dict[str, int]
    recovery_folder: Path | None = None
    """The share's trials are kept here until its log arrives. It is None until the log begins."""
    interrupted: list[TrialKey] = field(default_factory=list)


class ResultRecorder:
    """Hands out one launch's trials, answers its workers' questions, and records their reports."""

    def __init__(
        self, launch: Launch, job: Job, queries: SharedQueries, event_loop: asyncio.Runner
    ) -> None:
        task, manifest = launch.task, launch.folder.manifest
        assert task and manifest
        self.launch = launch
        self.queries = queries
        self._job = job
        self._event_loop = event_loop
        self._journal = launch.recorder
        self._folder = launch.folder

        # A reducer gets a sample's epochs from one log. In an experiment, a sample's conditions
        # are its epochs, and must all meet the same machine.
        together = bool(launch.options.condition_prompts) or manifest.headline.reducer != "mean"
        trials = [key for key in manifest.trials() if key in self._journal.owed_trials]
        self.queue = TrialQueue(trials, keep_epochs_together=together)
        self.caps: dict[str, int] = {}
        for name in RUN_WIDE_CAPS:
            cap = launch.options.pace.get(name)
            if isinstance(cap, int):
                self.caps[name] = cap

        self._assignments: list[Assignment] = []
        self._samples = {sample.id: sample for sample in task.dataset}
        self._epochs = manifest.epochs
        self._budget = self._journal.open(job.policy)
        self._vault_uses = UsageTracker(
            self._journal, ("", ""), manifest.model, task, self._samples
        )
        self._lost_on: dict[TrialKey, list[str]] = defaultdict(list)
        """This lists the nodes on which each trial was cut short."""
        self._has_begun = False
        if job.policy.network.record:
            # Opening the recording refuses a damaged one before any trial begins.
            recording.Recording(job.policy.network.record, writing=True)

    @property
    def is_done(self) -> bool:
        return not self.queue and not self._assignments

    @property
    def is_halted(self) -> bool:
        return bool(self.launch.problem or self.launch.interrupted)

    def halt(self, problem: ProctorError | None) -> None:
        """Lets no more trials begin. A `problem` of None means that the run was interrupted."""
        if problem is None:
            self.launch.interrupted = True
        elif not self.launch.problem:
            self.launch.problem = problem
        self.queue.clear()

    def take_trials(self, node_name: str, all_nodes: set[str], worker_count: int) -> list[TrialKey]:
        """Removes and returns trials for an idle worker: from the queue, or else from a share."""
        may_run_isolated = partial(self._may_have_last_try, node_name, all_nodes)
        trials = self.queue.next_share(worker_count, may_run_isolated)
        if trials:
            return trials
        return self.queue.take_over(assignment.progress for assignment in self._assignments)

    def assign(
        self, node_name: str, trials: Sequence[TrialKey], caps: dict[str, int], command_slots: int
    ) -> tuple[Assignment, Share]:
        """Returns the driver's record of a new share, and the message that gives it to a worker."""
        assignment = Assignment(self, node_name, ShareProgress(trials), caps)
        self._assignments.append(assignment)
        all_prompts = self.launch.options.condition_prompts
        fingerprints = {}
        condition_prompts = {}
        for sample_id in dict.fromkeys(sample_id for sample_id, _ in trials):
            sample = self._samples[sample_id]
            fingerprints[sample_id] = hashing.of_content(sample, self.launch.source.folder)
            if all_prompts:
                condition_prompts[str(sample_id)] = all_prompts[str(sample_id)]
        share = Share(
            self._job, node_name, list(trials), fingerprints, condition_prompts, caps, command_slots
        )
        return assignment, share

    def answer(self, assignment: Assignment, question: protocol.Question) -> object:
        """Acts on a worker's question, and returns the value of the answer."""
        match question:
            case protocol.ClaimTrial():
                return self._claim(assignment, question.key)
            case protocol.ChargeBudget():
                if question.amounts:
                    self._budget.add(**question.amounts)
                return self._budget.spend
            case protocol.RecordFinding():
                self._journal.found(question.key, question.finding)
            case protocol.RecordVaultUse():
                self._vault_uses.see(question.labels)
            case protocol.FetchQueriesKey():
                return self.queries.store.open()
        return None

    def record(self, assignment: Assignment, report: protocol.Report) -> None:
        """Puts a worker's report on record."""
        match report:
            case protocol.LogOpened():
                self._record_log_opened(assignment, report)
            case protocol.TryEnded():
                self._record_try(assignment, report)
            case protocol.TrialScored():
                self._event_loop.run(self._journal.complete_sample(*report.key, report.scores))
            case protocol.WebRecords() if self._job.policy.network.record:
                recording.append(self._job.policy.network.record, report.data)
            case protocol.LogChunk() if assignment.recovery_folder:
                with (assignment.recovery_folder / _PARTIAL_LOG_NAME).open("ab") as stream:
                    stream.write(report.data)
            case StoredQuery():
                self.queries.add(report)

    def end_assignment(self, assignment: Assignment, *, has_whole_log: bool, reason: str) -> int:
        """Saves a share's log and queues its unfinished trials. Returns how many were cut short."""
        self._assignments.remove(assignment)
        cut_short = [*assignment.interrupted, *assignment.progress.running]
        for key in cut_short:
            self._lost_on[key].append(assignment.node_name)
        for key in assignment.progress.running:
            self._record_lost_try(assignment, key, reason)
        if not self.is_halted and not self._budget.spent_limit(before_model=True):
            self._queue_again(cut_short, list(assignment.progress.waiting))
        if assignment.recovery_folder:
            self._save_log(assignment.recovery_folder, has_whole_log)
        return len(cut_short)

    def close(self) -> None:
        self._vault_uses.close()
        if self._has_begun:
            self._event_loop.run(self._journal.complete_task())

    def _may_have_last_try(self, node_name: str, all_nodes: set[str], key: TrialKey) -> bool:
        """Prefers a node that has not lost the trial before, since a node may be to blame."""
        lost_on = set(self._lost_on[key])
        return node_name not in lost_on or all_nodes <= lost_on

    def _queue_again(self, cut_short: list[TrialKey], not_begun: list[TrialKey]) -> None:
        ordinary = []
        on_last_try = []
        for key in cut_short:
            if not self._folder.journal.history.needs_try(key):
                continue
            tries_left = MAX_LOSSES_PER_TRIAL - len(self._lost_on[key])
            if tries_left == 1:
                on_last_try.append(key)
            elif tries_left > 1:
                ordinary.append(key)
        self.queue.put_back(ordinary + not_begun)
        self.queue.put_back_isolated(list(dict.fromkeys(on_last_try)))

    def _save_log(self, recovery_folder: Path, has_whole_log: bool) -> None:
        """Keeps the worker's own log if it is whole, or else builds one from the kept trials."""
        received = recovery_folder / _PARTIAL_LOG_NAME
        if has_whole_log and received.exists():
            self._folder.logs.mkdir(exist_ok=True)
            received.rename(self._folder.logs / recovery_folder.name)
        recovery.save_worker_trials(self._folder, recovery_folder, self._job.policy)

    def _record_log_opened(self, assignment: Assignment, opened: protocol.LogOpened) -> None:
        recovery_folder = self._folder.unsaved / opened.log_name
        recovery.store_sample(
            recovery_folder, recovery.PackedSample(recovery.HEADER, opened.header)
        )
        assignment.recovery_folder = recovery_folder
        if self._job.has_early_stopping and not self._has_begun:
            spec = EvalLog.model_validate_json(opened.header).eval
            samples = list(self._samples.values())
            self._event_loop.run(self._journal.start_task(spec, samples, self._epochs))
        self._has_begun = True

    def _claim(self, assignment: Assignment, key: TrialKey) -> EarlyStop | None:
        """Puts the start of a try on record, or returns why the worker must skip the trial."""
        sample_id, epoch = key
        if self.is_halted or not assignment.progress.claim(key):
            return EarlyStop(id=sample_id, epoch=epoch, reason=LEFT_FOR_ANOTHER_LOG)
        stop = self._event_loop.run(
            self._journal.schedule_sample(sample_id, epoch, assignment.node_name)
        )
        if stop:
            assignment.progress.running.remove(key)
            if self._budget.spent_limit(before_model=True):
                self.queue.clear()
        else:
            self._vault_uses.start(self._samples[sample_id])
        return stop

    def _record_try(self, assignment: Assignment, ended: protocol.TryEnded) -> None:
        result = ended.result
        if result.key not in assignment.progress.running:
            return  # The try was cancelled before it could be claimed.
        if ended.kept and assignment.recovery_folder:
            recovery.store_sample(assignment.recovery_folder, ended.kept)
        was_interrupted = result.outcome == "interrupted"
        if ended.is_last:
            assignment.progress.running.remove(result.key)
            if was_interrupted:
                assignment.interrupted.append(result.key)
        self._journal.record(result, is_last=ended.is_last and not was_interrupted)
        self._vault_uses.end(result.sample, result.evidence.findings, ended.models)

    def _record_lost_try(self, assignment: Assignment, key: TrialKey, reason: str) -> None:
        """Ends a try that was running when its worker was lost."""
        tries = self._folder.journal.history.tries.get(key)
        if self.is_halted or not tries or tries[-1].ended:
            return
        sample_id, epoch = key
        is_given_up = len(self._lost_on[key]) >= MAX_LOSSES_PER_TRIAL
        outcome: Outcome = "infrastructure" if is_given_up else "interrupted"
        result = Try(
            sample=sample_id,
            epoch=epoch,
            outcome=outcome,
            cause=f"{WORKER_LOST}: {reason}",
            evidence=TryEvidence(worker=assignment.node_name, cause_kinds=[WORKER_LOST]),
        )
        self._journal.record(result, is_last=is_given_up)
        self._vault_uses.end(sample_id, self._folder.journal.history.findings(key), [])
