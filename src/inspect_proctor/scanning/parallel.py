"""Spreads the batches of a scan over processes, and gives their results in order."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from inspect_proctor.errors import MachineError
from inspect_proctor.scanning.batches import Batch

_Result = TypeVar("_Result")


def in_workers(
    work: Callable[[Batch], list[_Result]],
    batches: Iterable[Batch],
    jobs: int,
    finished: Callable[[int], None],
) -> Iterator[_Result]:
    # A forked worker has the detector loaded, and does not run the caller's script again.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(jobs, context, initializer=_follow_parent)
    waiting: deque[tuple[Future[list[_Result]], int]] = deque()

    def oldest() -> Iterator[_Result]:
        future, files = waiting.popleft()
        yield from future.result()
        finished(files)

    try:
        for batch in batches:
            waiting.append((pool.submit(work, batch), batch.finishes))
            if len(waiting) > 4 * jobs:
                yield from oldest()
        while waiting:
            yield from oldest()
    except BrokenProcessPool as error:
        raise MachineError(
            "A worker was killed, perhaps for lack of memory. Try fewer --jobs."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leaves Ctrl-C to the parent, and ends with it however it ends."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
