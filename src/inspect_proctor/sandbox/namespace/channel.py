"""Sends the harness's requests to the keeper process and to each sandbox's init process.

This is the asynchronous end of the protocol that `programs.wire` describes.
"""

import json
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import anyio

from inspect_proctor.errors import MachineError
from inspect_proctor.sandbox.programs import wire

Message = dict[str, Any]

_MAX_RECEIVE_BYTES = 2**18


class SandboxLostError(MachineError):
    """A sandbox could not start, or stopped answering."""


class RequestSockets(NamedTuple):
    """The two ends of the connection that carries one request and its answer."""

    ours: socket.socket
    theirs: socket.socket


class Channel:
    """A control socket to the keeper or to an init. Give `far_end` to that process."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.control, self.far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.control.setblocking(False)
        self._control_lock = anyio.Lock(fast_acquire=True)

    async def ask(
        self, request: Message, data: bytes = b"", passing: Sequence[socket.socket] = ()
    ) -> tuple[Message, bytes]:
        """Sends a request with its bytes and the sockets in `passing`, and returns the answer."""
        with self.open_request() as sockets:
            await self.submit(sockets, request, data, passing)
            return await self.receive_answer(sockets.ours)

    @contextmanager
    def open_request(self) -> Iterator[RequestSockets]:
        """Makes the connection for one request. Leaving the block cancels the request."""
        try:
            ours, theirs = socket.socketpair()
        except OSError as error:
            raise SandboxLostError(f"cannot reach {self.name}: {error.strerror}") from error
        with ours, theirs:
            ours.setblocking(False)
            yield RequestSockets(ours, theirs)

    async def submit(
        self,
        sockets: RequestSockets,
        request: Message,
        data: bytes = b"",
        passing: Sequence[socket.socket] = (),
    ) -> None:
        """Sends a request, and does not wait for its answer."""
        ours, theirs = sockets
        frame = memoryview(wire.head(request, len(data)) + data)
        try:
            # The frame is written first, so that the other end seldom has to wait for it.
            frame = frame[ours.send(frame) :]
            async with self._control_lock:
                while not self._try_to_pass([theirs, *passing]):
                    await anyio.wait_writable(self.control)
            theirs.close()
            await send_all(ours, frame)
        except (OSError, anyio.ClosedResourceError) as error:
            raise self._lost_error() from error

    async def receive_answer(self, ours: socket.socket) -> tuple[Message, bytes]:
        """Returns the next frame's message and its raw bytes."""
        lengths = await self._receive_exactly(ours, wire.LENGTHS.size)
        message_size, data_size = wire.LENGTHS.unpack(lengths)
        message = json.loads(await self._receive_exactly(ours, message_size))
        return message, await self._receive_exactly(ours, data_size)

    def _lost_error(self) -> SandboxLostError:
        return SandboxLostError(f"{self.name} stopped answering")

    def close(self) -> None:
        """Closes the control socket, which tells the process at the other end to exit."""
        if self.control.fileno() >= 0:
            anyio.notify_closing(self.control)
        self.control.close()
        self.far_end.close()

    def _try_to_pass(self, sockets: Sequence[socket.socket]) -> bool:
        """Passes sockets over the control socket, or returns False if it is full."""
        try:
            socket.send_fds(self.control, [b"."], [passed.fileno() for passed in sockets])
        except BlockingIOError:
            return False
        return True

    async def _receive_exactly(self, peer: socket.socket, size: int) -> bytes:
        parts = []
        while size:
            part = await receive_some(peer, size)
            if not part:
                raise self._lost_error()
            parts.append(part)
            size -= len(part)
        return b"".join(parts)


def raise_on_error(answer: Message, name: str) -> Message:
    """Returns the answer, or raises `SandboxLostError` if it reports a failure."""
    if "error" in answer:
        raise SandboxLostError(f"{name}: {failure_text(answer)}")
    return answer


def failure_text(answer: Message) -> str:
    """Returns the error that an answer reports, with its file if it names one."""
    if answer.get("file"):
        return f"{answer['file']}: {answer['error']}"
    return str(answer["error"])


async def receive_some(peer: socket.socket, max_bytes: int = _MAX_RECEIVE_BYTES) -> bytes:
    """Waits for the next bytes from a socket. They are empty once the other end has gone."""
    while True:
        try:
            return peer.recv(min(max_bytes, _MAX_RECEIVE_BYTES))
        except BlockingIOError:
            await anyio.wait_readable(peer)
        except ConnectionError:
            return b""


async def send_all(peer: socket.socket, data: memoryview) -> None:
    while data:
        try:
            data = data[peer.send(data) :]
        except BlockingIOError:
            await anyio.wait_writable(peer)
