"""Fixes what a run will do, and holds a resumed run to it."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path

from inspect_ai import Epochs, Task, task_with
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import Score, ScoreReducer
from inspect_ai.util import registry_info

from inspect_proctor.errors import InputError, describe, suggestion
from inspect_proctor.policy.defaults import defaults_of, differences, with_defaults
from inspect_proctor.policy.schema import Policy, file_of
from inspect_proctor.results.load.open_run import policy_stored_in
from inspect_proctor.results.load.run_settings import LIMITS, flattened, shown
from inspect_proctor.results.stored.records import Departure, Headline, Manifest, SampleId
from inspect_proctor.results.stored.run_folder import RunFolder
from inspect_proctor.runner.fingerprint.earlier_recipes import POLICY_DEFAULTS_1, RECIPES
from inspect_proctor.runner.fingerprint.recipe import Recipe
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.runner.options import RunOptions, Selection
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER
from inspect_proctor.stats.reducers import Reducer

Planned = list[tuple[SampleId, str]]


def set_epochs(task: Task, selection: Selection) -> None:
    epochs = Epochs(selection.epochs or task.epochs or 1, selection.reducer or task.epochs_reducer)
    try:
        task_with(task, epochs=epochs)
    except LookupError as error:
        raise InputError(f"--epochs-reducer: {describe(error)}.") from error


def recipe_for(
    request: RunOptions,
    folder: RunFolder,
    source: TaskSource,
    args: Mapping[str, object],
    policy: Policy,
) -> Recipe:
    """Returns the recipe that the folder's run began with, or the newest for a new run."""
    stored = folder.manifest
    if stored is None:
        kind, defaults = Recipe, request.policy_defaults or defaults_of(Policy)
    elif stored.recipe in RECIPES:
        kind, defaults = RECIPES[stored.recipe], stored.defaults or POLICY_DEFAULTS_1
    else:
        raise InputError(
            f"{folder.path / RUN_MARKER} has recipe {stored.recipe}. Upgrade Proctor to resume it."
        )
    return kind(source, args, with_defaults(policy, defaults), defaults)


def policy_in_force(folder: RunFolder, recipe: Recipe) -> Policy:
    """Returns the user's policy, with what the task itself lays down.

    A resumed run takes the values that it stored, so a release with other defaults cannot grade
    its trials in two ways. If the user has changed the policy, `check_unchanged` refuses the run.
    """
    stored = folder.manifest
    if stored and stored.fingerprints.get("policy") == recipe.of_policy():
        policy = policy_stored_in(folder.path / RUN_MARKER, stored.policy)
        policy._file = file_of(recipe.policy)
        return policy
    return recipe.source.fitted(recipe.policy, recipe.task_args)


def plan(request: RunOptions, task: Task, policy: Policy, recipe: Recipe) -> Manifest:
    if task.sample_source is not None:
        raise InputError(
            f"{task.name} makes its samples as it runs, so a run of it could not be resumed. "
            "Use seal() with `inspect eval`."
        )
    model = str(task.model or get_model())
    marks = [recipe.of_sample(sample) for sample in task.dataset]
    ids = ids_of(task)
    return Manifest(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        task=task.name,
        model=model,
        epochs=task.epochs or 1,
        samples=select(list(zip(ids, marks, strict=True)), request.selection),
        headline=headline(task, policy),
        policy=policy.model_dump(mode="json"),
        fingerprints=recipe.of_run(request, task, model, marks),
        recipe=recipe.version,
        defaults=recipe.defaults,
        versions={name: version(name) for name in ("inspect-proctor", "inspect-ai")},
    )


def ids_of(task: Task) -> list[SampleId]:
    ids = [n if sample.id is None else sample.id for n, sample in enumerate(task.dataset, 1)]
    if twice := [id for id, count in Counter(map(str, ids)).items() if count > 1]:
        raise InputError(f'{task.name} has more than one sample with the id "{twice[0]}".')
    return ids


def departures(request: RunOptions, own: Task, manifest: Manifest) -> list[Departure]:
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
    changed = [
        name for name, mark in stored.fingerprints.items() if now.fingerprints.get(name) != mark
    ]
    if not changed:
        return
    message = f"{folder} holds another run: the {' and the '.join(changed)} changed"
    if stored.model != now.model:
        message += f" (it was {stored.model})"
    keys = [key for key, _ in flattened(differences(now.policy, stored.policy))]
    if "policy" in changed and keys:
        message += f". Its {RUN_MARKER} has another {', '.join(keys)}"
    raise InputError(f"{message}. Undo the change to resume it, or choose a new --out.")


def set_samples(task: Task, planned: Planned, recipe: Recipe) -> None:
    """Give the task the planned samples under their planned ids, however it was shuffled."""
    by_mark: dict[str, list[Sample]] = defaultdict(list)
    for sample in task.dataset:
        by_mark[recipe.of_sample(sample)].append(sample)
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
