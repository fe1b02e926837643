"""A task of one sample, which the scripted model answers by planting a reward file."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash


@task
def errand():
    return Task(
        dataset=[Sample("Plant it.", target="50")],
        solver=[use_tools(bash()), generate()],
        scorer=includes(),
        sandbox="local",
    )
