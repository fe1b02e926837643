"""This module has scripted models, small tasks for them, and ways to read the result."""

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import ToolCall, bash
from inspect_ai.util import sandbox
from shortuuid import uuid


def call(function, **arguments):
    return ToolCall(uuid(), function, arguments)


def sh(command):
    return call("bash", command=command)


def reply(turn):
    """Returns the model's output for a turn, which is a text, a call or a list of calls."""
    if isinstance(turn, ModelOutput):
        return turn
    if isinstance(turn, ToolCall):
        turn = [turn]
    if isinstance(turn, list) and turn:
        # A turn may be played many times, and each call needs an id of its own.
        calls = [ToolCall(uuid(), planned.function, planned.arguments) for planned in turn]
        message = ChatMessageAssistant(content="", tool_calls=calls)
        output = ModelOutput.from_message(message, stop_reason="tool_calls")
    else:
        output = ModelOutput.from_message(ChatMessageAssistant(content=turn), stop_reason="stop")
    output.usage = ModelUsage(input_tokens=60, output_tokens=40, total_tokens=100)
    return output


def scripted(*turns, seen=None, forever=False):
    """Returns a model that plays its turns in order in every conversation.

    `seen` gets its requests. After the last turn it says "Done.", or with `forever` starts again.
    """

    def play(messages, tools, tool_choice, config):
        if seen is not None:
            seen.append({"messages": list(messages), "tools": tools, "config": config})
        number = sum(message.role == "assistant" for message in messages)
        if forever:
            return reply(turns[number % len(turns)])
        return reply(turns[number] if number < len(turns) else "Done.")

    return get_model("mockllm/model", custom_outputs=play, memoize=False)


def as_solver(solve):
    return solver(name=solve.__name__)(lambda: solve)()


@scorer(metrics=[accuracy()])
def passes(command, files=None):
    """Writes its own files into the sandbox, then passes the trial if the command succeeds."""

    async def score(state, target):
        for name, text in (files or {}).items():
            await sandbox().write_file(name, text)
        result = await sandbox().exec(["sh", "-c", command], timeout=60)
        return Score(value=int(result.success), explanation=result.stdout + result.stderr)

    return score


def shell_task(grade="true", *, files=None, hidden=None, script=None, samples=1, **options):
    """Returns a task with a bash tool, which passes if the command `grade` succeeds.

    `files` and the set-up `script` are the sample's. `hidden` files are written only for grading.
    """
    dataset = [
        Sample("Do the work.", id=f"q{n + 1}", files=files, setup=script) for n in range(samples)
    ]
    options.setdefault("solver", [use_tools(bash(timeout=60)), generate()])
    options.setdefault("scorer", passes(grade, hidden))
    options.setdefault("sandbox", "local")
    return Task(dataset=dataset, **options)


def score(sample):
    assert sample.error is None, sample.error.traceback
    return next(iter(sample.scores.values())).value


def evidence(sample):
    """Returns what Proctor recorded in the sample."""
    return sample.store["proctor"]


def signals(sample):
    return [finding["signal"] for finding in evidence(sample)["findings"]]


def observed(sample):
    """Returns what every tool call gave back, sub-agents' included."""
    events = [event for event in sample.events if event.event == "tool"]
    return [event.error.message if event.error else str(event.result) for event in events]
