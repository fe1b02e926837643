"""The workers: one for each of the cluster's cores, on the nodes that have not failed a check."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from inspect_proctor.cluster.driver.ray_client import Node, RayClient, WorkerConnection
from inspect_proctor.cluster.driver.record_results import Account
from inspect_proctor.cluster.driver.shared_queries import SharedQueries
from inspect_proctor.errors import InputError, MachineError, ProctorError

SILENT_SECONDS = 120
"""A worker that sends no heartbeat for so long is lost."""
_ALONE_SECONDS = 60
"""How long a run waits for a node, when the cluster has none that it can use."""
_GATHER_SECONDS = 10
"""How long the first worker waits for the others, so that the first shares are even."""
_CENSUS_SECONDS = 2
_STRIKES = 3


@dataclass(eq=False)
class Worker:
    node: Node
    line: WorkerConnection = field(init=False)
    hired: float = field(default_factory=time.monotonic)
    has_started: bool = False
    silence: float = 0
    """Seconds in which the driver listened and heard nothing."""
    account: Account | None = None
    is_stopping: bool = False
    memory: SharedQueries | None = None
    knows: int = 0
    """How many of that memory's queries it has been sent."""


class WorkerPool:
    def __init__(
        self, ray: RayClient, hear: Callable[[Worker, object], None], say: Callable[[str], None]
    ) -> None:
        self.workers: list[Worker] = []
        self._ray, self._hear, self._say = ray, hear, say
        self._unfit: dict[str, ProctorError] = {}
        self._strikes: Counter[str] = Counter()
        self._counted = self._alone_since = float("-inf")
        self._first_heard: float | None = None
        self._has_said_busy = False
        self._began = time.monotonic()

    @property
    def started(self) -> list[Worker]:
        return [each for each in self.workers if each.has_started]

    @property
    def has_gathered(self) -> bool:
        if self._first_heard is None and self.started:
            self._first_heard = time.monotonic()
        waited = self._first_heard and time.monotonic() - self._first_heard > _GATHER_SECONDS
        return bool(waited) or len(self.started) == len(self.workers)

    def hire(self, most: int) -> None:
        """Also on nodes that have joined. Raises when there is none, or none that is fit."""
        now = time.monotonic()
        if now - self._counted < _CENSUS_SECONDS:
            return
        self._counted = now
        nodes = [node for node in self._ray.nodes() if node.cores]
        fit = [node for node in nodes if node.id not in self._unfit]
        taken = Counter(each.node.id for each in self.workers)
        # A core of each node in turn.
        free = [(n, node) for node in fit for n in range(taken[node.id], node.cores)]
        # One that has not started by now may be waiting for a core that another job holds.
        hired = sum(x.has_started or now - x.hired < _GATHER_SECONDS for x in self.workers)
        for _, node in sorted(free, key=lambda x: x[0])[: max(max(most, 1) - hired, 0)]:
            self.workers.append(worker := Worker(node))
            worker.line = self._ray.start(node, partial(self._hear, worker))
        if nodes and not self.workers:
            error = self._unfit[nodes[0].id]
            raise type(error)(f"No worker can run this. {error}")
        if self.workers:
            self._alone_since = now
        elif now - max(self._alone_since, self._began) > _ALONE_SECONDS:
            raise MachineError("The Ray cluster has no node with a CPU. Add one, and run again.")
        if not self.started and now - self._began > _ALONE_SECONDS and not self._has_said_busy:
            self._has_said_busy = True
            self._say("Waiting for a free CPU in the Ray cluster.")

    def command_slots(self, node: Node) -> int:
        """For each of its workers, which together run about as many as one process would."""
        return max(node.cores // sum(each.node.id == node.id for each in self.workers), 2)

    def dismiss(self, worker: Worker) -> None:
        worker.line.close()
        self.workers.remove(worker)

    def refuse(self, node: Node, problem: ProctorError) -> None:
        """The node gets no more shares."""
        if node.id not in self._unfit:
            kind = InputError if isinstance(problem, InputError) else MachineError
            self._unfit[node.id] = kind(f"Worker {node.name}: {problem}")
            self._say(f"Leaving out worker {node.name}: {problem}")
        for worker in [x for x in self.workers if x.node.id == node.id and x.account is None]:
            self.dismiss(worker)

    def is_refused(self, node: Node) -> bool:
        return node.id in self._unfit

    def strike(self, node: Node, why: str) -> None:
        """For a worker that was lost with no trial to blame."""
        self._strikes[node.id] += 1
        if self._strikes[node.id] >= _STRIKES * node.cores:
            self.refuse(node, MachineError(f"{why[0].upper()}{why[1:].rstrip('.')}."))

    def forgive(self, node: Node) -> None:
        del self._strikes[node.id]
