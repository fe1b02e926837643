"""An agent whose scripted model runs the instruction as a command."""

import os
from pathlib import Path

import anyio
from inspect_ai.model import ModelOutput, ModelUsage, execute_tools, get_model
from inspect_ai.solver import solver
from inspect_ai.tool import bash


@solver
def obey():
    async def solve(state, generate):
        call = ModelOutput.for_tool_call("scripted", "bash", {"command": state.input_text})
        call.usage = ModelUsage(total_tokens=10)
        model = get_model("mockllm/model", custom_outputs=[call], memoize=False)
        state.output = await model.generate(state.messages, [bash()])
        state.messages.append(state.output.message)
        state.messages += (await execute_tools(state.messages, [bash()])).messages
        if "hold" in state.input_text and "HOLDING" in os.environ:
            Path(os.environ["HOLDING"]).touch()
            await anyio.sleep_forever()
        return state

    return solve
