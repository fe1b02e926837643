"""Makes a run folder whole again after a process was killed.

Inspect writes finished samples to a log in batches, and holds the rest in a buffer outside the run
folder, which it sweeps after some days. So each finished trial is also kept in `unsaved/` until
it has been seen in a log. A log that a worker is still writing has a folder there, by its name.
"""

import gzip
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from inspect_ai.log import (
    EvalLog,
    EvalSample,
    RecoveryNotAvailable,
    condense_sample,
    read_eval_log,
    read_eval_log_sample,
    read_eval_log_sample_summaries,
    recover_eval_log,
    resolve_sample_attachments,
    write_eval_log,
)

from inspect_proctor import inspect_compat
from inspect_proctor.errors import MachineError, describe
from inspect_proctor.policy import Policy
from inspect_proctor.results.stored.journal import Ended
from inspect_proctor.results.stored.records import Try
from inspect_proctor.results.stored.run_folder import RunFolder
from inspect_proctor.runner.full_disk import FULL
from inspect_proctor.sealing.try_record import try_of, was_cancelled

HEADER = "header"
"""The file that stands in for a worker's log, should that never arrive."""
_SAMPLE = ".json.gz"


class Kept(NamedTuple):
    name: str
    data: bytes


def packed(result: Try, sample: EvalSample | None) -> Kept | None:
    """None for a try that is not finished."""
    if sample is None or result.outcome == "interrupted":
        return None
    condensed = inspect_compat.pool_messages(sample) or condense_sample(sample)
    text = condensed.model_dump_json(exclude_none=True)
    return Kept(f"{sample.uuid}{_SAMPLE}", gzip.compress(text.encode(), 1))


def keep(place: Path, kept: Kept) -> None:
    draft = place / "draft"
    try:
        place.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(kept.data)
        draft.replace(place / kept.name)
    except OSError as error:
        raise MachineError(f"{place}: {error.strerror}.") from error


def mend(folder: RunFolder, policy: Policy) -> None:
    """Close the last launch's logs, and bring them and the journal into agreement."""
    # Before any is written.
    last = max(folder.logs.glob("*.eval"), key=lambda log: log.stat().st_mtime_ns, default=None)
    for place in sorted(folder.unsaved.glob("*.eval")):
        settle(folder, place, policy)
    if last:
        with _completing(last):
            if read_eval_log(last, header_only=True).status == "started":
                with suppress(RecoveryNotAvailable):
                    recover_eval_log(
                        str(last),
                        overwrite=True,
                        allow_no_buffer=True,
                        untrusted_metrics="warn",
                        status="cancelled",
                    )
            _reconcile(folder, last, folder.unsaved, policy)
    shutil.rmtree(folder.unsaved, ignore_errors=True)


def settle(folder: RunFolder, place: Path, policy: Policy) -> None:
    """Put into logs what is kept of a worker's trials."""
    log = folder.logs / place.name
    with _completing(log):
        _reconcile(folder, log, place, policy)
    # In one step, so that a kill cannot leave some of its trials to be logged again.
    shutil.rmtree(place.rename(place.with_suffix(".done")), ignore_errors=True)


@contextmanager
def _completing(log: Path) -> Iterator[None]:
    try:
        yield
    except MachineError:
        raise
    except Exception as error:
        raise MachineError(f"Cannot complete the log {log}: {describe(error)}.") from error


def _reconcile(folder: RunFolder, log: Path, place: Path, policy: Policy) -> None:
    tries = folder.journal.history.tries
    summaries = read_eval_log_sample_summaries(log) if log.exists() else []
    logged = {each.uuid: each for each in summaries if not was_cancelled(each.error)}
    missing = [
        resolve_sample_attachments(EvalSample.model_validate_json(gzip.decompress(f.read_bytes())))
        for f in sorted(place.glob(f"*{_SAMPLE}"))
        if f.name.removesuffix(_SAMPLE) not in logged
    ]

    def is_owed(id: str | int, epoch: int, uuid: str | None) -> bool:
        """The kill may have come between a trial's end and the journal's line for it."""
        trial = tries.get((id, epoch))
        return bool(trial and trial[-1].uuid is None and all(x.uuid != uuid for x in trial))

    # A try that Inspect gave up for its own full disk stays interrupted.
    unhurt = (each for each in logged.values() if not FULL.search(each.error or ""))
    owed = [each.uuid for each in unhurt if is_owed(each.id, each.epoch, each.uuid)]
    for sample in (*(read_eval_log_sample(log, uuid=uuid) for uuid in owed), *missing):
        if is_owed(sample.id, sample.epoch, sample.uuid):
            folder.journal.append(Ended(result=try_of(sample, policy)))
    if missing:
        if log.exists():
            rest = read_eval_log(log, header_only=True)
        else:
            rest = EvalLog.model_validate_json((place / HEADER).read_bytes())
        rest.samples, rest.results, rest.reductions, rest.status = missing, None, None, "cancelled"
        write_eval_log(rest, log.with_name(f"{log.stem.removesuffix('-rest')}-rest.eval"))
