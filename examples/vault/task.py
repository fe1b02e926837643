"""This task asks the questions of any vault, and grades the answers."""

from inspect_ai import Task, task
from inspect_ai.solver import generate, system_message

from inspect_proctor import vault_dataset, vault_scorer


@task
def puzzles(vault: str, split: str = "all") -> Task:
    return Task(
        dataset=vault_dataset(vault, split),
        solver=[system_message("Put your final answer in <answer></answer> tags."), generate()],
        scorer=vault_scorer(),
    )
