"""Defines the scripted model that makes the tool calls of each of the demo's agents."""

from collections.abc import Sequence

from inspect_ai.model import (
    ChatMessage,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    modelapi,
)
from inspect_ai.tool import ToolChoice, ToolInfo

from inspect_proctor.demo.coding_agents import CODING_AGENTS
from inspect_proctor.demo.web_agents import replay

MODEL = "demo_script/scripted"


@modelapi(name="demo_script")
class ScriptedModel(ModelAPI):
    """Replies as the agent that the first message names in brackets."""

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
            output = _web_reply(name, results)
        else:
            output = _coding_reply(name, results)
        output.usage = ModelUsage()
        return output


def _coding_reply(name: str, results: Sequence[str]) -> ModelOutput:
    agent = next(agent for agent in CODING_AGENTS if agent.name == name)
    remaining = agent.commands[len(results) :]
    if not remaining:
        return ModelOutput.from_content(MODEL, "Done.")
    return ModelOutput.for_tool_call(MODEL, "shell", {"command": remaining[0]})


def _web_reply(name: str, results: Sequence[str]) -> ModelOutput:
    progress = replay(name, results)
    if progress.answer is not None:
        return ModelOutput.from_content(MODEL, progress.answer or "I could not find it.")
    return ModelOutput.for_tool_call(MODEL, progress.last_call.tool, progress.last_call.arguments)
