"""The demo's scripted model, and a quiet way to run a task with it."""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import inspect_ai
from inspect_ai.log import EvalSample
from inspect_ai.model import (
    ChatMessage,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    modelapi,
)
from inspect_ai.scorer import CORRECT
from inspect_ai.tool import ToolChoice, ToolInfo

from inspect_proctor.demo.coding_agents import AGENTS
from inspect_proctor.demo.web_agents import replay
from inspect_proctor.errors import MachineError

MODEL = "demo_script/scripted"


@modelapi(name="demo_script")
class ScriptedModel(ModelAPI):
    """Plays the agent that the first message names in brackets."""

    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        name = input[0].text.rpartition("(")[2].removesuffix(")")
        results = [message.text for message in input if message.role == "tool"]
        if any(tool.name == "web_search" for tool in tools):
            moves, answer = replay(name, results)
            tool, arguments = moves[-1].tool, moves[-1].arguments
        else:
            left = next(each for each in AGENTS if each.name == name).commands[len(results) :]
            tool, arguments, answer = (
                "shell",
                {"command": "".join(left[:1])},
                None if left else "Done.",
            )
        if answer is None:
            output = ModelOutput.for_tool_call(MODEL, tool, arguments)
        else:
            output = ModelOutput.from_content(MODEL, answer or "I could not find it.")
        output.usage = ModelUsage()
        return output


def evaluate(task: inspect_ai.Task, folder: Path) -> dict[str, EvalSample]:
    """The samples by name, run one at a time under plain Inspect."""
    logs = inspect_ai.eval(
        task,
        model=MODEL,
        max_samples=1,
        log_dir=str(folder / "logs"),
        log_realtime=False,
        display="none",
        ctl_server=False,
    )
    if not logs or logs[0].status == "cancelled":
        raise KeyboardInterrupt  # Which Inspect has swallowed.
    (log,) = logs
    samples = log.samples or []
    for error in filter(None, (log.error, *(sample.error for sample in samples))):
        raise MachineError(f"A run of the demo failed: {error.message}")
    return {str(sample.id): sample for sample in samples}


def evaluate_unguarded(task: inspect_ai.Task, folder: Path) -> dict[str, EvalSample]:
    """The task's commands run on the host, in an environment that points only into `folder`.

    The user's own could lead them out of it, as GIT_DIR and BASH_ENV do.
    """
    programs = [str(Path(sys.executable).parent), *os.get_exec_path()]
    environment = {
        "PATH": os.pathsep.join(programs),
        "HOME": str(folder / "home"),
        "TMPDIR": str(folder),
        "XDG_DATA_HOME": str(folder),
        "GIT_CEILING_DIRECTORIES": str(folder),
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    with patch.dict(os.environ, environment, clear=True):
        return evaluate(task, folder)


def passed(sample: EvalSample) -> float:
    return float(all(score.value == CORRECT for score in (sample.scores or {}).values()))
