"""Refuses a task that cannot run under a policy, before any money is spent."""

from pathlib import Path

from inspect_ai import Task

from inspect_proctor.errors import InputError
from inspect_proctor.policy.schema import Policy
from inspect_proctor.sandbox import requirements
from inspect_proctor.sealing.guards.model_rules import CACHE_REFUSAL
from inspect_proctor.sealing.providers import choose_backend
from inspect_proctor.sealing.providers.waivers import breaches_of, require_waived


def check_policy(policy: Policy) -> None:
    """Refuses a key whose guard cannot work, since to ignore it would fail open."""
    if policy.grading.network and not policy.network.is_open:
        raise InputError("grading.network is set, but no host is allowed. Add network.allow.")
    if policy.sandbox.image and policy.sandbox.backend == "task":
        raise InputError('sandbox.image is for a namespace sandbox. Remove backend = "task".')


def check_task(task: Task, policy: Policy) -> None:
    """Refuses a task that would carry replies or files from one try into the next."""
    if task.config.cache and not policy.model.cache:
        raise InputError(CACHE_REFUSAL)
    if task.checkpoint:
        raise InputError(
            f"{task.name} uses checkpoints, which would carry files from one try into the next. "
            "Turn them off to seal it."
        )


def check_sandboxes(task: Task, policy: Policy, folder: Path) -> None:
    """Refuses what it can before a sandbox starts. `folder` is the task's."""
    for spec in choose_backend.declared_sandboxes(task):
        located = choose_backend.located(spec, folder)
        if choose_backend.backend_for(located, policy.sandbox) == "task":
            require_waived(breaches_of(spec.type, policy.sandbox), policy.sandbox)
        else:
            requirements.require()
