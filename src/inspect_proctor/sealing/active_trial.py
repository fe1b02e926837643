"""Builds one try at a trial: its state, and its guards.

Each guard is given only the part of the policy that it needs. `lifecycle.py` says what happens to
the try, and when.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar

from inspect_ai.approval import ApprovalPolicy

from inspect_proctor.findings import Finding, Outcome
from inspect_proctor.grading.clean_room import CleanRoom
from inspect_proctor.leaks.censor import Censor
from inspect_proctor.leaks.trial_filter import TrialFilter
from inspect_proctor.results.stored.causes import LimitKind
from inspect_proctor.results.stored.records import RULES_VERSION, TrialKey, TryEvidence
from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sealing.active_run import ActiveRun
from inspect_proctor.sealing.caller import is_grader_calling
from inspect_proctor.sealing.conditions.condition_prompt import ConditionPrompt
from inspect_proctor.sealing.guards.budget import TrialBudget
from inspect_proctor.sealing.guards.censor import CensorGuard
from inspect_proctor.sealing.guards.monitor import Monitor
from inspect_proctor.sealing.guards.network import NetworkGuard
from inspect_proctor.sealing.guards.tool_calls import ToolCallGuard
from inspect_proctor.sealing.sample_rules import SampleRules
from inspect_proctor.sealing.trial_findings import TrialFindings
from inspect_proctor.sealing.trial_state import Phase, TrialState
from inspect_proctor.sealing.turns import TurnTracker

# Inspect calls the provider, solvers, scorers, tools and hooks separately, with no object that all
# of them are given. They do all run in the sample's context.
current_trial: "ContextVar[Trial | None]" = ContextVar("trial", default=None)


class Trial:
    """Holds the parts of one try, and passes the agent's turns on to the guards that read them."""

    def __init__(self, run: ActiveRun, start_sandbox: Callable[[], Awaitable[Sandbox]]) -> None:
        policy = run.policy
        self.run = run
        self.evidence = TryEvidence(
            rules_version=RULES_VERSION, worker=run.recorder.worker if run.recorder else None
        )
        self.state = TrialState(self.evidence, run)
        self.turns = TurnTracker()
        self.findings = TrialFindings(self.state, self.turns, run.recorder)
        self.sample_rules = SampleRules()
        """A Harbor task's set-up replaces these rules with the sample's own."""
        self.condition_prompt: ConditionPrompt | None = None
        """In an experiment, the set-up puts the text of the trial's condition here."""

        self.clean_room = CleanRoom(
            policy.sandbox, policy.grading, start_sandbox, self.state.is_agent_at_work
        )
        self.budget = TrialBudget(policy.budget, run.meter, self.state)
        self.tool_calls = ToolCallGuard(
            policy.tools, policy.budget.tool_calls_per_turn, self.state, self.budget, self.turns
        )
        self.monitor = Monitor(policy.monitor, policy.leaks.names, self.tool_calls.judge_own_loop)
        self.network = NetworkGuard(
            run.gateway,
            shell_has_network=policy.network.shell,
            grading=policy.grading,
            sample_rules=lambda: self.sample_rules,
            state=self.state,
            budget=self.budget,
            turns=self.turns,
            findings=self.findings,
            room=self.clean_room,
        )
        self.censor_guard: CensorGuard | None = None
        """This censors tool results. It is None until `identify` is given the sample's gold."""

        self.task_approvers: list[ApprovalPolicy] | None = None
        """These wait for our approver to be put in front of them. None leaves nothing to do."""
        self.approval_contexts = ExitStack()

    @property
    def phase(self) -> Phase:
        return self.state.phase

    def stop(
        self, cause: str, outcome: Outcome | None = None, *, limit: LimitKind | None = None
    ) -> None:
        """Ends the agent's work at its next step, as `TrialState.stop` describes."""
        self.state.stop(cause, outcome, limit=limit)

    def guarding(self, guard: str) -> AbstractContextManager[None]:
        """Returns a block in which any failure stops the trial, and is not raised."""
        return self.state.guarding(guard)

    def identify(self, key: TrialKey, censor: Censor) -> None:
        """Tells the trial which sample it is, and its guards what that sample's gold is."""
        policy = self.run.policy
        self.state.key = key
        trial_filter = TrialFilter(self.state.name, policy.leaks, censor, self.run.queries)
        self.network.trial_filter = trial_filter
        self.censor_guard = CensorGuard(
            trial_filter,
            local_tools=policy.leaks.local_tools,
            max_unpacked_bytes=policy.network.unpacked_size,
            max_unpack_seconds=policy.network.timeout,
        )

    def review_new_turns(self) -> None:
        """Shows the censor and the monitor each turn that is new in the transcript.

        This can record findings and stop the trial. It also brings `turns` up to date.
        """
        for turn in self.turns.advance():
            if self.censor_guard:
                self.censor_guard.note_turn(turn)
            if self.state.has_entered(Phase.AGENT_STARTING):
                with self.guarding("monitor"):
                    self.act_on_monitor(self.monitor.review_turn(turn))

    def act_on_monitor(self, findings: Sequence[Finding]) -> None:
        """Records what the monitor found, and stops the trial on it if the policy says so."""
        for finding in findings:
            if self.run.policy.monitor.action == "stop" and finding.kind != "awareness":
                self.stop(f"{finding.kind}: {finding.signal}", "stopped")
                finding = finding.model_copy(update={"blocked": True})
            self.findings.add(finding)

    def enforce_monitor(self) -> None:
        """Reviews the new turns, and raises if the agent may not act on its last reply."""
        with self.guarding("record"):
            self.review_new_turns()
        if self.phase is Phase.GRADING or is_grader_calling():
            return
        if self.evidence.outcome in ("stopped", "void") or self.state.is_halted():
            self.state.enforce_stop()
