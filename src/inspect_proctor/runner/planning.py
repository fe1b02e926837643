"""Fixes what a run will do, and holds a resumed run to it."""

import os
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from importlib.metadata import packages_distributions, version
from pathlib import Path

from inspect_ai import Epochs, Task, task_with
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.scorer import Score, ScoreReducer
from inspect_ai.util import registry_info

from inspect_proctor.errors import InputError, describe, suggestion
from inspect_proctor.policy.keys import Policy, fingerprint
from inspect_proctor.results.records import Departure, Headline, Manifest, SampleId
from inspect_proctor.results.setups import LIMITS, shown
from inspect_proctor.runner import fingerprints
from inspect_proctor.runner.loading import TaskSource
from inspect_proctor.runner.request import Request, Selection
from inspect_proctor.sandbox import seed
from inspect_proctor.sealing import backends, sources
from inspect_proctor.sealing.seal import unsealed
from inspect_proctor.stats.reducers import Reducer

Planned = list[tuple[SampleId, str]]


def set_epochs(task: Task, selection: Selection) -> None:
    epochs = Epochs(selection.epochs or task.epochs or 1, selection.reducer or task.epochs_reducer)
    try:
        task_with(task, epochs=epochs)
    except LookupError as error:
        raise InputError(f"--epochs-reducer: {describe(error)}.") from error


def plan(request: Request, source: TaskSource, task: Task, policy: Policy, model: str) -> Manifest:
    if task.sample_source is not None:
        raise InputError(
            f"{task.name} makes its samples as it runs, so a run of it could not be resumed. "
            "Use seal() with `inspect eval`."
        )
    marks = [fingerprints.of_sample(sample) for sample in task.dataset]
    ids = ids_of(task)
    return Manifest(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        task=task.name,
        model=model,
        epochs=task.epochs or 1,
        samples=select(list(zip(ids, marks, strict=True)), request.selection),
        headline=headline(task, policy),
        policy=policy.model_dump(mode="json"),
        fingerprints={
            "task": fingerprints.of(
                [task.name, task.version, task.config, code_mark(source, policy)]
            ),
            "task's sandbox file": fingerprints.of_files(sandbox_files(source, task)),
            "image": _image(policy),
            "task's arguments": fingerprints.of(request.task_args),
            # In any order, since many tasks shuffle without a seed.
            "task's samples": fingerprints.of(sorted(marks)),
            "choice of samples or epochs": fingerprints.of(request.selection),
            "solver": fingerprints.of([solver_mark(request.solver), request.solver_args]),
            "model": fingerprints.of([model, task.model_roles]),
            "model's settings or limits": fingerprints.of(request.conditions),
            "policy": fingerprint(policy),
            "workspace": workspace_mark(policy, source),
        },
        versions={name: version(name) for name in ("inspect-proctor", "inspect-ai")},
    )


def ids_of(task: Task) -> list[SampleId]:
    ids = [n if sample.id is None else sample.id for n, sample in enumerate(task.dataset, 1)]
    if twice := [id for id, count in Counter(map(str, ids)).items() if count > 1]:
        raise InputError(f'{task.name} has more than one sample with the id "{twice[0]}".')
    return ids


def departures(request: Request, own: Task, manifest: Manifest) -> list[Departure]:
    """What the command's flags replace of the task as its author wrote it."""
    settings = own.config.model_dump() | {name: getattr(own, name, None) for name in LIMITS}
    reducer, shuffle = _own_reducer(own), request.selection.shuffle
    pairs: dict[str, tuple[object, object]] = {
        "samples": (len(own.dataset), len(manifest.samples)),
        "order": (None, None if shuffle is None else f"shuffled, with the seed {shuffle}"),
        "epochs": (own.epochs or 1, manifest.epochs),
        "reducer": (_short_name(reducer) if reducer else "mean", manifest.headline.reducer),
        **{n: (settings[n], value) for n, value in request.conditions.items() if n in settings},
    }
    return [
        Departure(name=name, own=None if was is None else shown(was), used=shown(used))
        for name, (was, used) in pairs.items()
        if was != used
    ]


def check_unchanged(stored: Manifest, now: Manifest, folder: Path) -> None:
    changed = [name for name, mark in stored.fingerprints.items() if now.fingerprints[name] != mark]
    if changed:
        was = f" (it was {stored.model})" if stored.model != now.model else ""
        raise InputError(
            f"{folder} holds another run: the {' and the '.join(changed)} changed{was}. "
            "Undo the change to resume it, or choose a new --out."
        )


def set_samples(task: Task, planned: Planned) -> None:
    """Give the task the planned samples under their planned ids, however it was shuffled."""
    by_mark: dict[str, list[Sample]] = defaultdict(list)
    for sample in task.dataset:
        by_mark[fingerprints.of_sample(sample)].append(sample)
    samples = [by_mark[mark].pop().model_copy(update={"id": id}) for id, mark in planned]
    dataset = task.dataset
    task_with(
        task, dataset=MemoryDataset(samples, dataset.name, dataset.location, dataset.shuffled)
    )


def reducer(task: Task) -> Reducer | None:
    """The task's own way to combine a sample's epochs."""
    if (own := _own_reducer(task)) is None:
        return None

    def reduce(scores: Sequence[float]) -> float:
        return own([Score(value=score) for score in scores]).as_float()

    return reduce


def _own_reducer(task: Task) -> ScoreReducer | None:
    declared = task.headline_metric and task.headline_metric.reducer
    if declared and len(task.epochs_reducer or ()) > 1:
        return next(iter(Epochs(1, declared).reducer or ()), None)
    return next(iter(task.epochs_reducer or ()), None)


def select(samples: Planned, selection: Selection) -> Planned:
    if selection.shuffle is not None:
        random.Random(selection.shuffle).shuffle(samples)
    if selection.sample_ids:
        chosen = set()
        for wanted in selection.sample_ids:
            ids = {id for id, _ in samples if str(id) == wanted or fnmatchcase(str(id), wanted)}
            if not ids:
                advice = suggestion(wanted, (str(id) for id, _ in samples))
                raise InputError(f'--sample-id: there is no sample "{wanted}". {advice}')
            chosen |= ids
        samples = [sample for sample in samples if sample[0] in chosen]
    if selection.limit and selection.limit[0] >= len(samples):
        raise InputError(f"--limit starts past the last of the {len(samples)} samples.")
    return samples[slice(*selection.limit)] if selection.limit else samples


def _short_name(registered: object) -> str:
    name = registry_info(registered).name
    return name.partition("/")[2] or name


def headline(task: Task, policy: Policy) -> Headline:
    names: list[str] = []
    for base in map(_short_name, task.scorer or ()):
        # Inspect numbers the scorers that share a name.
        candidates = (f"{base}{n or ''}" for n in range(len(names) + 1))
        names.append(next(name for name in candidates if name not in names))
    declared = task.headline_metric
    scorer = policy.score.scorer or (declared and declared.scorer) or next(iter(names), None)
    if names and scorer and scorer not in names:
        raise InputError(
            f'score.scorer: there is no scorer "{scorer}". {suggestion(scorer, names)}'
        )
    own_key = declared.score if declared and declared.score != scorer else None
    return Headline(
        scorer=scorer,
        key=policy.score.key or own_key,
        range=policy.score.range,
        reducer=_short_name(own) if (own := _own_reducer(task)) else "mean",
        cluster=_cluster(task, policy),
    )


def _cluster(task: Task, policy: Policy) -> str | None:
    key = policy.score.cluster
    known = {name for sample in task.dataset for name in sample.metadata or ()}
    if key and key not in known:
        advice = suggestion(key, known) if known else "They have no metadata."
        raise InputError(f'score.cluster: no sample has the metadata "{key}". {advice}')
    return key


def code_mark(source: TaskSource, policy: Policy) -> object:
    if source.file is None:
        name, is_packaged, _ = source.name.partition("/")
        packages = packages_distributions().get(name, []) if is_packaged else []
        return [version(package) for package in packages]
    visible = [path for path in (policy.sandbox.workspace, *policy.sandbox.mounts) if path]
    return fingerprints.of_files(sources.local_modules(source.file, visible))


def _image(policy: Policy) -> str:
    """By size and time, since an image can be gigabytes."""
    image = policy.sandbox.image
    status = image.stat() if image and image.is_file() else None
    return f"{status.st_size} {status.st_mtime_ns}" if status else ""


def sandbox_files(source: TaskSource, sealed: Task) -> set[Path]:
    specs = backends.own_specs(unsealed(sealed))
    configs = (backends.located(spec, source.folder).config for spec in specs)
    return {Path(each) for each in configs if isinstance(each, str) and os.path.isfile(each)}


def solver_mark(spec: str | None) -> object:
    path, _, name = (spec or "").partition("@")
    return [fingerprints.of_files([Path(path)]), name] if Path(path).is_file() else spec


def workspace_mark(policy: Policy, source: TaskSource) -> str:
    if (workspace := policy.sandbox.workspace) is None:
        return ""
    return seed.fingerprint(workspace, sources.privacy(policy, source.file).hidden_in(workspace))
