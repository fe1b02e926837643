"""The steps that `seal` puts around a task's own set-up and clean-up."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from inspect_ai import Task
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import background

from inspect_proctor.errors import InputError
from inspect_proctor.findings import compromised
from inspect_proctor.leaks.censor import Censor
from inspect_proctor.leaks.material import Material
from inspect_proctor.policy.keys import Policy, changed_keys, fingerprint
from inspect_proctor.results.records import STORE_KEY, TrialKey
from inspect_proctor.sealing import tool_rules
from inspect_proctor.sealing.papers import paper_of
from inspect_proctor.sealing.run import NOT_GUARDED, current_run
from inspect_proctor.sealing.scoring import clean_room
from inspect_proctor.sealing.trial import Trial, current_trial, grading

Cleanup = Callable[[TaskState], Awaitable[None]]


def guards(task: Task, policy: Policy, own_sandbox: str, material: Material) -> Solver:
    """The step that refuses a sample whose guards are not all in place."""

    # These arguments are in the log's plan. The hooks read them there, and they make a changed
    # policy a different task to `eval_set`.
    @solver(name="guards")
    def step(policy_fingerprint: str, policy: dict[str, object], own_sandbox: str) -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            run, trial = current_run.get(), current_trial.get()
            if run is None or trial is None or run.fingerprint != policy_fingerprint:
                raise (run and run.failure) or InputError(NOT_GUARDED)
            key = state.sample_id, state.epoch
            paper = paper_of(state, task, run.policy, lambda: trial.terms.handouts())
            trial.admit(key, Censor(material, paper))
            _check_entry(trial, key, task)
            return state

        return solve

    return step(fingerprint(policy), changed_keys(policy), own_sandbox)


def _check_entry(trial: Trial, key: TrialKey, task: Task) -> None:
    run = trial.run
    if compromised(finding for each in run.earlier_tries[key] for finding in each.findings):
        trial.stop("an earlier try was compromised, so there is no other", "void")
    # Read now, because --approval sets it. Approvers that we cannot see are left in force.
    if task.approval or not run.has_approvers:
        trial.own_approvers = task.approval or []
    # Inspect offers no remote MCP server while an approver is in force.
    if not run.policy.tools.hosted:
        with trial.guarding("tool rules"):
            tool_rules.install(trial)
    trial.check_budgets(before_model=True)
    trial.check()


@solver
def begin() -> Solver:
    """Hands the sandbox from the task's set-up to the agent."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        trial = current_trial.get()
        assert trial is not None, "`guards` runs first"
        with trial.guarding("clean room"):
            await trial.room.begin()
        trial.agent_began = True
        trial.meter.restart_clock()
        trial.check()
        background(_watch, trial)
        return state

    return solve


async def _watch(trial: Trial) -> None:
    """Ends every agent of the trial at once, whatever they are waiting for or catching."""
    while not trial.halted.is_set():
        with anyio.move_on_after(min(trial.meter.left("seconds"), trial.run.meter.left("seconds"))):
            await trial.halted.wait()
        trial.check_budgets()
        trial.check()
    trial.raise_stop()


def finish(own: Cleanup | None) -> Cleanup:
    """The task's own clean-up, then the end of the sandbox and the record of the try."""

    async def cleanup(state: TaskState) -> None:
        trial = current_trial.get()
        if trial is None:
            return await own(state) if own else None
        trial.solving = False
        with suppress(ValueError):  # They were entered in the solvers' context, which is gone.
            trial.contexts.close()
        # A try that was not graded has its findings too.
        await clean_room(trial)
        token = grading.set(True)
        try:
            if own:
                await own(state)
        finally:
            grading.reset(token)
            await trial.web.disconnect()
            await trial.room.close()
            state.store.set(STORE_KEY, _record(trial))

    return cleanup


def _record(trial: Trial) -> dict[str, object]:
    evidence, sandbox = trial.evidence, trial.room.sandbox
    with trial.guarding("monitor"):
        refused = {step for step, served in trial.web.served.items() if not served}
        evidence.findings = trial.monitor.settle(evidence.findings, refused)
    if sandbox is not None:
        evidence.clean_start = {**sandbox.proof}
        evidence.limits = sorted(sandbox.limits_hit)
    evidence.ended_processes = trial.room.ended_processes
    evidence.reasoning_visible = trial.steps.reasoning_visible
    evidence.spend = trial.meter.spend
    earlier = trial.run.earlier_tries.get(trial.key or ("", 0), [])
    return evidence.model_copy(update={"earlier_tries": earlier}).model_dump()
