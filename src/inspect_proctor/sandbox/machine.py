"""What the namespace sandbox needs of a machine, and how to get what is missing."""

import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from inspect_proctor.errors import MachineError
from inspect_proctor.sandbox.programs import seccomp

SANDBOX_UID = 65533
"""Who root's sandboxes run as on the host. Distributions reserve it, so it owns nothing."""

_INSTALLERS = {
    "apt-get": [["apt-get", "update"], ["apt-get", "install", "-y"]],
    "dnf": [["dnf", "install", "-y"]],
    "zypper": [["zypper", "--non-interactive", "install"]],
    "pacman": [["pacman", "-S", "--noconfirm"]],
    "apk": [["apk", "add"]],
}


@dataclass(frozen=True)
class Check:
    check: str
    status: str
    """pass, warn or fail."""
    evidence: str
    fix: str | None = None
    package: str | None = None
    """The system package whose install is the fix."""


def bubblewrap() -> str | None:
    found = shutil.which("bwrap")
    return found and os.path.realpath(found)


@cache
def system_python() -> str | None:
    """A Python under /usr, which is all of the host that a sandbox sees."""
    for path in ("/usr/bin/python3", "/usr/local/bin/python3"):
        if os.path.realpath(path).startswith("/usr/") and _version([path, "-V"]) >= (3, 9):
            return path
    return None


def host_uid() -> int:
    """The host user that sandboxes run as: never root, where root can become another."""
    if os.geteuid() == 0:
        for line in Path("/proc/self/uid_map").read_text().splitlines():
            first, _, count = map(int, line.split())
            if first <= SANDBOX_UID < first + count:
                return SANDBOX_UID
    return os.geteuid()


def requirements() -> list[Check]:
    """The checks that need no sandbox."""
    found = f"{platform.system()} {platform.release()} on {platform.machine()}"
    if (
        platform.system() != "Linux"
        or platform.machine() not in seccomp.MACHINES
        or _numbers(platform.release()) < (5, 14)
    ):
        fix = "Use Linux 5.14 or newer on x86_64 or aarch64, in a virtual machine if need be."
        return [Check("kernel", "fail", found, fix)]
    program, python = bubblewrap(), system_python()
    version = _version([program, "--version"]) if program else ()
    spelled = _spelled(version)
    return [
        Check("kernel", "pass", found),
        Check("bubblewrap", "pass", f"{program}, version {spelled}")
        if version >= (0, 8)
        else _missing("bubblewrap", f"version {spelled} is older than 0.8" if version else ""),
        Check("python", "pass", f"{python} runs inside sandboxes")
        if python
        else _missing("python3", "there is no Python 3.9 or newer under /usr", "python"),
    ]


def docker(*, ask: bool = False) -> Check:
    """Only with `ask` is the engine spoken to. Few tasks need it, so its lack is no failure."""
    if not (program := shutil.which("docker")):
        fix = "Install Docker 24 or newer, or give each image as a file in sandbox.image."
        return Check(
            "docker", "fail" if ask else "warn", "not installed; tasks with an image need it", fix
        )
    if not ask:
        return Check("docker", "pass", f"{program} is installed; --docker asks its engine")
    engine = _version([program, "version", "--format", "{{.Server.Version}}"])
    compose = _version([program, "compose", "version", "--short"])
    if not engine:
        return Check(
            "docker",
            "fail",
            "its engine does not answer",
            "Start Docker, and see `docker version`.",
        )
    if not compose:
        return Check(
            "docker", "fail", "Compose is not installed", "Install Docker's Compose plugin."
        )
    found = f"engine {_spelled(engine)}, Compose {_spelled(compose)}"
    if engine < (24, 0, 6) or compose < (2, 21):
        return Check(
            "docker", "fail", found, "Inspect needs engine 24.0.6 and Compose 2.21, or newer."
        )
    return Check("docker", "pass", found)


def require() -> None:
    for check in requirements():
        if check.status == "fail":
            raise MachineError(f"Cannot make a sandbox: {check.evidence}. {check.fix}")


def install_commands(packages: list[str]) -> list[list[str]]:
    """Empty where no known package manager is at hand."""
    for program, commands in _INSTALLERS.items():
        if shutil.which(program):
            sudo = [] if os.geteuid() == 0 else ["sudo"]
            *before, install = commands
            return [[*sudo, *command] for command in (*before, [*install, *packages])]
    return []


def namespace_advice() -> str:
    """The likeliest way to let this user make namespaces."""
    switches = {
        "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
        "kernel.unprivileged_userns_clone": ("0", "1"),
        "user.max_user_namespaces": ("0", "65536"),
    }
    for name, (closed, opened) in switches.items():
        file = Path("/proc/sys", name.replace(".", "/"))
        if file.exists() and file.read_text().strip() == closed:
            return f"Allow user namespaces with `sudo sysctl -w {name}={opened}`."
    return "In a container, allow user namespaces and mounts (Docker: --privileged)."


def _missing(package: str, evidence: str, check: str | None = None) -> Check:
    fix = f"Run `proctor doctor --fix`, or install {package}."
    return Check(check or package, "fail", evidence or f"{package} is not installed", fix, package)


def _version(command: list[str]) -> tuple[int, ...]:
    try:
        return _numbers(subprocess.run(command, capture_output=True, text=True, timeout=30).stdout)
    except (OSError, subprocess.TimeoutExpired):
        return ()


def _spelled(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def _numbers(text: str) -> tuple[int, ...]:
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()
