"""Carries the connections to a container's proxy port over standard input and output.

This runs inside a container that has no Perl. A frame is a connection's number, a length, and that
many bytes. An empty frame closes the connection.
"""

import contextlib
import os
import queue
import socket
import struct
import sys
import threading

_output_lock = threading.Lock()


def _send(data: bytes) -> None:
    with _output_lock:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def _forward_from_client(number: int, client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            data = client.recv(65536)
            if not data:
                break
            _send(struct.pack("!II", number, len(data)) + data)
    _send(struct.pack("!II", number, 0))


def _forward_to_client(client: socket.socket, unsent: "queue.Queue[bytes]") -> None:
    with client, contextlib.suppress(OSError):
        for data in iter(unsent.get, b""):
            client.sendall(data)
        client.shutdown(socket.SHUT_RDWR)


def _accept(server: socket.socket, unsent: "list[queue.Queue[bytes]]") -> None:
    """Gives each client a number, which is its index in `unsent`, and a thread each way."""
    while True:
        client, _ = server.accept()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        unsent.append(queue.Queue())
        threading.Thread(target=_forward_to_client, args=(client, unsent[-1]), daemon=True).start()
        threading.Thread(
            target=_forward_from_client, args=(len(unsent) - 1, client), daemon=True
        ).start()


def main() -> None:
    """Prints its port and pid, and then passes frames until standard input ends."""
    server = socket.socket()
    try:
        server.bind(("127.0.0.1", 3128))
    except OSError:
        server.bind(("127.0.0.1", 0))
    server.listen(1024)
    _send(f"{server.getsockname()[1]} {os.getpid()}\n".encode())
    unsent: list[queue.Queue[bytes]] = []
    threading.Thread(target=_accept, args=(server, unsent), daemon=True).start()
    while True:
        head = sys.stdin.buffer.read(8)
        if not head:
            break
        number, size = struct.unpack("!II", head)
        unsent[number].put(sys.stdin.buffer.read(size))
    os._exit(0)


if __name__ == "__main__":
    main()
