"""A sandbox that the task's own provider made."""

import base64
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import anyio
from inspect_ai.util import (
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    override_sandbox_output_limit,
)

from inspect_proctor.errors import InputError, describe
from inspect_proctor.sandbox.container.proxy_relay import Relay
from inspect_proctor.sandbox.container.sandbox import MAX_OUTPUT_BYTES, Container
from inspect_proctor.sandbox.interface import CommandResult, FileEntry, Placement
from inspect_proctor.sandbox.namespace.channel import SandboxLostError
from inspect_proctor.sandbox.proxy_variables import sandbox_environment
from inspect_proctor.sandbox.scratch import Scratch
from inspect_proctor.sealing.providers.choose_backend import provider_of

_CERTIFICATE = "/var/tmp/.ca-certificates.crt"


@dataclass(frozen=True)
class Recipe:
    """All that it takes to have a provider start one more sandbox for a sample."""

    kind: str
    task: str
    config: SandboxEnvironmentConfigType | None
    metadata: Mapping[str, Any]
    mark: str
    certificate: str | None
    scratch: Scratch


class TaskSandbox(Container):
    """Runs Proctor's own commands in the services that a provider started for one sample."""

    def __init__(self, recipe: Recipe, closed: Callable[[], None] | None = None) -> None:
        super().__init__()
        self.recipe = recipe
        self.has_own_limits = recipe.kind == "docker"
        self.services: dict[str, SandboxEnvironment] = {}
        """The agent's own service comes first."""
        self.variables: dict[str, str] = {}
        """Every command in the agent's service gets these."""
        self._closed = closed
        self._relay: Relay | None = None
        self._spared: list[str] = []

    @property
    def environment(self) -> SandboxEnvironment:
        return next(iter(self.services.values()))

    async def start(self) -> None:
        recipe = self.recipe
        try:
            self.services = await provider_of(recipe.kind).sample_init(
                recipe.task, recipe.config, dict(recipe.metadata)
            )
        except Exception as error:
            raise SandboxLostError(
                f"the sandbox did not start: {describe(error)[-300:]}"
            ) from error
        await self.begin(recipe.mark)

    async def execute(
        self, command: Sequence[str], given: bytes, cwd: str | None, *, as_root: bool
    ) -> CommandResult:
        try:
            with override_sandbox_output_limit(MAX_OUTPUT_BYTES, "exec"):
                done = await self.environment.exec(
                    list(command), given or None, cwd, user="root" if as_root else None
                )
        except Exception as error:
            raise SandboxLostError(
                f"the sandbox did not answer: {describe(error)[-300:]}"
            ) from error
        return CommandResult(done.returncode, done.stdout, done.stderr)

    async def unpack(self, archive: bytes) -> None:
        """Unpacks a tar archive into the working folder, as the agent's user."""
        self.is_stale = True
        script = ["/bin/sh", "-c", "base64 -d | tar -xof -"]
        result = await self.execute(script, base64.encodebytes(archive), None, as_root=False)
        if result.status:
            raise InputError(
                f"Cannot copy sandbox.workspace into the sandbox: {result.errors[-200:]}"
            )

    async def sibling(self) -> Self:
        other = type(self)(self.recipe)
        try:
            await other.start()
        except BaseException:
            await other.close()
            raise
        return other

    async def listen(self) -> socket.socket:
        if self.recipe.kind != "docker" or not self.facts["program"]:
            raise InputError(
                "network.shell and grading.network need a Docker sandbox whose image has perl or "
                "python3, to carry requests to the gateway. Add one, or offer web_fetch() instead."
            )
        name = (await self.environment.connection()).container
        self._relay = Relay(self.recipe.scratch.new_folder())
        port, session = await self._relay.start(str(name), self.facts["program"][0])
        self._spared.append(session)
        data = (self.recipe.certificate or "").encode()
        await self.put([Placement(_CERTIFICATE, FileEntry("file", 0o644, len(data), None), data)])
        self.variables = sandbox_environment(port, _CERTIFICATE, list(self.services))
        return self._relay.listener

    async def end_processes(self, spare: Sequence[str]) -> int:
        return await super().end_processes([*spare, *self._spared])

    async def close(self) -> None:
        # Each is forgotten first, so that a second call does nothing.
        recipe = self.recipe
        services, self.services = self.services, {}
        relay, self._relay = self._relay, None
        closed, self._closed = self._closed, None
        try:
            with anyio.CancelScope(shield=True):
                if relay:
                    await relay.close()
                if services:
                    provider = provider_of(recipe.kind)
                    await provider.sample_cleanup(recipe.task, recipe.config, services, False)
        finally:
            if closed:
                closed()
