"""Control groups, where this user may make them.

They give the process limit an exact counter, and put a ceiling over memory that no process owns,
such as an unmapped memfd. The ceiling is memory plus disk, because a sandbox's files are held in
memory and charged to it as well. The memory limit proper is kept by `limits`.
"""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
_OURS = 2  # bubblewrap and init share the group with the agent.


def parents(membership: str, root: Path = ROOT) -> dict[str, Path]:
    """For each usable controller, the group to make sandboxes' groups in.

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
                    if controller in _read(group / "cgroup.subtree_control").split():
                        found.setdefault(controller, group)
    return {name: group for name, group in found.items() if os.access(group, os.W_OK)}


class Group:
    """One sandbox's place under each controller."""

    def __init__(self, under: dict[str, Path], name: str) -> None:
        self.folders = {controller: group / name for controller, group in under.items()}

    def enter(self, memory: int, processes: int) -> None:
        """Make the group, and move this process into it."""
        settings = {
            "memory": {
                "memory.max": memory,
                "memory.swap.max": 0,
                "memory.limit_in_bytes": memory,
                "memory.memsw.limit_in_bytes": memory,
            },
            "pids": {"pids.max": processes + _OURS},
        }
        for controller, folder in self.folders.items():
            folder.mkdir(exist_ok=True)
            for name, value in settings[controller].items():
                if (folder / name).exists():
                    (folder / name).write_text(str(value))
            # In version 1, moving one thread spares a wait for every core in the machine.
            members = "tasks" if (folder / "tasks").exists() else "cgroup.procs"
            (folder / members).write_text("0")

    def hits(self) -> list[str]:
        """The limits that the kernel enforced."""
        counters = (
            ("memory", "memory.events", "oom_kill", "memory"),
            ("memory", "memory.oom_control", "oom_kill", "memory"),
            ("pids", "pids.events", "max", "processes"),
        )
        hit = []
        for controller, file, counter, limit in counters:
            if controller in self.folders:
                lines = _read(self.folders[controller] / file).splitlines()
                if dict(line.split() for line in lines).get(counter, "0") != "0":
                    hit.append(limit)
        return hit

    def remove(self) -> None:
        for folder in set(self.folders.values()):
            for _ in range(2000):
                with contextlib.suppress(OSError):
                    folder.rmdir()
                if not folder.exists():
                    break
                time.sleep(0.005)  # Killed processes take a moment to leave.


def usable() -> dict[str, Path]:
    """The controllers that a trial move shows to work."""
    working = {}
    for controller, parent in parents(_read(Path("/proc/self/cgroup"))).items():
        group = Group({controller: parent}, f"sandbox-{os.urandom(6).hex()}")
        child = os.fork()
        if child == 0:
            status = 1
            try:
                group.enter(2**30, 8)
                status = 0
            finally:
                os._exit(status)
        if os.waitpid(child, 0)[1] == 0:
            working[controller] = parent
        group.remove()
    return working


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
