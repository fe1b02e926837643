"""Defines what the driver needs of whatever starts its workers and carries their messages.

`ray_client.py` implements this for a Ray cluster. The driver's loop, its worker pool and its
budgets use only this interface.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Node:
    """Describes a machine that can run one worker on each of its cores."""

    id: str
    name: str
    cores: int


@dataclass(frozen=True)
class WorkerLost:
    """A connection delivers this as its last message, when the worker is gone."""

    reason: str


class WorkerConnection(Protocol):
    """Carries the driver's messages to one worker."""

    def send(self, message: object) -> None:
        """Sends a message without waiting. Messages arrive in the order in which they are sent."""

    def close(self) -> None:
        """Ends the worker. No more of its messages arrive, so what it still does cannot count."""


class Transport(Protocol):
    """Starts workers on nodes, and delivers what they send."""

    name: str
    """Messages to the user call the nodes by this name, such as "Ray cluster"."""

    def nodes(self) -> list[Node]:
        """Returns the nodes that are alive now."""

    def start_worker(self, node: Node, on_message: Callable[[object], None]) -> WorkerConnection:
        """Starts a worker as soon as one of the node's cores is free."""

    def deliver_messages(self, timeout_seconds: float) -> None:
        """Calls `on_message`, in this thread, with what has arrived. Waits if nothing has."""

    def close(self) -> None:
        """Releases the nodes."""
