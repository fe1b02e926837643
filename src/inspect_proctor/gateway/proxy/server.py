"""Serves the gateway as an HTTP proxy on a listening socket, for programs such as curl and pip.

It never relays a CONNECT tunnel blindly. It decrypts each one, and passes every request inside it
to `Gateway.fetch`.
"""

import asyncio
import base64
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

import anyio

from inspect_proctor.gateway.body_limits import SMALL_BODY_BYTES, Slot, acquire_outside_deadline
from inspect_proctor.gateway.gateway import Gateway
from inspect_proctor.gateway.http_types import HttpResponse, Refusal, header
from inspect_proctor.gateway.proxy import http_parser
from inspect_proctor.gateway.trial_access import GatewayTrial
from inspect_proctor.policy import urls
from inspect_proctor.policy.urls import Url

IDLE_SECONDS = 120
_MAX_LARGE_UPLOADS = 4
"""At most this many large request bodies are read at once."""
_TLS_HANDSHAKE = b"\x16"
_END_OF_HEAD = b"\r\n\r\n"
_READ_BYTES = 2**16
_FIRST_WRITE_BYTES = 2**16
_WRITE_BYTES = 2**20


class Proxy:
    """Accepts clients on a listening socket from its creation until `close`."""

    def __init__(
        self,
        gateway: Gateway,
        listener: socket.socket,
        trial_of: Callable[[str], GatewayTrial],
        *,
        connections: int = 128,
        requests: int = 16,
    ) -> None:
        """Starts to accept clients.

        `trial_of` returns the trial for a client's proxy user name. Clients wait when
        `connections` are open or `requests` are under way.
        """
        self._gateway = gateway
        self._listener = listener
        self._trial_of = trial_of
        self._connections = asyncio.Semaphore(connections)
        self._requests = asyncio.Semaphore(requests)
        self._uploads = asyncio.Semaphore(_MAX_LARGE_UPLOADS)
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
            except OSError:  # There are no descriptors left, or the client has gone.
                self._connections.release()
                await asyncio.sleep(0.1)
                continue
            task = asyncio.create_task(self._serve(client))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _serve(self, client: socket.socket) -> None:
        connection = _Connection(
            self._gateway, self._trial_of, self._requests, self._uploads, client
        )
        try:
            with suppress(OSError):  # TimeoutError and SSLError are among these.
                await connection.serve()
        finally:
            connection.close()
            self._connections.release()


class _Connection:
    """Serves the requests of one client connection in order."""

    def __init__(
        self,
        gateway: Gateway,
        trial_of: Callable[[str], GatewayTrial],
        requests: asyncio.Semaphore,
        uploads: asyncio.Semaphore,
        client: socket.socket,
    ) -> None:
        self._gateway = gateway
        self._trial_of = trial_of
        self._requests = requests
        self._uploads = uploads
        self._holds_upload_slot = False
        self._client = client
        self._user = ""
        self._tunnel: Url | None = None
        self._writer: asyncio.StreamWriter | None = None

    async def serve(self) -> None:
        """Answers requests until the client stops or sends something that is not HTTP."""
        # Without this, a head and a body that are written apart wait for a delayed acknowledgement.
        if self._client.family != socket.AF_UNIX:
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        context = None
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                if await self._peek(2) == b"CO":  # The method is CONNECT.
                    context = await self._open_tunnel()
        except Refusal as refusal:
            response = self._refuse_invalid("CONNECT", refusal)
            head = http_parser.head_of(response, sized=True, keep_alive=False)
            await asyncio.get_running_loop().sock_sendall(self._client, head + response.body)
            return
        reader, self._writer = await self._open_streams(context)
        await self._serve_requests(reader, self._writer)
        self._writer.close()
        async with asyncio.timeout(IDLE_SECONDS):
            await self._writer.wait_closed()

    def close(self) -> None:
        if self._writer:
            self._writer.transport.abort()
        else:
            self._client.close()

    async def _open_streams(
        self, context: ssl.SSLContext | None
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Wraps the client's socket in streams, after a TLS handshake if there is a context."""
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            transport, _ = await loop.connect_accepted_socket(
                lambda: protocol, self._client, ssl=context
            )
        except OSError:
            refusal = Refusal("the client does not trust the run's certificate")
            self._refuse_invalid("CONNECT", refusal)
            raise
        return reader, asyncio.StreamWriter(transport, protocol, reader, loop)

    async def _peek(self, size: int) -> bytes:
        """Returns up to `size` of the client's next bytes, and leaves them to be read."""
        while True:
            await anyio.wait_readable(self._client)
            with suppress(BlockingIOError):
                data = self._client.recv(size, socket.MSG_PEEK)
                if not data:
                    raise ConnectionResetError
                if data != b"C" or size == 1:
                    return data
                # One "C" does not yet show whether the method is CONNECT.
                await asyncio.sleep(0.01)

    async def _open_tunnel(self) -> ssl.SSLContext | None:
        """Accepts a CONNECT request, and returns a TLS context if the client goes on with TLS.

        Every tunnel is granted, so that the log has whole URLs. No site is connected to yet.
        """
        head = await self._read_connect_head()
        request_line, *header_lines = head.decode(errors="replace").split("\r\n")
        headers = []
        for line in header_lines:
            name, _, value = line.partition(":")
            headers.append((name, value))
        self._read_proxy_user(header(headers, "proxy-authorization"))
        host, port = _connect_target(request_line)
        reply = b"HTTP/1.1 200 Connection established\r\n\r\n"
        await asyncio.get_running_loop().sock_sendall(self._client, reply)
        if await self._peek(1) != _TLS_HANDSHAKE:
            self._tunnel = Url("http", host, port, "/")
            return None
        self._tunnel = Url("https", host, port, "/")
        return self._gateway.authority.context_for(host)

    async def _read_connect_head(self) -> bytes:
        """Reads the head and no more, since the tunnel's first bytes may follow it at once."""
        head = b""
        while not head.endswith(_END_OF_HEAD):
            waiting = await self._peek(http_parser.MAX_HEAD_BYTES)
            overlap = head[-3:]  # The blank line may have begun in the last read.
            end = (overlap + waiting).find(_END_OF_HEAD)
            if end < 0:
                head += self._client.recv(len(waiting))
            else:
                head += self._client.recv(end + len(_END_OF_HEAD) - len(overlap))
            if len(head) > http_parser.MAX_HEAD_BYTES:
                raise Refusal(http_parser.HEAD_TOO_LARGE_REASON, 431)
        return head

    async def _serve_requests(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        parser = http_parser.Parser(self._gateway.network.size)
        keep_alive = True
        while keep_alive:
            try:
                await self._receive(parser, reader, writer)
                if not parser.ready:
                    return
                keep_alive = await self._answer(parser.ready.popleft(), writer)
            except Refusal as refusal:
                await _send(writer, self._refuse_invalid("", refusal), http_parser.RawRequest())
                return
            finally:
                if self._holds_upload_slot:
                    self._holds_upload_slot = False
                    self._uploads.release()

    async def _receive(
        self, parser: http_parser.Parser, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Reads until a request is complete or the client has gone, or raises `Refusal`."""
        if parser.ready:
            await asyncio.sleep(0)  # A refusal waits for nothing, so a flood would hold the loop.
            return
        async with asyncio.timeout(IDLE_SECONDS):
            while not (parser.begun or parser.ready):
                data = await reader.read(_READ_BYTES)
                if not data:
                    break
                parser.feed(data)
        if not parser.ready:
            await self._receive_rest(parser, reader, writer)

    async def _receive_rest(
        self, parser: http_parser.Parser, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Reads the rest of a request that has begun, within `network.timeout`."""
        try:
            async with asyncio.timeout(self._gateway.network.timeout) as deadline:
                while not parser.ready:
                    if parser.awaits_continue:
                        parser.awaits_continue = False
                        _write(writer, b"HTTP/1.1 100 Continue\r\n\r\n")
                    if parser.body_size > SMALL_BODY_BYTES and not self._holds_upload_slot:
                        await acquire_outside_deadline(self._uploads, deadline)
                        self._holds_upload_slot = True
                    data = await reader.read(_READ_BYTES)
                    if not data:
                        return
                    parser.feed(data)
        except TimeoutError:
            raise Refusal("it took longer than network.timeout to send", 408) from None

    async def _answer(self, raw: http_parser.RawRequest, writer: asyncio.StreamWriter) -> bool:
        """Answers one request, and returns whether the client may send another."""
        if not self._tunnel:
            self._read_proxy_user(header(raw.headers, "proxy-authorization"))
        try:
            request = http_parser.validate_request(raw, self._tunnel)
        except Refusal as refusal:
            await _send(writer, self._refuse_invalid(raw.method, refusal), raw)
            return raw.keep_alive
        trial = self._trial_of(self._user)
        # Both are held until the body is sent, which bounds the memory that one client can take.
        async with self._requests:
            with Slot(self._gateway.slots, trial.name) as slot:
                response = await self._gateway.fetch(request, trial, slot)
                await _send(writer, response, raw)
        return raw.keep_alive

    def _refuse_invalid(self, method: str, refusal: Refusal) -> HttpResponse:
        where = str(self._tunnel or "")
        return self._gateway.refuse_invalid(method, where, refusal, self._trial_of(self._user))

    def _read_proxy_user(self, credentials: str) -> None:
        """Takes the user name, which names the trial, from a Proxy-Authorization header."""
        with suppress(ValueError):
            pair = base64.b64decode(credentials.strip().partition(" ")[2])
            self._user = pair.partition(b":")[0].decode(errors="replace")[:200]


def _connect_target(request_line: str) -> tuple[str, int]:
    """Returns the host and port that a CONNECT line names, or raises `Refusal`."""
    with suppress(ValueError):
        method, authority, _ = request_line.split()
        host, port = urls.split_authority(authority)
        if method == "CONNECT" and port:
            return host, port
    raise Refusal("it names no valid host and port", 400)


async def _send(
    writer: asyncio.StreamWriter, response: HttpResponse, request: http_parser.RawRequest
) -> None:
    """Writes a response in pieces, so that a large body is not copied whole into the buffer."""
    sized = request.method != "HEAD"
    head = http_parser.head_of(response, sized=sized, keep_alive=request.keep_alive)
    has_body = sized and response.status not in http_parser.STATUSES_WITHOUT_BODY
    body = memoryview(response.body if has_body else b"")
    _write(writer, head + body[:_FIRST_WRITE_BYTES])
    for start in range(_FIRST_WRITE_BYTES, len(body), _WRITE_BYTES):
        _write(writer, body[start : start + _WRITE_BYTES])
        await _drain(writer)
    await _drain(writer)


def _write(writer: asyncio.StreamWriter, data: bytes | memoryview) -> None:
    """Writes to the client, or raises `ConnectionResetError` if it has gone."""
    if writer.is_closing():
        raise ConnectionResetError
    writer.write(data)


async def _drain(writer: asyncio.StreamWriter) -> None:
    """Waits until the client has read what is buffered, for no longer than the idle limit."""
    if writer.transport.get_write_buffer_size():
        async with asyncio.timeout(IDLE_SECONDS):
            await writer.drain()
