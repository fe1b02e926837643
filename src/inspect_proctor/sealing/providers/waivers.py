"""The guarantees that a task's own provider cannot keep, each of which the policy has to waive."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sealing.providers.choose_backend import runs_on_host
from inspect_proctor.sealing.providers.task_sandbox import TaskSandbox

Breach = tuple[str, str]
"""A guarantee, and why it cannot be kept."""


def require_waived(breaches: Iterable[Breach], rules: SandboxRules) -> None:
    """Raises `InputError` for the breaches that the policy has not waived."""
    left = [(name, why) for name, why in breaches if name not in rules.waive]
    if left:
        reasons = "; ".join(list(dict.fromkeys(why for _, why in left))[:5])
        names = json.dumps(list(dict.fromkeys([*rules.waive, *(name for name, _ in left)])))
        raise InputError(
            f"The task's own sandbox cannot keep the policy: {reasons}. "
            f"Mend that, or give up those guarantees with sandbox.waive = {names}."
        )


def breaches_of(kind: str, rules: SandboxRules) -> Iterator[Breach]:
    """Yields the breaches that are known before a provider's sandbox starts.

    Raises `InputError` for a key that the provider cannot serve.
    """
    if rules.read_only or (rules.mounts and kind != "docker"):
        key = "read_only" if rules.read_only else "mounts"
        raise InputError(f'sandbox.{key} cannot be kept in the "{kind}" sandbox. Remove it.')
    if runs_on_host(kind):
        _require_chosen(kind, rules)
        for name in ("fresh sandbox", "harness hidden", "no network", "processes ended"):
            yield name, f'"{kind}" runs commands on this machine itself'
    if kind != "docker":
        yield "limits and budgets", f'no limit on memory or processes can be set in "{kind}"'
    elif rules.disk != SandboxRules().disk:
        yield "limits and budgets", "sandbox.disk cannot be set in a container"


def breaches_at_start(sandbox: TaskSandbox, rules: SandboxRules) -> Iterator[Breach]:
    """Yields the breaches that show in a sandbox once it has started."""
    facts, kind = sandbox.facts, sandbox.recipe.kind
    on_files = ["paths restored"]
    if rules.git_history != "keep":
        on_files.append("git history pruned")
    if "files" in facts["shares"]:
        _require_chosen(kind, rules)
        for name in ("fresh sandbox", "harness hidden"):
            yield name, "it shares this machine's files"
        workspace, scratch = Path(sandbox.folders.workspace), Path(tempfile.gettempdir()).resolve()
        if scratch not in workspace.parents or Path.cwd().is_relative_to(workspace):
            for name in on_files:
                yield name, f"it works in {workspace}, which is not its own"
    if "processes" in facts["shares"]:
        yield "processes ended", "its processes cannot be told from this machine's"
    if facts["missing"]:
        for name in on_files:
            yield name, f"it lacks the program {facts['missing'][0]}"
    if facts["leftover"]:
        yield "fresh sandbox", f"an earlier trial's file was in {facts['leftover'][0]}"
    if facts["route"] or (kind != "docker" and facts["interface"] != ["lo"]):
        yield "no network", "it has a network of its own"


def _require_chosen(kind: str, rules: SandboxRules) -> None:
    """Waivers alone are no consent to run on the host: they may be meant for another provider."""
    if rules.backend != "task":
        raise InputError(
            f'The "{kind}" sandbox runs commands on this machine itself. Give the task '
            'sandbox="local", which Proctor replaces with a sandbox of its own, or choose this '
            'machine with sandbox.backend = "task".'
        )
