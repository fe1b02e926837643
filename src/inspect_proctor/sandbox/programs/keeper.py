"""This process starts and ends a run's sandboxes, and cleans up after a harness that was killed.

It is small and has one thread, so it forks cheaply and safely, which the harness cannot.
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
"""A sandbox gets this long to exit by itself before it is killed."""
GRADING_ROOM_BYTES = 256 * 2**20
"""A full disk grows by this for grading, so that an agent cannot void its trial by filling it."""


class Child:
    """One sandbox's bubblewrap process. It is not reaped before `end`, so its pid stays its own."""

    def __init__(self, pid: int, group: cgroups.Group, workspace: str, disks: list[str]) -> None:
        self.workspace = workspace
        self.disks = disks
        self.pid = pid
        self.group = group
        self.pidfd = os.pidfd_open(pid)

    def open_namespace(self, kind: str) -> int:
        return os.open(f"/proc/{self.pid}/ns/{kind}", os.O_RDONLY)

    def end(self, timeout_seconds: float) -> list[str]:
        """Waits for an init that has been told to exit, and kills one that does not.

        Returns the limits that its control group had to enforce.
        """
        exits = select.poll()
        exits.register(self.pidfd)
        if not exits.poll(max(timeout_seconds, 0) * 1000):
            os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.pidfd)
        limits_hit = self.group.limits_hit()
        self.group.remove()
        return limits_hit


class Keeper:
    """Serves the harness's requests. The `do` field of each names the method that answers it."""

    def __init__(self) -> None:
        self.children: dict[int, Child] = {}

    def prepare(self, request: Message) -> Message:
        """Mounts what all the run's sandboxes share. This is the first request, and comes once."""
        self.controllers = cgroups.usable()
        host_uid = request["host_uid"]
        stage.enter_namespaces(host_uid)
        # Only root can run its sandboxes as another user.
        other_user = None if host_uid == request["uid"] else host_uid
        folders = stage.build(request["seeds"], request["folders"], other_user)
        if request["certificate"]:
            etc.trust(folders["/etc"], request["certificate"])
        overlay = other_user is not None or stage.can_overlay()
        self.plan = launch.RunPlan(
            init=launch.compile_init(),
            folders=folders,
            host_uid=other_user,
            overlay=overlay and request["overlay"],
            **request["plan"],
        )
        return {"cgroups": sorted(self.controllers), "overlay": self.plan.overlay}

    def start(self, request: Message, control: socket.socket) -> Message:
        """Forks a sandbox whose init will serve `control`, and returns its id."""
        root = None
        if request["root"]:
            root = Root(**request["root"])
        network = None
        if request["beside"] is not None:
            network = self.children[request["beside"]].open_namespace("net")
        group = cgroups.Group(self.controllers, cgroups.new_name())
        pid = os.fork()
        if pid == 0:
            try:
                # Any error from here on reaches the harness in place of init's first message.
                os.dup2(control.fileno(), 2)
                plan = self.plan
                group.enter(plan.memory + plan.disk + GRADING_ROOM_BYTES, plan.processes)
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
        """Enlarges a sandbox's disk, or changes whether its workspace is read-only.

        A child process does it, since that means joining the sandbox's mount namespace.
        """
        child = self.children[request["id"]]
        mounts = child.open_namespace("mnt")
        pid = os.fork()
        if pid == 0:
            status = 1
            try:
                kernel.join(mounts)
                if request.get("grow"):
                    for disk in child.disks:
                        volume.resize(disk, self.plan.disk + GRADING_ROOM_BYTES)
                if "read_only" in request:
                    volume.set_read_only(child.workspace, request["read_only"])
                status = 0
            except OSError as error:
                status = error.errno or 1
            finally:
                os._exit(status)
        os.close(mounts)
        error_number = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if error_number:
            raise OSError(error_number, os.strerror(error_number), "remount")
        return {}

    def end(self, request: Message) -> Message:
        """Ends a sandbox whose control socket the harness has closed."""
        child = self.children.pop(request["id"])
        return {"limits": child.end(GRACE_SECONDS)}

    def serve(self, control: socket.socket) -> None:
        """Answers requests one at a time until the harness has gone."""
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
    """Serves the socket `control`, then ends every sandbox and removes the folder `scratch`."""
    os.set_inheritable(control, False)
    os.umask(0o022)
    sweeper.ignore_termination_signals()
    # The parent folder is opened now, since the stage may later be mounted over it.
    folder = os.open(os.path.dirname(scratch), os.O_PATH)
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
