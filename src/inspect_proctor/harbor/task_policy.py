"""Adds to a policy what Harbor tasks declare: canaries, gold, network rules and disk size."""

from collections.abc import Sequence

from inspect_proctor.harbor.folders import HarborTask
from inspect_proctor.policy import Policy, url_rules
from inspect_proctor.policy.schema import with_keys

GOLD_METADATA_KEY = "solution"
"""A sample's metadata holds its gold under this key."""


def with_task_settings(policy: Policy, folders: Sequence[HarborTask]) -> Policy:
    """Returns the policy with what these tasks need. A key that the policy sets stands.

    The network is opened for the tasks as a whole. `setup.py` holds each to its own rules.
    """
    canaries = list(policy.leaks.canaries)
    for folder in folders:
        canaries += folder.canaries
    gold_keys = list(policy.leaks.metadata)
    if any(folder.gold for folder in folders):
        gold_keys.append(GOLD_METADATA_KEY)
    keys: dict[str, object] = {
        "leaks.canaries": _unique(canaries),
        "leaks.metadata": _unique(gold_keys),
        "grading.protect": _unique([*policy.grading.protect, "/tests"]),
    }
    implied = _network_keys(policy, folders) | _disk_keys(policy, folders)
    for key, value in implied.items():
        section, _, name = key.partition(".")
        if name not in getattr(policy, section).model_fields_set:
            keys[key] = value
    return with_keys(policy, keys)


def _network_keys(policy: Policy, folders: Sequence[HarborTask]) -> dict[str, object]:
    """Returns the keys that give the agents and the tests the network that they ask for."""
    agent_hosts: list[str] = []
    verifier_hosts: list[str] = []
    for folder in folders:
        agent_hosts += folder.settings.hosts(folder.settings.agent)
        verifier_hosts += folder.settings.hosts(folder.settings.verifier)
    access: dict[str, object] = {
        "network.shell": bool(agent_hosts),
        "grading.network": bool(verifier_hosts),
    }
    if policy.network.is_open:
        return access
    is_closed_by_policy = "allow" in policy.network.model_fields_set
    if is_closed_by_policy or not (agent_hosts or verifier_hosts):
        return {}
    return access | {
        "network.allow": _unique([*agent_hosts, *verifier_hosts]),
        "network.content_types": ["*"],
        "network.methods": url_rules.METHODS,
    }


def _disk_keys(policy: Policy, folders: Sequence[HarborTask]) -> dict[str, object]:
    """Returns the disk size of the largest task, if the sandbox is a namespace sandbox.

    Only such a sandbox has a disk of a set size. Under Docker, Harbor sets none either.
    """
    megabytes = max(folder.settings.environment.storage_mb or 0 for folder in folders)
    uses_namespace = policy.sandbox.backend == "namespace" or policy.sandbox.image
    if not (megabytes and uses_namespace):
        return {}
    return {"sandbox.disk": max(round(megabytes), 1) * 2**20}


def _unique(items: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(items))
