"""Runs one command inside a sandbox, feeds it its input, and collects its output.

Init has one thread and many commands, so nothing here waits. Init polls the descriptors that a
command names, and tells the command when one is ready.
"""

from __future__ import annotations

import errno
import os
import select
import socket
import time

from . import processes, wire

_LINGER_SECONDS = 0.2
"""Init waits this long for more output if a background process holds the pipes open."""
_MAX_PRINTED_BYTES = 2**30
"""A command that has no timeout to end it is killed once it has printed this much."""
_PIPE_CHUNK_BYTES = 2**16
_KILLED_NOTICE = b"Killed: output limit exceeded\n"


class Command:
    """A command that has been started, from then until its pipes are closed."""

    def __init__(self, peer: socket.socket, request: wire.Message, stdin: bytes) -> None:
        """Starts the command. Its result will be sent to `peer`."""
        self.peer: socket.socket | None = peer
        self.keep_bytes: int = request["keep"]
        self.unwritten_input = memoryview(stdin)
        self.status: int | None = None
        self.timed_out = False
        self.deadline: float | None = None
        """This is when the command times out or, once it has exited, when its output is sent."""
        self.printable_bytes: float = _MAX_PRINTED_BYTES
        if request["timeout"] is not None:
            self.deadline = time.monotonic() + request["timeout"]
            self.printable_bytes = float("inf")

        input_read, input_write = os.pipe()
        output_read, output_write = os.pipe()
        errors_read, errors_write = os.pipe()
        child_ends = [input_read, output_write, errors_write]
        try:
            self.pid = _spawn(request, child_ends)
        except BaseException:
            _close_all([input_write, output_read, errors_read])
            raise
        finally:
            _close_all(child_ends)
        self.output = bytearray()
        self.errors = bytearray()
        self.readers = {output_read: self.output, errors_read: self.errors}
        self.writer: int | None = input_write
        os.set_blocking(input_write, False)
        self._write(input_write)

    def poll_events(self) -> dict[int, int]:
        """Returns the descriptors to poll, each with its event. A finished command has none."""
        events = dict.fromkeys(self.readers, select.POLLIN)
        if self.writer is not None:
            events[self.writer] = select.POLLOUT
        if self.peer is not None:
            events[self.peer.fileno()] = select.POLLIN
        return events

    def on_ready(self, fd: int) -> None:
        """Handles one of the descriptors of `poll_events`."""
        if fd in self.readers:
            self._read(fd)
        elif fd == self.writer:
            self._write(fd)
        elif self.peer is not None:  # The harness has hung up, which cancels the command.
            if self.status is None:
                processes.kill_session(self.pid)
            self.peer.close()
            self.peer = None
            self.deadline = None

    def on_exit(self, wait_status: int) -> None:
        """Records the exit status as a shell gives it, with 128 added to a signal's number."""
        code = os.waitstatus_to_exitcode(wait_status)
        self.status = code if code >= 0 else 128 - code
        if self.peer is not None:
            self.deadline = time.monotonic() + _LINGER_SECONDS

    def kill_if_timed_out(self) -> None:
        if self.status is None and self._is_past_deadline():
            processes.kill_session(self.pid)
            self.timed_out = True
            self.deadline = None

    def has_result(self) -> bool:
        """Returns whether the command has exited, and its result is ready to be sent."""
        if self.peer is None or self.status is None:
            return False
        return not self.readers or self._is_past_deadline()

    def send_result(self, extra: wire.Message) -> None:
        """Sends the status and the output to the harness, with the fields in `extra`."""
        if self.peer is not None:
            output = self.output[-self.keep_bytes :]
            errors = self.errors[-self.keep_bytes :]
            if self.printable_bytes < 0:
                # The notice goes first, since Inspect cuts the middle out of a long result.
                errors[: len(_KILLED_NOTICE)] = _KILLED_NOTICE
            result = {
                "status": self.status,
                "timed_out": self.timed_out,
                "output_size": len(output),
            }
            wire.reply(self.peer, {**result, **extra}, bytes(output + errors))
        self.peer = None
        self.deadline = None
        self.output.clear()
        self.errors.clear()

    def _is_past_deadline(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def _read(self, fd: int) -> None:
        data = os.read(fd, _PIPE_CHUNK_BYTES)
        if not data:
            os.close(fd)
            del self.readers[fd]
            return
        if self.peer is None:
            # After the result, the pipe is still drained, or a server that logs would die of it.
            return
        kept = self.readers[fd]
        kept += data
        del kept[: -self.keep_bytes]
        if self.status is None and self.printable_bytes >= 0:
            self.printable_bytes -= len(data)
            if self.printable_bytes < 0:
                processes.kill_session(self.pid)

    def _write(self, fd: int) -> None:
        try:
            written = os.write(fd, self.unwritten_input[:_PIPE_CHUNK_BYTES])
        except BlockingIOError:
            return
        except BrokenPipeError:  # The command wants no more input.
            written = len(self.unwritten_input)
        self.unwritten_input = self.unwritten_input[written:]
        if not self.unwritten_input:
            os.close(fd)
            self.writer = None
            self.unwritten_input = memoryview(b"")  # Even an empty slice keeps the input alive.


def _close_all(fds: list[int]) -> None:
    for fd in fds:
        os.close(fd)


def _spawn(request: wire.Message, streams: list[int]) -> int:
    """Starts the request's command with these three standard streams, and returns its pid."""
    environment = request["env"]
    arguments = request["command"]
    os.chdir(request["cwd"])
    try:
        program = _find_program(arguments[0], environment["PATH"])
        try:
            return _start_in_new_session(program, arguments, environment, streams)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # A shell would also take a file without a "#!" line for a shell script.
            shell_arguments = ["sh", program, *arguments[1:]]
            return _start_in_new_session("/bin/sh", shell_arguments, environment, streams)
    finally:
        os.chdir("/")


def _start_in_new_session(
    program: str, arguments: list[str], env: dict[str, str], streams: list[int]
) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(streams)]
    return os.posix_spawn(
        program, arguments, env, file_actions=actions, setsid=True, setsigdef=range(1, 32)
    )


def _find_program(name: str, search_path: str) -> str:
    if "/" in name:
        return name
    for folder in search_path.split(":"):
        program = os.path.join(folder, name)
        if os.access(program, os.X_OK) and os.path.isfile(program):
            return program
    raise FileNotFoundError(errno.ENOENT, "command not found", name)
