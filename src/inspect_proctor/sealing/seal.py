"""Defines `seal`, which makes a guarded copy of an ordinary Inspect task.

The copy has Proctor's sandbox provider, two more set-up steps, wrapped scorers and a wrapped
clean-up. Through those, Inspect calls the functions of `lifecycle.py`.
"""

from collections.abc import Sequence
from copy import copy

from inspect_ai import Task, task_with
from inspect_ai.dataset import MemoryDataset
from inspect_ai.solver import Solver
from inspect_ai.util import SandboxEnvironmentSpec

from inspect_proctor.errors import InputError
from inspect_proctor.gateway.policy_outputs import check_policy_outputs
from inspect_proctor.policy.guarantees import guarantees
from inspect_proctor.policy.schema import Policy, fingerprint
from inspect_proctor.results.stored.records import FORMAT, STORE_KEY
from inspect_proctor.sealing import hooks, preflight, private_files, task_steps
from inspect_proctor.sealing.guards import sample_gold
from inspect_proctor.sealing.providers import choose_backend
from inspect_proctor.sealing.providers.provider import PROVIDER
from inspect_proctor.sealing.vault.drawn_items import holds_private_items

_ORIGINAL_ATTRIBUTE = "_unsealed"
"""A sealed task keeps its original in this attribute, which stays when Inspect copies the task."""


def seal(task: Task, policy: Policy | None = None) -> Task:
    """Returns a copy of the task that runs under exam conditions. The original is untouched.

    Raises `ProctorError` where the task cannot run under the policy.
    """
    if not isinstance(task, Task):
        raise InputError("seal() takes a Task. Call the @task function first: seal(my_task()).")
    if not isinstance(policy, Policy | None):
        raise InputError('seal() takes a Policy. Read a file with Policy.load("proctor.toml").')
    earlier = policy_of(task)
    if earlier is not None:
        if policy is not None and fingerprint(policy) != fingerprint(earlier):
            raise InputError(f"{task.name} is already sealed, under another policy. Seal it once.")
        return task

    policy = policy or Policy()
    preflight.check_policy(policy)
    preflight.check_task(task, policy)
    check_policy_outputs(policy, private=holds_private_items(task))
    private_files.conceal_task(task, policy)
    private_files.hidden_paths().check(policy.sandbox)
    run_gold = sample_gold.gold_of_run(task, policy.leaks)
    hooks.register()

    policy_fingerprint = fingerprint(policy)
    sandbox_key = choose_backend.key_of(task.sandbox)
    task_scorers = task.scorer or []
    scorers = [
        task_steps.in_clean_room(scorer, is_last=number == len(task_scorers))
        for number, scorer in enumerate(task_scorers, 1)
    ]
    record = {
        "format": FORMAT,
        "fingerprint": policy_fingerprint,
        "policy": policy.model_dump(mode="json"),
        "guarantees": [guarantee.model_dump() for guarantee in guarantees(policy)],
    }
    sealed = copy(task)
    setattr(sealed, _ORIGINAL_ATTRIBUTE, task)
    return task_with(
        sealed,
        # The samples are copied, because Inspect numbers and shuffles them in place.
        dataset=task.sample_source or _copy_of_dataset(task, policy_fingerprint),
        # The guards go in the set-up, because --solver replaces the solver and keeps the set-up.
        setup=[
            task_steps.guards(sealed, policy, sandbox_key, run_gold),
            *_setup_steps(task),
            task_steps.begin(),
        ],
        scorer=scorers or None,
        cleanup=task_steps.with_record(task.cleanup),
        sandbox=SandboxEnvironmentSpec(PROVIDER, policy_fingerprint),
        # One failed trial is an outcome to count, and no reason to drop the others.
        fail_on_error=False,
        metadata={**(task.metadata or {}), STORE_KEY: record},
    )


def policy_of(task: Task) -> Policy | None:
    """Returns the policy that a task is sealed under, if it is sealed."""
    record = (task.metadata or {}).get(STORE_KEY)
    if isinstance(record, dict) and task.sandbox and task.sandbox.type == PROVIDER:
        return Policy.model_validate(record["policy"])
    return None


def unsealed(task: Task) -> Task:
    """Returns the task that a sealed one was made from. Any other is returned as it is."""
    return getattr(task, _ORIGINAL_ATTRIBUTE, task)


def _setup_steps(task: Task) -> Sequence[Solver]:
    if task.setup is None:
        return []
    if isinstance(task.setup, Sequence):
        return task.setup
    return [task.setup]


def _copy_of_dataset(task: Task, policy_fingerprint: str) -> MemoryDataset:
    """Returns a copy of the samples, in which a sample's own sandbox is replaced by ours."""
    dataset = task.dataset
    samples = [sample.model_copy() for sample in dataset]
    for sample in samples:
        if sample.sandbox:
            key = choose_backend.key_of(choose_backend.declared_sandbox(task, sample))
            sample.sandbox = SandboxEnvironmentSpec(PROVIDER, f"{policy_fingerprint}:{key}")
    return MemoryDataset(samples, dataset.name, dataset.location, dataset.shuffled)
