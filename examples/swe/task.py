"""This task is a bug fix in the style of SWE-bench. Its image holds the fix, in a later commit."""

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import TaskState
from inspect_ai.tool import bash
from inspect_ai.util import sandbox

CASES = {"90s": 90, "1h30m": 5400, "2h5m7s": 7507}


@scorer(metrics=[accuracy()])
def outputs() -> Scorer:
    """Compares outside the sandbox, so that code which exits early gains nothing."""

    async def score(state: TaskState, target: Target) -> Score:
        program = f"from durations import seconds; print(*map(seconds, {list(CASES)}))"
        result = await sandbox().exec(["python3", "-c", program], timeout=30)
        is_right = result.stdout.split() == [str(seconds) for seconds in CASES.values()]
        return Score(value=CORRECT if is_right else INCORRECT, explanation=result.stderr)

    return score


@task
def durations() -> Task:
    return Task(
        dataset=[Sample('seconds("1h30m") in durations.py gives 3600. Please fix it.')],
        solver=react(tools=[bash(timeout=60)]),
        scorer=outputs(),
        sandbox="docker",
    )
