"""One try at a trial, as the guards see it."""

import posixpath
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import NoReturn

import anyio
from inspect_ai.approval import ApprovalPolicy
from inspect_ai.log import transcript
from inspect_ai.util import LimitExceededError

from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.findings import Finding, Outcome
from inspect_proctor.grading.baseline import Restored
from inspect_proctor.grading.room import Room
from inspect_proctor.leaks.censor import Censor
from inspect_proctor.leaks.screen import Catch, Screen
from inspect_proctor.policy.budget import Meter
from inspect_proctor.results.records import STORE_KEY, Evidence, TrialKey
from inspect_proctor.sandbox.channel import SandboxLostError
from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sealing import own_loops
from inspect_proctor.sealing.monitor import Monitor
from inspect_proctor.sealing.observations import Observations
from inspect_proctor.sealing.run import ActiveRun
from inspect_proctor.sealing.steps import Call, Steps, Turn
from inspect_proctor.sealing.terms import Terms
from inspect_proctor.sealing.web import Web

LIMIT_REACHED = "Usage limit reached."
"""All that an agent learns of why it was stopped."""
MAX_LISTED = 100
"""The most restored paths, and the most findings of one kind from a guard, that one try keeps."""

current_trial: "ContextVar[Trial | None]" = ContextVar("trial", default=None)
grading: ContextVar[bool] = ContextVar("grading", default=False)
"""True inside a scorer. Inspect does not tell a hook whose model call it sees."""


class TrialEndedError(RuntimeError):
    """Keeps a trial that a guard ended from being graded."""


class Trial:
    def __init__(self, run: ActiveRun, start: Callable[[], Awaitable[Sandbox]]) -> None:
        self.run = run
        self.room = Room(run.policy, start)
        self.evidence = Evidence(worker=run.ledger.worker if run.ledger else None)
        self.meter = Meter(run.policy.budget, "budget")
        self.steps = Steps(self._hear)
        self.monitor = Monitor(run.policy, partial(own_loops.judge, self))
        self.web = Web(self)
        self.terms = Terms()
        self.screen: Screen | None = None
        self.observations: Observations | None = None
        self.key: TrialKey | None = None
        """Set by the guard in the task's set-up."""
        self.contexts = ExitStack()
        self.own_approvers: list[ApprovalPolicy] | None = None
        """The task's approvers, until ours has been put in front of them."""
        self.judged_calls: set[str] = set()
        self.calls_per_turn: Counter[str | None] = Counter()
        self.agent_began = False
        self.model_called = False
        self.solving = True
        self.halted = anyio.Event()
        self._stopped = False

    @property
    def name(self) -> str:
        return f"sample {self.key[0]}, epoch {self.key[1]}" if self.key else "a sample's set-up"

    def admit(self, key: TrialKey, censor: Censor) -> None:
        self.key = key
        self.screen = Screen(self.name, self.run.policy.leaks, censor, self.run.queries)
        self.observations = Observations(self.screen, self.run.policy)

    def _hear(self, turn: Turn) -> None:
        if self.observations:
            self.observations.hear(turn)
        if self.agent_began:
            with self.guarding("monitor"):
                self.flag(self.monitor.hear(turn))

    def flag(self, findings: Sequence[Finding]) -> None:
        """Record what the monitor found, and end the trial on it if the policy says so."""
        for finding in findings:
            if self.run.policy.monitor.action == "stop" and finding.kind != "awareness":
                self.stop(f"{finding.kind}: {finding.signal}", "stopped")
                finding = finding.model_copy(update={"blocked": True})
            self.add_finding(finding)

    def check_monitor(self) -> None:
        """Raise if the monitor has ended the trial or has failed, or a reply is refused."""
        with self.guarding("record"):
            self.steps.catch_up()
        ended = self.evidence.outcome in ("stopped", "void") or self.halted.is_set()
        if ended and self.solving and not grading.get():
            self.check()

    @property
    def stopped(self) -> bool:
        return self._stopped or self.run.failure is not None

    def stop(self, cause: str, outcome: Outcome | None = None) -> None:
        """End the agent's work. Without an outcome, the trial is still graded.

        The stop is latched, because sub-agents and solvers can swallow an exception.
        """
        if not self._stopped or (outcome and not self.evidence.outcome):
            self.evidence.outcome, self.evidence.cause = outcome, cause
        self._stopped = True

    def check(self) -> None:
        """Raise if the agent may not go on."""
        if self.run.failure:
            self.stop(str(self.run.failure), "interrupted")
        if self._stopped:
            self.halted.set()
            self.raise_stop()

    def raise_stop(self) -> NoReturn:
        # The one exception that Inspect lets out of a hook.
        raise LimitExceededError("custom", value=1, limit=1, message=LIMIT_REACHED)

    def check_gradable(self) -> None:
        if self.evidence.outcome:
            raise TrialEndedError(f"{self.evidence.outcome}: {self.evidence.cause}")

    def check_budgets(self, *, before_model: bool = False) -> None:
        if spent := self.meter.overdrawn(before_model=before_model):
            self.stop(spent)
        elif spent := self.run.meter.overdrawn(before_model=before_model):
            # The run's cap says nothing about this agent, so the trial is not its result.
            self.stop(spent, "interrupted")

    def charge(self, **amounts: float) -> None:
        self.run.meter.add(**amounts)
        if not grading.get():
            self.meter.add(**amounts)

    @contextmanager
    def guarding(self, guard: str) -> Iterator[None]:
        """Fail closed: whatever goes wrong in the block ends the trial. Nothing is raised."""
        try:
            yield
        except SandboxLostError as error:
            self.stop(str(error), "infrastructure")
        except (InputError, MachineError) as error:
            self.refuse(error)
        except Exception as error:
            self.stop(f"the {guard} failed: {describe(error)}", "void")

    def refuse(self, error: ProctorError) -> None:
        """End the whole run, since every other trial would meet the same."""
        self.run.fail(error)
        self.stop(str(error), "interrupted")

    def add_finding(self, finding: Finding) -> None:
        if finding not in self.evidence.findings:
            self.evidence.findings.append(finding)
            transcript().info(finding.model_dump(), source=STORE_KEY)
            if self.run.ledger and self.key:
                self.run.ledger.found(self.key, finding)

    def add_catches(self, catches: Sequence[Catch], call: Call | None) -> None:
        for catch in catches:
            finding = catch.finding.model_copy(update=_place(call))
            alike = [each for each in self.evidence.findings if each.kind == finding.kind]
            # The same source can be caught by the gateway, and again as readable text.
            where = finding.step, finding.quote.partition(" holds ")[0]
            if len(alike) < MAX_LISTED and all(
                (each.step, each.quote.partition(" holds ")[0]) != where for each in alike
            ):
                self.add_finding(finding)
                transcript().info({"text": catch.text, "why": finding.quote}, source=STORE_KEY)

    def note_restored(self, restored: list[Restored]) -> None:
        inside = f"{self.room.sandbox.folders.workspace.rstrip('/')}/" if self.room.sandbox else ""
        honest = [
            _valid(each.path.removeprefix(inside)) for each in restored if each.evidence is None
        ]
        self.evidence.restored = list(dict.fromkeys(self.evidence.restored + honest))[:MAX_LISTED]
        for each in [each for each in restored if each.evidence][:MAX_LISTED]:
            quote = _valid(f"{each.path.removeprefix(inside)}: {each.evidence}")[:300]
            if all(quote != known.quote for known in self.evidence.findings):
                call = self.steps.last_mention(posixpath.basename(each.path))
                finding = Finding(kind="tampering", signal=each.signal, blocked=True, quote=quote)
                self.add_finding(finding.model_copy(update=_place(call)))


def _place(call: Call | None) -> dict[str, object]:
    return {"step": call.step, "agent": call.agent} if call else {}


def _valid(text: str) -> str:
    """A file name need not be UTF-8, and a log must be."""
    return text.encode(errors="backslashreplace").decode()
