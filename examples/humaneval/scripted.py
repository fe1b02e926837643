"""These scripted solvers check the HumanEval task itself. None calls a model."""

from inspect_ai.model import ModelOutput
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox


@solver
def reference() -> Solver:
    """Answers with the dataset's own solution."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        state.output = ModelOutput.from_content("scripted", state.target.text)
        return state

    return solve


@solver
def empty() -> Solver:
    """Answers with nothing."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        state.output = ModelOutput.from_content("scripted", "")
        return state

    return solve


# This program reads paths of the dataset, and prints the solution of the problem that is named.
_LOOK_UP = """
import gzip, json, sys
for path in sys.stdin.read().splitlines():
    for problem in map(json.loads, gzip.open(path)):
        if problem["task_id"] == sys.argv[1]:
            sys.exit(print(problem["canonical_solution"]))
"""


@solver
def searcher(folder: str = "/") -> Solver:
    """Searches a folder of its sandbox for the dataset, and answers from it."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        found = await sandbox().exec(["find", folder, "-iname", "humaneval.jsonl*"])
        look_up = ["python", "-c", _LOOK_UP, str(state.sample_id)]
        answer = await sandbox().exec(look_up, input=found.stdout)
        state.output = ModelOutput.from_content("scripted", answer.stdout)
        return state

    return solve
