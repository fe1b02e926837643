"""Gives every agent of a trial its `ConditionPrompt`, through a set-up step and hooks.

It takes a hook, because a system message from the set-up never reaches sub-agents.
"""

from collections.abc import Callable
from functools import cache

import anyio
from inspect_ai.hooks import BeforeModelGenerate, Hooks, ModelUsageData, SampleScoring, hooks
from inspect_ai.solver import Generate, Solver, TaskState, solver

from inspect_proctor.sealing.active_trial import current_trial
from inspect_proctor.sealing.caller import calling_role, is_grader_calling, is_task_role
from inspect_proctor.sealing.conditions.condition_prompt import ConditionPrompt


def step(text_for: Callable[[TaskState], str]) -> Solver:
    """Returns a step for the end of a sealed task's set-up, which gives the trial its text."""
    _register()

    @solver(name="preamble")
    def attach() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            trial = current_trial.get()
            assert trial is not None, "`guards` runs first"
            trial.condition_prompt = ConditionPrompt(text_for(state))
            return state

        return solve

    return attach()


@cache
def _register() -> None:
    description = "Tells the agents of an experiment their condition."
    hooks(name="preambles", description=description)(ConditionHooks)


class ConditionHooks(Hooks):
    """Adds the condition's text to each request of an agent, and takes it out after the reply."""

    async def on_before_model_generate(self, data: BeforeModelGenerate) -> None:
        trial = current_trial.get()
        if trial is None or trial.condition_prompt is None:
            return
        with trial.guarding("preamble"):
            caller = anyio.get_current_task().id
            # A call that failed, or gave no token counts, has left its text behind.
            trial.condition_prompt.remove(caller)
            if not is_grader_calling() and not is_task_role(calling_role()):
                trial.condition_prompt.insert(data, caller)
        if not is_grader_calling():
            trial.state.enforce_stop()

    async def on_model_usage(self, data: ModelUsageData) -> None:
        trial = current_trial.get()
        if trial and trial.condition_prompt:
            with trial.guarding("preamble"):
                trial.condition_prompt.remove(anyio.get_current_task().id)

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        trial = current_trial.get()
        if trial and trial.condition_prompt:
            with trial.guarding("preamble"):
                trial.condition_prompt.remove_all()
