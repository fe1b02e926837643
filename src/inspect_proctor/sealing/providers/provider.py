"""Defines the sandbox provider of every sealed task, through which Inspect begins each trial."""

from inspect_ai.util import SandboxEnvironment, SandboxEnvironmentConfigType, sandboxenv

from inspect_proctor.errors import InputError
from inspect_proctor.sealing import lifecycle
from inspect_proctor.sealing.active_run import PROVIDER, current_run
from inspect_proctor.sealing.providers import factory
from inspect_proctor.sealing.providers.guarded import GuardedEnvironment
from inspect_proctor.sealing.providers.namespace import NamespaceEnvironment
from inspect_proctor.sealing.providers.task_environment import TaskEnvironment
from inspect_proctor.sealing.providers.task_sandbox import TaskSandbox

# `seal.py` takes the name from here, because importing this file registers the provider.
__all__ = ["PROVIDER", "Provider"]

_NOT_SEALED = (
    "This sample has Proctor's sandbox but not its guards, as when a retry rebuilds a task without "
    "seal(). Resume with `proctor run`, or call seal() inside the @task function."
)


@sandboxenv(name=PROVIDER)
class Provider(NamespaceEnvironment):
    """Opens and closes trials for Inspect, which calls only its class methods."""

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        run = current_run.get()
        if run is None:
            raise InputError(_NOT_SEALED)
        # `seal` writes the config as FINGERPRINT, or FINGERPRINT:KEY for a sample's own sandbox.
        sandbox_key = str(config).partition(":")[2] or run.sandbox_key
        trial = await lifecycle.open_trial(run, sandbox_key, metadata)
        sandbox = trial.clean_room.sandbox
        if isinstance(sandbox, TaskSandbox):
            return {
                name: TaskEnvironment(trial, name, service)
                for name, service in sandbox.services.items()
            }
        return {"default": NamespaceEnvironment(trial)}

    @classmethod
    async def sample_cleanup(  # type: ignore[override]
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        first = next(iter(environments.values()))
        assert isinstance(first, GuardedEnvironment)
        await lifecycle.close_sandbox(first.trial)

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        await factory.close_task_providers()
