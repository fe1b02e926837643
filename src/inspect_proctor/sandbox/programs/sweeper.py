"""Waits for the harness to go, then removes its scratch folder and what it started in Docker.

It reads standard input to the end. If the last byte is `BUSY`, the harness did not clear up.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import sys
import time

BUSY, DONE = b"+", b"-"
PATIENCE_SECONDS = 120
_QUIET_ROUNDS, _PAUSE_SECONDS = 3, 1
_PROJECT = '{{.Label "com.docker.compose.project"}}'


def outlast_signals() -> None:
    """Only the harness's going may end a program that clears up after it."""
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(name, lambda *_: None)


def is_in_use(scratch: str) -> bool:
    """Whether another process names the folder. A killed harness's commands run on for a while."""
    name = os.fsencode(f"/{os.path.basename(scratch)}/")
    for path in glob.glob("/proc/[0-9]*/cmdline"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if name in file.read():
                return True
    return False


def wait_until_unused(scratch: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while is_in_use(scratch) and time.monotonic() < deadline:
        time.sleep(0.1)


def _docker(*arguments: str) -> list[str]:
    try:
        done = subprocess.run(
            ["docker", *arguments], capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return done.stdout.split()


def _sweep(label: str) -> bool:
    """Remove all that bears the label. Returns whether there was any."""
    ours = f"--filter=label={label}"
    projects = set(_docker("ps", "--all", ours, "--format", _PROJECT))
    # Compose names an image that it builds after the trial's project.
    built = [f"--filter=reference={project}-*" for project in projects]
    removals = {
        "container rm --force --volumes": _docker("ps", "--all", "--quiet", ours),
        "network rm": _docker("network", "ls", "--quiet", ours),
        "volume rm": _docker("volume", "ls", "--quiet", ours),
        "image rm": built and _docker("images", *built, "--format", "{{.Repository}}"),
    }
    for command, names in removals.items():
        if names:
            _docker(*command.split(), *names)
    return any(removals.values())


def main(scratch: str, label: str) -> None:
    outlast_signals()
    if sys.stdin.buffer.read().endswith(BUSY):
        # A command that was under way, or the engine itself, may yet make one more container.
        quiet, deadline = 0, time.monotonic() + PATIENCE_SECONDS
        while quiet < _QUIET_ROUNDS and time.monotonic() < deadline:
            is_used = is_in_use(scratch)
            quiet = 0 if _sweep(label) or is_used else quiet + 1
            time.sleep(_PAUSE_SECONDS)
        if quiet < _QUIET_ROUNDS:
            _sweep(label)
    wait_until_unused(scratch)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
