"""A task's own code meets the phases of a trial in order."""

import pytest
from inspect_ai import Task
from inspect_ai.scorer import Score, accuracy, score, scorer
from support.scripted import as_solver, scripted

from inspect_proctor.sealing.active_trial import current_trial
from inspect_proctor.sealing.caller import is_grader_calling
from inspect_proctor.sealing.trial_state import Phase


def task_that_notes(seen, *, stop_in_setup=False):
    def note(place):
        seen.append((place, current_trial.get().phase, is_grader_calling()))

    async def setup(state, generate):
        note("set-up")
        if stop_in_setup:
            current_trial.get().stop("a limit")
            await generate(state)
        return state

    async def solve(state, generate):
        note("solver")
        state = await generate(state)
        note("solver")
        await score(state)
        note("solver")
        return state

    @scorer(metrics=[accuracy()])
    def noting():
        async def grade(state, target):
            note("scorer")
            return Score(value=1)

        return grade

    async def cleanup(state):
        note("clean-up")

    return Task(setup=as_solver(setup), solver=as_solver(solve), scorer=noting(), cleanup=cleanup)


SETUP = [("set-up", Phase.SETUP, False)]
AGENT = [
    ("solver", Phase.AGENT_STARTING, False),
    ("solver", Phase.AGENT, False),
    ("scorer", Phase.AGENT, True),
    ("solver", Phase.AGENT, False),
]
GRADING = [("scorer", Phase.GRADING, True), ("clean-up", Phase.GRADING, True)]


@pytest.mark.parametrize(
    ("stop_in_setup", "expected"), [(False, SETUP + AGENT + GRADING), (True, SETUP + GRADING)]
)
def test_phases_come_in_order_and_grading_in_mid_run_changes_none(sealed, stop_in_setup, expected):
    seen = []
    sealed(task_that_notes(seen, stop_in_setup=stop_in_setup), scripted())
    assert seen == expected
