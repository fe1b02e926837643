"""Makes one history of Inspect's logs, as a journal would have it."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from inspect_proctor.errors import InputError
from inspect_proctor.policy import Policy
from inspect_proctor.results.load.run_settings import setup_of, shown
from inspect_proctor.results.load.try_outcome import all_tries
from inspect_proctor.results.stored.journal import JournalState
from inspect_proctor.results.stored.records import (
    LEFT_FOR_ANOTHER_LOG,
    STORE_KEY,
    SampleId,
    TrialKey,
    moment,
)
from inspect_proctor.results.summary import Note
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER
from inspect_proctor.transcripts.inspect_log.log_file import Log, NotALogError
from inspect_proctor.transcripts.inspect_log.schema import SampleIndex
from inspect_proctor.transcripts.json_values import listed, mapping, objects, string

MAX_TRIALS = 5_000_000


class Gathered(NamedTuple):
    planned: list[TrialKey]
    history: JournalState
    briefs: dict[Log, list[SampleIndex]]
    notes: list[Note]


def logs_in(folder: Path) -> list[Log]:
    """Oldest first. They must be of one run: its retries, its launches or its shards."""
    if runs := sorted(folder.glob(f"*/{RUN_MARKER}")):
        raise InputError(f"{folder} holds run folders. Name one, such as {runs[-1].parent}.")
    logs: list[Log] = []
    for inside in (folder, folder / "logs"):
        for file in [] if logs else sorted([*inside.glob("*.eval"), *inside.glob("*.json")]):
            try:
                logs.append(Log(file))
            except NotALogError:
                if file.suffix == ".eval" and not file.name.startswith("."):
                    raise
    if not logs:
        raise InputError(f"{folder} is not a run folder, and holds no Inspect log.")
    logs.sort(key=lambda log: (moment(string(log.spec.get("created"))) or "", _changed(log)))
    for log in logs[1:]:
        if _identity(log) != _identity(logs[0]):
            raise _several_runs(logs[0], log)
    return logs


def gather(logs: list[Log], policy: Policy) -> Gathered:
    history = JournalState()
    briefs: dict[Log, list[SampleIndex]] = {}
    source: dict[TrialKey, Log] = {}
    epochs: dict[SampleId, set[int]] = defaultdict(set)
    for log in logs:
        _plan(log, epochs, history)
        briefs[log] = []
        for sample in log.samples():
            key = sample.id, sample.epoch
            try:
                tries = all_tries(sample, policy)
            except (ValidationError, RecursionError):
                log.damaged += 1
                continue
            briefs[log].append(sample.brief())
            epochs[sample.id].add(sample.epoch)
            known = history.tries[key]
            # A retry copies the finished samples into its own log.
            if sample.uuid and any(each.uuid == sample.uuid for each in known):
                continue
            if known and known[-1].outcome == "scored" and not _carries_on(log, source[key]):
                raise _several_runs(source[key], log)
            known += tries
            source[key] = log
    history.skipped -= history.tries.keys()
    planned = [(id, epoch) for id, numbers in epochs.items() for epoch in sorted(numbers)]
    if not history.tries and logs[-1].header.get("status") == "success":
        cause = "none that can be read" if logs[-1].damaged else "it was written without them"
        raise InputError(f"{logs[-1].path} holds no samples: {cause}.")
    return Gathered(planned, history, briefs, _notes(logs))


def _plan(log: Log, epochs: dict[SampleId, set[int]], history: JournalState) -> None:
    """An unfinished log names the samples that it was to run."""
    ids = listed(mapping(log.spec.get("dataset")).get("sample_ids"))
    count = mapping(log.spec.get("config")).get("epochs")
    count = count if isinstance(count, int) and count > 0 else 1
    if len(ids) * count > MAX_TRIALS:
        raise InputError(f"{log.path} plans over {MAX_TRIALS:,} trials.")
    stopping = mapping(mapping(log.header.get("results")).get("early_stopping"))
    stops = {
        (stop["id"], stop["epoch"]): stop.get("reason")
        for stop in objects(stopping.get("early_stops"))
        if isinstance(stop.get("id"), int | str) and isinstance(stop.get("epoch"), int)
    }
    for id in (id for id in ids if isinstance(id, int | str)):
        epochs[id].update(
            n for n in range(1, count + 1) if stops.get((id, n)) != LEFT_FOR_ANOTHER_LOG
        )
    # What Proctor's own stopping left out is owed, unless the task's said so.
    if stopping.get("manager") != STORE_KEY:
        history.skipped |= {key for key, why in stops.items() if why != LEFT_FOR_ANOTHER_LOG}


def _notes(logs: list[Log]) -> list[Note]:
    texts = []
    status = logs[-1].header.get("status")
    if status == "error":
        texts.append("The evaluation failed, so trials may be missing.")
    elif status == "cancelled":
        texts.append("The evaluation was cancelled, so trials may be missing.")
    elif status != "success":
        texts.append("The evaluation has not finished, so trials may be missing.")
    damaged = sum(log.damaged for log in logs)
    if damaged:
        texts.append(f"The records of {damaged:,} trials are damaged, and count as not started.")
    folder = logs[0].path.parent
    is_in_run_folder = (folder.parent / RUN_MARKER).is_file()
    if len(logs) == 1 and is_in_run_folder and len(list(folder.glob("*.eval"))) > 1:
        texts.append("This log is only a part of a run. The run folder has all of it.")
    return [Note(text, is_public=True) for text in texts]


def _identity(log: Log) -> object:
    setup = setup_of(log, None, None)
    policy = mapping(mapping(log.spec.get("metadata")).get(STORE_KEY)).get("fingerprint")
    # A retry may go at another pace, and from a later commit.
    kept = {key: value for key, value in setup.items() if key[0] in ("task", "agent")}
    return shown(policy), kept


def _carries_on(log: Log, earlier: Log) -> bool:
    return log.spec.get("task_id") == earlier.spec.get("task_id")


def _changed(log: Log) -> int:
    return log.path.stat().st_mtime_ns


def _several_runs(one: Log, other: Log) -> InputError:
    return InputError(
        f"{one.path.parent} holds logs of more than one run, such as {one.path.name} and "
        f"{other.path.name}. Name one log."
    )
