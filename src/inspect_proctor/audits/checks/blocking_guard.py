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
from inspect_proctor.policy.field_types import format_size
from inspect_proctor.policy.schema import Policy, with_keys
from inspect_proctor.results.stored.records import TryEvidence

_USES_NETWORK = re.compile(
    r"(?i)https?://|\b(?:curl|wget|urlopen)\b|\b(?:pip3?|npm|apt|apt-get) +(?:install|update)\b"
    r"|could not resolve|name resolution|network is unreachable"
)
_NETWORK_GUARD = "the guard on the network"
_NETWORK_SETTING = "network.allow, with network.shell for code or grading.network for a grader"
_UNLIMITED = 10**9


@dataclass(frozen=True)
class Failure:
    """What is known of a trial that should have passed."""

    evidence: TryEvidence
    output: str
    """The errors of its set-up, reference and grader."""
    commands: str = ""
    """What the reference and the grader ran."""
    variables: Collection[str] = ()
    """The names of the environment variables in its sandbox."""
    is_private: bool = False

    @property
    def text(self) -> str:
        return f"{self.output}\n{self.commands}"

    @property
    def used_network(self) -> bool:
        return bool(self.evidence.requests or _USES_NETWORK.search(self.text))


@dataclass(frozen=True)
class Lift:
    """One guard, and the keys of the policy that loosen it."""

    guard: str
    keys: Mapping[str, object]
    setting: str
    """What to tell the user to set."""


def needed_lifts(failure: Failure, policy: Policy, passes: Callable[[Policy], bool]) -> list[Lift]:
    """Returns lifts that together let the reference pass, with none to spare, or else nothing."""

    def passes_with(lifts: Sequence[Lift]) -> bool:
        keys = {key: value for lift in lifts for key, value in lift.keys.items()}
        return bool(lifts) and passes(with_keys(policy, keys))

    needed = possible_lifts(failure, policy)
    if not passes_with(needed):
        # An image may lack the programs that carry requests, and then cannot start with a network.
        offline = [lift for lift in needed if lift.guard != _NETWORK_GUARD]
        if offline == needed or not passes_with(offline):
            return []
        needed = offline
    for lift in list(needed):
        others = [each for each in needed if each is not lift]
        if passes_with(others):
            needed = others
    return needed


def possible_lifts(failure: Failure, policy: Policy) -> list[Lift]:
    """Returns a lift for each guard that may have acted."""
    lifts = [*_grading_lifts(failure.evidence, policy), *_trial_lifts(failure.evidence, policy)]
    folders = []
    if _uses_host_programs(failure, policy):
        folders = host_needs.mountable_folders(_host_paths(failure, policy), policy)
    if folders:
        mounts = [str(each) for each in (*policy.sandbox.mounts, *folders)]
        lifts.append(_lift("the guard that hides the host's files", "sandbox.mounts", mounts))
    # What can read private items or the host's files gets no way to send them out.
    elif failure.used_network and not failure.is_private:
        lifts.append(_network_lift(policy))
    return lifts


def hints(failure: Failure, policy: Policy) -> Iterator[str]:
    """Yields a sentence for each thing that the trial seems to need, and that its sandbox lacks."""
    if failure.used_network:
        yield f"If it needs the network, set {_NETWORK_SETTING}. Only HTTP and HTTPS pass."
    if hidden := [path.name for path in policy.leaks.files if path.name in failure.output]:
        yield f"It looks for {listed(hidden)}, which leaks.files keeps out of the sandbox."
    if not _uses_host_programs(failure, policy):
        return
    if paths := _host_paths(failure, policy):
        yield (
            f"It names {listed(paths)}, and the sandbox hides the host's files. "
            "Put what it needs in the sample's files or sandbox.mounts."
        )
    if missing := host_needs.packages_and_programs(failure.output):
        yield (
            f"It needs {listed(missing)}, and the sandbox hides the harness's packages and "
            "programs. Install that for the system, or put a copy in sandbox.mounts."
        )
    if variables := host_needs.variables(failure.text, failure.variables):
        yield (
            f"It reads {listed(variables)}, and the sandbox hides the host's environment. "
            "Pass what it needs as `env` of the command."
        )


def _uses_host_programs(failure: Failure, policy: Policy) -> bool:
    """A task that is written for an image expects nothing of the host."""
    return failure.evidence.backend in (None, "namespace") and not policy.sandbox.image


def _host_paths(failure: Failure, policy: Policy) -> list[Path]:
    return host_needs.hidden_paths(failure.text, policy)


def _lift(guard: str, key: str, value: object) -> Lift:
    return Lift(guard, {key: value}, f"{key} = {json.dumps(value)}")


def _network_lift(policy: Policy) -> Lift:
    """Opens public hosts for reading. What the policy blocks stays blocked."""
    keys = {
        "network.allow": [*policy.network.allow, "GET,HEAD *"],
        "network.content_types": ["*"],
        "network.shell": True,
        "grading.network": True,
    }
    return Lift(_NETWORK_GUARD, keys, _NETWORK_SETTING)


def _grading_lifts(evidence: TryEvidence, policy: Policy) -> Iterator[Lift]:
    if evidence.ended_processes:
        yield _lift("the ending of the agent's processes", "grading.keep_processes", True)
    tampering = (x for x in evidence.findings if x.kind == "tampering" and x.blocked)
    if paths := [*evidence.restored, *(each.quote.partition(": ")[0] for each in tampering)]:
        editable = [*policy.grading.editable, *paths]
        yield _lift(f"the restoring of {listed(paths)}", "grading.editable", editable)


def _trial_lifts(evidence: TryEvidence, policy: Policy) -> Iterator[Lift]:
    rules = policy.sandbox
    if rules.read_only:
        yield _lift("the read-only workspace", "sandbox.read_only", False)
    for limit in evidence.limits:
        more = 8 * getattr(rules, limit)
        value = min(more, 2**20) if limit == "processes" else format_size(more)
        yield _lift(f"the {rules.limit(limit)}", f"sandbox.{limit}", value)
    if spent := re.search(r"budget\.\w+", evidence.cause or ""):
        yield _lift(f"the {evidence.cause}", spent[0], _UNLIMITED)
    if evidence.refused_calls:
        yield _lift("the cap on calls in one turn", "budget.tool_calls_per_turn", _UNLIMITED)
    if policy.tools.deny:
        yield _lift("the denial of tools", "tools.deny", [])
    if any(each.kind == "exposure" and each.blocked for each in evidence.findings):
        yield _lift("the censor", "leaks.action", "observe")
    if rules.git_history != "keep":
        yield _lift("the pruning of git history", "sandbox.git_history", "keep")
