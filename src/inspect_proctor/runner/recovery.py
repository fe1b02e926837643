"""Repairs a run folder after a process was killed, so that no finished trial is lost.

Inspect writes finished samples to a log in batches, and holds the rest in a buffer outside the run
folder, which it sweeps after some days. So each finished trial is also kept in `unsaved/` until it
has been seen in a log. A log that a cluster's worker is still writing has a folder of its own
there, under the log's name.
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
    EvalSampleSummary,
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
from inspect_proctor.runner.full_disk import DISK_FULL_WORDING
from inspect_proctor.sealing.try_record import try_of, was_cancelled

HEADER = "header"
"""The file of this name stands in for a worker's log, should that never arrive."""
_SAMPLE_SUFFIX = ".json.gz"


class PackedSample(NamedTuple):
    """Holds a finished sample, compressed, and the name of its file in `unsaved/`."""

    name: str
    data: bytes


def pack_sample(result: Try, sample: EvalSample | None) -> PackedSample | None:
    """Returns the sample in the form that `keep` stores, or None if its trial is not finished."""
    if sample is None or result.outcome == "interrupted":
        return None
    condensed = inspect_compat.pool_messages(sample) or condense_sample(sample)
    text = condensed.model_dump_json(exclude_none=True)
    return PackedSample(f"{sample.uuid}{_SAMPLE_SUFFIX}", gzip.compress(text.encode(), 1))


def store_sample(unsaved: Path, kept: PackedSample) -> None:
    """Writes a packed sample into a folder in one step, so that a kill leaves no half of a file."""
    draft = unsaved / "draft"
    try:
        unsaved.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(kept.data)
        draft.replace(unsaved / kept.name)
    except OSError as error:
        raise MachineError(f"{unsaved}: {error.strerror}.") from error


def repair(folder: RunFolder, policy: Policy) -> None:
    """Closes the last launch's logs, and brings them and the journal into agreement."""
    # The last log is found first, because the workers' logs are about to be written to.
    logs = folder.logs.glob("*.eval")
    last_log = max(logs, key=lambda log: log.stat().st_mtime_ns, default=None)
    for worker_folder in sorted(folder.unsaved.glob("*.eval")):
        save_worker_trials(folder, worker_folder, policy)
    if last_log:
        with _naming_log_in_errors(last_log):
            _close_if_open(last_log)
            _reconcile(folder, last_log, folder.unsaved, policy)
    shutil.rmtree(folder.unsaved, ignore_errors=True)


def save_worker_trials(folder: RunFolder, unsaved: Path, policy: Policy) -> None:
    """Puts a worker's trials from its folder in `unsaved/` into logs, and removes that folder."""
    log = folder.logs / unsaved.name
    with _naming_log_in_errors(log):
        _reconcile(folder, log, unsaved, policy)
    # The rename is one step, so a kill cannot leave some of its trials to be logged again.
    shutil.rmtree(unsaved.rename(unsaved.with_suffix(".done")), ignore_errors=True)


@contextmanager
def _naming_log_in_errors(log: Path) -> Iterator[None]:
    try:
        yield
    except MachineError:
        raise
    except Exception as error:
        raise MachineError(f"Cannot complete the log {log}: {describe(error)}.") from error


def _close_if_open(log: Path) -> None:
    """Has Inspect complete a log that a killed process left open, from its buffer if it has one."""
    if read_eval_log(log, header_only=True).status != "started":
        return
    with suppress(RecoveryNotAvailable):
        recover_eval_log(
            str(log),
            overwrite=True,
            allow_no_buffer=True,
            untrusted_metrics="warn",
            status="cancelled",
        )


def _reconcile(folder: RunFolder, log: Path, unsaved: Path, policy: Policy) -> None:
    """Journals the finished tries that the journal lacks, and logs those that the log lacks."""
    summaries = read_eval_log_sample_summaries(log) if log.exists() else []
    logged = {summary.uuid: summary for summary in summaries if not was_cancelled(summary.error)}
    unlogged = [
        _unpack(file)
        for file in sorted(unsaved.glob(f"*{_SAMPLE_SUFFIX}"))
        if file.name.removesuffix(_SAMPLE_SUFFIX) not in logged
    ]

    unjournalled = []
    for summary in logged.values():
        # A try that Inspect gave up for its own full disk stays interrupted.
        if DISK_FULL_WORDING.search(summary.error or ""):
            continue
        if _journal_lacks_end(folder, summary):
            unjournalled.append(read_eval_log_sample(log, uuid=summary.uuid))
    for sample in (*unjournalled, *unlogged):
        if _journal_lacks_end(folder, sample):
            folder.journal.append(Ended(result=try_of(sample, policy)))

    if unlogged:
        _write_rest_log(log, unsaved, unlogged)


def _unpack(file: Path) -> EvalSample:
    sample = EvalSample.model_validate_json(gzip.decompress(file.read_bytes()))
    return resolve_sample_attachments(sample)


def _journal_lacks_end(folder: RunFolder, sample: EvalSample | EvalSampleSummary) -> bool:
    """Returns whether the kill came between a try's end and the journal's line for it."""
    tries = folder.journal.history.tries.get((sample.id, sample.epoch))
    if not tries or tries[-1].uuid is not None:
        return False
    return all(earlier.uuid != sample.uuid for earlier in tries)


def _write_rest_log(log: Path, unsaved: Path, samples: list[EvalSample]) -> None:
    """Writes the samples that a log lacks into `NAME-rest.eval` beside it, under its header."""
    if log.exists():
        rest = read_eval_log(log, header_only=True)
    else:
        rest = EvalLog.model_validate_json((unsaved / HEADER).read_bytes())
    rest.samples = samples
    rest.results = None
    rest.reductions = None
    rest.status = "cancelled"
    write_eval_log(rest, log.with_name(f"{log.stem.removesuffix('-rest')}-rest.eval"))
