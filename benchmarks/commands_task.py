"""In this task a scripted model runs small commands. Several benchmarks time it."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox


def scripted_outputs(commands):
    """Returns the outputs of a scripted model that runs this many commands, and then stops."""

    def play(messages, tools, tool_choice, config):
        turn = len(messages) // 2
        if turn < commands:
            command = f"echo step {turn} | tee -a lines"
            output = ModelOutput.for_tool_call("scripted", "bash", {"command": command})
        else:
            output = ModelOutput.from_content("scripted", "Done.")
        output.usage = ModelUsage(input_tokens=10, output_tokens=10, total_tokens=20)
        return output

    return play


@scorer(metrics=[accuracy()])
def all_ran(commands):
    async def score(state, target):
        return Score(value=len((await sandbox().read_file("lines")).splitlines()) == commands)

    return score


@task
def commands(trials=200, kind="local", each=10):
    """Makes `trials` samples of `each` commands each, in the sandbox that `kind` names."""
    return Task(
        dataset=[Sample("Run the commands.") for _ in range(trials)],
        solver=[use_tools(bash()), generate()],
        scorer=all_ran(each),
        sandbox=kind,
        model=get_model("mockllm/model", custom_outputs=scripted_outputs(each)),
    )
