"""The gateway as an HTTP proxy on a listening socket. It opens every tunnel, and relays none."""

import asyncio
import base64
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

import anyio

from inspect_proctor.gateway import wire
from inspect_proctor.gateway.gateway import Gateway
from inspect_proctor.gateway.messages import Refusal, Response, header
from inspect_proctor.gateway.slots import SMALL, Slot, acquire
from inspect_proctor.gateway.visitor import Visitor
from inspect_proctor.policy import urls
from inspect_proctor.policy.urls import Url

IDLE_SECONDS = 120
_UPLOADS = 4
"""Large requests that are read at once."""
_TLS_HANDSHAKE = b"\x16"


class Proxy:
    def __init__(
        self,
        gateway: Gateway,
        listener: socket.socket,
        visitor_of: Callable[[str], Visitor],
        *,
        connections: int = 128,
        requests: int = 16,
    ) -> None:
        """`visitor_of` gets the client's proxy user name. Clients wait past the two limits."""
        self._gateway = gateway
        self._listener = listener
        self._visitor_of = visitor_of
        self._connections = asyncio.Semaphore(connections)
        self._requests = asyncio.Semaphore(requests)
        self._uploads = asyncio.Semaphore(_UPLOADS)
        listener.setblocking(False)
        self._tasks = {asyncio.create_task(self._accept())}

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*self._tasks, return_exceptions=True)
        self._listener.close()

    async def _accept(self) -> None:
        while True:
            await self._connections.acquire()
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError:  # Out of descriptors, or the client has gone.
                self._connections.release()
                await asyncio.sleep(0.1)
                continue
            task = asyncio.create_task(self._serve(client))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _serve(self, client: socket.socket) -> None:
        connection = _Connection(
            self._gateway, self._visitor_of, self._requests, self._uploads, client
        )
        try:
            with suppress(OSError):  # TimeoutError and SSLError are among these.
                await connection.serve()
        finally:
            connection.close()
            self._connections.release()


class _Connection:
    def __init__(
        self,
        gateway: Gateway,
        visitor_of: Callable[[str], Visitor],
        requests: asyncio.Semaphore,
        uploads: asyncio.Semaphore,
        client: socket.socket,
    ) -> None:
        self._gateway = gateway
        self._visitor_of = visitor_of
        self._requests = requests
        self._uploads = uploads
        self._is_uploading = False
        self._client = client
        self._user = ""
        self._tunnel: Url | None = None
        self._writer: asyncio.StreamWriter | None = None

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        # Without it a head and its body, written apart, wait for a delayed acknowledgement.
        if self._client.family != socket.AF_UNIX:
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                context = await self._open_tunnel() if await self._peek(2) == b"CO" else None
        except Refusal as refusal:
            response = self._turn_away("CONNECT", refusal)
            head = wire.head_of(response, sized=True, keep_alive=False)
            await loop.sock_sendall(self._client, head + response.body)
            return
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            transport, _ = await loop.connect_accepted_socket(
                lambda: protocol, self._client, ssl=context
            )
        except OSError:
            self._turn_away("CONNECT", Refusal("the client does not trust the run's certificate"))
            raise
        self._writer = asyncio.StreamWriter(transport, protocol, reader, loop)
        await self._converse(reader, self._writer)
        self._writer.close()
        async with asyncio.timeout(IDLE_SECONDS):
            await self._writer.wait_closed()

    def close(self) -> None:
        if self._writer:
            self._writer.transport.abort()
        else:
            self._client.close()

    async def _peek(self, size: int) -> bytes:
        while True:
            await anyio.wait_readable(self._client)
            with suppress(BlockingIOError):
                data = self._client.recv(size, socket.MSG_PEEK)
                if not data:
                    raise ConnectionResetError
                if data != b"C" or size == 1:
                    return data
                await asyncio.sleep(0.01)

    async def _open_tunnel(self) -> ssl.SSLContext | None:
        """Every tunnel is granted, so that the log has whole URLs. Nothing is connected to yet."""
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            # Only the head is taken, since the client's first bytes may follow at once.
            data = await self._peek(wire.MAX_HEAD)
            end = (head[-3:] + data).find(b"\r\n\r\n")
            head += self._client.recv(len(data) if end < 0 else end + 4 - len(head[-3:]))
            if len(head) > wire.MAX_HEAD:
                raise Refusal("its head is over the limit of 64KiB", 431)
        first, *lines = head.decode(errors="replace").split("\r\n")
        pairs = [line.partition(":") for line in lines]
        self._note_user(header([(key, value) for key, _, value in pairs], "proxy-authorization"))
        try:
            method, authority, _ = first.split()
            host, port = urls.split_authority(authority)
            if method != "CONNECT" or not port:
                raise ValueError
        except ValueError:
            raise Refusal("it names no valid host and port", 400) from None
        reply = b"HTTP/1.1 200 Connection established\r\n\r\n"
        await asyncio.get_running_loop().sock_sendall(self._client, reply)
        secure = await self._peek(1) == _TLS_HANDSHAKE
        self._tunnel = Url("https" if secure else "http", host, port, "/")
        return self._gateway.authority.context_for(host) if secure else None

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        parser, keep_alive = wire.Parser(self._gateway.network.size), True
        while keep_alive:
            try:
                await self._receive(parser, reader, writer)
                keep_alive = bool(parser.ready) and await self._answer(
                    parser.ready.popleft(), writer
                )
            except Refusal as refusal:
                await _send(writer, self._turn_away("", refusal), wire.Incoming())
                return
            finally:
                if self._is_uploading:
                    self._is_uploading = False
                    self._uploads.release()

    async def _receive(
        self, parser: wire.Parser, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Until a request is ready, or the client has ended. Raises `Refusal`."""
        if parser.ready:
            await asyncio.sleep(0)  # A refusal waits for nothing, so a flood would hold the loop.
            return
        async with asyncio.timeout(IDLE_SECONDS):
            while not (parser.begun or parser.ready) and (data := await reader.read(2**16)):
                parser.feed(data)
        if parser.ready:
            return
        try:
            async with asyncio.timeout(self._gateway.network.timeout) as deadline:
                while not parser.ready:
                    if parser.awaits_continue:
                        parser.awaits_continue = False
                        _write(writer, b"HTTP/1.1 100 Continue\r\n\r\n")
                    if parser.body_size > SMALL and not self._is_uploading:
                        await acquire(self._uploads, deadline)
                        self._is_uploading = True
                    if not (data := await reader.read(2**16)):
                        return
                    parser.feed(data)
        except TimeoutError:
            raise Refusal("it took longer than network.timeout to send", 408) from None

    async def _answer(self, incoming: wire.Incoming, writer: asyncio.StreamWriter) -> bool:
        """Whether the client may send another."""
        if not self._tunnel:
            self._note_user(header(incoming.headers, "proxy-authorization"))
        try:
            request = wire.request_of(incoming, self._tunnel)
        except Refusal as refusal:
            await _send(writer, self._turn_away(incoming.method, refusal), incoming)
            return incoming.keep_alive
        visitor = self._visitor_of(self._user)
        # Both last until the body has left, which bounds what one client makes us hold.
        async with self._requests:
            with Slot(self._gateway.slots, visitor.name) as slot:
                await _send(writer, await self._gateway.fetch(request, visitor, slot), incoming)
        return incoming.keep_alive

    def _turn_away(self, method: str, refusal: Refusal) -> Response:
        where = str(self._tunnel or "")
        return self._gateway.turn_away(method, where, refusal, self._visitor_of(self._user))

    def _note_user(self, credentials: str) -> None:
        with suppress(ValueError):
            pair = base64.b64decode(credentials.strip().partition(" ")[2])
            self._user = pair.partition(b":")[0].decode(errors="replace")[:200]


async def _send(writer: asyncio.StreamWriter, response: Response, to: wire.Incoming) -> None:
    sized = to.method != "HEAD"
    head = wire.head_of(response, sized=sized, keep_alive=to.keep_alive)
    body = memoryview(response.body if sized and response.status not in (204, 304) else b"")
    _write(writer, head + body[: 2**16])
    for start in range(2**16, len(body), 2**20):
        _write(writer, body[start : start + 2**20])
        await _drain(writer)
    await _drain(writer)


def _write(writer: asyncio.StreamWriter, data: bytes | memoryview) -> None:
    if writer.is_closing():
        raise ConnectionResetError
    writer.write(data)


async def _drain(writer: asyncio.StreamWriter) -> None:
    if writer.transport.get_write_buffer_size():
        async with asyncio.timeout(IDLE_SECONDS):
            await writer.drain()
