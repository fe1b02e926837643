"""The driver's connection to Ray, and its line to each worker. Nothing else imports Ray."""

import logging
import os
import secrets
import socket
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from inspect_proctor.cluster.driver.ray_actor import WorkerActor
from inspect_proctor.cluster.protocol import Frames, framed
from inspect_proctor.errors import InputError, MachineError, describe

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cores: int


@dataclass(frozen=True)
class Lost:
    """A line's last message."""

    reason: str


def check_address(address: str) -> tuple[str, int] | None:
    """The host and port, unless Ray is to find them."""
    if find_spec("ray") is None:
        raise InputError("--ray needs Ray. Install Proctor with its extra: pip install '.[ray]'")
    if address == "auto":
        return None
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.scheme in ("", "ray") and parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    raise InputError(
        f'--ray takes the address of a running cluster, not "{address}": '
        "auto, HOST:6379 or ray://HOST:10001."
    )


class RayClient:
    def __init__(self, address: str) -> None:
        if place := check_address(address):
            try:  # Ray itself would try for minutes.
                socket.create_connection(place, _CONNECT_SECONDS).close()
            except OSError as error:
                raise MachineError(
                    f"No Ray cluster answers at {address}: {describe(error)}."
                ) from error
        # Under `uv run`, Ray would otherwise upload the working folder and install it anew.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        import ray

        try:
            with warnings.catch_warnings(action="ignore"):
                ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        except Exception as error:
            raise MachineError(f"Cannot join Ray at {address}: {describe(error)[:500]}") from error
        self._ray: Any = ray
        self._relay = self._ray.remote(WorkerActor)
        self._token = secrets.token_hex(8)
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def nodes(self) -> list[Node]:
        """Those that are alive. Each is named by its address, unless it shares that."""
        try:
            alive = [each for each in self._ray.nodes() if each["Alive"]]
        except Exception as error:
            raise MachineError(f"The Ray cluster is gone: {describe(error)[:500]}") from error
        sharing = Counter(each["NodeManagerAddress"] for each in alive)
        nodes = []
        for each in alive:
            id, address = each["NodeID"], each["NodeManagerAddress"]
            name = address if sharing[address] == 1 else f"{address}/{id[:6]}"
            nodes.append(Node(id, name, int(each["Resources"].get("CPU", 0))))
        return nodes

    def start(self, node: Node, hear: Callable[[object], None]) -> "WorkerConnection":
        """The worker starts once one of the node's cores is free."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        there = NodeAffinitySchedulingStrategy(node.id, soft=False)
        options = self._relay.options(num_cpus=1, max_concurrency=2, scheduling_strategy=there)
        actor = options.remote(self._token)
        return WorkerConnection(actor, partial(self._ray.kill, actor), self._events.put, hear)

    def attend(self, seconds: float) -> None:
        """Hand on what workers have sent, in this thread. Waits if there is nothing."""
        with suppress(Empty):
            self._events.get(timeout=seconds)()
        for _ in range(self._events.qsize()):
            self._events.get()()

    def close(self) -> None:
        self._ray.shutdown()


class WorkerConnection:
    """One read and one write are under way at a time, which keeps each direction in order."""

    def __init__(
        self,
        actor: Any,
        kill: Callable[[], None],
        later: Callable[[Callable[[], None]], None],
        hear: Callable[[object], None],
    ) -> None:
        self._actor, self._kill, self._later, self._hear = actor, kill, later, hear
        self._frames = Frames()
        self._unsent: list[bytes] = []
        self._is_writing = False
        self._is_open = True
        self._call(actor.read, self._read)

    def send(self, message: object) -> None:
        self._unsent.append(framed(message))
        if not self._is_writing:
            self._write()

    def close(self) -> None:
        """Nothing more is heard from the worker, so what it still does cannot count."""
        self._is_open = False
        with suppress(Exception):  # The cluster may be gone.
            self._kill()

    def _write(self, _: object = None) -> None:
        data, self._unsent = b"".join(self._unsent), []
        self._is_writing = bool(data)
        if data:
            self._call(self._actor.write, self._write, data)

    def _read(self, data: bytes | str) -> None:
        if isinstance(data, str):
            self._hear(Lost(data))
            return
        self._call(self._actor.read, self._read)
        for message in self._frames.feed(data):
            self._hear(message)
            if not self._is_open:
                return

    def _call(self, method: Any, then: Callable[[Any], None], *arguments: bytes) -> None:
        def finish(future: Future[object]) -> None:
            if not self._is_open:
                return
            if (error := future.exception()) is None:
                then(future.result())
            elif not arguments:  # After a failed write, the read says why.
                self._hear(Lost(_reason(error)))

        try:
            future = method.remote(*arguments).future()
        except Exception as error:
            future = Future()
            future.set_exception(error)
        future.add_done_callback(lambda done: self._later(partial(finish, done)))


def _reason(error: BaseException) -> str:
    text = str(error)
    if "No module named 'inspect_proctor" in text:
        return "Proctor is not installed there, or is too old"
    if "node" in text and ("died" in text or "dead" in text or "terminated" in text):
        return "its node is gone"
    return f"Ray reports: {text.strip().splitlines()[0][:200] if text.strip() else describe(error)}"
