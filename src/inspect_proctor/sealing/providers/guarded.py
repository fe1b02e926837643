"""Runs the guards that come before every use of a trial's sandbox, on any back end."""

from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal, overload

from inspect_ai.util import SandboxEnvironment, SandboxUnavailableError

from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sandbox.namespace.channel import SandboxLostError
from inspect_proctor.sealing.active_trial import Trial
from inspect_proctor.sealing.caller import is_grader_calling
from inspect_proctor.sealing.guards.scorers import current_mid_run_grading
from inspect_proctor.sealing.guards.tool_approver import judge_running_call
from inspect_proctor.sealing.trial_state import Phase


class GuardedEnvironment(SandboxEnvironment):
    """Is the base class of the sandboxes that a sealed task's tools and scorers are given."""

    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self.trial = trial

    @classmethod
    async def sample_cleanup(cls, *_: object, **__: object) -> None:
        """Does nothing, since Inspect calls this on `Provider` and not on its environments."""

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        return await self._read(file, text, user)

    @abstractmethod
    async def _read(self, file: str, text: bool, user: str | None) -> str | bytes: ...

    @asynccontextmanager
    async def guarded_sandbox(self) -> AsyncIterator[Sandbox]:
        """Yields the trial's sandbox, or for a grader in mid-run, its copy of the sandbox."""
        trial = self.trial
        judge_running_call(trial)
        sandbox = None  # This stands if a guard fails.
        with trial.guarding("sandbox"):
            sandbox = await _ready_sandbox(trial)
        try:
            if sandbox is None:
                raise SandboxLostError
            yield sandbox
        except SandboxLostError as error:
            trial.stop(str(error), "infrastructure")
            trial.state.halt()
            raise SandboxUnavailableError("The machine is not responding.") from error
        finally:
            trial.network.write_log()

    def acting_as(self, user: str | None) -> str | None:
        """Returns the user that is named, or else the one that the sample gives its agent."""
        if user:
            return user
        if self.trial.state.is_agent_at_work() and not is_grader_calling():
            return self.trial.sample_rules.user
        return None

    def show_monitor(self, command: list[str], stdin: str | bytes | None) -> None:
        """Shows the monitor a command that a solver may have read from the model's text."""
        trial = self.trial
        if trial.phase is not Phase.AGENT or is_grader_calling():
            return
        with trial.guarding("monitor"):
            trial.review_new_turns()
            if trial.turns.running_call() is None:
                text = stdin if isinstance(stdin, str) else ""
                trial.act_on_monitor(trial.monitor.review_command(command, text))
        trial.enforce_monitor()


async def _ready_sandbox(trial: Trial) -> Sandbox:
    """Returns the caller's sandbox, started and connected to the gateway."""
    by_grader = is_grader_calling()
    mid_run_grading = current_mid_run_grading.get()
    if by_grader and mid_run_grading:
        sandbox = await mid_run_grading.use()
    else:
        sandbox = await trial.clean_room.use()
    await trial.network.connect(sandbox, for_grader=by_grader)
    if not by_grader:
        _note_use(trial)
    return sandbox


def _note_use(trial: Trial) -> None:
    """Notes who uses the sandbox, so that its output and its requests are attributed to them."""
    if trial.censor_guard is None:
        return
    trial.review_new_turns()
    call = trial.turns.running_call()
    if call:
        call.used_sandbox = True
        trial.turns.last_sandbox_call = call
    elif trial.state.has_entered(Phase.AGENT):
        trial.censor_guard.solver_ran_commands = True
