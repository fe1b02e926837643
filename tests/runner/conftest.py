import uuid

import pytest

TASK = '''
import os, random, time
from pathlib import Path
import anyio
from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, modelapi
from inspect_ai.scorer import Score, mean, score, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox

HERE = Path(__file__).parent


@modelapi(name="script")
class Scripted(ModelAPI):
    """Runs the sample's input as a command. Fails while the file "outage" exists."""

    async def generate(self, input, tools, tool_choice, config):
        if "outage" in input[0].text and (HERE / "outage").exists():
            raise ConnectionError("the model server is down")
        if len(input) == 1:
            with open(HERE / "calls", "a") as calls:
                print(input[0].text, file=calls)
            output = ModelOutput.for_tool_call("script", "bash", {"command": input[0].text})
        else:
            output = ModelOutput.from_content("script", "Done.")
        output.usage = ModelUsage(total_tokens=10)
        return output


@solver
def wait():
    """Holds a sample that says "wait" while the file "hold" exists, after a grading in mid-run."""

    async def solve(state, generate):
        if "wait" in state.input_text and (HERE / "hold").exists():
            await score(state)
            (HERE / "holding").touch()
            await sandbox().exec(["sleep", (HERE / "hold").read_text()])
        return state

    return solve


@scorer(metrics=[mean()])
def graded(parts=False):
    async def score(state, target):
        value = (await sandbox().exec(["cat", "answer"])).stdout.strip() or "0"
        if value == "crash":
            raise RuntimeError("the grader broke")
        return Score(value={"right": float(value), "style": 0.25} if parts else value)

    return score


@task
def work(shuffle=False, parts=False, reducer=None):
    print("Tasks may print.")
    lines = (HERE / "commands").read_text().splitlines()
    if shuffle:
        random.shuffle(lines)
    return Task(
        dataset=[Sample(line) for line in lines],
        solver=[use_tools(bash()), generate(), wait()],
        scorer=graded(parts),
        sandbox="local",
        epochs=Epochs(1, reducer),
    )
'''


class Project:
    """Holds a task file whose samples are shell commands, and a scripted model that runs them."""

    def __init__(self, folder):
        self.folder = folder
        self.task = folder / "task.py"
        self.out = folder.parent / "run"
        self.model = f"script/{uuid.uuid4().hex}"  # Inspect remembers models by name.
        self.run = ("run", self.task, "--model", self.model, "--out", self.out)
        folder.mkdir()
        self.task.write_text(TASK)

    def write(self, *commands, policy=None):
        (self.folder / "commands").write_text("\n".join(commands))
        if policy:
            (self.folder / "proctor.toml").write_text(policy)

    def calls(self):
        file = self.folder / "calls"
        return file.read_text().splitlines() if file.exists() else []


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
