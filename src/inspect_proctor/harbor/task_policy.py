"""Adds to a policy what Harbor tasks say of themselves. Pure."""

from collections.abc import Sequence

from inspect_proctor.harbor.folders import HarborTask
from inspect_proctor.policy import Policy, url_rules
from inspect_proctor.policy.schema import with_keys

GOLD = "solution"
"""The key of a sample's metadata that holds its gold."""


def fitted(policy: Policy, folders: Sequence[HarborTask]) -> Policy:
    """A key that the policy sets stands. Each sample is also held to its own network rules."""
    leaks = policy.leaks
    canaries = [each for folder in folders for each in folder.canaries]
    gold = [GOLD] * any(folder.gold for folder in folders)
    keys: dict[str, object] = {
        "leaks.canaries": _once([*leaks.canaries, *canaries]),
        "leaks.metadata": _once([*leaks.metadata, *gold]),
        "grading.protect": _once([*policy.grading.protect, "/tests"]),
    }
    for key, value in (_network(policy, folders) | _disk(policy, folders)).items():
        section, _, name = key.partition(".")
        if name not in getattr(policy, section).model_fields_set:
            keys[key] = value
    return with_keys(policy, keys)


def _network(policy: Policy, folders: Sequence[HarborTask]) -> dict[str, object]:
    agents = [x for each in folders for x in each.settings.hosts(each.settings.agent)]
    graders = [x for each in folders for x in each.settings.hosts(each.settings.verifier)]
    has_own = policy.network.is_open or "allow" in policy.network.model_fields_set
    if not (policy.network.is_open if has_own else agents or graders):
        return {}
    granted: dict[str, object] = {"network.shell": bool(agents), "grading.network": bool(graders)}
    if has_own:
        return granted
    return granted | {
        "network.allow": _once([*agents, *graders]),
        "network.content_types": ["*"],
        "network.methods": url_rules.METHODS,
    }


def _disk(policy: Policy, folders: Sequence[HarborTask]) -> dict[str, object]:
    """Only a namespace sandbox has a disk of a set size. Under Docker, Harbor sets none either."""
    most = max(folder.settings.environment.storage_mb or 0 for folder in folders)
    is_ours = policy.sandbox.backend == "namespace" or policy.sandbox.image
    return {"sandbox.disk": max(round(most), 1) * 2**20} if most and is_ours else {}


def _once(items: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(items))
