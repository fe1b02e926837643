"""Puts each sandbox in a control group of its own, where this user may make them.

A group gives the process limit an exact counter. It also caps memory that no process owns, such as
an unmapped memfd. That cap is memory plus disk, because a sandbox's files are held in memory and
charged to the group as well. The policy's memory limit itself is enforced by `limits`.
"""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
_OWN_PROCESSES = 2  # bubblewrap and init share the group with the agent.
_REMOVE_ATTEMPTS = 2000


def parents(membership: str, root: Path = ROOT) -> dict[str, Path]:
    """Returns, for each usable controller, the group in which to make sandboxes' groups.

    `membership` is the text of /proc/self/cgroup.
    """
    found = {}
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in ("memory", "pids"):
            if controller in controllers.split(","):
                found[controller] = root / controller / path.lstrip("/")
            elif not controllers:
                # Version 2 gives controllers only to the children of a group with no processes,
                # which is never our own unless that is the root.
                own = root / path.lstrip("/")
                for group in (own, own.parent):
                    if controller in _read_or_empty(group / "cgroup.subtree_control").split():
                        found.setdefault(controller, group)
    return {name: group for name, group in found.items() if os.access(group, os.W_OK)}


class Group:
    """One sandbox's control group, which has a folder under each controller."""

    def __init__(self, parent_groups: dict[str, Path], name: str) -> None:
        self.folders = {controller: group / name for controller, group in parent_groups.items()}

    def enter(self, memory: int, processes: int) -> None:
        """Makes the group with these limits, and moves this process into it."""
        settings = {
            "memory": {
                "memory.max": memory,
                "memory.swap.max": 0,
                "memory.limit_in_bytes": memory,
                "memory.memsw.limit_in_bytes": memory,
            },
            "pids": {"pids.max": processes + _OWN_PROCESSES},
        }
        for controller, folder in self.folders.items():
            folder.mkdir(exist_ok=True)
            for name, value in settings[controller].items():
                if (folder / name).exists():
                    (folder / name).write_text(str(value))
            # In version 1, moving one thread spares a wait for every core in the machine.
            members = "tasks" if (folder / "tasks").exists() else "cgroup.procs"
            (folder / members).write_text("0")

    def limits_hit(self) -> list[str]:
        """Returns the names of the limits that the kernel has had to enforce."""
        hit = []
        # Version 2 counts kills in the first file, and version 1 in the second.
        for file in ("memory.events", "memory.oom_control"):
            if self._has_counted("memory", file, "oom_kill"):
                hit.append("memory")
        if self._has_counted("pids", "pids.events", "max"):
            hit.append("processes")
        return hit

    def remove(self) -> None:
        """Removes the group, and waits a while for killed processes to leave it."""
        for folder in set(self.folders.values()):
            for _ in range(_REMOVE_ATTEMPTS):
                with contextlib.suppress(OSError):
                    folder.rmdir()
                if not folder.exists():
                    break
                time.sleep(0.005)

    def _has_counted(self, controller: str, file: str, counter: str) -> bool:
        """Returns whether a counter in one of the controller's files is above zero."""
        if controller not in self.folders:
            return False
        lines = _read_or_empty(self.folders[controller] / file).splitlines()
        counters = dict(line.split() for line in lines)
        return counters.get(counter, "0") != "0"


def usable() -> dict[str, Path]:
    """Returns the parent group of each controller under which a process can really be moved."""
    working = {}
    for controller, parent in parents(_read_or_empty(Path("/proc/self/cgroup"))).items():
        group = Group({controller: parent}, new_name())
        if _can_enter(group):
            working[controller] = parent
        group.remove()
    return working


def new_name() -> str:
    """Returns a random name for a group. An agent can read it, so it gives no hint of a test."""
    return f"sandbox-{os.urandom(6).hex()}"


def _can_enter(group: Group) -> bool:
    """Tries to enter the group in a child process, so that this one stays where it is."""
    child = os.fork()
    if child == 0:
        status = 1
        try:
            group.enter(memory=2**30, processes=8)
            status = 0
        finally:
            os._exit(status)
    _, status = os.waitpid(child, 0)
    return status == 0


def _read_or_empty(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
