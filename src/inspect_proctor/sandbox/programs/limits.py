"""Enforces a sandbox's memory limit from init, and records which limits the sandbox ran into.

Memory is polled and not left to a control group, because ordinary users often have none, and a
group would count the sandbox's files as memory.
"""

from __future__ import annotations

import os
import resource
import signal
import time

from . import processes

_MAX_GROWTH_BYTES_PER_SECOND = 8 * 2**30
"""Memory is assumed to grow no faster than this, which says how soon the limit could be passed."""
_MIN_CHECK_SECONDS = 0.005
_MAX_CHECK_SECONDS = 0.25
_FORK_FAILURE_MESSAGES = (
    b"Resource temporarily unavailable",
    b"annot fork",
    b"can't start new thread",
)


class OomPriority:
    """Marks the processes that start in its `with` block as the first to be killed for memory.

    Memory that no process maps counts against none, so the kernel would otherwise choose init.
    """

    def __init__(self, proc: str) -> None:
        self._file = os.open(f"{proc}/self/oom_score_adj", os.O_RDWR)
        self._own_score = os.read(self._file, 16)

    def __enter__(self) -> None:
        os.write(self._file, b"1000")

    def __exit__(self, *_: object) -> None:
        os.write(self._file, self._own_score)


class Limits:
    """Sets the process limit, polls the use of memory, and collects the limits hit in `hit`."""

    def __init__(self, memory: int, process_count: int, disks: set[str]) -> None:
        self.disks = disks
        self.memory = memory
        self.process_count = process_count
        self.hit: set[str] = set()
        self.next_check: float | None = None
        # The kernel counts processes separately in each user namespace. The extra one is init.
        _lower_rlimit(resource.RLIMIT_NPROC, process_count + 1)
        _lower_rlimit(resource.RLIMIT_CORE, 0)

    def start_checks(self) -> None:
        """Schedules a check, unless one is scheduled. Call it when a process has started."""
        if self.next_check is None:
            self.next_check = time.monotonic() + self._seconds_until_check(self.memory)

    def check_if_due(self) -> None:
        if self.next_check is not None and time.monotonic() >= self.next_check:
            self.check()

    def check(self) -> None:
        """Kills processes if too much memory is in use, and schedules the next check."""
        began = time.monotonic()
        running = processes.running()
        if sum(process.threads for process in running) >= self.process_count:
            self.hit.add("processes")
        used = sum(process.resident_bytes for process in running)
        if used > self.memory:
            used = self._kill_largest(running)
        if not running:
            self.next_check = None
            return
        # With hundreds of processes a check is slow, and must not take over a core.
        pause = max(self._seconds_until_check(self.memory - used), 3 * (time.monotonic() - began))
        self.next_check = time.monotonic() + pause

    def after_command(self, errors: bytes) -> None:
        """Checks the limits, and reads a command's errors for one that was hit between checks."""
        self.check()
        if self.free_bytes() == 0 or b"No space left on device" in errors:
            self.hit.add("disk")
        if any(message in errors for message in _FORK_FAILURE_MESSAGES):
            # The message counts only if the sandbox has ever started that many processes.
            with open("/proc/loadavg") as file:
                last_pid = int(file.read().split()[-1])
            if last_pid > self.process_count:
                self.hit.add("processes")

    def free_bytes(self) -> int:
        """Returns the free space of the fullest disk.

        A free block counts only with a free inode.
        """
        spaces = map(os.statvfs, self.disks)
        return min(min(space.f_bavail, space.f_favail) * space.f_frsize for space in spaces)

    def _kill_largest(self, running: list[processes.Process]) -> int:
        """Kills the largest processes until the rest fit the limit, and returns what those use."""
        sizes = sorted((process.anonymous_bytes(), process.pid) for process in running)
        used = sum(size for size, _ in sizes)
        while used > self.memory:
            size, pid = sizes.pop()
            processes.send(pid, signal.SIGKILL)
            self.hit.add("memory")
            used -= size
        return used

    @staticmethod
    def _seconds_until_check(headroom: int) -> float:
        seconds = headroom / _MAX_GROWTH_BYTES_PER_SECOND
        return min(max(seconds, _MIN_CHECK_SECONDS), _MAX_CHECK_SECONDS)


def _lower_rlimit(kind: int, value: int) -> None:
    """Sets a resource limit for good, but never above the present hard limit."""
    ceiling = resource.getrlimit(kind)[1]
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(kind, (value, value))
