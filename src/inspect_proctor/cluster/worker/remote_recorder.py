"""Stands in, on a worker, for the recorder that writes a run's journal.

It stores nothing. Each start, charge, finding and result goes to the driver, which records it.
"""

from pathlib import Path

from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample, EvalSpec, read_eval_log_async
from inspect_ai.scorer import SampleScore
from inspect_ai.util import EarlyStop
from pydantic import JsonValue

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.protocol import Share
from inspect_proctor.cluster.worker.connection import DriverConnection
from inspect_proctor.cluster.worker.local_files import LocalFiles
from inspect_proctor.errors import InputError
from inspect_proctor.files.locks import lock_file
from inspect_proctor.findings import Finding
from inspect_proctor.leaks.query_store import QueryStore
from inspect_proctor.policy.budget import RUN_SECTION, Meter, SpentLimit
from inspect_proctor.policy.schema import Allowance, Policy
from inspect_proctor.results.stored.records import LEFT_FOR_ANOTHER_LOG, TrialKey, Try
from inspect_proctor.runner import recovery
from inspect_proctor.runner.full_disk import interrupt_if_disk_full
from inspect_proctor.sealing.active_run import NOT_GUARDED, ActiveRun


class _RemoteMeter(Meter):
    """Asks the driver for the run's spend, so that caps hold as exactly as in one process."""

    def __init__(self, allowance: Allowance, driver: DriverConnection) -> None:
        super().__init__(allowance, RUN_SECTION)
        self._driver = driver
        if self.caps():
            self._charge({})

    def add(self, **amounts: float) -> None:
        if self.caps(amounts):
            self._charge(amounts)

    def spent_limit(self, *, before_model: bool = False) -> SpentLimit | None:
        if before_model and self.caps():
            self._charge({})
        return super().spent_limit(before_model=before_model)

    def _charge(self, amounts: dict[str, float]) -> None:
        """Charges the amounts, which may be none, and takes over the driver's new totals."""
        self.resume_from(self._driver.ask(protocol.ChargeBudget(amounts)))


class RemoteRecorder:
    """Acts as the guards' `Recorder`, and as Inspect's `EarlyStopping`, for one share."""

    def __init__(
        self, share: Share, driver: DriverConnection, files: LocalFiles, log_folder: Path
    ) -> None:
        self.worker: str | None = share.node_name
        self.commands: int | None = share.command_slots
        self.meter: Meter | None = None
        self.run: ActiveRun | None = None
        self._job = share.job
        self._driver = driver
        self._files = files
        self._log_folder = log_folder
        self._trials = set(share.trials)

    def opened(self, run: ActiveRun) -> Meter:
        self.run = run
        self.meter = _RemoteMeter(run.policy.budget.run, self._driver)
        return self.meter

    def run_name_and_query_file(self) -> tuple[str, Path]:
        return self._job.run_id, self._job.run_folder / self._job.queries_file.name

    def queries(self, policy: Policy) -> QueryStore:
        store = self._driver.query_store(self._job.queries_file)
        store.run = self._job.run_id
        return store

    def found(self, key: TrialKey, finding: Finding) -> None:
        self._driver.ask(protocol.RecordFinding(key, finding))

    def ended(self, result: Try, sample: EvalSample | None) -> None:
        """Reports the end of a try. `sample` is None if Inspect will retry the trial."""
        result, disk_full_error = interrupt_if_disk_full(result, self._log_folder)
        models = list(sample.model_usage) if sample else []
        kept = recovery.pack_sample(result, sample)
        if disk_full_error is None:
            self._send_recording()
        self._driver.tell(protocol.TryEnded(result, sample is not None, kept, models))
        if disk_full_error:
            raise disk_full_error

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        """Sends the log's header, with which the driver can rebuild the log of a lost worker."""
        (log,) = self._log_folder.glob("*.eval")
        header = await read_eval_log_async(log, header_only=True)
        self._driver.tell(protocol.LogOpened(log.name, header.model_dump_json().encode()))
        return "proctor"

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        """Asks the driver whether a try may begin. Inspect skips it on an `EarlyStop`."""
        if self.run is None:
            raise InputError(NOT_GUARDED)
        if (id, epoch) not in self._trials or self.run.failure:
            return EarlyStop(id=id, epoch=epoch, reason=LEFT_FOR_ANOTHER_LOG)
        stop: EarlyStop | None = self._driver.ask(protocol.ClaimTrial((id, epoch)))
        return stop

    async def complete_sample(
        self, id: str | int, epoch: int, scores: dict[str, SampleScore]
    ) -> None:
        if self._job.has_early_stopping:
            self._driver.tell(protocol.TrialScored((id, epoch), scores))

    async def complete_task(self) -> dict[str, JsonValue]:
        return {}

    def _send_recording(self) -> None:
        """Sends what is new in the web recording, which all of this node's workers add to."""
        record = self._job.policy.network.record
        if record is None:
            return
        file = self._files.local_path(record)
        with self._files.node_lock("recording"), file.open("rb") as stream:
            lock_file(stream, shared=True)
            offset_file = file.with_name(f"{file.name}.sent")
            if offset_file.exists():
                stream.seek(int(offset_file.read_text() or 0))
            data = stream.read()
            if data:
                self._driver.tell(protocol.WebRecords(data))
                offset_file.write_text(str(stream.tell()))
