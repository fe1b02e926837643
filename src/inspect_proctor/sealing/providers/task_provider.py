"""Starts the task's own provider for a run, set up to keep the policy."""

import io
import os
import secrets
import tarfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import anyio
from inspect_ai.util import SandboxEnvironmentConfigType, SandboxEnvironmentSpec

from inspect_proctor.errors import MachineError, describe
from inspect_proctor.files import yaml
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox import scratch, workspace_copy
from inspect_proctor.sandbox.compose import harden
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.namespace.channel import SandboxLostError
from inspect_proctor.sealing.providers import resolve_compose
from inspect_proctor.sealing.providers.choose_backend import provider_of
from inspect_proctor.sealing.providers.task_sandbox import StartSettings, TaskSandbox
from inspect_proctor.sealing.providers.waivers import breaches_at_start, breaches_of, require_waived

_UNLIMITED = 2**20


class TaskProvider:
    """Prepares the task's own provider once for a run, and starts each trial's sandbox in it."""

    def __init__(
        self,
        task: str,
        rules: SandboxRules,
        hidden_paths: HiddenPaths,
        certificate: str | None,
        folder: Path,
        max_sandboxes: int | None,
    ) -> None:
        self._task = task
        self._rules = rules
        self._hidden_paths = hidden_paths
        self._certificate = certificate
        self._folder = folder
        self._max_sandboxes = max_sandboxes
        self._marker_name = f".{secrets.token_hex(6)}.lock"
        """Every trial leaves a file of this name behind, and none may find one."""
        self._scratch = scratch.Scratch()
        self._configs: dict[object, SandboxEnvironmentConfigType | None] = {}
        self._initialized: list[tuple[str, SandboxEnvironmentConfigType | None]] = []
        self._slots: dict[str, anyio.Semaphore] = {}
        self._workspace_archive: bytes | None = None
        self._has_started_one = False
        self._lock = anyio.Lock()

    async def prepare(
        self, spec: SandboxEnvironmentSpec, metadata: Mapping[str, object]
    ) -> SandboxEnvironmentConfigType | None:
        """Returns the config to start a sample with. Images are built or pulled the first time."""
        require_waived(breaches_of(spec.type, self._rules), self._rules)
        is_docker = spec.type == "docker"
        variables = resolve_compose.variables(spec.config, metadata) if is_docker else {}
        key = spec.model_dump_json(), tuple(variables.items())
        async with self._lock:
            if key not in self._configs:
                config = await self._hardened(spec, variables) if is_docker else spec.config
                try:
                    await provider_of(spec.type).task_init(self._task, config)
                except Exception as error:
                    cause = f"the {spec.type} sandbox cannot be prepared: {describe(error)[-500:]}"
                    # Where no sandbox has ever started, no other trial's would either.
                    if self._has_started_one:
                        raise SandboxLostError(cause) from error
                    raise MachineError(cause) from error
                self._initialized.append((spec.type, config))
                self._configs[key] = config
        return self._configs[key]

    async def start(
        self, spec: SandboxEnvironmentSpec, metadata: Mapping[str, object]
    ) -> TaskSandbox:
        """Starts one sample's sandbox, and refuses it if it cannot keep the policy."""
        provider = provider_of(spec.type)
        limit = self._max_sandboxes or provider.default_concurrency() or _UNLIMITED
        slot = self._slots.setdefault(spec.type, anyio.Semaphore(limit))
        config = await self.prepare(spec, metadata)
        settings = StartSettings(
            spec.type,
            self._task,
            config,
            metadata,
            self._marker_name,
            self._certificate,
            self._scratch,
        )
        await slot.acquire()
        sandbox = TaskSandbox(settings, slot.release)
        try:
            await sandbox.start()
            require_waived(breaches_at_start(sandbox, self._rules), self._rules)
            if self._rules.workspace:
                await sandbox.unpack(await self._packed_workspace(self._rules.workspace))
        except BaseException:
            await sandbox.close()
            raise
        self._has_started_one = True
        return sandbox

    async def close(self) -> None:
        """Runs the provider's own clean-up. It reaches every task's sandboxes, so call it last."""
        with anyio.CancelScope(shield=True):
            for kind, config in self._initialized:
                with suppress(Exception):
                    await provider_of(kind).task_cleanup(self._task, config, True)
            await anyio.to_thread.run_sync(self._scratch.close)

    async def _hardened(self, spec: SandboxEnvironmentSpec, variables: Mapping[str, str]) -> str:
        """Writes the task's Compose file with the policy's limits added, and returns its path."""
        folder = self._scratch.new_folder()
        resolved = await resolve_compose.resolved(spec.config, self._folder, variables, folder)
        found = list(harden.breaches(resolved, self._hidden_paths))
        for mount in self._rules.mounts:
            hidden = harden.exposed_by(mount, self._hidden_paths)
            if hidden:
                found.append(
                    ("harness hidden", f"sandbox.mounts has {mount}, which shows {hidden}")
                )
        require_waived(found, self._rules)
        hardened = harden.hardened(resolved, self._rules)
        file = folder / "compose.yaml"
        harden.add_labels(hardened, self._scratch.labels())
        with scratch.writing():
            file.write_text(yaml.dump_compose(hardened))
        return str(file)

    async def _packed_workspace(self, workspace: Path) -> bytes:
        """Returns `sandbox.workspace` as a tar archive, which it makes the first time."""

        def pack() -> bytes:
            copy, buffer = self._scratch.new_folder(), io.BytesIO()
            hidden = self._hidden_paths.hidden_in(workspace)
            workspace_copy.copy(workspace, copy, hidden, os.geteuid(), self._rules.git_history)
            with tarfile.open(fileobj=buffer, mode="w") as archive:
                for entry in copy.iterdir():
                    archive.add(entry, entry.name)
            return buffer.getvalue()

        async with self._lock:
            if self._workspace_archive is None:
                self._workspace_archive = await anyio.to_thread.run_sync(pack)
        return self._workspace_archive
