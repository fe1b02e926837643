"""Bounds the large bodies that one trial can make the gateway hold, and the work on them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar
from weakref import WeakValueDictionary

from inspect_proctor.leaks import unpack
from inspect_proctor.leaks.limits import Effort

EACH = 4
"""Slots for each trial."""
SMALL = 2**17
"""Work on a larger body goes to a thread, so that it holds up no other trial."""

Result = TypeVar("Result")


class Slots:
    def __init__(self, seconds: float) -> None:
        """`seconds` is the CPU time for each piece of work."""
        self.seconds = seconds
        # Not the loop's own threads, which look names up.
        self.threads = ThreadPoolExecutor(32)
        self._free: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def free_for(self, trial: str) -> asyncio.Semaphore:
        return self._free.setdefault(trial, asyncio.Semaphore(EACH))


class Slot:
    """One request's. It is taken once the request proves large, and kept until the block ends."""

    def __init__(self, slots: Slots, trial: str) -> None:
        self._slots = slots
        self._trial = trial
        self._taken: asyncio.Semaphore | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._taken:
            self._taken.release()

    async def take(self, deadline: asyncio.Timeout | None = None) -> None:
        if self._taken is None:
            free = self._slots.free_for(self._trial)
            await acquire(free, deadline)
            self._taken = free

    async def run(self, work: Callable[[], Result]) -> Result:
        """In a thread. The work ends soon after its time is up, or the request is cancelled."""
        await self.take()
        effort = Effort(self._slots.seconds)
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._slots.threads, effort.run, work)
        finally:
            effort.abandon()

    async def work_on(self, body: bytes, work: Callable[[], Result]) -> Result:
        """At once if the body is small."""
        if len(body) < SMALL and not unpack.is_packed(body):
            return work()
        return await self.run(work)


async def acquire(semaphore: asyncio.Semaphore, deadline: asyncio.Timeout | None) -> None:
    """The deadline's clock stands still during the wait."""
    now = asyncio.get_running_loop().time
    if deadline is None or (end := deadline.when()) is None:
        await semaphore.acquire()
        return
    left = end - now()
    deadline.reschedule(None)
    await semaphore.acquire()
    deadline.reschedule(now() + left)
