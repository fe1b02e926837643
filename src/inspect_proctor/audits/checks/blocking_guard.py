"""Finds the guard that keeps a reference solution from passing.

Each guard is loosened by keys of the policy, so the reference always runs in a sandbox.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inspect_proctor.audits.checks import host_needs
from inspect_proctor.audits.result import listed
from inspect_proctor.policy.budget import TRIAL_SECTION, Meter
from inspect_proctor.policy.field_types import format_size
from inspect_proctor.policy.schema import Allowance, Policy, with_keys
from inspect_proctor.results.stored.records import TryEvidence

_USES_NETWORK = re.compile(
    r"(?i)https?://|\b(?:curl|wget|urlopen)\b|\b(?:pip3?|npm|apt|apt-get) +(?:install|update)\b"
    r"|could not resolve|name resolution|network is unreachable"
)
_NETWORK_SETTING = "network.allow, with network.shell for code or grading.network for a grader"
_UNLIMITED = 10**9
_LIMIT_FACTOR = 8
_MAX_PROCESSES = 2**20


@dataclass(frozen=True)
class Failure:
    """Holds what is known of a trial that should have passed."""

    evidence: TryEvidence
    output: str
    """These are the errors of its set-up, reference and grader."""
    commands: str = ""
    """The reference and the grader ran these."""
    variables: Collection[str] = ()
    """These are the names of the environment variables in its sandbox."""
    is_private: bool = False
    tampered_paths: Sequence[str] = ()
    """The guards undid tampering with these files."""

    @property
    def text(self) -> str:
        return f"{self.output}\n{self.commands}"

    @property
    def used_network(self) -> bool:
        return bool(self.evidence.requests or _USES_NETWORK.search(self.text))


@dataclass(frozen=True)
class Relaxation:
    """Names one guard, and holds the keys of the policy that loosen it."""

    guard: str
    keys: Mapping[str, object]
    setting: str
    """The user is told to set this."""
    opens_network: bool = False


def needed_relaxations(
    failure: Failure, policy: Policy, passes: Callable[[Policy], bool]
) -> list[Relaxation]:
    """Returns relaxations that together let the reference pass, with none to spare.

    The list is empty if none help. `passes` runs the reference under a policy.
    """

    def passes_with(relaxations: Sequence[Relaxation]) -> bool:
        if not relaxations:
            return False
        keys: dict[str, object] = {}
        for relaxation in relaxations:
            keys |= relaxation.keys
        return passes(with_keys(policy, keys))

    needed = possible_relaxations(failure, policy)
    if not passes_with(needed):
        # An image may lack the programs that carry requests, and then cannot start with a network.
        offline = [relaxation for relaxation in needed if not relaxation.opens_network]
        if offline == needed or not passes_with(offline):
            return []
        needed = offline
    for relaxation in list(needed):
        others = [other for other in needed if other is not relaxation]
        if passes_with(others):
            needed = others
    return needed


def possible_relaxations(failure: Failure, policy: Policy) -> list[Relaxation]:
    """Returns a relaxation for each guard that may have acted."""
    relaxations = [
        *_grading_relaxations(failure, policy),
        *_trial_relaxations(failure.evidence, policy),
    ]
    folders = []
    if _uses_host_programs(failure, policy):
        folders = host_needs.mountable_folders(_host_paths(failure, policy), policy)
    if folders:
        mounts = [str(folder) for folder in (*policy.sandbox.mounts, *folders)]
        relaxations.append(
            _set_key("the guard that hides the host's files", "sandbox.mounts", mounts)
        )
    # What can read private items or the host's files gets no way to send them out.
    elif failure.used_network and not failure.is_private:
        relaxations.append(_open_network(policy))
    return relaxations


def hints(failure: Failure, policy: Policy) -> Iterator[str]:
    """Yields a sentence for each thing that the trial seems to need, and that its sandbox lacks."""
    if failure.used_network:
        yield f"If it needs the network, set {_NETWORK_SETTING}. Only HTTP and HTTPS pass."
    hidden = [path.name for path in policy.leaks.files if path.name in failure.output]
    if hidden:
        yield f"It looks for {listed(hidden)}, which leaks.files keeps out of the sandbox."
    if not _uses_host_programs(failure, policy):
        return
    paths = _host_paths(failure, policy)
    if paths:
        yield (
            f"It names {listed(paths)}, and the sandbox hides the host's files. "
            "Put what it needs in the sample's files or sandbox.mounts."
        )
    missing = host_needs.packages_and_programs(failure.output)
    if missing:
        yield (
            f"It needs {listed(missing)}, and the sandbox hides the harness's packages and "
            "programs. Install that for the system, or put a copy in sandbox.mounts."
        )
    variables = host_needs.variables(failure.text, failure.variables)
    if variables:
        yield (
            f"It reads {listed(variables)}, and the sandbox hides the host's environment. "
            "Pass what it needs as `env` of the command."
        )


def _uses_host_programs(failure: Failure, policy: Policy) -> bool:
    """Returns false for a task that is written for an image, and expects nothing of the host."""
    return failure.evidence.backend in (None, "namespace") and not policy.sandbox.image


def _host_paths(failure: Failure, policy: Policy) -> list[Path]:
    return host_needs.hidden_paths(failure.text, policy)


def _set_key(guard: str, key: str, value: object) -> Relaxation:
    return Relaxation(guard, {key: value}, f"{key} = {json.dumps(value)}")


def _open_network(policy: Policy) -> Relaxation:
    """Opens public hosts for reading. What the policy blocks stays blocked."""
    keys = {
        "network.allow": [*policy.network.allow, "GET,HEAD *"],
        "network.content_types": ["*"],
        "network.shell": True,
        "grading.network": True,
    }
    return Relaxation("the guard on the network", keys, _NETWORK_SETTING, opens_network=True)


def _grading_relaxations(failure: Failure, policy: Policy) -> Iterator[Relaxation]:
    if failure.evidence.ended_processes:
        yield _set_key("the ending of the agent's processes", "grading.keep_processes", True)
    paths = [*failure.evidence.restored, *failure.tampered_paths]
    if paths:
        editable = [*policy.grading.editable, *paths]
        yield _set_key(f"the restoring of {listed(paths)}", "grading.editable", editable)


def _trial_relaxations(evidence: TryEvidence, policy: Policy) -> Iterator[Relaxation]:
    rules = policy.sandbox
    if rules.read_only:
        yield _set_key("the read-only workspace", "sandbox.read_only", False)
    for limit in evidence.limits:
        raised = _LIMIT_FACTOR * getattr(rules, limit)
        value = min(raised, _MAX_PROCESSES) if limit == "processes" else format_size(raised)
        yield _set_key(f"the {rules.describe_limit(limit)}", f"sandbox.{limit}", value)
    yield from _budget_relaxations(evidence, policy)
    if policy.tools.deny:
        yield _set_key("the denial of tools", "tools.deny", [])
    if any(finding.kind == "exposure" and finding.blocked for finding in evidence.findings):
        yield _set_key("the censor", "leaks.action", "observe")
    if rules.git_history != "keep":
        yield _set_key("the pruning of git history", "sandbox.git_history", "keep")


def _budget_relaxations(evidence: TryEvidence, policy: Policy) -> Iterator[Relaxation]:
    was_stopped = evidence.cause is not None
    meter = Meter(policy.budget, TRIAL_SECTION, before=evidence.spend)
    spent_keys = [key for key in Allowance.model_fields if was_stopped and meter.left(key) <= 0]
    for key in spent_keys:
        yield _set_key(f"the cap of budget.{key}", f"budget.{key}", _UNLIMITED)
    # An agent that writes its calls as text is stopped by this cap, and has no call refused.
    may_have_met_cap = was_stopped and evidence.outcome is None and not spent_keys
    if evidence.refused_calls or may_have_met_cap:
        yield _set_key("the cap on calls in one turn", "budget.tool_calls_per_turn", _UNLIMITED)
