"""The reader's own task: sums to write to a file."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox


@scorer(metrics=[accuracy()])
def total_is_right():
    async def score(state, target):
        written = await sandbox().exec(["cat", "total"])
        return Score(value=int(written.stdout.strip() == target.text))

    return score


@task
def my_task():
    samples = [
        Sample(
            "Add up the numbers in the file `numbers`, and write the sum to `total`.",
            id=f"q{n}",
            files={"numbers": f"{n * 1009}\n{n * 77}\n"},
            target=str(n * 1086),
        )
        for n in (6, 7)
    ]
    solver = [use_tools(bash(timeout=60)), generate()]
    return Task(dataset=samples, solver=solver, scorer=total_is_right(), sandbox="local")
