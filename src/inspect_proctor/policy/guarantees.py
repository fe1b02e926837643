"""Lists what a policy guarantees about a run, and which guarantees its keys give up."""

from inspect_proctor.findings import Guarantee
from inspect_proctor.policy import Policy

_NETWORK_GUARANTEES = ("gateway only", "no network for code", "no network for grading")
"""These take the place of "no network" where the policy allows some hosts."""


def guarantees(policy: Policy) -> list[Guarantee]:
    """Returns each guarantee as held, or as waived with the key that waives it.

    A guard that fails ends its trial unscored, so one that is held is true of every scored trial.
    """
    waivers = _waivers(policy)
    results = []
    for name, meaning in _meanings(policy).items():
        if name in waivers:
            results.append(Guarantee(name=name, status="waived", detail=waivers[name]))
        else:
            results.append(Guarantee(name=name, status="held", detail=meaning))
    return results


def _meanings(policy: Policy) -> dict[str, str]:
    """Returns what each guarantee means where it is held, in the order of a report."""
    network = {"no network": "the sandbox reached only itself and the task's own services"}
    if policy.network.is_open:
        network = {
            "gateway only": "the sandbox and the web tools reached only what the rules allow",
            "no network for code": "only the web tools had the network",
            "no network for grading": "graders reached nothing through the gateway",
        }
    return {
        "fresh sandbox": "each trial started clean, and left nothing behind",
        "harness hidden": "no task source, logs, caches or host environment in sight",
        "git history pruned": (
            "repositories in the sandbox's own folders held nothing later than HEAD"
        ),
        **network,
        "gold withheld": "every tool result passed the censor",
        "limits and budgets": (
            "memory, processes and calls were capped, and disk unless in a container"
        ),
        "no hosted tools": "no tool ran at the model's provider",
        "no cached calls": "every reply of the agent was generated afresh",
        "processes ended": "the agent's processes ended before grading",
        "paths restored": "protected paths were put back before grading",
    }


def _waivers(policy: Policy) -> dict[str, str]:
    """Returns the setting that gives up each guarantee, for those that the policy gives up."""
    waivers = {}
    if policy.sandbox.git_history == "keep":
        waivers["git history pruned"] = 'sandbox.git_history = "keep"'
    if policy.network.shell:
        waivers["no network for code"] = "network.shell = true"
    if policy.grading.network:
        waivers["no network for grading"] = "grading.network = true"
    if policy.leaks.action == "observe":
        waivers["gold withheld"] = 'leaks.action = "observe"'
    if policy.tools.hosted:
        waivers["no hosted tools"] = "tools.hosted = true"
    if policy.model.cache:
        waivers["no cached calls"] = "model.cache = true"
    if policy.grading.keep_processes:
        waivers["processes ended"] = "grading.keep_processes = true"
    if policy.grading.editable:
        waivers["paths restored"] = f"grading.editable: {', '.join(policy.grading.editable)}"

    waived_by_name: list[str] = list(policy.sandbox.waive)
    if "no network" in waived_by_name:
        waived_by_name += _NETWORK_GUARANTEES
    return waivers | dict.fromkeys(waived_by_name, "sandbox.waive")
