"""Keeps one worker on each core of the cluster, and leaves out the nodes that have failed."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from inspect_proctor.cluster.driver.record_results import Assignment
from inspect_proctor.cluster.driver.shared_queries import SharedQueries
from inspect_proctor.cluster.driver.transport import Node, Transport, WorkerConnection
from inspect_proctor.errors import InputError, MachineError, ProctorError

_WAIT_FOR_A_NODE_SECONDS = 60
"""A run waits this long for a node, when the cluster has none that it can use."""
_WAIT_FOR_STARTUP_SECONDS = 10
"""The first worker waits this long for the others, so that the first shares are even."""
_NODE_POLL_SECONDS = 2
_MAX_LOSSES_PER_CORE = 3
"""A node is left out once it has lost this many workers for each core, with no trial to blame."""
_MIN_COMMAND_SLOTS = 2


@dataclass(eq=False)
class Worker:
    """Holds what the driver knows of one worker."""

    node: Node
    connection: WorkerConnection = field(init=False)
    requested_at: float = field(default_factory=time.monotonic)
    has_started: bool = False
    silent_seconds: float = 0
    """The driver has listened this long since the worker's last message."""
    assignment: Assignment | None = None
    is_stopping: bool = False
    queries: SharedQueries | None = None
    queries_sent: int = 0
    """The worker has been sent this many of `queries`."""


class WorkerPool:
    """Starts and stops workers as nodes join and fail."""

    def __init__(
        self,
        transport: Transport,
        on_message: Callable[[Worker, object], None],
        tell_user: Callable[[str], None],
    ) -> None:
        self.workers: list[Worker] = []
        self._transport = transport
        self._on_message = on_message
        self._tell_user = tell_user
        self._excluded: dict[str, ProctorError] = {}
        """This gives the reason for each node that is left out, by the node's id."""
        self._losses: Counter[str] = Counter()
        self._created_at = self._last_had_workers_at = time.monotonic()
        self._polled_at = float("-inf")
        self._first_started_at: float | None = None
        self._has_reported_waiting = False

    @property
    def started(self) -> list[Worker]:
        """Returns the workers that have sent their first message."""
        return [worker for worker in self.workers if worker.has_started]

    def wait_for_startup_is_over(self) -> bool:
        """Returns whether all workers have started, or the first has waited long enough.

        The wait is timed from the first call that finds a started worker.
        """
        now = time.monotonic()
        started = self.started
        if self._first_started_at is None and started:
            self._first_started_at = now
        if len(started) == len(self.workers):
            return True
        if self._first_started_at is None:
            return False
        return now - self._first_started_at > _WAIT_FOR_STARTUP_SECONDS

    def grow(self, max_workers: int) -> None:
        """Starts workers on free cores, also of new nodes. Raises if no node can be used."""
        now = time.monotonic()
        if now - self._polled_at < _NODE_POLL_SECONDS:
            return
        self._polled_at = now
        nodes = [node for node in self._transport.nodes() if node.cores]
        # A worker that has not started by now may be waiting for a core that another job holds.
        expected = [
            worker
            for worker in self.workers
            if worker.has_started or now - worker.requested_at < _WAIT_FOR_STARTUP_SECONDS
        ]
        wanted = max(max_workers, 1) - len(expected)
        if wanted > 0:
            for node in self._free_cores(nodes)[:wanted]:
                self._start(node)
        self._check_has_workers(nodes, now)

    def command_slots(self, node: Node) -> int:
        """Returns how many commands each of a node's workers may run at once.

        Together, they run about as many as one process on that node would.
        """
        return max(node.cores // len(self._workers_on(node)), _MIN_COMMAND_SLOTS)

    def move_to_back(self, worker: Worker) -> None:
        self.workers.remove(worker)
        self.workers.append(worker)

    def stop(self, worker: Worker) -> None:
        worker.connection.close()
        self.workers.remove(worker)

    def exclude(self, node: Node, problem: ProctorError) -> None:
        """Gives a node no more shares, and stops its idle workers."""
        if node.id not in self._excluded:
            kind = InputError if isinstance(problem, InputError) else MachineError
            self._excluded[node.id] = kind(f"Worker {node.name}: {problem}")
            self._tell_user(f"Leaving out worker {node.name}: {problem}")
        for worker in self._workers_on(node):
            if worker.assignment is None:
                self.stop(worker)

    def is_excluded(self, node: Node) -> bool:
        return node.id in self._excluded

    def count_loss(self, node: Node, reason: str) -> None:
        """Counts a worker that was lost with no trial to blame. Too many exclude the node."""
        self._losses[node.id] += 1
        if self._losses[node.id] >= _MAX_LOSSES_PER_CORE * node.cores:
            self.exclude(node, MachineError(f"{reason[0].upper()}{reason[1:].rstrip('.')}."))

    def reset_losses(self, node: Node) -> None:
        del self._losses[node.id]

    def _workers_on(self, node: Node) -> list[Worker]:
        return [worker for worker in self.workers if worker.node.id == node.id]

    def _free_cores(self, nodes: list[Node]) -> list[Node]:
        """Returns each usable node once for each free core, taking a core of each node in turn."""
        busy_cores = Counter(worker.node.id for worker in self.workers)
        usable = [node for node in nodes if not self.is_excluded(node)]
        free = []
        for core in range(max((node.cores for node in usable), default=0)):
            free += [node for node in usable if busy_cores[node.id] <= core < node.cores]
        return free

    def _start(self, node: Node) -> None:
        worker = Worker(node)
        self.workers.append(worker)
        worker.connection = self._transport.start_worker(node, partial(self._on_message, worker))

    def _check_has_workers(self, nodes: list[Node], now: float) -> None:
        """Raises if every node is excluded, or none has come. Tells the user of a long wait."""
        cluster = self._transport.name
        if self.workers:
            self._last_had_workers_at = now
        elif nodes:
            error = self._excluded[nodes[0].id]
            raise type(error)(f"No worker can run this. {error}")
        elif now - self._last_had_workers_at > _WAIT_FOR_A_NODE_SECONDS:
            raise MachineError(f"The {cluster} has no node with a CPU. Add one, and run again.")
        has_waited_long = now - self._created_at > _WAIT_FOR_A_NODE_SECONDS
        if has_waited_long and not self.started and not self._has_reported_waiting:
            self._has_reported_waiting = True
            self._tell_user(f"Waiting for a free CPU in the {cluster}.")
