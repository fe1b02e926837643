"""Bounds the work on bytes from outside, and names the ways in which it can fail."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

Result = TypeVar("Result")


class UnreadableError(ValueError):
    """Bytes whose text cannot be checked."""


class TooLargeError(UnreadableError):
    def __init__(self, cause: str = "it unpacks to more than the limit") -> None:
        super().__init__(cause)


class TooSlowError(UnreadableError):
    def __init__(self, cause: str = "it takes too long to read") -> None:
        super().__init__(cause)


class CpuLimit:
    """CPU time for one piece of work. A thread cannot be stopped, so long loops call `spend`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.began = 0.0

    def run(self, work: Callable[[], Result]) -> Result:
        self.began = time.thread_time()
        token = _effort.set(self)
        try:
            return work()
        finally:
            _effort.reset(token)

    def abandon(self) -> None:
        """Any thread may call this."""
        self.seconds = 0


_effort: ContextVar[CpuLimit | None] = ContextVar("effort", default=None)


def spend(elsewhere: float = 0) -> float:
    """The seconds left, after those spent in another process. Raises `TooSlowError` at none."""
    if (effort := _effort.get()) is None:
        return float("inf")
    effort.began -= elsewhere
    if (left := effort.seconds - (time.thread_time() - effort.began)) <= 0:
        raise TooSlowError
    return left
