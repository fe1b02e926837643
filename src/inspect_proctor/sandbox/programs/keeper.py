"""Starts and ends a run's sandboxes, and clears up after a harness that was killed.

It is a small process with one thread, so it forks cheaply and safely, which the harness cannot.
"""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import socket
import time
from typing import TYPE_CHECKING

from . import cgroups, etc, kernel, launch, layout, stage, sweeper, volume, wire
from .root import Root

if TYPE_CHECKING:
    from .wire import Message

GRACE_SECONDS = 3
GRADING_ROOM = 256 * 2**20
"""Added to a full disk for grading, so that an agent cannot void its trial by filling it."""


class Child:
    """One bubblewrap process. It stays unreaped until it is ended, so its pid stays its own."""

    def __init__(self, pid: int, group: cgroups.Group, workspace: str, disks: list[str]) -> None:
        self.workspace = workspace
        self.disks = disks
        self.pid = pid
        self.group = group
        self.exit = os.pidfd_open(pid)

    def namespace(self, kind: str) -> int:
        return os.open(f"/proc/{self.pid}/ns/{kind}", os.O_RDONLY)

    def end(self, patience: float) -> list[str]:
        """Wait for an init that has been told to go, and kill one that does not."""
        exits = select.poll()
        exits.register(self.exit)
        if not exits.poll(max(patience, 0) * 1000):
            os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.exit)
        hits = self.group.hits()
        self.group.remove()
        return hits


class Keeper:
    def __init__(self) -> None:
        self.children: dict[int, Child] = {}

    def prepare(self, request: Message) -> Message:
        self.controllers = cgroups.usable()
        host_uid = request["host_uid"]
        stage.enter_namespaces(host_uid)
        other_user = None if host_uid == request["uid"] else host_uid
        folders = stage.build(request["seeds"], request["folders"], other_user)
        if request["certificate"]:
            etc.trust(folders["/etc"], request["certificate"])
        overlay = other_user is not None or stage.can_overlay()
        self.plan = launch.Blueprint(
            init=launch.compile_init(),
            folders=folders,
            host_uid=other_user,
            overlay=overlay and request["overlay"],
            **request["plan"],
        )
        return {"cgroups": sorted(self.controllers), "overlay": self.plan.overlay}

    def start(self, request: Message, control: socket.socket) -> Message:
        beside = request["beside"]
        root = request["root"] and Root(**request["root"])
        network = None if beside is None else self.children[beside].namespace("net")
        group = cgroups.Group(self.controllers, f"sandbox-{os.urandom(6).hex()}")
        pid = os.fork()
        if pid == 0:
            try:
                # Whatever goes wrong from here on reaches the harness in place of a greeting.
                os.dup2(control.fileno(), 2)
                plan = self.plan
                group.enter(plan.memory + plan.disk + GRADING_ROOM, plan.processes)
                launch.become_sandbox(plan, control.fileno(), network, root)
            except Exception as error:
                os.write(2, str(error).encode())
            finally:
                os._exit(1)
        if network is not None:
            os.close(network)
        workspace = root.workspace if root else layout.WORKSPACE
        self.children[pid] = Child(pid, group, workspace, launch.disks(self.plan, root))
        return {"id": pid}

    def remount(self, request: Message) -> Message:
        child = self.children[request["id"]]
        mounts = child.namespace("mnt")
        pid = os.fork()
        if pid == 0:
            status = 1
            try:
                kernel.join(mounts)
                if request.get("grow"):
                    for disk in child.disks:
                        volume.resize(disk, self.plan.disk + GRADING_ROOM)
                if "read_only" in request:
                    volume.set_read_only(child.workspace, request["read_only"])
                status = 0
            except OSError as error:
                status = error.errno or 1
            finally:
                os._exit(status)
        os.close(mounts)
        number = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if number:
            raise OSError(number, os.strerror(number), "remount")
        return {}

    def end(self, request: Message) -> Message:
        return {"limits": self.children.pop(request["id"]).end(GRACE_SECONDS)}

    def serve(self, control: socket.socket) -> None:
        while sockets := wire.accept(control):
            peer, *passed = sockets
            try:
                request, _ = wire.receive(peer)
                answer = getattr(self, request["do"])(request, *passed)
            except Exception as error:
                answer = wire.failure(error)
            for other in passed:
                other.close()
            wire.reply(peer, answer)


def main(control: int, scratch: str) -> None:
    os.set_inheritable(control, False)
    os.umask(0o022)
    sweeper.outlast_signals()
    folder = os.open(os.path.dirname(scratch), os.O_PATH)  # The stage may come to cover it.
    keeper = Keeper()
    try:
        keeper.serve(socket.socket(fileno=control))
    finally:
        deadline = time.monotonic() + GRACE_SECONDS
        for child in keeper.children.values():
            with contextlib.suppress(OSError):
                child.end(deadline - time.monotonic())
        sweeper.wait_until_unused(scratch)
        os.fchdir(folder)
        shutil.rmtree(os.path.basename(scratch), ignore_errors=True)
