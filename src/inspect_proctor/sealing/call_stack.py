"""Finds what Inspect does not hand to a hook or a dataset, among the variables of its callers."""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any, TypeVar

from inspect_proctor.errors import MachineError

T = TypeVar("T")


def callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def inspects_object(class_name: str) -> Any:
    """Returns the nearest object of this class that Inspect's own code holds, or None."""
    for frame in callers():
        if frame.f_globals.get("__name__", "").startswith("inspect_ai."):
            for value in frame.f_locals.values():
                if any(kind.__name__ == class_name for kind in type(value).__mro__):
                    return value
    return None


def current(kind: type[T]) -> T:
    """Returns the task or the state for which a hook is being called."""
    found = inspects_object(kind.__name__)
    if not isinstance(found, kind):
        raise MachineError(f"This version of Inspect does not show a hook its {kind.__name__}.")
    return found
