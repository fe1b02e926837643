"""Plans a run, and holds a resumed run to its plan.

The plan is the `Manifest` that a run folder stores: the samples, epochs, policy and headline score,
with fingerprints of all that a resumed run may not change.
"""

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
from inspect_proctor.results.load.run_settings import INSPECT_LIMITS, flattened, setting_text
from inspect_proctor.results.stored.records import Departure, Headline, Manifest, SampleId
from inspect_proctor.results.stored.run_folder import RunFolder
from inspect_proctor.runner.fingerprint.earlier_recipes import POLICY_DEFAULTS_1, RECIPES
from inspect_proctor.runner.fingerprint.recipe import Recipe
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.runner.options import RunOptions, Selection
from inspect_proctor.sandbox.hidden_paths import RUN_MARKER
from inspect_proctor.stats.reducers import Reducer

PlannedSamples = list[tuple[SampleId, str]]
"""This lists the id and the fingerprint of each sample."""


def set_epochs(task: Task, selection: Selection) -> None:
    """Gives the task the epochs and the reducer that the flags ask for, or leaves it its own."""
    epochs = Epochs(selection.epochs or task.epochs or 1, selection.reducer or task.epochs_reducer)
    try:
        task_with(task, epochs=epochs)
    except LookupError as error:
        raise InputError(f"--epochs-reducer: {describe(error)}.") from error


def recipe_for(
    options: RunOptions,
    folder: RunFolder,
    source: TaskSource,
    args: Mapping[str, object],
    policy: Policy,
) -> Recipe:
    """Returns the recipe that the folder's run began with, or the newest for a new run."""
    stored = folder.manifest
    if stored is None:
        recipe_class, defaults = Recipe, options.policy_defaults or defaults_of(Policy)
    elif stored.recipe in RECIPES:
        recipe_class, defaults = RECIPES[stored.recipe], stored.defaults or POLICY_DEFAULTS_1
    else:
        raise InputError(
            f"{folder.path / RUN_MARKER} has recipe {stored.recipe}. Upgrade Proctor to resume it."
        )
    return recipe_class(source, args, with_defaults(policy, defaults), defaults)


def policy_in_force(folder: RunFolder, recipe: Recipe) -> Policy:
    """Returns the user's policy, with the task's own settings added.

    A resumed run takes the values that it stored, so a release with other defaults cannot grade its
    trials in two ways. If the user has changed the policy, `check_unchanged` refuses the run.
    """
    stored = folder.manifest
    if stored and stored.fingerprints.get("policy") == recipe.of_policy():
        policy = policy_stored_in(folder.path / RUN_MARKER, stored.policy)
        policy._file = file_of(recipe.policy)
        return policy
    return recipe.source.fitted(recipe.policy, recipe.task_args)


def new_manifest(options: RunOptions, task: Task, policy: Policy, recipe: Recipe) -> Manifest:
    """Returns the plan for a run of a sealed task."""
    if task.sample_source is not None:
        raise InputError(
            f"{task.name} makes its samples as it runs, so a run of it could not be resumed. "
            "Use seal() with `inspect eval`."
        )
    model = str(task.model or get_model())
    fingerprints = [recipe.of_sample(sample) for sample in task.dataset]
    ids = ids_of(task)
    return Manifest(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        task=task.name,
        model=model,
        epochs=task.epochs or 1,
        samples=select(list(zip(ids, fingerprints, strict=True)), options.selection),
        headline=headline(task, policy),
        policy=policy.model_dump(mode="json"),
        fingerprints=recipe.of_run(options, task, model, fingerprints),
        recipe=recipe.version,
        defaults=recipe.defaults,
        versions={name: version(name) for name in ("inspect-proctor", "inspect-ai")},
    )


def ids_of(task: Task) -> list[SampleId]:
    """Returns the samples' ids. As in Inspect, one without an id has its position, from 1."""
    ids: list[SampleId] = []
    for position, sample in enumerate(task.dataset, 1):
        ids.append(position if sample.id is None else sample.id)
    repeated = [id for id, count in Counter(map(str, ids)).items() if count > 1]
    if repeated:
        raise InputError(f'{task.name} has more than one sample with the id "{repeated[0]}".')
    return ids


def departures(options: RunOptions, original: Task, manifest: Manifest) -> list[Departure]:
    """Returns each setting in which the flags make the run differ from the task as written."""
    settings = original.config.model_dump()
    settings |= {name: getattr(original, name, None) for name in INSPECT_LIMITS}
    order = None
    if options.selection.shuffle is not None:
        order = f"shuffled, with the seed {options.selection.shuffle}"

    written_and_used: dict[str, tuple[object, object]] = {
        "samples": (len(original.dataset), len(manifest.samples)),
        "order": (None, order),
        "epochs": (original.epochs or 1, manifest.epochs),
        "reducer": (_reducer_name(original), manifest.headline.reducer),
    }
    for name, value in options.conditions.items():
        if name in settings:
            written_and_used[name] = (settings[name], value)

    found = []
    for name, (written, used) in written_and_used.items():
        if written != used:
            own = None if written is None else setting_text(written)
            found.append(Departure(name=name, own=own, used=setting_text(used)))
    return found


def check_unchanged(stored: Manifest, now: Manifest, folder: Path) -> None:
    """Raises `InputError`, naming what changed, if a launch is not of the run that is stored."""
    changed = [
        name
        for name, fingerprint in stored.fingerprints.items()
        if now.fingerprints.get(name) != fingerprint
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


def set_samples(task: Task, planned: PlannedSamples, recipe: Recipe) -> None:
    """Gives the task the planned samples under their planned ids, however it was shuffled."""
    by_fingerprint: dict[str, list[Sample]] = defaultdict(list)
    for sample in task.dataset:
        by_fingerprint[recipe.of_sample(sample)].append(sample)
    samples = [
        by_fingerprint[fingerprint].pop().model_copy(update={"id": id})
        for id, fingerprint in planned
    ]
    dataset = task.dataset
    task_with(
        task, dataset=MemoryDataset(samples, dataset.name, dataset.location, dataset.shuffled)
    )


def reducer(task: Task) -> Reducer | None:
    """Returns the task's own way to combine a sample's epochs, as a function of plain numbers."""
    task_reducer = _task_reducer(task)
    if task_reducer is None:
        return None

    def reduce(scores: Sequence[float]) -> float:
        return task_reducer([Score(value=score) for score in scores]).as_float()

    return reduce


def _task_reducer(task: Task) -> ScoreReducer | None:
    """Returns the task's reducer. Of several, it is the headline metric's, or else the first."""
    reducers = task.epochs_reducer or []
    metric = task.headline_metric
    if metric and metric.reducer and len(reducers) > 1:
        reducers = Epochs(1, metric.reducer).reducer or []
    return reducers[0] if reducers else None


def _reducer_name(task: Task) -> str:
    task_reducer = _task_reducer(task)
    return _short_name(task_reducer) if task_reducer else "mean"


def select(samples: PlannedSamples, selection: Selection) -> PlannedSamples:
    """Returns the samples that the flags choose. A shuffle also reorders the given list."""
    if selection.shuffle is not None:
        random.Random(selection.shuffle).shuffle(samples)
    if selection.sample_ids:
        samples = _with_ids(samples, selection.sample_ids)
    if selection.limit:
        start, stop = selection.limit
        if start >= len(samples):
            raise InputError(f"--limit starts past the last of the {len(samples)} samples.")
        samples = samples[start:stop]
    return samples


def _with_ids(samples: PlannedSamples, patterns: Sequence[str]) -> PlannedSamples:
    """Returns the samples that an id or a glob names. Each pattern has to name at least one."""
    chosen = set()
    for pattern in patterns:
        ids = {id for id, _ in samples if str(id) == pattern or fnmatchcase(str(id), pattern)}
        if not ids:
            advice = suggestion(pattern, (str(id) for id, _ in samples))
            raise InputError(f'--sample-id: there is no sample "{pattern}". {advice}')
        chosen |= ids
    return [(id, fingerprint) for id, fingerprint in samples if id in chosen]


def _short_name(registered: object) -> str:
    """Returns a scorer's or a reducer's registered name, without its package."""
    name = registry_info(registered).name
    return name.partition("/")[2] or name


def headline(task: Task, policy: Policy) -> Headline:
    """Returns which score the run reports: the policy's choice, else the task's, else the first."""
    names = _scorer_names(task)
    metric = task.headline_metric
    scorer = policy.score.scorer
    if not scorer and metric:
        scorer = metric.scorer
    if not scorer:
        scorer = names[0] if names else None
    if names and scorer and scorer not in names:
        advice = suggestion(scorer, names)
        raise InputError(f'score.scorer: there is no scorer "{scorer}". {advice}')

    task_key = None
    if metric and metric.score != scorer:
        task_key = metric.score
    return Headline(
        scorer=scorer,
        key=policy.score.key or task_key,
        range=policy.score.range,
        reducer=_reducer_name(task),
        cluster=_cluster_key(task, policy),
    )


def _scorer_names(task: Task) -> list[str]:
    """Returns the scorers' names as Inspect logs them. It numbers those that share a name."""
    names: list[str] = []
    for scorer in task.scorer or ():
        name = base = _short_name(scorer)
        number = 0
        while name in names:
            number += 1
            name = f"{base}{number}"
        names.append(name)
    return names


def _cluster_key(task: Task, policy: Policy) -> str | None:
    """Returns `score.cluster`, having checked that some sample has that metadata."""
    key = policy.score.cluster
    known = {name for sample in task.dataset for name in sample.metadata or ()}
    if key and key not in known:
        advice = suggestion(key, known) if known else "They have no metadata."
        raise InputError(f'score.cluster: no sample has the metadata "{key}". {advice}')
    return key
