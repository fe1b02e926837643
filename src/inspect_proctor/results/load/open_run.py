"""Opens a run folder, an Inspect log or a folder of logs. Nothing is locked or written."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from inspect_proctor.errors import InputError, describe, suggestion
from inspect_proctor.leaks.vault_labels import VAULT_FILE, Pins, VaultOrigin, label_of, origin_of
from inspect_proctor.policy import Policy
from inspect_proctor.policy.schema import stored_policy
from inspect_proctor.results.load.from_logs import MAX_TRIALS, gather, logs_in
from inspect_proctor.results.load.from_table import run_of_table
from inspect_proctor.results.load.loaded_run import LoadedRun
from inspect_proctor.results.load.pause_gc import in_bulk
from inspect_proctor.results.load.run_settings import departures_of, setup_of, shown
from inspect_proctor.results.scoring import headline
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.scoring.reducers import Reduction, logged_name
from inspect_proctor.results.stored.journal import JournalState
from inspect_proctor.results.stored.records import FORMAT, STORE_KEY, Headline, Manifest, SampleId
from inspect_proctor.results.stored.reviews import reviews_of
from inspect_proctor.results.stored.run_folder import read_run
from inspect_proctor.results.summarize import summarize
from inspect_proctor.results.summary import Note, Summary
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER
from inspect_proctor.tables import id_text
from inspect_proctor.transcripts.inspect_log.log_file import Log, NotALogError
from inspect_proctor.transcripts.inspect_log.schema import SampleIndex
from inspect_proctor.transcripts.json_values import mapping, string


def open_results(
    path: Path, *, scorer: str | None = None, key: str | None = None, cluster: str | None = None
) -> Summary:
    """The options replace those of `[score]` in the policy. Raises `InputError`."""
    return summarize(open_run(path, ScoreChoice(scorer, key, cluster)))


@in_bulk()
def open_run(path: Path, choice: ScoreChoice, *, tables: bool = False) -> LoadedRun:
    """With `tables`, what is no log is read as a table of scores."""
    if tables and not path.is_dir() and not path.is_file():  # A pipe, or a workbook's sheet.
        return run_of_table(path, choice)
    if not os.path.exists(path):
        raise InputError(f"{path}: No such file or directory.")
    if path.name in ("logs", RUN_MARKER, "journal.jsonl") and (path.parent / RUN_MARKER).is_file():
        path = path.parent
    if (path / RUN_MARKER).is_file():
        return run_of_folder(path, *read_run(path), choice)
    if path.is_dir():
        return run_of_logs(path, logs_in(path), choice)
    try:
        log = Log(path)
    except InputError as error:
        is_foreign = isinstance(error, NotALogError) or path.suffix.lower() in (".xlsx", ".xlsm")
        if tables and is_foreign and path.suffix != ".eval":
            return run_of_table(path, choice)
        raise
    return run_of_logs(path, [log], choice)


def run_of_folder(
    path: Path, manifest: Manifest, history: JournalState, choice: ScoreChoice
) -> LoadedRun:
    """The journal has every result, so a log that cannot be read costs only its transcripts."""
    policy = policy_stored_in(path / RUN_MARKER, manifest.policy)
    if len(manifest.samples) * manifest.epochs > MAX_TRIALS:
        raise InputError(f"{path / RUN_MARKER} plans over {MAX_TRIALS:,} trials.")
    low, high = manifest.headline.range
    if not 0 < high - low < math.inf:
        raise InputError(f"{path / RUN_MARKER} is damaged: its scores range from {low} to {high}.")
    briefs: dict[Log, list[SampleIndex]] = {}
    files = sorted((path / "logs").glob("*.eval"))
    for file in files:
        with suppress(InputError):
            log = Log(file)
            briefs[log] = log.briefs()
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
    _complete(run, briefs, manifest.headline, choice, manifest)
    run.reduction.answers |= history.reduced
    run.notes += [Note(text, is_public=True) for text in _gaps(run, briefs, len(files))]
    return run


def _gaps(run: LoadedRun, briefs: dict[Log, list[SampleIndex]], logs: int) -> Iterator[str]:
    """Where a run folder's files do not agree, as after a partial copy."""
    if unread := logs - len(briefs):
        yield f"Some logs cannot be read ({unread:,} of {logs:,}). The journal has their results."
    logged = {(each.id, each.epoch) for some in briefs.values() for each in some}
    if lacking := len(logged - run.history.tries.keys()):
        yield f"The journal lacks trials that the logs hold ({lacking:,}), so they are not counted."
    if strays := len(run.reviews.trials() - {(str(id), epoch) for id, epoch in run.planned}):
        yield f"Reviews name trials that the run does not have ({strays:,}), and do nothing."


def run_of_logs(path: Path, logs: list[Log], choice: ScoreChoice) -> LoadedRun:
    """`logs` are of one run, oldest first."""
    spec = logs[-1].spec
    record = mapping(mapping(spec.get("metadata")).get(STORE_KEY))
    if isinstance(version := record.get("format"), int) and version > FORMAT:
        raise InputError(f"{logs[-1].path} has format {version}. Upgrade Proctor to open it.")
    policy = policy_stored_in(logs[-1].path, record["policy"]) if "policy" in record else None
    found = gather(logs, policy or Policy())
    run = LoadedRun(
        path=str(path),
        task=spec["task"],
        model=spec["model"],
        planned=found.planned,
        history=found.history,
        policy=policy,
        created=string(logs[0].spec.get("created")) or None,
        versions={name: str(each) for name, each in mapping(spec.get("packages")).items()},
        notes=found.notes,
    )
    _complete(run, found.briefs, headline.declared(logs[-1], policy), choice, None)
    run.logged_mean = headline.logged_mean(logs[0], run.headline) if len(logs) == 1 else None
    return run


def _complete(
    run: LoadedRun,
    briefs: dict[Log, list[SampleIndex]],
    own: Headline,
    choice: ScoreChoice,
    manifest: Manifest | None,
) -> None:
    logs = list(briefs)
    last = logs[-1] if logs else None
    run.reviews = reviews_of(Path(run.path))
    run.logs = [str(log.path) for log in logs]
    for name, some in zip(run.logs, briefs.values(), strict=True):
        run.log_of |= {each.uuid or (each.id, each.epoch): name for each in some}
        run.marks |= {each.id: each.mark() for each in some}
        run.labels |= {each.id: label for each in some if (label := label_of(each.metadata))}
    run.vault = manifest.vault if manifest else _origin(run, last)
    run.headline = headline.chosen(own, choice, run.history, run.path, guess=manifest is None)
    run.headline.reducer = logged_name(logs, own.reducer)
    run.reduction = Reduction(run.headline.reducer)
    if run.headline.reducer != "mean":
        run.reduction.learn(logs, run.headline)
    run.cluster = choice.cluster or own.cluster or headline.own_cluster(logs, run.headline)
    if run.cluster:
        samples = [brief for some in briefs.values() for brief in some]
        run.clusters = _clusters(samples, run.cluster)
        if choice.cluster and not run.clusters:
            raise InputError(f"--cluster: {_no_key(run.path, run.cluster, samples)}")
    run.shuffled = any(each.name == "order" for each in run.departures) or any(
        mapping(log.spec.get("dataset")).get("shuffled") for log in logs
    )
    run.watched = run.policy is not None
    run.setup = setup_of(last, run.policy, manifest)
    run.setup["scorer", "headline"] = ".".join(
        filter(None, (run.headline.scorer, run.headline.key))
    )
    run.setup["scorer", "reducer"] = run.headline.reducer
    names = {each.name for each in run.departures}
    tries = (each for some in run.history.tries.values() for each in some)
    run.departures += [x for x in departures_of(last, run.policy, tries) if x.name not in names]


def _origin(run: LoadedRun, log: Log | None) -> VaultOrigin | None:
    """A log that has no finished sample yet still lists the ids of its samples."""
    source = string(mapping(log.spec.get("dataset")).get("location")) if log else ""
    unread = {id for id, _ in run.planned} - run.labels.keys()
    origin = origin_of(list(run.labels.values()), Pins())
    if unread and Path(source).name == VAULT_FILE:
        return VaultOrigin(private=True, draws=origin.draws if origin else [])
    return origin


def _clusters(briefs: Iterable[SampleIndex], key: str) -> dict[SampleId, str]:
    values = {each.id: (each.metadata or {}).get(key) for each in briefs}
    return {id: id_text(shown(each)) for id, each in values.items() if each is not None}


def _no_key(path: str, key: str, briefs: Sequence[SampleIndex]) -> str:
    known = {name for each in briefs for name in each.metadata or ()}
    advice = suggestion(key, known) if known else "They have no metadata."
    return f'no sample in {path} has the metadata "{key}". {advice}'


def policy_stored_in(file: Path, stored: object) -> Policy:
    try:
        return stored_policy(stored)
    except ValidationError as error:
        raise InputError(
            f"{file} holds a policy that this version cannot read: {describe(error)[:200]}"
        ) from error
