"""Starts the sandboxes of one run, each on the back end that fits it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from inspect_ai.log import EvalSpec
from inspect_ai.util import SandboxEnvironmentSpec

from inspect_proctor.policy import Policy
from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sandbox.namespace.factory import NamespaceFactory
from inspect_proctor.sealing import private_files
from inspect_proctor.sealing.providers import choose_backend
from inspect_proctor.sealing.providers.image import ImageBackend
from inspect_proctor.sealing.providers.task_provider import TaskProvider

# Inspect cleans up providers once, after all its tasks, in a class method that is told of no run.
_unclosed_providers: list[TaskProvider] = []


@dataclass(frozen=True)
class BackendChoice:
    """Pairs the sandbox that a task declared, if any, with the back end that runs it."""

    spec: SandboxEnvironmentSpec | None
    backend: choose_backend.Backend

    @property
    def provider(self) -> str | None:
        """Returns the name of the provider that the task declared."""
        return self.spec.type if self.spec else None


class SandboxFactory:
    """Holds a run's three back ends. A key from `choose_backend.key_of` names what to start."""

    def __init__(self, spec: EvalSpec, policy: Policy, certificate: str | None) -> None:
        """`certificate` is the gateway's, where code in a sandbox may use the network."""
        task_file = Path(spec.task_file) if spec.task_file else None
        hidden = private_files.hidden_paths_for(policy, task_file)
        self._rules = policy.sandbox
        self._folder = task_file.absolute().parent if task_file else Path.cwd()
        self._namespaces = NamespaceFactory(policy.sandbox, hidden, certificate=certificate)
        self._images = ImageBackend(
            policy.sandbox, policy.grading, hidden, certificate, self._folder
        )
        self._task_provider = TaskProvider(
            spec.task, policy.sandbox, hidden, certificate, self._folder, spec.config.max_sandboxes
        )
        _unclosed_providers.append(self._task_provider)
        self._choices: dict[str, BackendChoice] = {}

    def choose(self, key: str) -> BackendChoice:
        """Returns the sandbox that was declared, and the back end that runs it."""
        if key not in self._choices:
            spec = choose_backend.spec_of(key, self._folder)
            self._choices[key] = BackendChoice(spec, choose_backend.backend_for(spec, self._rules))
        return self._choices[key]

    async def prepare(self, key: str) -> None:
        """Sets up the task's own provider now, since some keep state in the task's context."""
        choice = self.choose(key)
        if choice.spec and choice.backend == "task" and choice.provider != "docker":
            await self._task_provider.prepare(choice.spec, {})

    async def start(self, key: str, metadata: Mapping[str, object]) -> Sandbox:
        """Starts a fresh sandbox for a sample. A Compose file may use the sample's `metadata`."""
        choice = self.choose(key)
        if choice.spec and choice.backend == "task":
            return await self._task_provider.start(choice.spec, metadata)
        if choice.backend == "image":
            return await self._images.start(choice.spec, metadata)
        return await self._namespaces.start()

    async def close(self) -> None:
        """Closes Proctor's own back ends. The task's provider waits for `close_task_providers`."""
        await self._namespaces.close()
        await self._images.close()


async def close_task_providers() -> None:
    """Cleans up the tasks' own providers, which ends the sandboxes of every task at once."""
    while _unclosed_providers:
        await _unclosed_providers.pop().close()
