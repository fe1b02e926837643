"""The sandbox provider of every sealed task. It begins each trial, on the back end that fits it."""

from inspect_ai.util import SandboxEnvironment, SandboxEnvironmentConfigType, sandboxenv

from inspect_proctor.errors import InputError
from inspect_proctor.sealing import lifecycle
from inspect_proctor.sealing.active_run import PROVIDER, current_run
from inspect_proctor.sealing.providers import factory
from inspect_proctor.sealing.providers.guarded import GuardedEnvironment
from inspect_proctor.sealing.providers.namespace import SealedSandbox
from inspect_proctor.sealing.providers.task_environment import WrappedSandbox
from inspect_proctor.sealing.providers.task_sandbox import TaskSandbox

__all__ = ["PROVIDER", "Provider"]

UNGUARDED = (
    "This sample has Proctor's sandbox but not its guards, as when a retry rebuilds a task without "
    "seal(). Resume with `proctor run`, or call seal() inside the @task function."
)


@sandboxenv(name=PROVIDER)
class Provider(SealedSandbox):
    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        run = current_run.get()
        if run is None:
            raise InputError(UNGUARDED)
        # `seal` writes the config as FINGERPRINT, or FINGERPRINT:KEY for a sample's own sandbox.
        sandbox_key = str(config).partition(":")[2] or run.own_sandbox
        trial = await lifecycle.open_trial(run, sandbox_key, metadata)
        sandbox = trial.room.sandbox
        if isinstance(sandbox, TaskSandbox):
            return {
                name: WrappedSandbox(trial, name, own) for name, own in sandbox.services.items()
            }
        return {"default": SealedSandbox(trial)}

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
