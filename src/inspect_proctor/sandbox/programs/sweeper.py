"""This process waits for the harness to end, then removes its folder and its Docker objects.

It reads standard input to the end. If the last byte is `BUSY`, the harness did not clean up. The
keeper shares some of these functions.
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

BUSY = b"+"
DONE = b"-"
TIMEOUT_SECONDS = 120
_QUIET_ROUNDS = 3
_PAUSE_SECONDS = 1
_PROJECT_FORMAT = '{{.Label "com.docker.compose.project"}}'


def ignore_termination_signals() -> None:
    """Keeps this process alive until the harness has gone, so that it can clean up after it."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)


def is_in_use(scratch: str) -> bool:
    """Returns whether any process's command line names a path in the folder.

    The commands of a harness that was killed run on for a while.
    """
    name = os.fsencode(f"/{os.path.basename(scratch)}/")
    for path in glob.glob("/proc/[0-9]*/cmdline"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if name in file.read():
                return True
    return False


def wait_until_unused(scratch: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while is_in_use(scratch) and time.monotonic() < deadline:
        time.sleep(0.1)


def _docker(*arguments: str) -> list[str]:
    """Runs a docker command, and returns the words that it prints, or none if it cannot run."""
    try:
        result = subprocess.run(
            ["docker", *arguments], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return result.stdout.split()


def _remove_labelled(label: str, projects: set[str]) -> bool:
    """Removes every Docker object that has the label, and returns whether there was any.

    It adds their Compose projects to `projects`, and removes the images of all those. A project
    may have had only its network made, and its image may still be in use in this round.
    """
    has_label = f"--filter=label={label}"
    removals = {
        "container rm --force --volumes": _docker("ps", "--all", "--quiet", has_label),
        "network rm": _docker("network", "ls", "--quiet", has_label),
        "volume rm": _docker("volume", "ls", "--quiet", has_label),
    }
    # This comes second, so that it sees every object that is about to be removed.
    for listing in (("ps", "--all"), ("network", "ls"), ("volume", "ls")):
        projects.update(_docker(*listing, has_label, "--format", _PROJECT_FORMAT))
    if projects:
        # Compose names an image that it builds after the trial's project.
        filters = [f"--filter=reference={project}-*" for project in projects]
        removals["image rm"] = _docker("images", *filters, "--format", "{{.Repository}}")
    for command, names in removals.items():
        if names:
            _docker(*command.split(), *names)
    return any(removals.values())


def _remove_until_quiet(scratch: str, label: str) -> None:
    """Removes labelled objects until several rounds in a row have found none.

    A command that was under way, or the engine itself, may yet make one more container.
    """
    deadline = time.monotonic() + TIMEOUT_SECONDS
    projects: set[str] = set()
    quiet_rounds = 0
    while quiet_rounds < _QUIET_ROUNDS and time.monotonic() < deadline:
        was_in_use = is_in_use(scratch)
        found_any = _remove_labelled(label, projects)
        if found_any or was_in_use:
            quiet_rounds = 0
        else:
            quiet_rounds += 1
        time.sleep(_PAUSE_SECONDS)
    if quiet_rounds < _QUIET_ROUNDS:
        _remove_labelled(label, projects)


def main(scratch: str, label: str) -> None:
    ignore_termination_signals()
    if sys.stdin.buffer.read().endswith(BUSY):
        _remove_until_quiet(scratch, label)
    wait_until_unused(scratch)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
