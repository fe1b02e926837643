"""Presents a namespace sandbox to the task's tools and scorers."""

import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from inspect_ai.tool import ToolError
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUserUnsupportedError,
)

from inspect_proctor.sandbox.namespace.sandbox import NamespaceSandbox, SandboxSpec
from inspect_proctor.sandbox.workspace_copy import LayeredSeed
from inspect_proctor.sealing.caller import is_grader_calling
from inspect_proctor.sealing.providers.guarded import GuardedEnvironment


class FileError(OSError, ToolError):
    """Reports a failure such as a full disk, which the agent is told of and which ends no trial."""

    def __init__(self, error: OSError) -> None:
        OSError.__init__(self, error.errno, error.strerror, error.filename)
        self.message = f"{error.filename}: {error.strerror}."


class NamespaceEnvironment(GuardedEnvironment):
    """Implements Inspect's sandbox interface on a trial's namespace sandbox."""

    def default_polling_interval(self) -> float:
        return 0.2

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
        stdin = input.encode() if isinstance(input, str) else input
        max_output_bytes = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        self.show_monitor(cmd, input)
        async with self._sandbox(user) as sandbox, self.trial.run.command_slot(concurrency):
            result = await sandbox.run(
                cmd, given=stdin or b"", cwd=cwd, env=env, timeout=timeout, keep=max_output_bytes
            )
        if result.timed_out:
            message = f"Command timed out after {timeout} seconds"
            raise SandboxTimeoutError(message, result.output + result.errors, reason="command")
        return ExecResult(result.status == 0, result.status, result.output, result.errors)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        data = contents.encode() if isinstance(contents, str) else contents
        async with self._sandbox(user) as sandbox:
            await sandbox.write(file, data, replace=is_grader_calling())

    async def _read(self, file: str, text: bool, user: str | None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        async with self._sandbox(user) as sandbox:
            data = await sandbox.read(file, limit + 1)
        if len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data

    @asynccontextmanager
    async def _sandbox(self, user: str | None) -> AsyncIterator[NamespaceSandbox]:
        """Yields the sandbox once the guards allow it, and raises file errors as Inspect does."""
        # Inspect asks for root in every sample, which is no reason to start or use a sandbox.
        started = self.trial.clean_room.sandbox
        if isinstance(started, NamespaceSandbox):
            _check_user(user, started.spec)
        elif not self.trial.run.policy.sandbox.image:
            _check_user(user, SandboxSpec(LayeredSeed([], "/")))
        try:
            async with self.guarded_sandbox() as sandbox:
                assert isinstance(sandbox, NamespaceSandbox)
                _check_user(user, sandbox.spec)
                yield sandbox
        except (PermissionError, FileNotFoundError, IsADirectoryError):
            raise
        except OSError as error:
            if error.errno == errno.EROFS:
                raise PermissionError(error.errno, error.strerror, error.filename) from None
            raise FileError(error) from None


def _check_user(user: str | None, setting: SandboxSpec) -> None:
    if user is not None and not setting.is_user(user):
        raise SandboxUserUnsupportedError(
            f'The sandbox has one user, "{setting.user}", and cannot act as "{user}". '
            'For more users, run the task under Docker, with sandbox.backend = "task".'
        )
