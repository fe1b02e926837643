"""The driver's books for one launch: what each share's worker reports goes into the run folder."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inspect_ai.log import EvalLog
from inspect_ai.util import EarlyStop

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.driver import assign_trials
from inspect_proctor.cluster.driver.assign_trials import Hand, TrialQueue
from inspect_proctor.cluster.driver.shared_queries import SharedQueries
from inspect_proctor.cluster.protocol import Job, Share
from inspect_proctor.errors import MachineError, ProctorError, describe
from inspect_proctor.findings import Outcome
from inspect_proctor.gateway import recording
from inspect_proctor.leaks.query_store import Asked
from inspect_proctor.results.stored.causes import WORKER_LOST
from inspect_proctor.results.stored.records import LEFT_FOR_ANOTHER_LOG, TrialKey, Try, TryEvidence
from inspect_proctor.runner import recovery
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.runner.launch import Launch
from inspect_proctor.sealing.vault.usage_record import Uses

MOST_LOSSES = 3
"""A trial that is running at so many, the last of them alone, is not tried again."""
_PART = "part"


@dataclass(eq=False)
class Account:
    """One share, from when it is dealt."""

    books: "ResultRecorder"
    worker: str
    hand: Hand
    pace: dict[str, int]
    place: Path | None = None
    """Where its trials are kept until its log is here. None until the worker has begun."""
    interrupted: list[TrialKey] = field(default_factory=list)


class ResultRecorder:
    def __init__(
        self, launch: Launch, job: Job, memory: SharedQueries, loop: asyncio.Runner
    ) -> None:
        task, manifest, ledger = launch.task, launch.folder.manifest, launch.ledger
        assert task and manifest
        self.launch, self.memory = launch, memory
        self._job, self._loop, self._ledger, self._folder = job, loop, ledger, launch.folder
        # A reducer gets a sample's epochs from one log. A test's conditions meet one machine.
        together = bool(launch.request.preambles) or manifest.headline.reducer != "mean"
        self.pool = TrialQueue(
            [x for x in manifest.trials() if x in ledger.wanted], together=together
        )
        pace = launch.request.pace
        self.caps = {
            name: cap for name in assign_trials.CAPS if isinstance(cap := pace.get(name), int)
        }
        self.accounts: list[Account] = []
        self._samples = {sample.id: sample for sample in task.dataset}
        self._epochs = manifest.epochs
        self._meter = ledger.open(job.policy)
        self._uses = Uses(ledger, ("", ""), manifest.model, task, self._samples)
        self._losses: dict[TrialKey, list[str]] = defaultdict(list)
        """The nodes on which each trial was cut short."""
        self._has_begun = False
        if record := job.policy.network.record:
            recording.Recording(record, writing=True)  # Refuses a damaged one.

    @property
    def is_done(self) -> bool:
        return not self.pool and not self.accounts

    @property
    def is_halted(self) -> bool:
        return bool(self.launch.problem or self.launch.interrupted)

    def halt(self, problem: ProctorError | None) -> None:
        """No more trials begin. Without a problem, the run was interrupted."""
        self.launch.problem = self.launch.problem or problem
        self.launch.interrupted |= problem is None
        self.pool.clear()

    def suits(self, node: str, nodes: set[str], key: TrialKey) -> bool:
        """A last try goes to a node that has not lost the trial, since a node may be to blame."""
        return node not in self._losses[key] or nodes <= set(self._losses[key])

    def deal(
        self, worker: str, trials: Sequence[TrialKey], pace: dict[str, int], commands: int
    ) -> tuple[Account, Share]:
        self.accounts.append(account := Account(self, worker, Hand(trials), pace))
        folder, texts = self.launch.source.folder, self.launch.request.preambles
        ids = dict.fromkeys(id for id, _ in trials)
        marks = {id: hashing.of_content(self._samples[id], folder) for id in ids}
        preambles = {str(id): texts[str(id)] for id in ids if texts}
        return account, Share(self._job, worker, list(trials), marks, preambles, pace, commands)

    def answer(self, account: Account, question: protocol.Question) -> object:
        match question:
            case protocol.Claim():
                return self._claim(account, question.key)
            case protocol.Charge():
                if question.amounts:
                    self._meter.add(**question.amounts)
                return self._meter.spend
            case protocol.Found():
                self._ledger.found(question.key, question.finding)
            case protocol.Shown():
                self._uses.see(question.labels)
            case protocol.QueriesKey():
                return self.memory.queries.open()
        return None

    def enter(self, account: Account, report: protocol.Report) -> None:
        match report:
            case protocol.Opened():
                self._open(account, report)
            case protocol.Ended():
                self._end(account, report)
            case protocol.Scored():
                self._loop.run(self._ledger.complete_sample(*report.key, report.scores))
            case protocol.Recorded() if file := self._job.policy.network.record:
                recording.append(file, report.data)
            case protocol.LogPart() if account.place:
                with (account.place / _PART).open("ab") as stream:
                    stream.write(report.data)
            case Asked():
                self.memory.keep(report)

    def close_account(self, account: Account, *, has_log: bool, why: str) -> int:
        """Returns how many tries were cut short. Their trials go back to the pool."""
        self.accounts.remove(account)
        cut = [*account.interrupted, *account.hand.running]
        for key in cut:
            self._losses[key].append(account.worker)
        for key in account.hand.running:
            self._lose(account, key, why)
        if not self.is_halted and not self._meter.overdrawn(before_model=True):
            is_open = self._folder.journal.history.is_open
            again = [key for key in cut if is_open(key) and len(self._losses[key]) < MOST_LOSSES]
            last = {key for key in again if len(self._losses[key]) == MOST_LOSSES - 1}
            self.pool.put_back([x for x in again if x not in last] + list(account.hand.waiting))
            self.pool.put_back(list(last), alone=True)
        if place := account.place:
            if has_log and (place / _PART).exists():
                self._folder.logs.mkdir(exist_ok=True)
                (place / _PART).rename(self._folder.logs / place.name)
            recovery.settle(self._folder, place, self._job.policy)
        return len(cut)

    def close(self) -> None:
        self._uses.close()
        if self._has_begun:
            self._loop.run(self._ledger.complete_task())

    def _open(self, account: Account, opened: protocol.Opened) -> None:
        place = self._folder.unsaved / opened.log
        recovery.keep(place, recovery.Kept(recovery.HEADER, opened.header))
        account.place = place
        if self._ledger.own and not self._has_begun:
            spec = EvalLog.model_validate_json(opened.header).eval
            self._loop.run(self._ledger.start_task(spec, [*self._samples.values()], self._epochs))
        self._has_begun = True

    def _claim(self, account: Account, key: TrialKey) -> EarlyStop | None:
        id, epoch = key
        if self.is_halted or not account.hand.claim(key):
            return EarlyStop(id=id, epoch=epoch, reason=LEFT_FOR_ANOTHER_LOG)
        if stop := self._loop.run(self._ledger.schedule_sample(id, epoch, account.worker)):
            account.hand.running.remove(key)
            if self._meter.overdrawn(before_model=True):
                self.pool.clear()
        else:
            self._uses.start(self._samples[id])
        return stop

    def _end(self, account: Account, ended: protocol.Ended) -> None:
        result = ended.result
        if result.key not in account.hand.running:
            return  # It was cancelled before it could be claimed.
        if ended.kept and account.place:
            recovery.keep(account.place, ended.kept)
        if ended.is_last:
            account.hand.running.remove(result.key)
            if result.outcome == "interrupted":
                account.interrupted.append(result.key)
        is_finished = ended.is_last and result.outcome != "interrupted"
        self._ledger.record(result, is_last=is_finished)
        self._uses.end(result.sample, result.evidence.findings, ended.models)

    def _lose(self, account: Account, key: TrialKey, why: str) -> None:
        tries = self._folder.journal.history.tries.get(key)
        if self.is_halted or not tries or tries[-1].ended:
            return
        outcome: Outcome = (
            "interrupted" if len(self._losses[key]) < MOST_LOSSES else "infrastructure"
        )
        evidence = TryEvidence(worker=account.worker, cause_kinds=[WORKER_LOST])
        result = Try(
            sample=key[0],
            epoch=key[1],
            outcome=outcome,
            cause=f"{WORKER_LOST}: {why}",
            evidence=evidence,
        )
        self._ledger.record(result, is_last=outcome != "interrupted")
        self._uses.end(key[0], self._folder.journal.history.findings(key), [])


def problem_of(error: Exception) -> ProctorError:
    """The task's own early stopping runs here too, and may raise anything."""
    return error if isinstance(error, ProctorError) else MachineError(f"{describe(error)}.")
