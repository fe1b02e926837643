"""Defines how the harness talks to the keeper and to a sandbox's init, and implements their end.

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
    """Returns the part of a frame that comes before its `size` raw bytes."""
    text = json.dumps(message).encode()
    return LENGTHS.pack(len(text), size) + text


def send(peer: socket.socket, message: Message, data: bytes = b"") -> None:
    peer.sendall(head(message, len(data)) + data)


def receive(peer: socket.socket) -> tuple[Message, bytes]:
    """Waits for one frame, and returns its message and its raw bytes."""
    message_size, data_size = LENGTHS.unpack(_receive_exactly(peer, LENGTHS.size))
    message = json.loads(_receive_exactly(peer, message_size))
    return message, _receive_exactly(peer, data_size)


def accept(control: socket.socket) -> list[socket.socket]:
    """Returns the sockets of the next request, or an empty list once the harness has gone."""
    try:
        _, fds, _, _ = socket.recv_fds(control, 1, 2)
    except ConnectionError:
        return []
    for fd in fds:
        os.set_inheritable(fd, False)
    return [socket.socket(fileno=fd) for fd in fds]


def reply(peer: socket.socket, message: Message, data: bytes = b"") -> None:
    """Answers a request and closes its socket. The harness may have stopped waiting for it."""
    with peer:
        try:
            send(peer, message, data)
        except OSError:
            return


def failure(error: Exception) -> Message:
    """Returns the reply that reports an exception."""
    if isinstance(error, OSError) and error.errno:
        file = error.filename
        if isinstance(file, bytes):
            file = os.fsdecode(file)
        return {"errno": error.errno, "error": error.strerror, "file": file}
    return {"error": f"{type(error).__name__}: {error}"}


def _receive_exactly(peer: socket.socket, size: int) -> bytes:
    parts = []
    while size:
        part = peer.recv(min(size, 2**20))
        if not part:
            raise EOFError("the request was cancelled")
        parts.append(part)
        size -= len(part)
    return b"".join(parts)
