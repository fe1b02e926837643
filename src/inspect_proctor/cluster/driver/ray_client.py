"""Implements the driver's `Transport` on a Ray cluster. No other file imports Ray."""

import logging
import os
import secrets
import socket
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from inspect_proctor.cluster.driver.loop import on_workers
from inspect_proctor.cluster.driver.ray_actor import WorkerActor
from inspect_proctor.cluster.driver.transport import Node, WorkerConnection, WorkerLost
from inspect_proctor.cluster.protocol import MessageDecoder, encode
from inspect_proctor.errors import InputError, MachineError, describe
from inspect_proctor.runner.launch import Executor
from inspect_proctor.runner.progress import RunProgress

_CONNECT_TIMEOUT_SECONDS = 10


def on_ray(address: str, progress: RunProgress) -> Executor:
    """Returns the `Executor` that runs trials on the Ray cluster at this address."""
    check_address(address)
    return on_workers(partial(RayTransport, address), progress)


def check_address(address: str) -> tuple[str, int] | None:
    """Returns the address's host and port, or None if Ray is to find the cluster itself."""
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


class RayTransport:
    """Joins a Ray cluster, and runs each worker behind a `WorkerActor`."""

    name = "Ray cluster"

    def __init__(self, address: str) -> None:
        _check_reachable(address)
        # Under `uv run`, Ray would otherwise upload the working folder and install it anew.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        import ray

        try:
            with warnings.catch_warnings(action="ignore"):
                ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        except Exception as error:
            raise MachineError(f"Cannot join Ray at {address}: {describe(error)[:500]}") from error
        self._ray: Any = ray
        self._actor_class = self._ray.remote(WorkerActor)
        self._driver_token = secrets.token_hex(8)
        self._callbacks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        """Ray's threads put work here, for the driver's thread to run."""

    def nodes(self) -> list[Node]:
        """Returns the live nodes. Each is named by its address, and its id if it shares that."""
        try:
            alive = [record for record in self._ray.nodes() if record["Alive"]]
        except Exception as error:
            raise MachineError(f"The Ray cluster is gone: {describe(error)[:500]}") from error
        nodes_at_address = Counter(record["NodeManagerAddress"] for record in alive)
        nodes = []
        for record in alive:
            node_id, name = record["NodeID"], record["NodeManagerAddress"]
            if nodes_at_address[name] > 1:
                name = f"{name}/{node_id[:6]}"
            nodes.append(Node(node_id, name, int(record["Resources"].get("CPU", 0))))
        return nodes

    def start_worker(self, node: Node, on_message: Callable[[object], None]) -> WorkerConnection:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        on_node = NodeAffinitySchedulingStrategy(node.id, soft=False)
        actor = self._actor_class.options(
            num_cpus=1, max_concurrency=2, scheduling_strategy=on_node
        ).remote(self._driver_token)
        kill = partial(self._ray.kill, actor)
        return _ActorConnection(actor, kill, self._callbacks.put, on_message)

    def deliver_messages(self, timeout_seconds: float) -> None:
        with suppress(Empty):
            callback = self._callbacks.get(timeout=timeout_seconds)
            callback()
        for _ in range(self._callbacks.qsize()):
            callback = self._callbacks.get()
            callback()

    def close(self) -> None:
        self._ray.shutdown()


class _ActorConnection:
    """Exchanges messages with one worker through its actor.

    At most one read and one write are under way at a time, which keeps each direction in order.
    """

    def __init__(
        self,
        actor: Any,
        kill_actor: Callable[[], None],
        run_in_driver_thread: Callable[[Callable[[], None]], None],
        on_message: Callable[[object], None],
    ) -> None:
        self._actor = actor
        self._kill_actor = kill_actor
        self._run_in_driver_thread = run_in_driver_thread
        self._on_message = on_message
        self._decoder = MessageDecoder()
        self._unsent: list[bytes] = []
        self._is_writing = False
        self._is_open = True
        self._call_actor(self._after_read, actor.read)

    def send(self, message: object) -> None:
        self._unsent.append(encode(message))
        if not self._is_writing:
            self._write_unsent()

    def close(self) -> None:
        self._is_open = False
        with suppress(Exception):  # The cluster may be gone.
            self._kill_actor()

    def _write_unsent(self) -> None:
        data = b"".join(self._unsent)
        self._unsent = []
        self._is_writing = bool(data)
        if data:
            self._call_actor(self._after_write, self._actor.write, data)

    def _after_write(self, write: Future[Any]) -> None:
        # If the write failed, the pending read fails too, and reports why.
        if self._is_open and write.exception() is None:
            self._write_unsent()

    def _after_read(self, read: Future[Any]) -> None:
        if not self._is_open:
            return
        error = read.exception()
        if error is not None:
            self._on_message(WorkerLost(_describe_ray_error(error)))
            return
        data = read.result()
        if isinstance(data, str):
            self._on_message(WorkerLost(data))
            return
        self._call_actor(self._after_read, self._actor.read)
        for message in self._decoder.feed(data):
            self._on_message(message)
            if not self._is_open:
                return

    def _call_actor(
        self, on_done: Callable[[Future[Any]], None], method: Any, *arguments: bytes
    ) -> None:
        """Calls a method of the actor without waiting. `on_done` runs in the driver's thread."""
        try:
            future = method.remote(*arguments).future()
        except Exception as error:
            future = Future()
            future.set_exception(error)
        future.add_done_callback(lambda done: self._run_in_driver_thread(partial(on_done, done)))


def _check_reachable(address: str) -> None:
    """Fails at once if nothing listens at the address. Ray itself would try for minutes."""
    host_and_port = check_address(address)
    if host_and_port is None:
        return
    try:
        socket.create_connection(host_and_port, _CONNECT_TIMEOUT_SECONDS).close()
    except OSError as error:
        raise MachineError(f"No Ray cluster answers at {address}: {describe(error)}.") from error


def _describe_ray_error(error: BaseException) -> str:
    """Returns why a worker was lost, as a clause."""
    text = str(error).strip()
    if not text:
        return f"Ray reports: {describe(error)}"
    if "No module named 'inspect_proctor" in text:
        return "Proctor is not installed there, or is too old"
    if "node" in text and ("died" in text or "dead" in text or "terminated" in text):
        return "its node is gone"
    return f"Ray reports: {text.splitlines()[0][:200]}"
