"""One command in a sandbox: its start, its pipes and its result."""

from __future__ import annotations

import errno
import os
import select
import socket
import time

from . import processes, wire

_LINGER_SECONDS = 0.2
"""How long to wait for more output where a background process holds the pipes open."""
_MOST_PRINTED = 2**30
"""By a command that has no timeout to end it."""
_KILLED = b"Killed: output limit exceeded\n"


class Command:
    def __init__(self, peer: socket.socket, request: wire.Message, given: bytes) -> None:
        self.peer: socket.socket | None = peer
        self.keep: int = request["keep"]
        self.given = memoryview(given)
        self.status: int | None = None
        self.timed_out = False
        timeout = request["timeout"]
        self.due: float | None = None if timeout is None else time.monotonic() + timeout
        self.may_print = _MOST_PRINTED if timeout is None else float("inf")

        pipes = [os.pipe() for _ in range(3)]
        theirs = [pipes[0][0], pipes[1][1], pipes[2][1]]
        ours = [pipes[0][1], pipes[1][0], pipes[2][0]]
        try:
            self.pid = _spawn(request, theirs)
        except BaseException:
            _close(ours)
            raise
        finally:
            _close(theirs)
        self.output, self.errors = bytearray(), bytearray()
        self.readers = {ours[1]: self.output, ours[2]: self.errors}
        self.writer: int | None = ours[0]
        os.set_blocking(ours[0], False)
        self._write(ours[0])

    def waits(self) -> dict[int, int]:
        """The descriptors to poll, and for what."""
        waits = dict.fromkeys(self.readers, select.POLLIN)
        if self.writer is not None:
            waits[self.writer] = select.POLLOUT
        if self.peer is not None:
            waits[self.peer.fileno()] = select.POLLIN
        return waits

    def ready(self, fd: int) -> None:
        if fd in self.readers:
            self._read(fd)
        elif fd == self.writer:
            self._write(fd)
        elif self.peer is not None:  # The harness hung up.
            if self.status is None:
                processes.kill_session(self.pid)
            self.peer.close()
            self.peer = self.due = None

    def exited(self, status: int) -> None:
        code = os.waitstatus_to_exitcode(status)
        self.status = code if code >= 0 else 128 - code
        if self.peer is not None:
            self.due = time.monotonic() + _LINGER_SECONDS

    def finished(self) -> bool:
        """Whether there is a result to send. Ends a command whose time is up."""
        if self.peer is None:
            return False
        late = self.due is not None and time.monotonic() >= self.due
        if self.status is not None:
            return late or not self.readers
        if late:
            processes.kill_session(self.pid)
            self.timed_out, self.due = True, None
        return False

    def answer(self, extra: wire.Message) -> None:
        if self.peer is not None:
            output, errors = self.output[-self.keep :], self.errors[-self.keep :]
            if self.may_print < 0:  # First, since Inspect cuts the middle out of a long result.
                errors[: len(_KILLED)] = _KILLED
            result = {"status": self.status, "timed_out": self.timed_out, "split": len(output)}
            wire.reply(self.peer, {**result, **extra}, bytes(output + errors))
        self.peer = self.due = None
        self.output.clear()
        self.errors.clear()

    def _read(self, fd: int) -> None:
        data = os.read(fd, 2**16)
        if not data:
            os.close(fd)
            del self.readers[fd]
        elif self.peer is not None:
            # After the answer the pipe is still drained, or a server that logs would die of it.
            kept = self.readers[fd]
            kept += data
            del kept[: -self.keep]
            if self.status is None and self.may_print >= 0:
                self.may_print -= len(data)
                if self.may_print < 0:
                    processes.kill_session(self.pid)

    def _write(self, fd: int) -> None:
        try:
            self.given = self.given[os.write(fd, self.given[: 2**16]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self.given = memoryview(b"")
        if not self.given:
            os.close(fd)
            self.given, self.writer = memoryview(b""), None


def _close(fds: list[int]) -> None:
    for fd in fds:
        os.close(fd)


def _spawn(request: wire.Message, streams: list[int]) -> int:
    environment = request["env"]
    arguments = request["command"]
    os.chdir(request["cwd"])
    try:
        program = _find(arguments[0], environment["PATH"])
        try:
            return _start(program, arguments, environment, streams)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            return _start("/bin/sh", ["sh", program, *arguments[1:]], environment, streams)
    finally:
        os.chdir("/")


def _start(program: str, arguments: list[str], env: dict[str, str], streams: list[int]) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(streams)]
    return os.posix_spawn(
        program, arguments, env, file_actions=actions, setsid=True, setsigdef=range(1, 32)
    )


def _find(name: str, path: str) -> str:
    if "/" in name:
        return name
    for folder in path.split(":"):
        program = os.path.join(folder, name)
        if os.access(program, os.X_OK) and os.path.isfile(program):
            return program
    raise FileNotFoundError(errno.ENOENT, "command not found", name)
