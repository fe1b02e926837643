"""Spreads the batches of a scan over worker processes, and gives their results in order."""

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
from inspect_proctor.scanning.batches import Batch, split_into_batches
from inspect_proctor.scanning.find_files import Source
from inspect_proctor.transcripts.transcript import Damage, Transcript

_MAX_PENDING_BATCHES_PER_WORKER = 4
"""This keeps the workers busy, and keeps memory from growing with the size of the scan."""

_Result = TypeVar("_Result")
_Examine = Callable[[Iterable[Transcript | Damage]], Iterable[_Result]]


def examine_in_workers(
    examine: _Examine[_Result], sources: list[Source], jobs: int, on_finished: Callable[[int], None]
) -> Iterator[_Result]:
    """Yields what `examine` makes of the files' transcripts, running it in `jobs` processes."""
    # A forked worker has the detector loaded, and does not run the caller's script again.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(jobs, context, initializer=_start_worker)
    pending: deque[tuple[Future[list[_Result]], int]] = deque()

    def take_oldest() -> Iterator[_Result]:
        future, files_finished = pending.popleft()
        yield from future.result()
        on_finished(files_finished)

    try:
        for batch in split_into_batches(sources):
            pending.append((pool.submit(_run_batch, examine, batch), batch.files_finished))
            if len(pending) > _MAX_PENDING_BATCHES_PER_WORKER * jobs:
                yield from take_oldest()
        while pending:
            yield from take_oldest()
    except BrokenProcessPool as error:
        raise MachineError(
            "A worker was killed, perhaps for lack of memory. Try fewer --jobs."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _run_batch(examine: _Examine[_Result], batch: Batch) -> list[_Result]:
    return list(examine(batch.read()))


def _start_worker() -> None:
    """Makes a worker leave Ctrl-C to its parent, and end with the parent however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)
