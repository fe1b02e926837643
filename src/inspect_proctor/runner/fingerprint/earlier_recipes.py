"""Keeps the fingerprint recipes of earlier releases, which must go on giving what they gave.

Each overrides only what it did differently from the next. To add recipe 3:

1. Add a `Recipe2(Recipe)` here, with a copy of each method that is to change.
2. Derive `Recipe1` from it, and add it to `RECIPES`.
3. Change `Recipe`, raise its version, and store killed runs of it in `tests/formats/`.

`experiments/plan/recipes.py` has the same versions, for what only an experiment fingerprints.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from inspect_ai import Task
from inspect_ai.dataset import Sample

from inspect_proctor.harbor.folders import HarborTask
from inspect_proctor.policy.defaults import Values, merged
from inspect_proctor.policy.schema import Policy, fingerprint, fingerprint_of_values
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.runner.fingerprint.recipe import Recipe, sandbox_files, sealed_under
from inspect_proctor.runner.load_task import HarborSource

POLICY_DEFAULTS_1: Values = json.loads(
    Path(__file__).with_name("recipe_1_policy.json").read_bytes()
)
"""Runs of recipe 1 did not store the defaults that they began with, which were these."""

_CONVERSATIONS_CODE_1 = "9f2ada4e1aa8d63f"
"""Recipe 1 hashed the source of an experiment's conversation task, and this was the result."""


class Recipe1(Recipe):
    """Recipe 1 also hashed API keys, and some of what Proctor itself supplies.

    That includes the text and path of a Harbor task's generated Compose file, and the gold that is
    read from its solution. These are not copied here, so a change to them refuses such a run.
    """

    version: ClassVar[int] = 1

    def of_policy(self) -> str:
        return self._fitted_policy_fingerprint

    def of_code(self) -> object:
        if self.source.is_built_in:
            return _CONVERSATIONS_CODE_1
        return super().of_code()

    def of_sample(self, sample: Sample) -> str:
        return hashing.of_sample(sealed_under(sample, self._fitted_policy_fingerprint))

    def of_sandbox_files(self, task: Task) -> str:
        return hashing.of_files(sandbox_files(self.source, task))

    def of_model_settings(self, settings: Mapping[str, object]) -> str:
        return hashing.of(settings)

    @cached_property
    def _fitted_policy_fingerprint(self) -> str:
        if isinstance(self.source, HarborSource):
            values = _fitted_to_harbor(self.policy, self.source.tasks(self.task_args))
            return fingerprint_of_values(values, self.defaults)
        return fingerprint(self.source.fitted(self.policy, self.task_args), self.defaults)


RECIPES: dict[int, type[Recipe]] = {recipe.version: recipe for recipe in (Recipe1, Recipe)}


def _fitted_to_harbor(policy: Policy, folders: Sequence[HarborTask]) -> Values:
    """Returns what the first release made of a Harbor task's policy.

    It is a copy, so that `harbor/task_policy.py` is free to change.
    """
    given = policy.model_dump(mode="json", exclude_unset=True)
    in_force = merged(POLICY_DEFAULTS_1, given)
    from_tasks: Values = {"network": {}, "grading": {}, "sandbox": {}}

    settings = [folder.settings for folder in folders]
    agent_hosts = [host for task in settings for host in task.hosts(task.agent)]
    grader_hosts = [host for task in settings for host in task.hosts(task.verifier)]
    is_open = bool(in_force["network"]["allow"] or set(in_force["network"]["presets"]) - {"git"})
    user_names_hosts = "allow" in given.get("network", {})
    takes_tasks_hosts = bool(agent_hosts or grader_hosts) and not user_names_hosts
    if is_open or takes_tasks_hosts:
        from_tasks["network"]["shell"] = bool(agent_hosts)
        from_tasks["grading"]["network"] = bool(grader_hosts)
    if takes_tasks_hosts and not is_open:
        from_tasks["network"] |= {
            "allow": _unique([*agent_hosts, *grader_hosts]),
            "content_types": ["*"],
            "methods": ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"],
        }

    megabytes = max(task.environment.storage_mb or 0 for task in settings)
    is_namespace = in_force["sandbox"]["backend"] == "namespace" or in_force["sandbox"]["image"]
    if megabytes and is_namespace:
        from_tasks["sandbox"]["disk"] = max(round(megabytes), 1) * 2**20

    canaries = [canary for folder in folders for canary in folder.canaries]
    gold = ["solution" for folder in folders if folder.gold]
    extended = {
        "leaks": {
            "canaries": _unique([*in_force["leaks"]["canaries"], *canaries]),
            "metadata": _unique([*in_force["leaks"]["metadata"], *gold]),
        },
        "grading": {"protect": _unique([*in_force["grading"]["protect"], "/tests"])},
    }
    return merged(merged(from_tasks, given), extended)


def _unique(items: list[str]) -> list[str]:
    return list(dict.fromkeys(items))
