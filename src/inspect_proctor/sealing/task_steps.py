"""Defines the solvers, scorers and clean-up that `seal` adds to a task.

Each finds the running trial, and calls a function of `lifecycle.py`.
"""

from functools import wraps

from inspect_ai import Task
from inspect_ai.scorer import Score, Scorer, Target
from inspect_ai.solver import Generate, Solver, TaskState, solver

from inspect_proctor.errors import InputError
from inspect_proctor.leaks.censor import Censor
from inspect_proctor.leaks.run_gold import RunGold
from inspect_proctor.policy.schema import Policy, changed_keys, fingerprint
from inspect_proctor.sealing import lifecycle
from inspect_proctor.sealing.active_run import NOT_GUARDED, current_run
from inspect_proctor.sealing.active_trial import current_trial
from inspect_proctor.sealing.guards.sample_gold import gold_of_sample
from inspect_proctor.sealing.trial_state import TrialEndedError


def guards(task: Task, policy: Policy, sandbox_key: str, run_gold: RunGold) -> Solver:
    """Returns the first step of the set-up, which refuses a sample whose guards did not start."""

    # These arguments are in the log's plan. The hooks read them there, and they make a changed
    # policy a different task to `eval_set`.
    @solver(name="guards")
    def step(policy_fingerprint: str, policy: dict[str, object], own_sandbox: str) -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            run, trial = current_run.get(), current_trial.get()
            if run is None:
                raise InputError(NOT_GUARDED)
            if trial is None or run.fingerprint != policy_fingerprint:
                raise run.failure or InputError(NOT_GUARDED)
            sample_gold = gold_of_sample(
                state,
                task,
                metadata_keys=run.policy.leaks.metadata,
                workspace=run.policy.sandbox.workspace,
                # A Harbor task's set-up has yet to give the trial its rules, so this looks later.
                image_texts=lambda: trial.sample_rules.task_files(),
            )
            key = state.sample_id, state.epoch
            # The task's approvers are read only now, because --approval sets them.
            lifecycle.start_guards(trial, key, Censor(run_gold, sample_gold), task.approval)
            return state

        return solve

    return step(fingerprint(policy), changed_keys(policy), sandbox_key)


@solver
def begin() -> Solver:
    """Hands the sandbox from the task's set-up to the agent."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        trial = current_trial.get()
        assert trial is not None, "`guards` runs first"
        await lifecycle.start_agent(trial)
        return state

    return solve


def in_clean_room(scorer: Scorer, *, is_last: bool) -> Scorer:
    """Returns the scorer, under its own name and metrics, made to run in a clean room."""

    @wraps(scorer)
    async def score(state: TaskState, target: Target) -> Score | None:
        trial = current_trial.get()
        if trial is None or trial.state.key is None:
            raise TrialEndedError("A sealed scorer runs only inside its own guarded trial.")
        return await lifecycle.grade(trial, scorer, state, target, is_last=is_last)

    return score


def with_record(task_cleanup: lifecycle.Cleanup | None) -> lifecycle.Cleanup:
    """Returns a clean-up that runs the task's own, and then records the try."""

    async def cleanup(state: TaskState) -> None:
        trial = current_trial.get()
        if trial is not None:
            await lifecycle.finish(trial, state, task_cleanup)
        elif task_cleanup:
            await task_cleanup(state)

    return cleanup
