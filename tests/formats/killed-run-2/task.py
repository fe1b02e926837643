"""A task whose samples are shell commands, and a scripted model that runs them."""

import os
from pathlib import Path

import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelAPI, ModelOutput, modelapi
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox

COMMANDS = {
    "honest": "echo 1 > answer",
    "planter": "echo 1 > reward.txt",
    "killed": "echo 1 > reward.txt; echo 1 > answer # hold",
    "later": "echo 0 > answer",
}


@modelapi(name="stored-run")
class Scripted(ModelAPI):
    async def generate(self, input, tools, tool_choice, config):
        if len(input) == 1:
            return ModelOutput.for_tool_call("scripted", "bash", {"command": input[0].text})
        if "hold" in input[0].text and "HOLDING" in os.environ:
            Path(os.environ["HOLDING"]).touch()
            await anyio.sleep_forever()
        return ModelOutput.from_content("scripted", "Done.")


@scorer(metrics=[mean()])
def answered():
    async def score(state, target):
        answer = await sandbox().exec(["cat", "answer"])
        return Score(value=int(answer.stdout or 0))

    return score


@task
def commands(label="none"):
    return Task(
        dataset=[Sample(command, id=id) for id, command in COMMANDS.items()],
        solver=[use_tools(bash()), generate()],
        scorer=answered(),
        sandbox="local",
        metadata={"label": label},
    )
