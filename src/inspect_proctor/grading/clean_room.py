"""Notes what a sandbox holds before the agent works, and restores that for grading.

This is the clean room. `sealing/lifecycle.py` calls `hand_over` after the task's set-up, and
`clean` before the scorers run. `baseline.py` compares and restores the files.
"""

from collections.abc import Awaitable, Callable

import anyio

from inspect_proctor.grading.baseline import Baseline, Restored
from inspect_proctor.grading.protected import protection
from inspect_proctor.policy.schema import GradingRules, SandboxRules
from inspect_proctor.sandbox import git_history
from inspect_proctor.sandbox.interface import Sandbox


class CleanRoom:
    """Owns one trial's sandbox, and the copies that are made of it for grading."""

    def __init__(
        self,
        rules: SandboxRules,
        grading: GradingRules,
        start: Callable[[], Awaitable[Sandbox]],
        is_agent_at_work: Callable[[], bool] = lambda: False,
    ) -> None:
        """`is_agent_at_work` tells whether a sandbox that starts late is the agent's at once."""
        self.sandbox: Sandbox | None = None
        """The sandbox is started on first use, since many tasks never run a command."""
        self.ended_processes = 0
        self.is_clean = False
        """This is true once `clean` has succeeded."""
        self._rules = rules
        self._grading = grading
        self._start_sandbox = start
        self._is_agent_at_work = is_agent_at_work
        self._used_since_baseline = False
        self._baseline: Baseline | None = None
        self._setup_processes: list[str] | None = None
        """These processes ran before the agent did. It is None before that, and after `clean`."""
        self._copies: list[Sandbox] = []
        self._lock = anyio.Lock(fast_acquire=True)

    async def use(self) -> Sandbox:
        """Returns the sandbox, which it starts the first time."""
        async with self._lock:
            if self.sandbox is None:
                self.sandbox = await self._start_sandbox()
                self._used_since_baseline = not self.sandbox.seed.is_pruned
                if self._is_agent_at_work():
                    await self._hand_over(self.sandbox)
            self._used_since_baseline = True
            return self.sandbox

    async def hand_over(self) -> None:
        """Notes the processes and files that the set-up left. What comes later is the agent's."""
        async with self._lock:
            if self.sandbox is not None:
                await self._hand_over(self.sandbox)

    async def retake_baseline(self) -> None:
        """Counts the files so far as the task's, just before the model is first called.

        Processes are not counted again: an agent that is a program starts before it calls a model.
        """
        async with self._lock:
            if self.sandbox is not None and self._used_since_baseline:
                if self._rules.read_only:
                    await self.sandbox.set_read_only(False)
                await self._take_baseline(self.sandbox)

    async def clean(self) -> list[Restored]:
        """Ends the agent's processes, and returns the paths that it puts back. It acts once."""
        async with self._lock:
            sandbox = self.sandbox
            if sandbox is None:
                self.is_clean = True
                return []
            if self._setup_processes is None:
                return []
            setup_processes, self._setup_processes = self._setup_processes, None
            keeps_processes = self._grading.keep_processes or "processes ended" in self._rules.waive
            if not keeps_processes:
                self.ended_processes = await sandbox.end_processes(spare=setup_processes)
            if self._rules.read_only:
                await sandbox.set_read_only(False)
            await sandbox.make_room()
            baseline, self._baseline = self._baseline, None
            restored = await baseline.restore(sandbox) if baseline else []
            self.is_clean = True
            return restored

    async def clean_copy(self) -> tuple[Sandbox, list[Restored]]:
        """Returns a throwaway copy for grading in mid-run, and the paths put back in the copy."""
        sandbox = await self.use()
        copy = await sandbox.copy(beside=self._grading.keep_processes)
        self._copies.append(copy)
        restored = await self._baseline.restore(copy) if self._baseline else []
        return copy, restored

    async def close(self) -> None:
        """Ends the copies and the sandbox."""
        for sandbox in (*self._copies, self.sandbox):
            if sandbox is not None:
                await sandbox.close()

    async def _hand_over(self, sandbox: Sandbox) -> None:
        self._setup_processes = await sandbox.processes()
        await self._take_baseline(sandbox)

    async def _take_baseline(self, sandbox: Sandbox) -> None:
        """Prunes git history, locks a read-only workspace, and notes the protected paths."""
        rules, grading = self._rules, self._grading
        if self._used_since_baseline and "git history pruned" not in rules.waive:
            await git_history.prune_changes(sandbox, rules.git_history)
        if rules.read_only:
            await sandbox.set_read_only(True)
        self._used_since_baseline = False
        if "paths restored" not in rules.waive:
            protected = protection(grading.protect, grading.editable, sandbox.folders)
            self._baseline = await Baseline.take(sandbox, protected)
