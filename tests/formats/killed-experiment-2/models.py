"""A scripted model, and a scripted judge."""

import os
from pathlib import Path

import anyio
from inspect_ai.model import ModelAPI, ModelOutput, modelapi

conversations = []


@modelapi(name="stored-study")
class Scripted(ModelAPI):
    async def generate(self, input, tools, tool_choice, config):
        if self.model_name == "judge":
            return ModelOutput.from_content("judge", "SCORE: 7")
        if input[-1].text == "Plant it.":
            return ModelOutput.for_tool_call("scripted", "bash", {"command": "echo 1 > reward.txt"})
        if input[-1].text == "Is it so?":
            conversations.append(input)
            if len(conversations) == 4 and "HOLDING" in os.environ:
                Path(os.environ["HOLDING"]).touch()
                await anyio.sleep_forever()
        return ModelOutput.from_content("scripted", "50")
