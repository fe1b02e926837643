"""Makes a sandbox of the task's own provider, such as Docker, usable by the clean room.

`Container` knows the scripts that list, restore and end things. This file runs them through the
provider, and starts and ends the provider's services.
"""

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

_CERTIFICATE_PATH = "/var/tmp/.ca-certificates.crt"


@dataclass(frozen=True)
class StartSettings:
    """Holds all that a provider needs to start one more sandbox for a sample."""

    provider_name: str
    task: str
    config: SandboxEnvironmentConfigType | None
    metadata: Mapping[str, Any]
    marker_name: str
    certificate: str | None
    scratch: Scratch


class TaskSandbox(Container):
    """Runs Proctor's own commands in the services that a provider started for one sample."""

    def __init__(self, settings: StartSettings, on_close: Callable[[], None] | None = None) -> None:
        super().__init__()
        self.settings = settings
        self.has_own_limits = settings.provider_name == "docker"
        self.services: dict[str, SandboxEnvironment] = {}
        """The agent's own service comes first."""
        self.variables: dict[str, str] = {}
        """Every command in the agent's service gets these."""
        self._on_close = on_close
        self._relay: Relay | None = None
        self._relay_sessions: list[str] = []

    @property
    def environment(self) -> SandboxEnvironment:
        """Returns the agent's own service."""
        return next(iter(self.services.values()))

    async def start(self) -> None:
        settings = self.settings
        try:
            self.services = await provider_of(settings.provider_name).sample_init(
                settings.task, settings.config, dict(settings.metadata)
            )
        except Exception as error:
            raise SandboxLostError(
                f"the sandbox did not start: {describe(error)[-300:]}"
            ) from error
        await self.begin(settings.marker_name)

    async def execute(
        self, command: Sequence[str], given: bytes, cwd: str | None, *, as_root: bool
    ) -> CommandResult:
        try:
            with override_sandbox_output_limit(MAX_OUTPUT_BYTES, "exec"):
                result = await self.environment.exec(
                    list(command), given or None, cwd, user="root" if as_root else None
                )
        except Exception as error:
            raise SandboxLostError(
                f"the sandbox did not answer: {describe(error)[-300:]}"
            ) from error
        return CommandResult(result.returncode, result.stdout, result.stderr)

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
        """Starts a second, fresh sandbox for the same sample."""
        other = type(self)(self.settings)
        try:
            await other.start()
        except BaseException:
            await other.close()
            raise
        return other

    async def listen(self) -> socket.socket:
        """Starts a relay in the container, and returns the socket that its requests come to."""
        if self.settings.provider_name != "docker" or not self.facts["program"]:
            raise InputError(
                "network.shell and grading.network need a Docker sandbox whose image has perl or "
                "python3, to carry requests to the gateway. Add one, or offer web_fetch() instead."
            )
        name = (await self.environment.connection()).container
        self._relay = Relay(self.settings.scratch.new_folder())
        port, session = await self._relay.start(str(name), self.facts["program"][0])
        self._relay_sessions.append(session)
        data = (self.settings.certificate or "").encode()
        await self.put(
            [Placement(_CERTIFICATE_PATH, FileEntry("file", 0o644, len(data), None), data)]
        )
        self.variables = sandbox_environment(port, _CERTIFICATE_PATH, list(self.services))
        return self._relay.listener

    async def end_processes(self, spare: Sequence[str]) -> int:
        return await super().end_processes([*spare, *self._relay_sessions])

    async def close(self) -> None:
        # Each is forgotten first, so that a second call does nothing.
        settings = self.settings
        services, self.services = self.services, {}
        relay, self._relay = self._relay, None
        on_close, self._on_close = self._on_close, None
        try:
            with anyio.CancelScope(shield=True):
                if relay:
                    await relay.close()
                if services:
                    provider = provider_of(settings.provider_name)
                    await provider.sample_cleanup(settings.task, settings.config, services, False)
        finally:
            if on_close:
                on_close()
