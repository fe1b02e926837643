"""Limits the CPU time spent on untrusted bytes, and defines the errors of reading them."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

Result = TypeVar("Result")


class UnreadableError(ValueError):
    """The text in some bytes cannot be extracted, so it cannot be checked."""


class TooLargeError(UnreadableError):
    """The bytes unpack to more than a limit of size, depth or count allows."""

    def __init__(self, cause: str = "it unpacks to more than the limit") -> None:
        super().__init__(cause)


class TooSlowError(UnreadableError):
    """Reading the bytes has used up its CPU time."""

    def __init__(self, cause: str = "it takes too long to read") -> None:
        super().__init__(cause)


class CpuLimit:
    """This is the CPU time that one piece of work may take.

    A thread cannot be stopped from outside, so the work's long loops have to call `spend`.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.began = 0.0

    def run(self, work: Callable[[], Result]) -> Result:
        """Calls `work` in this thread, with `spend` counting against this limit."""
        self.began = time.thread_time()
        token = _current_limit.set(self)
        try:
            return work()
        finally:
            _current_limit.reset(token)

    def abandon(self) -> None:
        """Makes the work's next call of `spend` fail. Any thread may call this."""
        self.seconds = 0


# This is a context variable because `spend` is called deep inside the work, even in reads that
# zipfile and tarfile make, and because the same code also runs with no limit at all.
_current_limit: ContextVar[CpuLimit | None] = ContextVar("cpu_limit", default=None)


def spend(elsewhere: float = 0) -> float:
    """Returns the CPU seconds that the current work has left, or raises `TooSlowError`.

    `elsewhere` is the seconds that another process has just spent on the work's behalf.
    """
    limit = _current_limit.get()
    if limit is None:
        return float("inf")
    limit.began -= elsewhere
    seconds_left = limit.seconds - (time.thread_time() - limit.began)
    if seconds_left <= 0:
        raise TooSlowError
    return seconds_left
