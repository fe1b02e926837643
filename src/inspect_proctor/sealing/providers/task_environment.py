"""Presents one service of the task's own provider to the task's tools and scorers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from inspect_ai.util import ExecResult, SandboxConnection, SandboxEnvironment

from inspect_proctor.sandbox.interface import Placement
from inspect_proctor.sealing.active_trial import Trial
from inspect_proctor.sealing.caller import is_grader_calling
from inspect_proctor.sealing.providers.guarded import GuardedEnvironment
from inspect_proctor.sealing.providers.task_sandbox import TaskSandbox


class TaskEnvironment(GuardedEnvironment):
    """Passes each operation to the provider's own environment, once the guards have allowed it."""

    def __init__(self, trial: Trial, service: str, inner: SandboxEnvironment) -> None:
        super().__init__(trial)
        self._service = service
        self._inner = inner
        self._is_unused = True

    def default_polling_interval(self) -> float:
        return self._inner.default_polling_interval()

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        return await self._inner.connection(**_user_argument(user))

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        self.show_monitor(cmd, input)
        # Before any step of the task, Inspect asks whether it may be root. That changes nothing.
        is_first_command = self._is_unused and self.trial.state.key is None
        is_probe = is_first_command and user == "root" and not input
        async with self._using(is_probe=is_probe) as (sandbox, inner):
            env = dict(env or {})
            if inner is sandbox.environment:
                env = sandbox.variables | env
            # Not every provider takes these two, so they are passed only where they are changed.
            options: dict[str, Any] = {}
            if not timeout_retry:
                options["timeout_retry"] = False
            if not concurrency:
                options["concurrency"] = False
            return await inner.exec(cmd, input, cwd, env, self._user(user), timeout, **options)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        async with self._using() as (sandbox, inner):
            # A link or a pipe that the agent left at the path must not divert a grader's file.
            if is_grader_calling() and inner is sandbox.environment:
                in_the_way = sandbox.odd_file(file)
                if in_the_way:
                    await sandbox.put([Placement(in_the_way, None)])
            await inner.write_file(file, contents, **_user_argument(self._user(user)))

    async def _read(self, file: str, text: bool, user: str | None) -> str | bytes:
        async with self._using() as (_, inner):
            if text:
                return await inner.read_file(file, True, **_user_argument(self._user(user)))
            return await inner.read_file(file, False, **_user_argument(self._user(user)))

    def _user(self, user: str | None) -> str | None:
        """Returns the user to act as. The sample's own user applies only in the agent's service."""
        sandbox = self.trial.clean_room.sandbox
        is_agents = isinstance(sandbox, TaskSandbox) and self._inner is sandbox.environment
        return self.acting_as(user) if is_agents else user

    @asynccontextmanager
    async def _using(
        self, *, is_probe: bool = False
    ) -> AsyncIterator[tuple[TaskSandbox, SandboxEnvironment]]:
        """Yields the sandbox and this service of it, once the guards allow it.

        Afterwards the sandbox's last snapshot is stale, unless the use was Inspect's probe.
        """
        self._is_unused = False
        async with self.guarded_sandbox() as sandbox:
            assert isinstance(sandbox, TaskSandbox)
            try:
                yield sandbox, sandbox.services.get(self._service, self._inner)
            finally:
                if not (is_probe and sandbox.began_idle and len(sandbox.services) == 1):
                    sandbox.is_stale = True


def _user_argument(user: str | None) -> dict[str, str]:
    """Returns `user` as a keyword argument, or no argument where nobody is named.

    The Modal and Daytona providers do not take one to read or write a file.
    """
    return {} if user is None else {"user": user}
