"""Keeps the memory limit, and notes which limits a sandbox ran into.

Memory is watched and not left to a control group, because ordinary users often have none, and a
group would count the sandbox's files as memory.
"""

from __future__ import annotations

import os
import resource
import time

from . import processes

_FASTEST_GROWTH = 8 * 2**30  # Bytes a second. Sets how soon the limit could be passed.
_FORK_FAILURES = (b"Resource temporarily unavailable", b"annot fork", b"can't start new thread")


class Expendable:
    """Marks what starts meanwhile as the first for the kernel to kill when memory runs out.

    Memory that no process maps counts for none, so the kernel would otherwise choose init.
    """

    def __init__(self, proc: str) -> None:
        self._file = os.open(f"{proc}/self/oom_score_adj", os.O_RDWR)
        self._own = os.read(self._file, 16)

    def __enter__(self) -> None:
        os.write(self._file, b"1000")

    def __exit__(self, *_: object) -> None:
        os.write(self._file, self._own)


class Limits:
    def __init__(self, memory: int, process_count: int, disks: set[str]) -> None:
        self.disks = disks
        self.memory = memory
        self.process_count = process_count
        self.hit: set[str] = set()
        self.due: float | None = None
        # The kernel counts this in each user namespace apart. One more is for init.
        _lower(resource.RLIMIT_NPROC, process_count + 1)
        _lower(resource.RLIMIT_CORE, 0)

    def wake(self) -> None:
        """A process has started."""
        if self.due is None:
            self.due = time.monotonic() + self._pause(self.memory)

    def check(self) -> None:
        began = time.monotonic()
        running = processes.running()
        if sum(process.threads for process in running) >= self.process_count:
            self.hit.add("processes")
        used = sum(process.resident for process in running)
        if used > self.memory:
            used = self._make_room(running)
        # With hundreds of processes a look is slow, and must not take over a core.
        pause = max(self._pause(self.memory - used), 3 * (time.monotonic() - began))
        self.due = time.monotonic() + pause if running else None

    def after_command(self, errors: bytes) -> None:
        """A limit that was touched between two looks still shows in what the command said."""
        self.check()
        if self.free_bytes() == 0 or b"No space left on device" in errors:
            self.hit.add("disk")
        if any(sign in errors for sign in _FORK_FAILURES):
            with open("/proc/loadavg") as file:
                if int(file.read().split()[-1]) > self.process_count:
                    self.hit.add("processes")

    def free_bytes(self) -> int:
        spaces = map(os.statvfs, self.disks)
        return min(min(space.f_bavail, space.f_favail) * space.f_frsize for space in spaces)

    def _make_room(self, running: list[processes.Process]) -> int:
        sizes = sorted((process.owned(), process.pid) for process in running)
        used = sum(size for size, _ in sizes)
        while used > self.memory:
            size, pid = sizes.pop()
            processes.send(pid, processes.KILL)
            self.hit.add("memory")
            used -= size
        return used

    @staticmethod
    def _pause(headroom: int) -> float:
        return min(max(headroom / _FASTEST_GROWTH, 0.005), 0.25)


def _lower(kind: int, value: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(kind, (value, value))
