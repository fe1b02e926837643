"""Lists the ways in which a run differed from its task as the author wrote it."""

from collections.abc import Iterable, Iterator

from inspect_proctor.policy import Policy
from inspect_proctor.results.load.run_settings import flattened, setting_text
from inspect_proctor.results.stored.records import Departure, Try, TryEvidence
from inspect_proctor.transcripts.inspect_log.log_file import LogFile
from inspect_proctor.transcripts.json_values import as_string

_BACKEND_DESCRIPTIONS = {
    "namespace": "a namespace sandbox on the host's programs",
    "image": "a namespace sandbox on its image",
    "task": "the same, guarded",
}


def departures_of(
    log: LogFile | None, policy: Policy | None, tries: Iterable[Try]
) -> Iterator[Departure]:
    """Yields the departures that a log and its policy show.

    Only `proctor run` knows what its flags replaced, so it records those in the manifest.
    """
    if log and as_string(log.spec.get("solver")):
        yield Departure(name="solver", own="the task's", used=setting_text(log.spec["solver"]))
    if policy is None:
        return
    sandboxed = next((result.evidence for result in tries if result.evidence.provider), None)
    if sandboxed:
        yield Departure(name="sandbox", own=sandboxed.provider, used=_sandbox(sandboxed, policy))
        if "no network" not in policy.sandbox.waive:
            yield Departure(name="network", own="that of its sandbox", used=_network(policy))
    if policy.tools.deny:
        yield Departure(name="tools", own="all", used=f"without {', '.join(policy.tools.deny)}")
    yield Departure(name="budgets", own=None, used=_budgets(policy))
    if policy.monitor.action == "stop":
        yield Departure(name="monitor", own=None, used="ends a trial that hunts or tampers")


def _sandbox(evidence: TryEvidence, policy: Policy) -> str:
    backend = _BACKEND_DESCRIPTIONS.get(evidence.backend or "", "another")
    if "limits and budgets" in policy.sandbox.waive:
        return backend
    if evidence.backend == "task":
        limits = ", ".join(map(policy.sandbox.describe_limit, ("memory", "processes")))
        return f"{backend}, with its own limits or else a {limits}"
    limits = ", ".join(map(policy.sandbox.describe_limit, ("memory", "disk", "processes")))
    return f"{backend}, with a {limits}"


def _network(policy: Policy) -> str:
    if not policy.network.is_open:
        return "none"
    hosts = ", ".join((*policy.network.allow, *policy.network.presets))
    return f"through the gateway, to {hosts}"


def _budgets(policy: Policy) -> str:
    caps = flattened({"budget": policy.budget.model_dump(mode="json")})
    return ", ".join(f"{name} = {value}" for name, value in caps if value is not None)
