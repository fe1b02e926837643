"""PID 1 of a sandbox: runs commands and file requests until the harness hangs up.

When it exits the kernel kills every other process in the sandbox. The agent cannot signal it,
since PID 1 receives only the signals that it handles, and cannot read or trace it.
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
from .limits import Expendable, Limits
from .tree import Tree
from .watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .wire import Message

    Reply = tuple[Message, bytes]


class Init:
    def __init__(self, settings: Message, expendable: Expendable) -> None:
        self.expendable = expendable
        self.control = socket.socket(fileno=settings["control"])
        disks = {"/", settings["copied"] or "/"}
        self.limits = Limits(settings["memory"], settings["processes"], disks)
        roots = {"/": "/", layout.SHARED_MEMORY: layout.SHARED_MEMORY}
        self.tree = Tree(roots, settings["skip"], settings["uppers"])
        self.commands: list[Command] = []

    def greet(self, copied: str | None) -> None:
        """Report what is here before anything has run, for the harness to judge.

        `copied` is a folder that is a plain copy of the seed, whose files are no leftovers.
        """
        entries = () if copied == "/" else self.tree.walk(frozenset([copied[1:]] if copied else []))
        found = [path for path, _, kind in entries if kind not in ("folder", "seed")]
        state = {
            "files": len(found),
            "processes": len(processes.running()),
            "interfaces": _interfaces_up(),
            "unreadable": [p for p in self.tree.skip if not os.access(p, os.R_OK | os.X_OK)],
        }
        self.control.send(json.dumps(state).encode())

    def serve(self) -> None:
        exits, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        while True:
            ready = self._wait([self.control.fileno(), exits])
            if exits in ready:
                os.read(exits, 4096)
                self._reap()
            self._tend()
            if self.control.fileno() in ready:
                sockets = wire.accept(self.control)
                if not sockets:
                    return
                self._handle(sockets[0])

    def _wait(self, own: list[int]) -> list[int]:
        poll = select.poll()
        owners = {}
        for fd in own:
            poll.register(fd, select.POLLIN)
        for command in self.commands:
            for fd, event in command.waits().items():
                poll.register(fd, event)
                owners[fd] = command
        dues = [due for due in (self.limits.due, *(c.due for c in self.commands)) if due]
        timeout = max(min(dues) - time.monotonic(), 0) * 1000 if dues else None
        ready = [fd for fd, _ in poll.poll(timeout)]
        for fd in ready:
            if fd in owners:
                owners[fd].ready(fd)
        return ready

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                for command in self.commands:
                    if command.pid == child[0] and command.status is None:
                        command.exited(child[1])

    def _tend(self) -> None:
        if self.limits.due is not None and time.monotonic() >= self.limits.due:
            self.limits.check()
        for command in self.commands:
            if command.finished():
                self.limits.after_command(bytes(command.errors[-4096:]))
                command.answer(self._status())
        self.commands = [command for command in self.commands if command.waits()]

    def _status(self) -> Message:
        return {"limits": sorted(self.limits.hit)}

    def _handle(self, peer: socket.socket) -> None:
        request: Message = {}
        try:
            request, data = wire.receive(peer)
            if request["do"] == "run":
                with self.expendable:
                    self.commands.append(Command(peer, request, data))
                self.limits.wake()
                return
            answer, data = getattr(self, request["do"])(request, data, peer)
        except Exception as error:
            answer, data = wire.failure(error), b""
            if answer.get("errno") == errno.ENOSPC:
                self.limits.hit.add("disk")
            elif answer.get("errno") == errno.EAGAIN and request.get("do") == "run":
                self.limits.hit.add("processes")
        wire.reply(peer, {**answer, **self._status()}, data)

    # The other requests. Each takes the request, its bytes and its socket.

    def read(self, request: Message, *_: object) -> Reply:
        return {}, files.read(request["path"], request["limit"])

    def write(self, request: Message, data: bytes, *_: object) -> Reply:
        (files.overwrite if request["replace"] else files.write)(request["path"], data)
        return {}, b""

    def look(self, request: Message, *_: object) -> Reply:
        return {}, files.look(request["path"], request["limit"])

    def put(self, request: Message, data: bytes, *_: object) -> Reply:
        files.put(request["path"], request["kind"], request["mode"], data)
        return {}, b""

    def survey(self, request: Message, *_: object) -> Reply:
        return self.tree.survey(Watch(*request["watch"])), b""

    def census(self, *_: object) -> Reply:
        alive = [process.identity for process in processes.running() if process.alive]
        return {"processes": alive, "free": self.limits.free_bytes()}, b""

    def end_processes(self, request: Message, *_: object) -> Reply:
        self.limits.check()
        ended = left = processes.kill_all_but(request["spare"])
        deadline = time.monotonic() + 60
        while left:
            if time.monotonic() > deadline:
                raise RuntimeError(f"{left} processes would not end")
            time.sleep(0.002)
            self._reap()
            left = processes.kill_all_but(request["spare"])
        self._reap()
        return {"ended": ended}, b""

    def listen(self, _: Message, __: bytes, peer: socket.socket) -> Reply:
        """Hands out a socket on the sandbox's loopback, and keeps no copy of it."""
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
    """Some kernels give every namespace tunnel devices, which are down and lead nowhere."""
    get_flags = 0x8913
    with socket.socket() as handle:
        names = [name for _, name in socket.if_nameindex()]
        return [
            n for n in names if fcntl.ioctl(handle, get_flags, n.encode().ljust(40, b"\0"))[16] & 1
        ]


def main(settings_text: str) -> None:
    settings = json.loads(settings_text)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Opened now, since init is about to lock its own files in /proc.
    expendable = Expendable(f"{layout.IMAGE}/proc" if settings["enter"] else "/proc")
    if settings["enter"]:
        entry.enter()
    kernel.disguise(b"/sbin/init")
    for fd in (settings["control"], *settings["uppers"].values()):
        os.set_inheritable(fd, False)
    init = Init(settings, expendable)
    init.greet(settings["copied"])
    init.serve()
    os._exit(0)
