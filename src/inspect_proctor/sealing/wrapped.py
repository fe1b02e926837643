"""One service of the task's own provider, as the task's tools and scorers see it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from inspect_ai.util import ExecResult, SandboxConnection, SandboxEnvironment

from inspect_proctor.sandbox.interface import Placement
from inspect_proctor.sealing.access import Guarded
from inspect_proctor.sealing.provided import Provided
from inspect_proctor.sealing.trial import Trial, grading


class WrappedSandbox(Guarded):
    def __init__(self, trial: Trial, service: str, own: SandboxEnvironment) -> None:
        super().__init__(trial)
        self._service = service
        self._own = own
        self._is_unused = True

    def default_polling_interval(self) -> float:
        return self._own.default_polling_interval()

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        return await self._own.connection(**_as(user))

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
        self.monitor(cmd, input)
        # Before any step of the task, Inspect asks whether it may be root. That changes nothing.
        is_probe = self._is_unused and self.trial.key is None and user == "root" and not input
        async with self._using(is_probe=is_probe) as (sandbox, own):
            env = {**(sandbox.variables if own is sandbox.environment else {}), **(env or {})}
            more: dict[str, Any] = {} if timeout_retry else {"timeout_retry": False}
            more |= {} if concurrency else {"concurrency": False}
            return await own.exec(cmd, input, cwd, env, self._user(user), timeout, **more)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        async with self._using() as (sandbox, own):
            # So that no link or pipe of the agent's diverts a grader's file.
            if grading.get() and own is sandbox.environment and (path := sandbox.odd_file(file)):
                await sandbox.put([Placement(path, None)])
            await own.write_file(file, contents, **_as(self._user(user)))

    async def _read(self, file: str, text: bool, user: str | None) -> str | bytes:
        async with self._using() as (_, own):
            if text:
                return await own.read_file(file, True, **_as(self._user(user)))
            return await own.read_file(file, False, **_as(self._user(user)))

    def _user(self, user: str | None) -> str | None:
        sandbox = self.trial.room.sandbox
        is_agents = isinstance(sandbox, Provided) and self._own is sandbox.environment
        return self.acting_as(user) if is_agents else user

    @asynccontextmanager
    async def _using(
        self, *, is_probe: bool = False
    ) -> AsyncIterator[tuple[Provided, SandboxEnvironment]]:
        self._is_unused = False
        async with self.entering() as sandbox:
            assert isinstance(sandbox, Provided)
            try:
                yield sandbox, sandbox.services.get(self._service, self._own)
            finally:
                if not (is_probe and sandbox.began_idle and len(sandbox.services) == 1):
                    sandbox.is_stale = True


def _as(user: str | None) -> dict[str, str]:
    """Older providers do not take the argument."""
    return {} if user is None else {"user": user}
