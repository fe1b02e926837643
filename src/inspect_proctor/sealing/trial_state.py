"""Tracks a trial's phase, and whether its agent may go on. Every guard stops a trial here.

To stop a trial records why, and ends its agent at the next step. To halt it also cancels the agent
at once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import NoReturn, Protocol

import anyio
from inspect_ai.util import LimitExceededError

from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.findings import Outcome
from inspect_proctor.results.stored.causes import LimitKind
from inspect_proctor.results.stored.records import TrialKey, TryEvidence
from inspect_proctor.sandbox.namespace.channel import SandboxLostError

LIMIT_REACHED = "Usage limit reached."
"""This is all that an agent learns of why it was stopped."""


class Phase(Enum):
    """The phases of a trial, in order. A trial that ends early goes straight to `GRADING`."""

    SETUP = auto()
    """The sandbox starts, and the task's own set-up runs."""
    AGENT_STARTING = auto()
    """The solver runs, and has not yet called a model. The files that it writes are the task's."""
    AGENT = auto()
    """The solver has called a model, so what happens from here on is the agent's doing."""
    GRADING = auto()
    """The solver has ended. The scorers run, and then the task's own clean-up."""


class TrialEndedError(RuntimeError):
    """Keeps a trial that a guard ended from being graded."""


class RunStatus(Protocol):
    """Tells a trial whether its run has failed, and lets it fail the run. `ActiveRun` is one."""

    failure: ProctorError | None

    def fail(self, error: ProctorError) -> None: ...


def raise_limit(message: str = LIMIT_REACHED) -> NoReturn:
    """Raises the one exception that Inspect lets out of a hook."""
    raise LimitExceededError("custom", value=1, limit=1, message=message)


class TrialState:
    """Holds a trial's phase, and the reason why its agent was stopped.

    A stop is not a phase, since it can come in any, and a stopped trial may still be graded.
    """

    def __init__(self, evidence: TryEvidence, run: RunStatus) -> None:
        self.evidence = evidence
        self.key: TrialKey | None = None
        """This is the sample and epoch. Inspect tells them only once the sandbox has started."""
        self._run = run
        self._phases = [Phase.SETUP]
        self._halt = anyio.Event()

    @property
    def name(self) -> str:
        """Returns what to call the trial in a message."""
        if self.key is None:
            return "a sample's set-up"
        sample, epoch = self.key
        return f"sample {sample}, epoch {epoch}"

    @property
    def phase(self) -> Phase:
        return self._phases[-1]

    def enter(self, phase: Phase) -> None:
        self._phases.append(phase)

    def has_entered(self, phase: Phase) -> bool:
        """Returns whether the trial is in this phase, or has been."""
        return phase in self._phases

    def is_agent_at_work(self) -> bool:
        return self.phase in (Phase.AGENT_STARTING, Phase.AGENT)

    def is_stopped(self) -> bool:
        """Returns whether a guard has stopped this trial, or the whole run has failed."""
        return self.evidence.cause is not None or self._run.failure is not None

    def is_halted(self) -> bool:
        return self._halt.is_set()

    def stop(
        self, cause: str, outcome: Outcome | None = None, *, limit: LimitKind | None = None
    ) -> None:
        """Ends the agent's work at its next step. Without an outcome, the trial is still graded.

        Nothing is raised, because sub-agents and solvers can swallow an exception. The first cause
        is kept, unless a later one is the first to have an outcome. `limit` is the kind of limit
        that was reached, if that is the cause.
        """
        if self.evidence.cause is None or (outcome and not self.evidence.outcome):
            self.evidence.outcome, self.evidence.cause = outcome, cause
            self.evidence.cause_kinds = [limit] if limit else []

    def halt(self) -> None:
        """Cancels the agents of a stopped trial now, without waiting for their next step."""
        self._halt.set()

    async def wait_for_halt(self) -> None:
        await self._halt.wait()

    def fail_run(self, error: ProctorError) -> None:
        """Ends the whole run, for an error that every other trial would meet too."""
        self._run.fail(error)
        self.stop(str(error), "interrupted")

    def enforce_stop(self) -> None:
        """Halts the trial and raises, if its agent may not go on."""
        if self._run.failure:
            self.stop(str(self._run.failure), "interrupted")
        if self.is_stopped():
            self.halt()
            raise_limit()

    def require_gradable(self) -> None:
        """Raises `TrialEndedError` if a guard has already decided the trial's outcome."""
        if self.evidence.outcome:
            raise TrialEndedError(f"{self.evidence.outcome}: {self.evidence.cause}")

    @contextmanager
    def guarding(self, guard: str) -> Iterator[None]:
        """Fails closed: whatever goes wrong in the block stops the trial. Nothing is raised."""
        try:
            yield
        except SandboxLostError as error:
            self.stop(str(error), "infrastructure")
        except (InputError, MachineError) as error:
            self.fail_run(error)
        except Exception as error:
            self.stop(f"the {guard} failed: {describe(error)}", "void")
