"""Controls one running namespace sandbox from the harness.

Most methods are one request to the sandbox's init process (`programs/init.py`). Starting, ending
and remounting are requests to the keeper. The `Sandbox` protocol documents the shared methods.
"""

import errno
import json
import os
import posixpath
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Self

import anyio

from inspect_proctor.errors import InputError
from inspect_proctor.sandbox.interface import CommandResult, Folders, Placement, Seed, Survey
from inspect_proctor.sandbox.namespace.channel import (
    Channel,
    Message,
    SandboxLostError,
    raise_on_error,
    receive_some,
    send_all,
)
from inspect_proctor.sandbox.programs import layout
from inspect_proctor.sandbox.programs.root import Root
from inspect_proctor.sandbox.programs.watch import Watch
from inspect_proctor.sandbox.proxy_variables import sandbox_environment

START_TIMEOUT_SECONDS = 300
_NAME = "the sandbox"
_CLEAN_START = {"files": 0, "processes": 0, "interfaces": ["lo"]}
_MIN_FREE_BYTES = 2**28
"""A disk with less free space than this is enlarged before grading."""


@dataclass(frozen=True)
class SandboxSpec:
    """Says what a sandbox starts from. The defaults are for one on the host's own programs."""

    seed: Seed
    root: Root | None = None
    folders: Folders = field(default_factory=Folders)
    user: str = layout.USER
    environment: Mapping[str, str] = field(default_factory=lambda: layout.ENVIRONMENT)

    def is_user(self, name: str) -> bool:
        """Returns whether a name, as `docker exec --user` takes it, is the sandbox's one user."""
        if self.root:
            uid, gid = self.root.uid, self.root.gid
        else:
            uid, gid = layout.UID, layout.UID
        user, _, group = name.partition(":")
        return user in (self.user, str(uid)) and group in ("", self.user, str(gid))


class NamespaceSandbox:
    """Implements `Sandbox` with Linux namespaces. It runs from `start` until `close`."""

    def __init__(self, keeper: Channel, spec: SandboxSpec) -> None:
        self.spec = spec
        self.seed = spec.seed
        self.folders = spec.folders
        self.limits_hit: set[str] = set()
        self.proof: Message = {}
        """This holds what init counted before anything had run."""
        self._keeper = keeper
        self._init = Channel(_NAME)
        self._id: int | None = None
        self._proxy_environment: dict[str, str] = {}

    async def launch(self, beside: Self | None = None) -> None:
        """Has the keeper fork the sandbox, and does not wait until it is ready.

        With `beside`, it shares that sandbox's loopback network.
        """
        request: Message = {"do": "start", "beside": None, "root": None}
        if beside:
            request["beside"] = beside._id
        if self.spec.root:
            request["root"] = asdict(self.spec.root)
        # If this were cancelled, the keeper would hold a sandbox whose id nobody knows.
        with anyio.CancelScope(shield=True):
            answer, _ = await self._keeper.ask(request, passing=[self._init.far_end])
        self._init.far_end.close()
        self._id = raise_on_error(answer, "the sandbox did not start")["id"]

    async def start(self, beside: Self | None = None) -> None:
        """Launches the sandbox if need be, waits for it, and checks that it started clean."""
        if self._id is None:
            await self.launch(beside)
        self.proof = await self._read_start_report()
        unreadable = self.proof.pop("unreadable")
        if unreadable:
            raise InputError(f"sandbox.mounts: make {unreadable} readable by every user.")
        if self.proof != _CLEAN_START:
            raise SandboxLostError(f"the sandbox did not start clean: {self.proof}")

    async def run(
        self,
        command: Sequence[str],
        *,
        given: bytes = b"",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        keep: int = 10 * 2**20,
    ) -> CommandResult:
        """Runs a command, and keeps the last `keep` bytes of each of its output streams."""
        env = {**self.spec.environment, **self._proxy_environment, **(env or {})}
        if any("\0" in text for text in (*command, *env, *env.values())):
            raise ValueError("embedded null byte")
        request = {"command": list(command), "cwd": self._absolute(cwd or "."), "env": env}
        answer, data = await self._ask("run", {**request, "timeout": timeout, "keep": keep}, given)
        if "error" in answer:
            return _result_of_failed_start(answer, command[0])
        output = data[: answer["output_size"]]
        errors = data[answer["output_size"] :]
        return CommandResult(
            answer["status"],
            output.decode(errors="replace"),
            errors.decode(errors="replace"),
            answer["timed_out"],
        )

    async def read(self, path: str, limit: int) -> bytes:
        """Returns up to `limit` bytes of a file, with the agent's own access to it."""
        return await self._ask_about_file("read", path, {"limit": limit})

    async def write(self, path: str, data: bytes, *, replace: bool = False) -> None:
        """Writes a file. With `replace`, whatever is at the path is first removed."""
        await self._ask_about_file("write", path, {"replace": replace}, data)

    async def survey(self, watch: Watch) -> Survey:
        return Survey.from_message(await self._ask_or_raise("survey", {"watch": watch.arguments}))

    async def look(self, path: str, limit: int) -> bytes:
        return await self._ask_about_file("look", path, {"limit": limit})

    async def put(self, changes: Sequence[Placement]) -> None:
        for path, entry, data in changes:
            request: Message = {"path": path, "kind": None, "mode": None}
            if entry:
                request.update(kind=entry.kind, mode=entry.mode)
                if entry.link is not None:
                    data = os.fsencode(entry.link)
            await self._ask_or_raise("put", request, data)

    async def processes(self) -> list[str]:
        """Returns an id for each live process, which a later one with its pid does not share."""
        usage = await self._ask_or_raise("usage", {})
        return list(usage["processes"])

    async def end_processes(self, spare: Sequence[str]) -> int:
        answer = await self._ask_or_raise("end_processes", {"spare": list(spare)})
        return int(answer["ended"])

    async def set_read_only(self, read_only: bool) -> None:
        await self._remount({"read_only": read_only})

    async def make_room(self) -> None:
        usage = await self._ask_or_raise("usage", {})
        if usage["free"] < _MIN_FREE_BYTES:
            await self._remount({"grow": True})

    async def copy(self, *, beside: bool) -> Self:
        other = type(self)(self._keeper, self.spec)
        try:
            await other.start(self if beside else None)
            await self._copy_into(other)
        except BaseException:
            await other.close()
            raise
        return other

    async def _copy_into(self, other: Self) -> None:
        """Streams this sandbox's changed files from its init to the other's."""
        await other._remount({"grow": True})
        with self._init.open_request() as source, other._init.open_request() as target:
            await self._init.submit(source, {"do": "pack"})
            await other._init.submit(target, {"do": "unpack"})
            with suppress(ConnectionError):  # If the other side hangs up, its answer says why.
                while data := await receive_some(source.ours):
                    await send_all(target.ours, memoryview(data))
                target.ours.shutdown(socket.SHUT_WR)
            answer, _ = await other._init.receive_answer(target.ours)
        raise_on_error(answer, "cannot copy the sandbox")

    async def listen(self) -> socket.socket:
        """Returns a socket on the sandbox's loopback, which later commands use as their proxy."""
        with self._init.open_request() as sockets:
            await self._init.submit(sockets, {"do": "listen"})
            await anyio.wait_readable(sockets.ours)
            _, passed, _, _ = socket.recv_fds(sockets.ours, 1, 1)
        if not passed:
            raise SandboxLostError("the sandbox cannot open its network")
        listener = socket.socket(fileno=passed[0])
        listener.set_inheritable(False)
        port = listener.getsockname()[1]
        self._proxy_environment = sandbox_environment(port, layout.CERTIFICATES, [layout.HOSTNAME])
        return listener

    async def close(self) -> None:
        self._init.close()
        sandbox_id = self._id
        self._id = None
        if sandbox_id is not None:
            with anyio.CancelScope(shield=True), suppress(SandboxLostError):
                answer, _ = await self._keeper.ask({"do": "end", "id": sandbox_id})
                self.limits_hit.update(answer.get("limits", ()))

    async def _ask(self, action: str, request: Message, data: bytes = b"") -> tuple[Message, bytes]:
        """Sends a request to init, and notes the limits that its answer says were hit."""
        answer, data = await self._init.ask({"do": action, **request}, data)
        self.limits_hit.update(answer["limits"])
        return answer, data

    async def _ask_or_raise(self, action: str, request: Message, data: bytes = b"") -> Message:
        answer, _ = await self._ask(action, request, data)
        return raise_on_error(answer, _NAME)

    async def _ask_about_file(
        self, action: str, path: str, request: Message, data: bytes = b""
    ) -> bytes:
        """Sends a request about one path, and raises its failure as an ordinary `OSError`."""
        if "\0" in path:
            raise ValueError("embedded null byte")
        answer, data = await self._ask(action, {"path": self._absolute(path), **request}, data)
        if "error" in answer:
            raise OSError(answer.get("errno", errno.EINVAL), answer["error"], path)
        return data

    async def _remount(self, change: Message) -> None:
        answer, _ = await self._keeper.ask({"do": "remount", "id": self._id, **change})
        raise_on_error(answer, _NAME)

    async def _read_start_report(self) -> Message:
        """Returns init's first message. A sandbox that fails to start sends its errors instead."""
        received = b"no answer"
        with anyio.move_on_after(START_TIMEOUT_SECONDS):
            received = await receive_some(self._init.control)
        if received.startswith(b"{"):
            return dict(json.loads(received))
        with anyio.move_on_after(1):
            while more := await receive_some(self._init.control):
                received += more
        cause = " ".join(received.decode(errors="replace").split())
        raise SandboxLostError(f"the sandbox did not start: {cause[-300:] or 'no cause given'}")

    def _absolute(self, path: str) -> str:
        return posixpath.join(self.folders.workspace, path)


def _result_of_failed_start(answer: Message, program: str) -> CommandResult:
    """Returns what a shell would for a command that cannot start, or raises `PermissionError`."""
    name = answer.get("file") or program
    if answer.get("errno") == errno.EACCES:
        raise PermissionError(errno.EACCES, answer["error"], name)
    status = 127 if answer.get("errno") == errno.ENOENT else 126
    return CommandResult(status, "", f"{name}: {answer['error']}\n")
