"""Runs a parser in a process of its own, where its time and memory can be capped.

A few kilobytes of PDF or HTML can keep a parser busy for hours, or make it fill the memory.
"""

import atexit
import fcntl
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from inspect_proctor.text.cpu_limit import TooLargeError, TooSlowError, UnreadableError, spend

MAX_MEMORY = 2**30
_KEPT = 4
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"


class _Worker:
    def __init__(self) -> None:
        self._line, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def ask(self, work: Callable[[], str], seconds: float) -> tuple[str | Exception, float]:
        try:
            self._line.send((work, seconds))
            while not self._line.poll(0.1):
                spend()
            answer: tuple[str | Exception, float] = self._line.recv()
        except (EOFError, OSError):
            if (status := self.process.wait()) >= 0:
                raise ChildProcessError(f"the parser's process ended with {status}") from None
            if status == -signal.SIGPROF:
                raise TooSlowError from None
            raise UnreadableError("it crashes its parser") from None
        return answer

    def close(self) -> None:
        with self._line, self.process:
            self.process.kill()


_idle: list[_Worker] = []
os.register_at_fork(after_in_child=_idle.clear)


def run(work: Callable[[], str], seconds: float) -> str:
    """`work` can be pickled, and gets this much CPU time. Raises `UnreadableError`."""
    seconds = min(seconds, spend())
    worker, is_fresh = _take(), False
    try:
        result, spent = worker.ask(work, seconds)
        # One that has worked hard keeps the memory that it took.
        is_fresh = spent < 1 and not isinstance(result, TooLargeError)
    finally:
        if is_fresh and len(_idle) < _KEPT:
            _idle.append(worker)
        else:
            worker.close()
    spend(spent)
    if isinstance(result, Exception):
        raise result
    return result


@atexit.register
def close() -> None:
    """End the processes that wait for work."""
    with suppress(IndexError):
        while True:
            _idle.pop().close()


def _take() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.close()
        return worker
    return _Worker()


def serve(descriptor: str) -> None:
    """The worker's own loop."""
    # When the harness dies and its end of our input closes, SIGIO ends us, even inside C code.
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # It is lower already.
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    line = Connection(int(descriptor))
    while True:
        work, seconds = line.recv()
        began = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, max(seconds, 0.001))
        try:
            result = work()
        except MemoryError:
            result = TooLargeError()
        except UnreadableError as error:
            result = error
        signal.setitimer(signal.ITIMER_PROF, 0)
        line.send((result, time.process_time() - began))
