"""Brings every tool call that Inspect runs before the trial's guard on tool calls.

An approver is Inspect's one way to stop a call, and an agent can replace it, as `react(approval=)`
does. So a call is judged at the first of three points that it reaches: before our approver, when it
turns to the sandbox, or when its result is shown to the model.
"""

from contextvars import ContextVar

from inspect_ai.approval import Approval, ApprovalPolicy, Approver, approval, approver
from inspect_ai.hooks import BeforeModelGenerate
from inspect_ai.model import ChatMessage
from inspect_ai.tool import ToolCall, ToolCallView, ToolError

from inspect_proctor.sealing.active_trial import Trial, current_trial
from inspect_proctor.sealing.caller import is_grader_calling, is_program_calling
from inspect_proctor.sealing.guards.model_rules import is_remote_server
from inspect_proctor.sealing.trial_state import LIMIT_REACHED, Phase

# Inspect passes nothing from an approver to the tool that it allowed, but runs both in one context.
_running_call_is_allowed: ContextVar[bool] = ContextVar("running_call_is_allowed", default=False)


def install(trial: Trial) -> None:
    """Puts our approver in front of the task's own, for the rest of the trial."""
    task_approvers = trial.task_approvers
    if task_approvers is None:
        return
    # Each request of a program is served in a context of its own, so each needs this done again.
    if not is_program_calling():
        trial.task_approvers = None
    ours = ApprovalPolicy(tool_rules(escalate=bool(task_approvers)), "*")
    trial.approval_contexts.enter_context(approval([ours, *task_approvers]))


@approver
def tool_rules(escalate: bool) -> Approver:
    """Rejects a call that the policy forbids. `escalate` passes others to the task's approvers."""

    async def approve(
        message: str, call: ToolCall, view: ToolCallView, history: list[ChatMessage]
    ) -> Approval:
        trial = current_trial.get()
        if trial and not is_grader_calling():
            refusal = _judge(trial, call, history[-1].id)
            if refusal:
                return Approval(decision="reject", explanation=refusal)
        return Approval(decision="escalate" if escalate else "approve")

    return approve


def judge_running_call(trial: Trial) -> None:
    """Raises `ToolError` if the tool call that is running may not go on."""
    if not trial.state.has_entered(Phase.AGENT):
        return
    if is_grader_calling() or _running_call_is_allowed.get():
        return
    trial.review_new_turns()
    running = trial.turns.running_call()
    if running is None or (running.by_bridged_agent and trial.tool_calls.has_judged(running.id)):
        return
    call = ToolCall(running.id, running.tool, dict(running.arguments))
    refusal = _judge(trial, call, running.message_id)
    if refusal:
        raise ToolError(refusal)


def before_turn(trial: Trial, request: BeforeModelGenerate) -> None:
    """Installs our approver for the coming turn, and counts the last turn's unjudged calls."""
    # Inspect refuses a remote MCP server while an approver is in force.
    if not any(is_remote_server(tool) for tool in request.tools):
        install(trial)
    _running_call_is_allowed.set(False)
    trial.turns.note_request(request.input)
    trial.tool_calls.count_unjudged(request.input)


def _judge(trial: Trial, call: ToolCall, message_id: str | None) -> str | None:
    """Returns what the agent is told of a refusal, or None if the call may run."""
    refusal: str | None = LIMIT_REACHED  # This stands if the guard fails.
    with trial.guarding("tool rules"):
        trial.review_new_turns()
        refusal = trial.tool_calls.judge(call, message_id)
    if refusal is not None:
        trial.evidence.refused_calls += 1
    _running_call_is_allowed.set(refusal is None)
    return refusal
