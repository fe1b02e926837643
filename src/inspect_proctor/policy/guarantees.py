"""What a policy promises about a run, and what it gives up."""

from inspect_proctor.findings import Guarantee
from inspect_proctor.policy import Policy


def _promise(name: str, held: str, waiver: str | None = None) -> Guarantee:
    return Guarantee(name=name, status="waived" if waiver else "held", detail=waiver or held)


def guarantees(policy: Policy) -> list[Guarantee]:
    """A guard that fails ends its trial unscored, so these hold for every scored trial."""
    waived: set[str] = set(policy.sandbox.waive)
    if "no network" in waived:
        waived |= {"gateway only", "no network for code", "no network for grading"}
    return [
        _promise(each.name, "", "sandbox.waive") if each.name in waived else each
        for each in _promises(policy)
    ]


def _promises(policy: Policy) -> list[Guarantee]:
    grading = policy.grading
    return [
        _promise("fresh sandbox", "each trial started clean, and left nothing behind"),
        _promise("harness hidden", "no task source, logs, caches or host environment in sight"),
        _promise(
            "git history pruned",
            "repositories in the sandbox's own folders held nothing later than HEAD",
            'sandbox.git_history = "keep"' if policy.sandbox.git_history == "keep" else None,
        ),
        *_network(policy),
        _promise(
            "gold withheld",
            "every tool result passed the censor",
            'leaks.action = "observe"' if policy.leaks.action == "observe" else None,
        ),
        _promise(
            "limits and budgets",
            "memory, processes and calls were capped, and disk unless in a container",
        ),
        _promise(
            "no hosted tools",
            "no tool ran at the model's provider",
            "tools.hosted = true" if policy.tools.hosted else None,
        ),
        _promise(
            "no cached calls",
            "every reply of the agent was generated afresh",
            "model.cache = true" if policy.model.cache else None,
        ),
        _promise(
            "processes ended",
            "the agent's processes ended before grading",
            "grading.keep_processes = true" if grading.keep_processes else None,
        ),
        _promise(
            "paths restored",
            "protected paths were put back before grading",
            f"grading.editable: {', '.join(grading.editable)}" if grading.editable else None,
        ),
    ]


def _network(policy: Policy) -> list[Guarantee]:
    if not policy.network.is_open:
        return [
            _promise("no network", "the sandbox reached only itself and the task's own services")
        ]
    return [
        _promise("gateway only", "the sandbox and the web tools reached only what the rules allow"),
        _promise(
            "no network for code",
            "only the web tools had the network",
            "network.shell = true" if policy.network.shell else None,
        ),
        _promise(
            "no network for grading",
            "graders reached nothing through the gateway",
            "grading.network = true" if policy.grading.network else None,
        ),
    ]
