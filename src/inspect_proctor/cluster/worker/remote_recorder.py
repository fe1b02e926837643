"""A worker's ledger. It keeps nothing: every entry is the driver's to make."""

import fcntl
from pathlib import Path

from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample, EvalSpec, read_eval_log_async
from inspect_ai.scorer import SampleScore
from inspect_ai.util import EarlyStop
from pydantic import JsonValue

from inspect_proctor.cluster import protocol
from inspect_proctor.cluster.protocol import Share
from inspect_proctor.cluster.worker.connection import DriverConnection
from inspect_proctor.cluster.worker.local_files import Mirror
from inspect_proctor.errors import InputError
from inspect_proctor.findings import Finding
from inspect_proctor.leaks.query_store import QueryStore
from inspect_proctor.policy.budget import RUN_SECTION, Meter
from inspect_proctor.policy.schema import Allowance, Policy
from inspect_proctor.results.stored.records import LEFT_FOR_ANOTHER_LOG, TrialKey, Try
from inspect_proctor.runner import recovery
from inspect_proctor.runner.full_disk import unless_full
from inspect_proctor.sealing.active_run import NOT_GUARDED, ActiveRun


class _SharedMeter(Meter):
    """Asks the driver where one process would look at its own count, so caps hold as exactly."""

    def __init__(self, allowance: Allowance, uplink: DriverConnection) -> None:
        super().__init__(allowance, RUN_SECTION)
        self._uplink = uplink
        if self.caps():
            self._charge({})

    def add(self, **amounts: float) -> None:
        if self.caps(amounts):
            self._charge(amounts)

    def overdrawn(self, *, before_model: bool = False) -> str | None:
        if before_model and self.caps():
            self._charge({})
        return super().overdrawn(before_model=before_model)

    def _charge(self, amounts: dict[str, float]) -> None:
        self.go_on_from(self._uplink.ask(protocol.Charge(amounts)))


class RemoteRecorder:
    """The guards' `Recorder`, and Inspect's `EarlyStopping`, for one share."""

    def __init__(self, share: Share, uplink: DriverConnection, mirror: Mirror, logs: Path) -> None:
        self.worker: str | None = share.worker
        self.commands: int | None = share.commands
        self.meter: Meter | None = None
        self.run: ActiveRun | None = None
        self._job, self._uplink, self._mirror, self._logs = share.job, uplink, mirror, logs
        self._trials = set(share.trials)

    def opened(self, run: ActiveRun) -> Meter:
        self.run, self.meter = run, _SharedMeter(run.policy.budget.run, self._uplink)
        return self.meter

    def memory(self) -> tuple[str, Path]:
        return self._job.run, self._job.folder / self._job.queries.name

    def queries(self, policy: Policy) -> QueryStore:
        known = self._uplink.queries(self._job.queries)
        known.run = self._job.run
        return known

    def found(self, key: TrialKey, finding: Finding) -> None:
        self._uplink.ask(protocol.Found(key, finding))

    def ended(self, result: Try, sample: EvalSample | None) -> None:
        result, full = unless_full(result, self._logs)
        models = list(sample.model_usage) if sample else []
        kept = recovery.packed(result, sample)
        if full is None:
            self._send_recording()
        self._uplink.tell(protocol.Ended(result, sample is not None, kept, models))
        if full:
            raise full

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        (log,) = self._logs.glob("*.eval")
        header = await read_eval_log_async(log, header_only=True)
        self._uplink.tell(protocol.Opened(log.name, header.model_dump_json().encode()))
        return "proctor"

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        if self.run is None:
            raise InputError(NOT_GUARDED)
        if (id, epoch) not in self._trials or self.run.failure:
            return EarlyStop(id=id, epoch=epoch, reason=LEFT_FOR_ANOTHER_LOG)
        stop: EarlyStop | None = self._uplink.ask(protocol.Claim((id, epoch)))
        return stop

    async def complete_sample(
        self, id: str | int, epoch: int, scores: dict[str, SampleScore]
    ) -> None:
        if self._job.stops_early:
            self._uplink.tell(protocol.Scored((id, epoch), scores))

    async def complete_task(self) -> dict[str, JsonValue]:
        return {}

    def _send_recording(self) -> None:
        """The node's workers add to one file. Whoever ends a try sends what is new in it."""
        if (record := self._job.policy.network.record) is None:
            return
        file = self._mirror.of(record)
        with self._mirror.turn("recording"), file.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH)
            sent = file.with_name(f"{file.name}.sent")
            stream.seek(int(sent.read_text() or 0) if sent.exists() else 0)
            if data := stream.read():
                self._uplink.tell(protocol.Recorded(data))
                sent.write_text(str(stream.tell()))
