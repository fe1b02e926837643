"""How the harness talks to the keeper and to a sandbox's init.

A control socket carries nothing but other sockets, one for each request. A request and its reply
are frames: two lengths, a JSON object and raw bytes. Closing a request's socket cancels it, and
closing the control socket ends the program.
"""

from __future__ import annotations

import json
import os
import socket
import struct

TYPE_CHECKING = False  # `typing` would add a fifth to the time that a sandbox takes to start.
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]

LENGTHS = struct.Struct("!QQ")


def head(message: Message, size: int) -> bytes:
    """What comes before `size` raw bytes."""
    text = json.dumps(message).encode()
    return LENGTHS.pack(len(text), size) + text


def send(peer: socket.socket, message: Message, data: bytes = b"") -> None:
    peer.sendall(head(message, len(data)) + data)


def receive(peer: socket.socket) -> tuple[Message, bytes]:
    text, size = LENGTHS.unpack(_exactly(peer, LENGTHS.size))
    return json.loads(_exactly(peer, text)), _exactly(peer, size)


def accept(control: socket.socket) -> list[socket.socket]:
    """The sockets of the next request, or none once the harness has gone."""
    try:
        _, fds, _, _ = socket.recv_fds(control, 1, 2)
    except ConnectionError:
        return []
    for fd in fds:
        os.set_inheritable(fd, False)
    return [socket.socket(fileno=fd) for fd in fds]


def reply(peer: socket.socket, message: Message, data: bytes = b"") -> None:
    """Answer a request, unless the harness has stopped waiting for it."""
    with peer:
        try:
            send(peer, message, data)
        except OSError:
            return


def failure(error: Exception) -> Message:
    """An exception as a reply."""
    if isinstance(error, OSError) and error.errno:
        file = os.fsdecode(error.filename) if isinstance(error.filename, bytes) else error.filename
        return {"errno": error.errno, "error": error.strerror, "file": file}
    return {"error": f"{type(error).__name__}: {error}"}


def _exactly(peer: socket.socket, size: int) -> bytes:
    parts = []
    while size:
        part = peer.recv(min(size, 2**20))
        if not part:
            raise EOFError("the request was cancelled")
        parts.append(part)
        size -= len(part)
    return b"".join(parts)
