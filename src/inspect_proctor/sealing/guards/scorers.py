"""Runs a task's own scorers in a clean room: the sandbox itself, or in mid-run a copy of it."""

from contextvars import ContextVar

import anyio
from inspect_ai.scorer import Score, Scorer, Target
from inspect_ai.solver import TaskState
from inspect_ai.util import LimitExceededError, span

from inspect_proctor.errors import describe
from inspect_proctor.grading.baseline import Restored
from inspect_proctor.sandbox.interface import Sandbox
from inspect_proctor.sealing.active_trial import Trial
from inspect_proctor.sealing.caller import as_grader
from inspect_proctor.sealing.trial_state import Phase


class MidRunGrading:
    """Holds the copy of the sandbox that is graded while the agent is still at work."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._copy: Sandbox | None = None
        self._lock = anyio.Lock()

    async def use(self) -> Sandbox:
        """Returns the copy, which it makes the first time."""
        async with self._lock:
            if self._copy is None:
                copy, restored = await self._trial.clean_room.clean_copy()
                self._copy = copy
                self._trial.network.mid_run_gradings += 1
                _record_restored(self._trial, restored)
            return self._copy

    async def close(self) -> None:
        if self._copy is not None:
            await self._trial.network.disconnect(self._copy)
            await self._copy.close()
            self._trial.network.mid_run_gradings -= 1


# Inspect gives a scorer the agent's own `sandbox()`, and several agents may be graded at once. So
# only the context can tell the sandbox which copy a command is meant for.
current_mid_run_grading: ContextVar[MidRunGrading | None] = ContextVar("mid_run", default=None)


async def clean_sandbox(trial: Trial) -> None:
    """Ends the agent's processes, puts protected paths back, and records what was undone."""
    with trial.guarding("record"):
        trial.review_new_turns()
    with trial.guarding("clean room"):
        _record_restored(trial, await trial.clean_room.clean())


async def run_scorer(
    trial: Trial, scorer: Scorer, state: TaskState, target: Target
) -> Score | None:
    """Returns the scorer's score. If the scorer fails, the trial is void."""
    trial.state.require_gradable()
    trial.review_new_turns()
    trial.turns.mark_grader()
    try:
        with as_grader():
            score = await scorer(state, target)
    except Exception as error:
        is_agents_limit = isinstance(error, LimitExceededError) and trial.phase is not Phase.GRADING
        if not is_agents_limit:
            trial.stop(f"the scorer failed: {describe(error)[:500]}", "void")
        raise
    # A scorer may have caught the failure of its sandbox, and called the answer wrong.
    trial.state.require_gradable()
    return score


async def grade_in_copy(
    trial: Trial, scorer: Scorer, state: TaskState, target: Target, *, is_last: bool
) -> Score | None:
    """Runs a scorer in mid-run. A task's scorers share one copy, until the last has run."""
    grading = current_mid_run_grading.get() or MidRunGrading(trial)
    current_mid_run_grading.set(grading)
    try:
        async with span("grading", type="scorer"):
            score = await run_scorer(trial, scorer, state, target)
    except BaseException:
        await _end_mid_run_grading(grading)
        raise
    if is_last:
        await _end_mid_run_grading(grading)
    return score


async def _end_mid_run_grading(grading: MidRunGrading) -> None:
    current_mid_run_grading.set(None)
    await grading.close()


def _record_restored(trial: Trial, restored: list[Restored]) -> None:
    if restored and trial.clean_room.sandbox:
        # A finding is attributed to the last call that named its file, which may be a new one.
        trial.review_new_turns()
        trial.findings.add_restored(restored, trial.clean_room.sandbox.folders.workspace)
