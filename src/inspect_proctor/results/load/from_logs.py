"""Reads a run's tries from Inspect's logs alone, for a run that has no journal."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from inspect_proctor.errors import InputError
from inspect_proctor.policy import Policy
from inspect_proctor.results.load.run_settings import setting_text, settings_of
from inspect_proctor.results.load.try_outcome import all_tries
from inspect_proctor.results.stored.journal import JournalState
from inspect_proctor.results.stored.records import (
    LEFT_FOR_ANOTHER_LOG,
    STORE_KEY,
    SampleId,
    TrialKey,
    sortable_time,
)
from inspect_proctor.results.summary import Note
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER
from inspect_proctor.transcripts.inspect_log.log_file import LogFile, NotALogError
from inspect_proctor.transcripts.inspect_log.schema import SampleSummary
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_list,
    as_object,
    as_string,
    objects_in,
)

MAX_TRIALS = 5_000_000

SamplesByLog = dict[LogFile, list[SampleSummary]]


class LoggedRun(NamedTuple):
    """What the logs of one run add up to."""

    planned: list[TrialKey]
    history: JournalState
    samples_by_log: SamplesByLog
    notes: list[Note]


def logs_in(folder: Path) -> list[LogFile]:
    """Returns a folder's logs, oldest first.

    They must all be of one run, such as its retries, its launches or its shards.
    """
    markers = sorted(folder.glob(f"*/{RUN_MARKER}"))
    if markers:
        raise InputError(f"{folder} holds run folders. Name one, such as {markers[-1].parent}.")
    logs = _open_logs(folder) or _open_logs(folder / "logs")
    if not logs:
        raise InputError(f"{folder} is not a run folder, and holds no Inspect log.")
    logs.sort(key=_creation_order)
    for log in logs[1:]:
        if _run_identity(log) != _run_identity(logs[0]):
            raise _several_runs(logs[0], log)
    return logs


def read_logs(logs: list[LogFile], policy: Policy) -> LoggedRun:
    """Reads every try in the logs of one run, which are given oldest first."""
    history = JournalState()
    samples_by_log: SamplesByLog = {}
    log_of_trial: dict[TrialKey, LogFile] = {}
    epochs: dict[SampleId, set[int]] = defaultdict(set)
    for log in logs:
        _add_planned_trials(log, epochs, history)
        samples_by_log[log] = []
        for sample in log.samples():
            key = sample.id, sample.epoch
            try:
                tries = all_tries(sample, policy)
            except (ValidationError, RecursionError):
                log.damaged_samples += 1
                continue
            samples_by_log[log].append(sample.summary())
            epochs[sample.id].add(sample.epoch)
            known_tries = history.tries[key]
            # A retry copies the finished samples into its own log.
            if sample.uuid and any(result.uuid == sample.uuid for result in known_tries):
                continue
            was_scored = known_tries and known_tries[-1].outcome == "scored"
            if was_scored and not _is_retry_of(log, log_of_trial[key]):
                raise _several_runs(log_of_trial[key], log)
            known_tries.extend(tries)
            log_of_trial[key] = log
    history.skipped -= history.tries.keys()
    planned = [(sample, epoch) for sample, numbers in epochs.items() for epoch in sorted(numbers)]
    if not history.tries and logs[-1].header.get("status") == "success":
        cause = (
            "none that can be read" if logs[-1].damaged_samples else "it was written without them"
        )
        raise InputError(f"{logs[-1].path} holds no samples: {cause}.")
    return LoggedRun(planned, history, samples_by_log, _notes(logs))


def proctor_record(log: LogFile) -> JsonObject:
    """Returns what Proctor stored in a log's header. It is empty for a run that was not sealed."""
    return as_object(as_object(log.spec.get("metadata")).get(STORE_KEY))


def _open_logs(folder: Path) -> list[LogFile]:
    logs = []
    for file in sorted([*folder.glob("*.eval"), *folder.glob("*.json")]):
        try:
            logs.append(LogFile(file))
        except NotALogError:
            if file.suffix == ".eval" and not file.name.startswith("."):
                raise
    return logs


def _creation_order(log: LogFile) -> tuple[str, int]:
    return sortable_time(as_string(log.spec.get("created"))) or "", log.path.stat().st_mtime_ns


def _add_planned_trials(
    log: LogFile, epochs: dict[SampleId, set[int]], history: JournalState
) -> None:
    """Adds the trials that a log was to run, which even an unfinished log names."""
    sample_ids = as_list(as_object(log.spec.get("dataset")).get("sample_ids"))
    epoch_count = as_object(log.spec.get("config")).get("epochs")
    if not isinstance(epoch_count, int) or epoch_count < 1:
        epoch_count = 1
    if len(sample_ids) * epoch_count > MAX_TRIALS:
        raise InputError(f"{log.path} plans over {MAX_TRIALS:,} trials.")
    stopping = as_object(as_object(log.header.get("results")).get("early_stopping"))
    stop_reasons = {
        (stop["id"], stop["epoch"]): stop.get("reason")
        for stop in objects_in(stopping.get("early_stops"))
        if isinstance(stop.get("id"), int | str) and isinstance(stop.get("epoch"), int)
    }
    elsewhere = {key for key, reason in stop_reasons.items() if reason == LEFT_FOR_ANOTHER_LOG}
    for sample in sample_ids:
        if isinstance(sample, int | str):
            numbers = range(1, epoch_count + 1)
            epochs[sample].update(epoch for epoch in numbers if (sample, epoch) not in elsewhere)
    # A trial that Proctor stopped early is still to be run. One that the task stopped is not.
    if stopping.get("manager") != STORE_KEY:
        history.skipped |= stop_reasons.keys() - elsewhere


def _notes(logs: list[LogFile]) -> list[Note]:
    texts = []
    status = logs[-1].header.get("status")
    if status == "error":
        texts.append("The evaluation failed, so trials may be missing.")
    elif status == "cancelled":
        texts.append("The evaluation was cancelled, so trials may be missing.")
    elif status != "success":
        texts.append("The evaluation has not finished, so trials may be missing.")
    damaged = sum(log.damaged_samples for log in logs)
    if damaged:
        texts.append(f"The records of {damaged:,} trials are damaged, and count as not started.")
    folder = logs[0].path.parent
    is_in_run_folder = (folder.parent / RUN_MARKER).is_file()
    if len(logs) == 1 and is_in_run_folder and len(list(folder.glob("*.eval"))) > 1:
        texts.append("This log is only a part of a run. The run folder has all of it.")
    return [Note(text, is_public=True) for text in texts]


def _run_identity(log: LogFile) -> object:
    """Returns a value that is equal for all the logs of one run."""
    # A retry may go at another pace and from a later commit, so those settings are left out.
    settings = {
        (kind, name): value
        for (kind, name), value in settings_of(log, None, None).items()
        if kind in ("task", "agent")
    }
    return setting_text(proctor_record(log).get("fingerprint")), settings


def _is_retry_of(log: LogFile, earlier: LogFile) -> bool:
    return log.spec.get("task_id") == earlier.spec.get("task_id")


def _several_runs(one: LogFile, other: LogFile) -> InputError:
    return InputError(
        f"{one.path.parent} holds logs of more than one run, such as {one.path.name} and "
        f"{other.path.name}. Name one log."
    )
