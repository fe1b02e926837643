"""Keeps Python's cycle collector from slowing a run or a report."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_less_often() -> None:
    """Raises the collector's thresholds. Only a process that is Proctor's own should call it."""
    # At the usual thresholds, a sixth of a run's time goes on walking Inspect's modules and events.
    gc.set_threshold(50_000, 20, 20)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pauses the collector. Records hold no cycles, and seeking some doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
