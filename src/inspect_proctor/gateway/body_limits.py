"""Limits how many large bodies one trial can make the gateway hold, and the CPU time spent on them.

A request takes one of its trial's few slots once its body proves large. Work on such a body runs in
a thread, so that one trial cannot hold up the others.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar
from weakref import WeakValueDictionary

from inspect_proctor.text import extract
from inspect_proctor.text.cpu_limit import CpuLimit

SLOTS_PER_TRIAL = 4
SMALL_BODY_BYTES = 2**17
"""Work on a larger body goes to a thread, so that it holds up no other trial."""

_Value = TypeVar("_Value")


class Slots:
    """Holds the slots of every trial, and the threads that work on large bodies."""

    def __init__(self, seconds: float) -> None:
        """`seconds` is the CPU time for each piece of work."""
        self.seconds = seconds
        # The event loop's own threads are left free, since they look host names up.
        self.threads = ThreadPoolExecutor(32)
        self._semaphores: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def semaphore_for(self, trial: str) -> asyncio.Semaphore:
        return self._semaphores.setdefault(trial, asyncio.Semaphore(SLOTS_PER_TRIAL))


class Slot:
    """One request's claim on a slot, as a context manager.

    The slot is taken only once the request proves large, and is then kept until the block ends.
    """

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
        """Waits for a slot, unless this request has one.

        The wait does not count against `deadline`.
        """
        if self._taken is None:
            semaphore = self._slots.semaphore_for(self._trial)
            await acquire_outside_deadline(semaphore, deadline)
            self._taken = semaphore

    async def run(self, work: Callable[[], _Value]) -> _Value:
        """Takes a slot, and runs the work in a thread.

        The work ends soon after its CPU time is up or the request is cancelled.
        """
        await self.take()
        effort = CpuLimit(self._slots.seconds)
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._slots.threads, effort.run, work)
        finally:
            effort.abandon()

    async def work_on(self, body: bytes, work: Callable[[], _Value]) -> _Value:
        """Runs the work at once for a small uncompressed body, and otherwise in a thread."""
        if len(body) < SMALL_BODY_BYTES and not extract.is_packed(body):
            return work()
        return await self.run(work)


async def acquire_outside_deadline(
    semaphore: asyncio.Semaphore, deadline: asyncio.Timeout | None
) -> None:
    """Acquires a semaphore, and stops the deadline's clock during the wait."""
    ends_at = deadline.when() if deadline else None
    if deadline is None or ends_at is None:
        await semaphore.acquire()
        return
    loop = asyncio.get_running_loop()
    seconds_left = ends_at - loop.time()
    deadline.reschedule(None)
    await semaphore.acquire()
    deadline.reschedule(loop.time() + seconds_left)
