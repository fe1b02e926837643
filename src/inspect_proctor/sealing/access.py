"""What comes before every use of a trial's sandbox, on any back end."""

from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal, overload

from inspect_ai.util import SandboxEnvironment, SandboxUnavailableError

from inspect_proctor.sandbox.channel import SandboxLostError
from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sealing.scoring import current_rehearsal
from inspect_proctor.sealing.tool_rules import judge_running_call
from inspect_proctor.sealing.trial import Trial, grading


class Guarded(SandboxEnvironment):
    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self.trial = trial

    @classmethod
    async def sample_cleanup(cls, *_: object, **__: object) -> None:
        """Inspect asks the provider, and not its environments."""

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
    async def entering(self) -> AsyncIterator[Sandbox]:
        """The trial's sandbox, or for a grader in mid-run, the copy of it."""
        trial, sandbox = self.trial, None
        judge_running_call(trial)
        rehearsal = current_rehearsal.get() if grading.get() else None
        with trial.guarding("sandbox"):
            ready = await (rehearsal.use() if rehearsal else trial.room.use())
            await trial.web.connect(ready, for_grader=grading.get())
            _note_use(trial)
            sandbox = ready
        try:
            if sandbox is None:
                raise SandboxLostError
            yield sandbox
        except SandboxLostError as error:
            trial.stop(str(error), "infrastructure")
            trial.halted.set()
            raise SandboxUnavailableError("The machine is not responding.") from error
        finally:
            trial.web.write_log()

    def acting_as(self, user: str | None) -> str | None:
        """The user that is named, or else the sample's own for its agent."""
        is_agent = self.trial.agent_began and self.trial.solving and not grading.get()
        return user or (self.trial.terms.user if is_agent else None)

    def monitor(self, command: list[str], given: str | bytes | None) -> None:
        """Some solvers read commands from the model's text, and run them with no tool."""
        trial, text = self.trial, given if isinstance(given, str) else ""
        if trial.model_called and trial.solving and not grading.get():
            with trial.guarding("monitor"):
                if trial.steps.running_call() is None:
                    trial.flag(trial.monitor.hear_command(command, text))
            trial.check_monitor()


def _note_use(trial: Trial) -> None:
    if grading.get() or trial.observations is None:
        return
    if call := trial.steps.running_call():
        call.used_sandbox, trial.web.last_call = True, call
    elif trial.model_called:
        trial.observations.solver_ran_commands = True
