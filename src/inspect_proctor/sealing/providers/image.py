"""Runs a single-service task on its image's file system, in a namespace sandbox."""

import os
from collections.abc import Mapping
from pathlib import Path

import anyio
from inspect_ai.util import ComposeConfig, SandboxEnvironmentSpec, is_dockerfile

from inspect_proctor.errors import InputError
from inspect_proctor.grading.protected import protection
from inspect_proctor.policy.schema import GradingRules, SandboxRules
from inspect_proctor.sandbox.compose import read_service
from inspect_proctor.sandbox.compose.service import Build, Service, refusal
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sandbox.images.factory import ImageFactory
from inspect_proctor.sandbox.namespace.sandbox import NamespaceSandbox
from inspect_proctor.sealing.providers.choose_backend import is_docker_config


class ImageBackend:
    """Starts one run's sandboxes from images. Relative paths start from `folder`, the task's."""

    def __init__(
        self,
        rules: SandboxRules,
        grading: GradingRules,
        hidden: HiddenPaths,
        certificate: str | None,
        folder: Path,
    ) -> None:
        self._rules = rules
        self._grading = grading
        self._folder = folder
        self._factory = ImageFactory(rules, hidden, certificate)
        self._listing_lock = anyio.Lock(fast_acquire=True)

    async def start(
        self, spec: SandboxEnvironmentSpec | None, metadata: Mapping[str, object]
    ) -> NamespaceSandbox:
        """Starts a sandbox, or raises `InputError` where the image needs what this cannot give."""
        service = service_of(spec, metadata, self._folder, given=self._rules.image is not None)
        sandbox_spec = await self._factory.prepare(service)
        # The image is listed once, in a thread. Left to the clean room, that holds up every trial.
        watch = protection(
            self._grading.protect, self._grading.editable, sandbox_spec.folders
        ).watch
        async with self._listing_lock:
            await anyio.to_thread.run_sync(sandbox_spec.seed.entries, watch)
        return await self._factory.start(sandbox_spec)

    async def close(self) -> None:
        await self._factory.close()


def service_of(
    spec: SandboxEnvironmentSpec | None,
    metadata: Mapping[str, object],
    folder: Path,
    *,
    given: bool = False,
) -> Service:
    """Returns the service that a task declares. `given` says that the policy names the image."""
    spec = spec or SandboxEnvironmentSpec("local")
    config = spec.config
    if isinstance(config, ComposeConfig):
        document = config.model_dump(mode="json", by_alias=True, exclude_none=True)
        return read_service.from_document(document, "The task's ComposeConfig", folder, os.environ)
    if isinstance(config, str) and (spec.type == "docker" or is_docker_config(config)):
        file = (folder / config).absolute()
        if not file.is_file():
            raise InputError(f"The task's sandbox names {config}, and there is no such file.")
        if is_dockerfile(file.name):
            return Service(str(file), build=Build(file.parent, file))
        return read_service.from_file(file, metadata)
    if given:
        return Service("sandbox.image")
    raise refusal(
        "The task", f'the "{spec.type}" sandbox', "Give its image as sandbox.image, or set"
    )
