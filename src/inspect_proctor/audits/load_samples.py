"""Loads the task that a user names for `audit` or `init`, and chooses the samples to audit."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from inspect_ai import Task, task_with
from inspect_ai.dataset import MemoryDataset

from inspect_proctor.audits.scripted import model
from inspect_proctor.errors import InputError
from inspect_proctor.harbor import task_policy
from inspect_proctor.harbor.folders import HarborTask
from inspect_proctor.policy import Policy
from inspect_proctor.runner import load_task, manifest
from inspect_proctor.runner.environment_variables import temporary_environment
from inspect_proctor.runner.options import Selection
from inspect_proctor.sealing.seal import policy_of, unsealed
from inspect_proctor.sealing.vault.drawn_items import holds_private_items
from inspect_proctor.vault.items.draw import pinned

DEFAULT_MAX_SAMPLES = 200
"""A larger task is audited on a seeded choice of this many, unless the user chooses."""


@dataclass(frozen=True)
class LoadedTask:
    """Holds a task, with what an audit needs to know of where it came from."""

    task: Task
    """This is the task with any seal taken off."""
    own_policy: Policy | None
    """The task was sealed under this policy, if it was."""
    file: Path | None
    policy_file: Path
    harbor: Sequence[HarborTask] = ()
    """A Harbor task has one of these for each sample."""
    is_private: bool = False
    """This is true if the task has private items from a vault."""

    def fitted(self, policy: Policy) -> Policy:
        """Returns the policy with what a Harbor task declares. Other tasks add nothing."""
        if not self.harbor:
            return policy
        return task_policy.with_task_settings(policy, self.harbor)


def load(given: Task | Callable[..., Task] | str | Path, args: Mapping[str, object]) -> LoadedTask:
    """Loads a task from its name, its path or its function. `args` are the task's arguments."""
    model.register()
    source = load_task.TaskSource("")
    # Some tasks ask for the current model while they are made.
    with (
        temporary_environment({**os.environ, "INSPECT_EVAL_MODEL": model.OTHER_MODEL}),
        pinned(None),
    ):
        if isinstance(given, str | Path):
            source = load_task.find(str(given))
            given = source.create(args)
        elif callable(given):
            given = given(**args)
        if not isinstance(given, Task):
            raise InputError(
                "audit() takes a Task, a @task function, or a name such as task.py@name."
            )
        is_private = holds_private_items(given)
    if given.sample_source is not None:
        raise InputError(f"{given.name} makes its samples as it runs, so it cannot be audited.")
    harbor = source.tasks(args) if isinstance(source, load_task.HarborSource) else ()
    return LoadedTask(
        task=unsealed(given),
        own_policy=policy_of(given),
        file=source.file,
        policy_file=source.policy_file,
        harbor=harbor,
        is_private=is_private,
    )


def with_chosen_samples(task: Task, selection: Selection) -> Task:
    """Returns a copy of the task with the chosen samples, under the ids that a run would use."""
    samples = {
        id: sample.model_copy(update={"id": id})
        for id, sample in zip(manifest.ids_of(task), task.dataset, strict=True)
    }
    if len(samples) > DEFAULT_MAX_SAMPLES and not (selection.limit or selection.sample_ids):
        selection = replace(
            selection, limit=(0, DEFAULT_MAX_SAMPLES), shuffle=selection.shuffle or 0
        )
    ids = [id for id, _ in manifest.select([(id, "") for id in samples], selection)]
    dataset = MemoryDataset([samples[id] for id in ids], task.dataset.name, task.dataset.location)
    return task_with(copy(task), dataset=dataset)
