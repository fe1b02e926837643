"""This is HumanEval as an ordinary Inspect task. Its data comes from the `human-eval` package.

The problems are from Chen et al., "Evaluating Large Language Models Trained on Code" (2021).
"""

import re

from human_eval.data import HUMAN_EVAL, read_problems
from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer, stderr
from inspect_ai.solver import TaskState, generate
from inspect_ai.util import sandbox

INSTRUCTION = "Complete this Python function. Reply with the whole function in one code block.\n\n"


@scorer(metrics=[accuracy(), stderr()])
def unit_tests() -> Scorer:
    """Runs the problem's tests on the reply's first code block, or else on the whole reply."""

    async def score(state: TaskState, target: Target) -> Score:
        reply = state.output.completion
        problem = state.metadata
        block = re.search(r"```(?:\w*\n)?(.*?)(?:```|\Z)", reply, re.DOTALL)
        code = block[1] if block else reply
        program = f"{problem['prompt']}{code}\n{problem['test']}\ncheck({problem['entry_point']})\n"
        try:
            result = await sandbox().exec(["python", "-"], input=program, timeout=30)
        except TimeoutError:
            return Score(value=INCORRECT, answer=code, explanation="The tests timed out.")
        value = CORRECT if result.success else INCORRECT
        return Score(value=value, answer=code, explanation=result.stderr[-2000:])

    return score


@task
def humaneval() -> Task:
    samples = [
        Sample(
            id=name,
            input=INSTRUCTION + problem["prompt"],
            target=problem["canonical_solution"],
            metadata={key: problem[key] for key in ("prompt", "test", "entry_point")},
        )
        for name, problem in read_problems().items()
    ]
    return Task(
        dataset=MemoryDataset(samples, name="HumanEval", location=HUMAN_EVAL),
        solver=generate(),
        scorer=unit_tests(),
        sandbox="local",
    )
