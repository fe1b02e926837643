"""One trial from start to end: fresh sandbox, set-up, agent under guards, grading, record.

Start reading here. When Inspect starts a sealed task, `hooks.py` makes the `ActiveRun` that its
trials share. Inspect then runs each trial, and calls these functions in this order. It does so
through the sandbox provider (`providers/provider.py`), the steps that `seal` adds to the task
(`task_steps.py`) and the hooks (`hooks.py`). Each function names its caller. The `Trial` that they
pass along is in `active_trial.py`, and its phases are in `trial_state.py`.

Inspect swallows a hook's exception, and an agent may swallow any. So each guard runs under
`trial.guarding`, where a failure stops the trial, and `enforce_stop` raises that stop again at
every later step. A stop ends the agent's work. The trial is still graded, unless the stop names an
outcome such as "void". `results/load/try_outcome.py` works out each try's outcome from its record.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

import anyio
from inspect_ai.approval import ApprovalPolicy
from inspect_ai.hooks import BeforeModelGenerate
from inspect_ai.log import EvalError, EvalSample
from inspect_ai.model import ModelUsage
from inspect_ai.scorer import Score, Scorer, Target
from inspect_ai.solver import TaskState
from inspect_ai.util import background

from inspect_proctor.errors import MachineError, ProctorError, describe
from inspect_proctor.findings import compromised
from inspect_proctor.leaks.censor import Censor
from inspect_proctor.results.stored.records import STORE_KEY, TrialKey
from inspect_proctor.sealing import try_record
from inspect_proctor.sealing.active_run import ActiveRun
from inspect_proctor.sealing.active_trial import Trial, current_trial
from inspect_proctor.sealing.caller import as_grader, is_grader_calling
from inspect_proctor.sealing.guards import model_calls, model_rules, scorers, tool_approver
from inspect_proctor.sealing.trial_state import Phase, raise_limit

Cleanup = Callable[[TaskState], Awaitable[None]]
"""This is the type of a task's `cleanup` function."""


# 1. A fresh sandbox


async def open_trial(run: ActiveRun, sandbox_key: str, metadata: Mapping[str, object]) -> Trial:
    """Makes the trial, and starts the sandbox that its task declares.

    The provider's `sample_init` calls this. `sandbox_key` is empty where the task declares no
    sandbox, and such a trial gets one on first use.
    """
    trial = Trial(run, partial(run.sandboxes.start, sandbox_key, metadata))
    current_trial.set(trial)
    if run.failure:
        trial.state.fail_run(run.failure)
    elif sandbox_key:
        with trial.guarding("sandbox"):
            choice = run.sandboxes.choose(sandbox_key)
            trial.evidence.backend = choice.backend
            trial.evidence.provider = choice.provider
            # The clean room owns the sandbox from the start, so that it can restore it for grading.
            await trial.clean_room.use()
    trial.state.require_gradable()
    return trial


# 2. Set-up


def start_guards(
    trial: Trial, key: TrialKey, censor: Censor, task_approvers: list[ApprovalPolicy] | None
) -> None:
    """Puts the guards in place, and refuses a trial that may not begin.

    The `guards` solver calls this, before the task's own set-up.
    """
    run = trial.run
    trial.identify(key, censor)
    if any(compromised(earlier.findings) for earlier in run.earlier_tries[key]):
        trial.stop("an earlier try was compromised, so there is no other", "void")
    # Our approver replaces the list that is in force, with the task's approvers behind it. A run
    # can have approvers that the task does not show us. That list is then left alone, and tool
    # calls are judged when they reach the sandbox.
    if task_approvers or not run.has_approvers:
        trial.task_approvers = task_approvers or []
    # Inspect offers no remote MCP server while an approver is in force.
    if not run.policy.tools.hosted:
        with trial.guarding("tool rules"):
            tool_approver.install(trial)
    trial.budget.stop_if_spent(before_model=True)
    trial.state.enforce_stop()


# 3. The agent, under guards
#
# Between the functions below, three more guards see what the agent does:
#   its tool calls pass `guards/tool_calls.py`, by way of `guards/tool_approver.py`,
#   its commands and file operations pass `providers/guarded.py`, and
#   its network requests pass `guards/network.py`.


async def start_agent(trial: Trial) -> None:
    """Hands the sandbox to the agent, and starts its clock.

    The `begin` solver calls this, after the task's own set-up.
    """
    with trial.guarding("clean room"):
        await trial.clean_room.hand_over()
    trial.state.enter(Phase.AGENT_STARTING)
    trial.budget.meter.restart_clock()
    trial.state.enforce_stop()
    background(_cancel_agent_when_halted, trial)


async def _cancel_agent_when_halted(trial: Trial) -> None:
    """Raises once the trial is halted or out of time, at which Inspect cancels all its agents."""
    while not trial.state.is_halted():
        with anyio.move_on_after(trial.budget.left("seconds")):
            await trial.state.wait_for_halt()
        trial.budget.stop_if_spent()
        trial.state.enforce_stop()
    raise_limit()


async def before_model_call(trial: Trial, request: BeforeModelGenerate) -> None:
    """Checks a request and censors its tool results. `on_before_model_generate` calls this."""
    model_calls.limit_stalls(request.config)
    if is_grader_calling():
        return
    policy = trial.run.policy
    with trial.guarding("guard on model calls"):
        model_calls.remove_denied_tools(request, policy.tools)
        model_calls.require_allowed(
            request, policy.model, policy.tools, policy.network, policy.budget
        )
        model_rules.ask_for_reasoning(request.model_name, request.config)
        tool_approver.before_turn(trial, request)
        trial.budget.stop_if_spent(before_model=True)
        if trial.phase is Phase.AGENT_STARTING:
            # This is the first model call. The files that are there by now count as the task's.
            trial.state.enter(Phase.AGENT)
            await trial.clean_room.retake_baseline()
    with trial.guarding("censor"):
        trial.review_new_turns()
        trial.network.write_log()
        model_calls.censor_request(trial, request.input)
    trial.state.enforce_stop()


def after_model_call(trial: Trial, usage: ModelUsage) -> None:
    """Charges for a reply, and shows it to the monitor before its tool calls run.

    `on_model_usage` calls this. It is the only point after a reply that no agent can go round.
    """
    with trial.guarding("budget"):
        model_calls.charge(trial, usage)
    trial.enforce_monitor()


# 4. Grading


def end_agent(trial: Trial) -> None:
    """Notes that the solver has ended, for whatever reason. `on_sample_scoring` calls this."""
    trial.state.enter(Phase.GRADING)


async def grade(
    trial: Trial, scorer: Scorer, state: TaskState, target: Target, *, is_last: bool
) -> Score | None:
    """Runs one of the task's scorers in a clean room. The wrapper around each scorer calls this."""
    if trial.phase is not Phase.GRADING:
        # The solver asked for a score, as `react(attempts=2)` does, and will go on afterwards.
        return await scorers.grade_in_copy(trial, scorer, state, target, is_last=is_last)
    await scorers.clean_sandbox(trial)
    return await scorers.run_scorer(trial, scorer, state, target)


# 5. The record


async def finish(trial: Trial, state: TaskState, task_cleanup: Cleanup | None) -> None:
    """Runs the task's own clean-up, ends the sandbox, and stores the evidence in the sample.

    The sealed task's `cleanup` calls this, whether or not the trial was graded.
    """
    end_agent(trial)
    # The approvers were installed in the solvers' context. Where that is gone, closing them raises.
    with suppress(ValueError):
        trial.approval_contexts.close()
    # A try that was not graded is cleaned too, since that is how tampering is found.
    await scorers.clean_sandbox(trial)
    try:
        if task_cleanup:
            with as_grader():
                await task_cleanup(state)
    finally:
        await close_sandbox(trial)
        state.store.set(STORE_KEY, try_record.complete_evidence(trial).model_dump())


async def close_sandbox(trial: Trial) -> None:
    """Ends the sandbox and its proxies. The provider's `sample_cleanup` calls this too."""
    await trial.network.disconnect()
    await trial.clean_room.close()


def record_retry(trial: Trial, key: TrialKey, error: EvalError | None) -> None:
    """Keeps a try that Inspect will repeat and drop. `on_sample_attempt_end` calls this."""
    with trial.guarding("record"):
        try_record.record_replaced_try(trial, key, error)


def record_last_try(run: ActiveRun, trial: Trial | None, sample: EvalSample) -> None:
    """Passes the sample to the recorder, and ends a run that failed. `on_sample_end` calls this."""
    try:
        try_record.record_sample(run, trial, sample)
    except ProctorError as error:
        run.fail(error)
    except Exception as error:
        run.fail(MachineError(f"Cannot record a trial: {describe(error)}."))
    if run.failure and not try_record.was_cancelled(sample.error):
        # From this hook, a limit ends the whole task, with the message as its error.
        raise_limit(str(run.failure))
