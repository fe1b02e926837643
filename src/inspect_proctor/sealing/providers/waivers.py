"""Finds the guarantees that a task's own provider cannot keep, which the policy must waive."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sealing.providers.choose_backend import runs_on_host
from inspect_proctor.sealing.providers.task_sandbox import TaskSandbox

Breach = tuple[str, str]
"""This is the name of a guarantee, and the reason why it cannot be kept."""


def require_waived(breaches: Iterable[Breach], rules: SandboxRules) -> None:
    """Raises `InputError` for the breaches that the policy has not waived."""
    unwaived = [(name, reason) for name, reason in breaches if name not in rules.waive]
    if not unwaived:
        return
    reasons = list(dict.fromkeys(reason for _, reason in unwaived))
    names = list(dict.fromkeys([*rules.waive, *(name for name, _ in unwaived)]))
    raise InputError(
        f"The task's own sandbox cannot keep the policy: {'; '.join(reasons[:5])}. "
        f"Fix that, or give up those guarantees with sandbox.waive = {json.dumps(names)}."
    )


def breaches_of(provider: str, rules: SandboxRules) -> Iterator[Breach]:
    """Yields the breaches that are known before a provider's sandbox starts.

    Raises `InputError` for a key that the provider cannot serve.
    """
    if rules.read_only or (rules.mounts and provider != "docker"):
        key = "read_only" if rules.read_only else "mounts"
        raise InputError(f'sandbox.{key} cannot be kept in the "{provider}" sandbox. Remove it.')
    if runs_on_host(provider):
        _require_host_chosen(provider, rules)
        for name in ("fresh sandbox", "harness hidden", "no network", "processes ended"):
            yield name, f'"{provider}" runs commands on this machine itself'
    if provider != "docker":
        yield "limits and budgets", f'no limit on memory or processes can be set in "{provider}"'
    elif rules.disk != SandboxRules().disk:
        yield "limits and budgets", "sandbox.disk cannot be set in a container"


def breaches_at_start(sandbox: TaskSandbox, rules: SandboxRules) -> Iterator[Breach]:
    """Yields the breaches that show in a sandbox once it has started."""
    facts, provider = sandbox.facts, sandbox.settings.provider_name
    file_guarantees = ["paths restored"]
    if rules.git_history != "keep":
        file_guarantees.append("git history pruned")
    if "files" in facts["shares"]:
        _require_host_chosen(provider, rules)
        for name in ("fresh sandbox", "harness hidden"):
            yield name, "it shares this machine's files"
        workspace, scratch = Path(sandbox.folders.workspace), Path(tempfile.gettempdir()).resolve()
        if scratch not in workspace.parents or Path.cwd().is_relative_to(workspace):
            for name in file_guarantees:
                yield name, f"it works in {workspace}, which is not its own"
    if "processes" in facts["shares"]:
        yield "processes ended", "its processes cannot be told from this machine's"
    if facts["missing"]:
        for name in file_guarantees:
            yield name, f"it lacks the program {facts['missing'][0]}"
    if facts["leftover"]:
        yield "fresh sandbox", f"an earlier trial's file was in {facts['leftover'][0]}"
    if facts["route"] or (provider != "docker" and facts["interface"] != ["lo"]):
        yield "no network", "it has a network of its own"


def _require_host_chosen(provider: str, rules: SandboxRules) -> None:
    """Refuses to run on this machine itself unless the policy chooses the task's provider.

    Waivers alone are no consent, since they may be meant for another provider.
    """
    if rules.backend != "task":
        raise InputError(
            f'The "{provider}" sandbox runs commands on this machine itself. Give the task '
            'sandbox="local", which Proctor replaces with a sandbox of its own, or choose this '
            'machine with sandbox.backend = "task".'
        )
