"""Checks that this machine has what sandboxes need, and says how to get what is missing.

A run calls `require` before it starts, and `proctor doctor` shows every check.
"""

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
"""Root's sandboxes run as this host user. Distributions reserve the id, so it owns nothing."""

_INSTALL_COMMANDS = {
    "apt-get": [["apt-get", "update"], ["apt-get", "install", "-y"]],
    "dnf": [["dnf", "install", "-y"]],
    "zypper": [["zypper", "--non-interactive", "install"]],
    "pacman": [["pacman", "-S", "--noconfirm"]],
    "apk": [["apk", "add"]],
}


@dataclass(frozen=True)
class Check:
    """The result of checking one thing about the machine."""

    check: str
    status: str
    """This is "pass", "warn" or "fail"."""
    evidence: str
    fix: str | None = None
    package: str | None = None
    """This names the system package to install, if that is the fix."""


def bubblewrap() -> str | None:
    """Returns the real path of the `bwrap` program, or None if it is not installed."""
    found = shutil.which("bwrap")
    if found is None:
        return None
    return os.path.realpath(found)


@cache
def system_python() -> str | None:
    """Returns a Python 3.9 or newer under /usr, since a sandbox sees no other part of the host."""
    for path in ("/usr/bin/python3", "/usr/local/bin/python3"):
        if os.path.realpath(path).startswith("/usr/") and _version_of([path, "-V"]) >= (3, 9):
            return path
    return None


def host_uid() -> int:
    """Returns the host user that sandboxes run as, which is not root if root can become another."""
    if os.geteuid() == 0:
        for line in Path("/proc/self/uid_map").read_text().splitlines():
            first, _, count = map(int, line.split())
            if first <= SANDBOX_UID < first + count:
                return SANDBOX_UID
    return os.geteuid()


def requirements() -> list[Check]:
    """Returns the checks that can be made without starting a sandbox."""
    kernel = _check_kernel()
    if kernel.status == "fail":
        return [kernel]
    return [kernel, _check_bubblewrap(), _check_python()]


def _check_kernel() -> Check:
    found = f"{platform.system()} {platform.release()} on {platform.machine()}"
    if (
        platform.system() != "Linux"
        or platform.machine() not in seccomp.MACHINES
        or _parse_version(platform.release()) < (5, 14)
    ):
        fix = "Use Linux 5.14 or newer on x86_64 or aarch64, in a virtual machine if need be."
        return Check("kernel", "fail", found, fix)
    return Check("kernel", "pass", found)


def _check_bubblewrap() -> Check:
    program = bubblewrap()
    version = _version_of([program, "--version"]) if program else ()
    if not version:
        return _missing_package("bubblewrap", "bubblewrap is not installed", "bubblewrap")
    if version < (0, 8):
        evidence = f"version {_format_version(version)} is older than 0.8"
        return _missing_package("bubblewrap", evidence, "bubblewrap")
    return Check("bubblewrap", "pass", f"{program}, version {_format_version(version)}")


def _check_python() -> Check:
    python = system_python()
    if python is None:
        return _missing_package("python", "there is no Python 3.9 or newer under /usr", "python3")
    return Check("python", "pass", f"{python} runs inside sandboxes")


def check_docker(*, contact_engine: bool = False) -> Check:
    """Checks for the `docker` program, and with `contact_engine` also for an engine.

    Few tasks need Docker, so without `contact_engine` its absence is only a warning.
    """
    program = shutil.which("docker")
    if program is None:
        status = "fail" if contact_engine else "warn"
        fix = "Install Docker 24 or newer, or give each image as a file in sandbox.image."
        return Check("docker", status, "not installed; tasks with an image need it", fix)
    if not contact_engine:
        return Check("docker", "pass", f"{program} is installed; --docker asks its engine")
    return _check_docker_engine(program)


def _check_docker_engine(program: str) -> Check:
    engine = _version_of([program, "version", "--format", "{{.Server.Version}}"])
    compose = _version_of([program, "compose", "version", "--short"])
    if not engine:
        fix = "Start Docker, and see `docker version`."
        return Check("docker", "fail", "its engine does not answer", fix)
    if not compose:
        fix = "Install Docker's Compose plugin."
        return Check("docker", "fail", "Compose is not installed", fix)
    found = f"engine {_format_version(engine)}, Compose {_format_version(compose)}"
    if engine < (24, 0, 6) or compose < (2, 21):
        fix = "Inspect needs engine 24.0.6 and Compose 2.21, or newer."
        return Check("docker", "fail", found, fix)
    return Check("docker", "pass", found)


def require() -> None:
    """Raises `MachineError`, with the fix, unless this machine can make namespace sandboxes."""
    for check in requirements():
        if check.status == "fail":
            raise MachineError(f"Cannot make a sandbox: {check.evidence}. {check.fix}")


def install_commands(packages: list[str]) -> list[list[str]]:
    """Returns the commands that install packages, or none if no known package manager is here."""
    for program, commands in _INSTALL_COMMANDS.items():
        if shutil.which(program):
            sudo = [] if os.geteuid() == 0 else ["sudo"]
            full_commands = [[*sudo, *command] for command in commands]
            full_commands[-1] += packages
            return full_commands
    return []


def namespace_advice() -> str:
    """Returns a sentence with the likeliest way to let this user make namespaces."""
    sysctls = {
        "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
        "kernel.unprivileged_userns_clone": ("0", "1"),
        "user.max_user_namespaces": ("0", "65536"),
    }
    for name, (forbidding_value, allowing_value) in sysctls.items():
        file = Path("/proc/sys", name.replace(".", "/"))
        if file.exists() and file.read_text().strip() == forbidding_value:
            return f"Allow user namespaces with `sudo sysctl -w {name}={allowing_value}`."
    return "In a container, allow user namespaces and mounts (Docker: --privileged)."


def _missing_package(check: str, evidence: str, package: str) -> Check:
    fix = f"Run `proctor doctor --fix`, or install {package}."
    return Check(check, "fail", evidence, fix, package)


def _version_of(command: list[str]) -> tuple[int, ...]:
    """Returns the version that a command prints, or an empty tuple if it prints none."""
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ()
    return _parse_version(result.stdout)


def _format_version(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def _parse_version(text: str) -> tuple[int, ...]:
    found = re.search(r"\d+(\.\d+)+", text)
    if found is None:
        return ()
    return tuple(map(int, found[0].split(".")))
