"""Opens a run folder, an Inspect log or a folder of logs. Nothing is locked or written."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from inspect_proctor.errors import InputError, describe, suggestion
from inspect_proctor.files.stored import JOURNAL_NAME, check_format
from inspect_proctor.garbage_collector import gc_paused
from inspect_proctor.leaks.vault_labels import VAULT_FILE, Pins, VaultOrigin, label_of, origin_of
from inspect_proctor.policy import Policy
from inspect_proctor.policy.schema import stored_policy
from inspect_proctor.results.load.departures import departures_of
from inspect_proctor.results.load.from_logs import (
    MAX_TRIALS,
    SamplesByLog,
    logs_in,
    proctor_record,
    read_logs,
)
from inspect_proctor.results.load.from_table import run_of_table
from inspect_proctor.results.load.loaded_run import LoadedRun
from inspect_proctor.results.load.run_settings import setting_text, settings_of
from inspect_proctor.results.scoring.headline import (
    ScoreChoice,
    chosen_headline,
    declared_headline,
    logged_cluster_key,
    logged_mean,
)
from inspect_proctor.results.scoring.reducers import Reduction, logged_reducer_name
from inspect_proctor.results.stored.journal import JournalState
from inspect_proctor.results.stored.records import FORMAT, Headline, Manifest, SampleId
from inspect_proctor.results.stored.reviews import reviews_of
from inspect_proctor.results.stored.run_folder import read_run
from inspect_proctor.results.summarize import summarize
from inspect_proctor.results.summary import Note, Summary
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER
from inspect_proctor.tables import id_text
from inspect_proctor.transcripts.inspect_log.log_file import LogFile, NotALogError
from inspect_proctor.transcripts.inspect_log.schema import SampleSummary
from inspect_proctor.transcripts.json_values import as_object, as_string


def open_results(
    path: Path, *, scorer: str | None = None, key: str | None = None, cluster: str | None = None
) -> Summary:
    """Returns the summary of a run folder, a log or a folder of logs, or raises `InputError`.

    The options replace those under `[score]` in the policy.
    """
    return summarize(open_run(path, ScoreChoice(scorer, key, cluster)))


@gc_paused()
def open_run(path: Path, choice: ScoreChoice, *, tables: bool = False) -> LoadedRun:
    """Loads whatever is at `path`. With `tables`, a file that is no log is read as a table."""
    if tables and not path.is_dir() and not path.is_file():  # It is a pipe or a workbook's sheet.
        return run_of_table(path, choice)
    if not os.path.exists(path):
        raise InputError(f"{path}: No such file or directory.")
    if path.name in ("logs", RUN_MARKER, JOURNAL_NAME) and (path.parent / RUN_MARKER).is_file():
        path = path.parent
    if (path / RUN_MARKER).is_file():
        manifest, history = read_run(path)
        return run_of_folder(path, manifest, history, choice)
    if path.is_dir():
        return _run_of_logs(path, logs_in(path), choice)
    try:
        log = LogFile(path)
    except InputError as error:
        is_no_log = isinstance(error, NotALogError) or path.suffix.lower() in (".xlsx", ".xlsm")
        if tables and is_no_log and path.suffix != ".eval":
            return run_of_table(path, choice)
        raise
    return _run_of_logs(path, [log], choice)


def run_of_folder(
    path: Path, manifest: Manifest, history: JournalState, choice: ScoreChoice
) -> LoadedRun:
    """Loads a run folder whose manifest and journal have been read.

    The journal has every result, so a log that cannot be read costs only its transcripts.
    """
    policy = policy_stored_in(path / RUN_MARKER, manifest.policy)
    _check_manifest(path / RUN_MARKER, manifest)
    samples_by_log: SamplesByLog = {}
    log_files = sorted((path / "logs").glob("*.eval"))
    for file in log_files:
        with suppress(InputError):
            log = LogFile(file)
            samples_by_log[log] = log.summaries()
    run = LoadedRun(
        path=str(path),
        task=manifest.task,
        model=manifest.model,
        planned=manifest.trials(),
        history=history,
        policy=policy,
        created=manifest.created,
        versions=manifest.versions,
        recipe=manifest.recipe,
        departures=list(manifest.departures),
    )
    _fill_in(run, samples_by_log, manifest.headline, choice, manifest)
    run.reduction.answers |= history.reduced
    for text in _disagreements(run, samples_by_log, len(log_files)):
        run.notes.append(Note(text, is_public=True))
    return run


def policy_stored_in(file: Path, stored: object) -> Policy:
    """Returns the policy that `file` stored, or raises an `InputError` that names the file."""
    try:
        return stored_policy(stored)
    except ValidationError as error:
        raise InputError(
            f"{file} holds a policy that this version cannot read: {describe(error)[:200]}"
        ) from error


def _check_manifest(file: Path, manifest: Manifest) -> None:
    if len(manifest.samples) * manifest.epochs > MAX_TRIALS:
        raise InputError(f"{file} plans over {MAX_TRIALS:,} trials.")
    low, high = manifest.headline.range
    if not 0 < high - low < math.inf:
        raise InputError(f"{file} is damaged: its scores range from {low} to {high}.")


def _disagreements(run: LoadedRun, samples_by_log: SamplesByLog, log_count: int) -> Iterator[str]:
    """Says where a run folder's files do not agree, as after a partial copy."""
    unread = log_count - len(samples_by_log)
    if unread:
        yield (
            f"Some logs cannot be read ({unread:,} of {log_count:,}). "
            "The journal has their results."
        )
    logged = {(sample.id, sample.epoch) for sample in _all_samples(samples_by_log)}
    lacking = len(logged - run.history.tries.keys())
    if lacking:
        yield f"The journal lacks trials that the logs hold ({lacking:,}), so they are not counted."
    strays = run.reviews.trials()
    if strays:
        strays -= {(str(sample), epoch) for sample, epoch in run.planned}
    if strays:
        yield f"Reviews name trials that the run does not have ({len(strays):,}), and do nothing."


def _run_of_logs(path: Path, logs: list[LogFile], choice: ScoreChoice) -> LoadedRun:
    """Loads the logs of one run, which are given oldest first."""
    first, last = logs[0], logs[-1]
    record = proctor_record(last)
    check_format(last.path, record.get("format"), FORMAT)
    policy = None
    if "policy" in record:
        policy = policy_stored_in(last.path, record["policy"])
    logged = read_logs(logs, policy or Policy())
    packages = as_object(last.spec.get("packages"))
    run = LoadedRun(
        path=str(path),
        task=last.spec["task"],
        model=last.spec["model"],
        planned=logged.planned,
        history=logged.history,
        policy=policy,
        created=as_string(first.spec.get("created")) or None,
        versions={name: str(version) for name, version in packages.items()},
        notes=logged.notes,
    )
    _fill_in(run, logged.samples_by_log, declared_headline(last, policy), choice, None)
    if len(logs) == 1:
        run.logged_mean = logged_mean(first, run.headline)
    return run


def _fill_in(
    run: LoadedRun,
    samples_by_log: SamplesByLog,
    declared: Headline,
    choice: ScoreChoice,
    manifest: Manifest | None,
) -> None:
    """Sets the fields that are found in the same way for a run folder and for bare logs."""
    logs = list(samples_by_log)
    last_log = logs[-1] if logs else None
    run.reviews = reviews_of(Path(run.path))
    run.checked_for_compromise = run.policy is not None
    _index_samples(run, samples_by_log)
    run.vault = manifest.vault if manifest else _vault_origin(run, last_log)

    run.headline = chosen_headline(declared, choice, run.history, run.path, guess=manifest is None)
    run.headline.reducer = logged_reducer_name(logs, declared.reducer)
    run.reduction = Reduction(run.headline.reducer)
    if run.headline.reducer != "mean":
        run.reduction.learn(logs, run.headline)

    run.cluster = choice.cluster or declared.cluster or logged_cluster_key(logs, run.headline)
    if run.cluster:
        samples = _all_samples(samples_by_log)
        run.clusters = _clusters(samples, run.cluster)
        if choice.cluster and not run.clusters:
            raise _unknown_cluster_key(run.path, run.cluster, samples)

    run.shuffled = _was_shuffled(run, logs)
    _describe_settings(run, last_log, manifest)


def _all_samples(samples_by_log: SamplesByLog) -> list[SampleSummary]:
    return [sample for samples in samples_by_log.values() for sample in samples]


def _index_samples(run: LoadedRun, samples_by_log: SamplesByLog) -> None:
    for log, samples in samples_by_log.items():
        log_path = str(log.path)
        run.logs.append(log_path)
        for sample in samples:
            run.log_of[sample.uuid or (sample.id, sample.epoch)] = log_path
            run.content_starts[sample.id] = sample.content_key()
            label = label_of(sample.metadata)
            if label:
                run.labels[sample.id] = label


def _vault_origin(run: LoadedRun, log: LogFile | None) -> VaultOrigin | None:
    origin = origin_of(list(run.labels.values()), Pins())
    if log is None:
        return origin
    # A log lists the ids of samples that have not finished, and so have no label to judge them by.
    unlabelled = {sample for sample, _ in run.planned} - run.labels.keys()
    dataset_file = as_string(as_object(log.spec.get("dataset")).get("location"))
    if unlabelled and Path(dataset_file).name == VAULT_FILE:
        return VaultOrigin(private=True, draws=origin.draws if origin else [])
    return origin


def _clusters(samples: Sequence[SampleSummary], key: str) -> dict[SampleId, str]:
    values = {sample.id: (sample.metadata or {}).get(key) for sample in samples}
    return {
        sample: id_text(setting_text(value))
        for sample, value in values.items()
        if value is not None
    }


def _unknown_cluster_key(path: str, key: str, samples: Sequence[SampleSummary]) -> InputError:
    known = {name for sample in samples for name in sample.metadata or ()}
    advice = suggestion(key, known) if known else "They have no metadata."
    return InputError(f'--cluster: no sample in {path} has the metadata "{key}". {advice}')


def _was_shuffled(run: LoadedRun, logs: Sequence[LogFile]) -> bool:
    if any(departure.name == "order" for departure in run.departures):
        return True
    return any(as_object(log.spec.get("dataset")).get("shuffled") for log in logs)


def _describe_settings(run: LoadedRun, log: LogFile | None, manifest: Manifest | None) -> None:
    run.settings = settings_of(log, run.policy, manifest)
    scorer_and_key = filter(None, (run.headline.scorer, run.headline.key))
    run.settings["scorer", "headline"] = ".".join(scorer_and_key)
    run.settings["scorer", "reducer"] = run.headline.reducer

    recorded = {departure.name for departure in run.departures}
    all_tries = (result for tries in run.history.tries.values() for result in tries)
    for departure in departures_of(log, run.policy, all_tries):
        if departure.name not in recorded:
            run.departures.append(departure)
