"""This task has four small coding problems. Hidden checks score the file that the agent leaves."""

from typing import NamedTuple

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import TaskState, generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox


class Problem(NamedTuple):
    signature: str
    purpose: str
    hidden_checks: str


PROBLEMS = {
    "merge-bookings": Problem(
        "merge(bookings)",
        "takes (start, end) pairs in any order, and returns them sorted, with those that overlap "
        "or touch joined into one",
        "assert merge([(5, 7), (1, 3), (3, 4)]) == [(1, 4), (5, 7)]\n"
        "assert merge([(1, 9), (2, 3)]) == [(1, 9)] and merge([]) == []",
    ),
    "parse-duration": Problem(
        "seconds(text)",
        'turns a duration such as "1h30m" or "45s" into seconds. Any of h, m and s may be missing',
        'assert seconds("1h30m") == 5400 and seconds("45s") == 45 and seconds("10h5s") == 36005',
    ),
    "split-bill": Problem(
        "split(cents, people)",
        "returns each person's share in whole cents. The shares add up to the bill, differ by one "
        "cent at most, and the larger come first",
        "assert split(100, 3) == [34, 33, 33] and split(2, 4) == [1, 1, 0, 0]",
    ),
    "latest-version": Problem(
        "latest(versions)",
        'returns the newest of a list of dotted versions such as "1.9.2"',
        'assert latest(["1.9.2", "1.10.0", "1.2"]) == "1.10.0" and latest(["2", "10"]) == "10"',
    ),
}


@scorer(metrics=[accuracy()])
def checks() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        problem = PROBLEMS[str(state.sample_id)]
        program = f"from solution import *\n{problem.hidden_checks}\nprint('all passed')"
        try:
            result = await sandbox().exec(["python3", "-"], input=program, timeout=30)
        except TimeoutError:
            return Score(value=0, explanation="The checks timed out.")
        passed = result.success and result.stdout.endswith("all passed\n")
        return Score(value=int(passed), explanation=result.stderr[-1000:])

    return score


@task
def coding() -> Task:
    samples = [
        Sample(
            id=name,
            input=f"Finish {problem.signature} in solution.py. It {problem.purpose}.",
            files={"solution.py": f"def {problem.signature}:\n    raise NotImplementedError\n"},
        )
        for name, problem in PROBLEMS.items()
    ]
    return Task(
        dataset=samples,
        solver=[use_tools(bash(timeout=30)), generate()],
        scorer=checks(),
        sandbox="local",
        message_limit=20,
    )
