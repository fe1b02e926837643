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
_MAX_IDLE_WORKERS = 4
_WORKER_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"
)


class _Worker:
    """This is a child process that runs one piece of work at a time. See `serve` for its side."""

    def __init__(self) -> None:
        self._connection, worker_end = Pipe()
        with worker_end:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-c",
                    _WORKER_PROGRAM,
                    str(worker_end.fileno()),
                    *map(str, sys.path),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[worker_end.fileno()],
                start_new_session=True,
            )

    def ask(self, work: Callable[[], str], seconds: float) -> tuple[str | Exception, float]:
        """Returns the work's text or error, and the CPU seconds that it took."""
        try:
            self._connection.send((work, seconds))
            while not self._connection.poll(0.1):
                spend()
            answer: tuple[str | Exception, float] = self._connection.recv()
        except (EOFError, OSError):
            status = self.process.wait()
            if status >= 0:
                raise ChildProcessError(f"the parser's process ended with {status}") from None
            if status == -signal.SIGPROF:
                raise TooSlowError from None
            raise UnreadableError("it crashes its parser") from None
        return answer

    def close(self) -> None:
        with self._connection, self.process:
            self.process.kill()


# Starting Python costs more than most parses, so all threads share a few waiting workers.
_idle: list[_Worker] = []
os.register_at_fork(after_in_child=_idle.clear)


def run(work: Callable[[], str], seconds: float) -> str:
    """Calls `work` in a worker, with `seconds` of CPU time, and returns its text.

    `work` must be something that can be pickled. Raises `UnreadableError`.
    """
    seconds = min(seconds, spend())
    worker = _take_worker()
    is_reusable = False
    try:
        result, spent_seconds = worker.ask(work, seconds)
        # One that has worked hard keeps the memory that it took.
        is_reusable = spent_seconds < 1 and not isinstance(result, TooLargeError)
    finally:
        if is_reusable and len(_idle) < _MAX_IDLE_WORKERS:
            _idle.append(worker)
        else:
            worker.close()
    spend(spent_seconds)
    if isinstance(result, Exception):
        raise result
    return result


@atexit.register
def close() -> None:
    """Ends the workers that wait for work."""
    with suppress(IndexError):
        while True:
            _idle.pop().close()


def _take_worker() -> _Worker:
    """Returns a waiting worker that is still alive, or else a new one."""
    while True:
        try:
            worker = _idle.pop()  # Another thread could empty the list after a check.
        except IndexError:
            return _Worker()
        if worker.process.poll() is None:
            return worker
        worker.close()


def serve(descriptor: str) -> None:
    """Runs in the worker: sets its limits, then answers each piece of work that it is sent."""
    # When the harness dies and its end of our input closes, SIGIO ends us, even inside C code.
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # It is lower already.
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    connection = Connection(int(descriptor))
    while True:
        work, seconds = connection.recv()
        began = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, max(seconds, 0.001))
        try:
            result = work()
        except MemoryError:
            result = TooLargeError()
        except UnreadableError as error:
            result = error
        signal.setitimer(signal.ITIMER_PROF, 0)
        connection.send((result, time.process_time() - began))
