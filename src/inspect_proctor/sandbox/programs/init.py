"""This is PID 1 of a sandbox. It serves the harness's requests until the harness hangs up.

It runs commands, reads and writes files, and enforces the memory limit. When it exits, the kernel
kills every other process in the sandbox. The agent cannot signal it, since PID 1 receives only the
signals that it handles, and cannot read or trace it.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import select
import signal
import socket
import time

from . import entry, files, kernel, layout, processes, transfer, wire
from .commands import Command
from .limits import Limits, OomPriority
from .tree import Tree
from .watch import Watch

_END_PROCESSES_SECONDS = 60

TYPE_CHECKING = False  # Importing `typing` would slow the start of every sandbox.
if TYPE_CHECKING:
    from .wire import Message

    Reply = tuple[Message, bytes]


class Init:
    """Serves one sandbox's requests from a single thread.

    The `do` field of a request is "run" or the name of the method that answers it.
    """

    def __init__(self, settings: Message, oom_priority: OomPriority) -> None:
        self.oom_priority = oom_priority
        self.control = socket.socket(fileno=settings["control"])
        disks = {"/", settings["copied"] or "/"}
        self.limits = Limits(settings["memory"], settings["processes"], disks)
        roots = {"/": "/", layout.SHARED_MEMORY: layout.SHARED_MEMORY}
        self.tree = Tree(roots, settings["skip"], settings["uppers"])
        self.commands: list[Command] = []

    def report_start(self, copied: str | None) -> None:
        """Tells the harness what is here before anything has run, so that it can check the start.

        `copied` is a folder that is a plain copy of the seed, whose files are no leftovers.
        """
        unreadable = [path for path in self.tree.skip if not os.access(path, os.R_OK | os.X_OK)]
        report = {
            "files": self._count_leftover_files(copied),
            "processes": len(processes.running()),
            "interfaces": _interfaces_up(),
            "unreadable": unreadable,
        }
        self.control.send(json.dumps(report).encode())

    def serve(self) -> None:
        """Handles requests, output and exits until the control socket is closed."""
        # A child's exit writes to this pipe, which wakes the poll.
        exits_read, exits_write = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(exits_write, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        while True:
            ready = self._poll([self.control.fileno(), exits_read])
            if exits_read in ready:
                os.read(exits_read, 4096)
                self._reap()
            self.limits.check_if_due()
            self._finish_commands()
            if self.control.fileno() in ready:
                sockets = wire.accept(self.control)
                if not sockets:
                    return
                self._handle(sockets[0])

    def _count_leftover_files(self, copied: str | None) -> int:
        if copied == "/":
            return 0
        not_entered = frozenset([copied[1:]]) if copied else frozenset()
        found = [
            path for path, _, kind in self.tree.walk(not_entered) if kind not in ("folder", "seed")
        ]
        return len(found)

    def _poll(self, own_fds: list[int]) -> list[int]:
        """Waits for a descriptor or a deadline, and lets each command handle its descriptors.

        Returns all the descriptors that were ready.
        """
        poll = select.poll()
        for fd in own_fds:
            poll.register(fd, select.POLLIN)
        owners = {}
        for command in self.commands:
            for fd, event in command.poll_events().items():
                poll.register(fd, event)
                owners[fd] = command
        ready = [fd for fd, _ in poll.poll(self._milliseconds_to_next_deadline())]
        for fd in ready:
            if fd in owners:
                owners[fd].on_ready(fd)
        return ready

    def _milliseconds_to_next_deadline(self) -> float | None:
        deadlines = [command.deadline for command in self.commands if command.deadline]
        if self.limits.next_check:
            deadlines.append(self.limits.next_check)
        if not deadlines:
            return None
        return max(min(deadlines) - time.monotonic(), 0) * 1000

    def _reap(self) -> None:
        """Collects every child that has exited, which for PID 1 includes all orphans."""
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, wait_status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    return
                for command in self.commands:
                    if command.pid == pid and command.status is None:
                        command.on_exit(wait_status)

    def _finish_commands(self) -> None:
        """Kills the commands whose time is up, and sends the results of those that have ended."""
        for command in self.commands:
            command.kill_if_timed_out()
            if command.has_result():
                self.limits.after_command(bytes(command.errors[-4096:]))
                command.send_result(self._status())
        self.commands = [command for command in self.commands if command.poll_events()]

    def _status(self) -> Message:
        """Returns the fields that every reply carries."""
        return {"limits": sorted(self.limits.hit)}

    def _handle(self, peer: socket.socket) -> None:
        """Reads one request and answers it. A command is only started, and answers when it ends."""
        request: Message = {}
        try:
            request, data = wire.receive(peer)
            if request["do"] == "run":
                with self.oom_priority:
                    self.commands.append(Command(peer, request, data))
                self.limits.start_checks()
                return
            answer, data = getattr(self, request["do"])(request, data, peer)
        except Exception as error:
            answer, data = wire.failure(error), b""
            if answer.get("errno") == errno.ENOSPC:
                self.limits.hit.add("disk")
            elif answer.get("errno") == errno.EAGAIN and request.get("do") == "run":
                self.limits.hit.add("processes")
        wire.reply(peer, {**answer, **self._status()}, data)

    # The methods below answer the other requests. Each takes the request, its bytes and its socket.

    def read(self, request: Message, *_: object) -> Reply:
        return {}, files.read(request["path"], request["limit"])

    def write(self, request: Message, data: bytes, *_: object) -> Reply:
        if request["replace"]:
            files.overwrite(request["path"], data)
        else:
            files.write(request["path"], data)
        return {}, b""

    def look(self, request: Message, *_: object) -> Reply:
        return {}, files.look(request["path"], request["limit"])

    def put(self, request: Message, data: bytes, *_: object) -> Reply:
        files.put(request["path"], request["kind"], request["mode"], data)
        return {}, b""

    def survey(self, request: Message, *_: object) -> Reply:
        return self.tree.survey(Watch(*request["watch"])), b""

    def usage(self, *_: object) -> Reply:
        """Reports the live processes and the free disk space."""
        alive = [process.identity for process in processes.running() if process.alive]
        return {"processes": alive, "free": self.limits.free_bytes()}, b""

    def end_processes(self, request: Message, *_: object) -> Reply:
        """Kills all but the spared processes, and answers once they are gone."""
        self.limits.check()
        ended = processes.kill_all_but(request["spare"])
        remaining = ended
        deadline = time.monotonic() + _END_PROCESSES_SECONDS
        while remaining:
            if time.monotonic() > deadline:
                raise RuntimeError(f"{remaining} processes would not end")
            time.sleep(0.002)
            self._reap()
            remaining = processes.kill_all_but(request["spare"])
        self._reap()
        return {"ended": ended}, b""

    def listen(self, _: Message, __: bytes, peer: socket.socket) -> Reply:
        """Passes the harness a socket that listens on the sandbox's loopback, and keeps no copy."""
        try:
            listener = socket.create_server(("127.0.0.1", layout.PROXY_PORT), backlog=1024)
        except OSError:
            listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        with listener:
            socket.send_fds(peer, [b"."], [listener.fileno()])
        return {}, b""

    def pack(self, _: Message, __: bytes, peer: socket.socket) -> Reply:
        transfer.pack(self.tree, peer)
        return {}, b""

    def unpack(self, _: Message, __: bytes, peer: socket.socket) -> Reply:
        return transfer.unpack(peer), b""


def _interfaces_up() -> list[str]:
    """Returns the names of the network interfaces that are up.

    Some kernels give every namespace tunnel devices, which are down and lead nowhere.
    """
    get_flags = 0x8913  # SIOCGIFFLAGS
    names = []
    with socket.socket() as handle:
        for _, name in socket.if_nameindex():
            interface = fcntl.ioctl(handle, get_flags, name.encode().ljust(40, b"\0"))
            if interface[16] & 1:  # The flags follow a name of 16 bytes, and the first is IFF_UP.
                names.append(name)
    return names


def main(settings_text: str) -> None:
    """Runs init with the JSON settings that `launch` gives it, and never returns."""
    settings = json.loads(settings_text)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # This opens its file now, since init is about to lock its own files in /proc.
    oom_priority = OomPriority(f"{layout.IMAGE}/proc" if settings["enter"] else "/proc")
    if settings["enter"]:
        entry.enter()
    kernel.hide_process(b"/sbin/init")
    for fd in (settings["control"], *settings["uppers"].values()):
        os.set_inheritable(fd, False)
    init = Init(settings, oom_priority)
    init.report_start(settings["copied"])
    init.serve()
    os._exit(0)
