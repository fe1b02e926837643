"""Finds out for `proctor doctor` what this machine can enforce, by starting a sandbox."""

import tempfile
from pathlib import Path

import anyio

from inspect_proctor.errors import ProctorError
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox import requirements
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.namespace.channel import SandboxLostError
from inspect_proctor.sandbox.namespace.factory import NamespaceFactory
from inspect_proctor.sandbox.requirements import Check

_COMMANDS_OVER_LIMIT = {
    "memory": "python -c 'import time; x = b\"x\" * 2**27; time.sleep(5)'",
    "disk": "head -c 32M /dev/zero > large",
    "processes": "for n in $(seq 32); do sleep 5 & done",
}
_CHECK_NAMES = {"memory": "memory limit", "disk": "disk limit", "processes": "process limit"}


def diagnose() -> list[Check]:
    """Checks the machine's requirements and, if they are met, tries a sandbox and its limits."""
    checks = requirements.requirements()
    if all(check.status == "pass" for check in checks):
        try:
            checks += anyio.run(_try_sandbox)
        except ProctorError as error:
            checks.append(_failed_start(error))
    return checks


def _failed_start(error: ProctorError) -> Check:
    evidence = str(error)
    # An error that wraps a sandbox's own adds advice, which the check gives as its fix.
    if isinstance(error.__cause__, SandboxLostError):
        evidence = f"{error.__cause__}."
    return Check("sandbox", "fail", evidence, requirements.namespace_advice())


async def _try_sandbox() -> list[Check]:
    """Starts a sandbox with small limits, and runs a command that exceeds each of them."""
    with tempfile.TemporaryDirectory() as seed:
        rules = SandboxRules(workspace=Path(seed), memory=2**26, disk=2**24, processes=16)
        async with NamespaceFactory(rules, HiddenPaths([])) as host:
            sandbox = await host.start()
            for command in _COMMANDS_OVER_LIMIT.values():
                await sandbox.run(["sh", "-c", command], timeout=20)
            await sandbox.close()

    checks = [Check("sandbox", "pass", "started clean, with its own files, processes and loopback")]
    for limit in _COMMANDS_OVER_LIMIT:
        name = _CHECK_NAMES[limit]
        if limit in sandbox.limits_hit:
            checks.append(Check(name, "pass", "was enforced when a command exceeded it"))
        else:
            fix = "Check that sh, head, seq and sleep are installed under /usr."
            checks.append(Check(name, "fail", "was not enforced when a command exceeded it", fix))
    return [*checks, _check_copy_on_write(host), _check_control_groups(host)]


def _check_copy_on_write(host: NamespaceFactory) -> Check:
    if host.overlay:
        return Check("copy-on-write", "pass", "trials share one copy of the workspace")
    evidence = "each trial gets a full copy of the workspace, which is slower"
    return Check("copy-on-write", "warn", evidence, "Use Linux 6.6 or newer, or run as root.")


def _check_control_groups(host: NamespaceFactory) -> Check:
    if len(host.cgroups) == 2:
        return Check("control groups", "pass", "the kernel enforces the memory and process limits")
    return Check(
        "control groups",
        "warn",
        "none for this user, so memory that no process maps (a memfd) has no limit",
        "Run as root, or under `systemd-run --user --scope proctor ...`.",
    )
