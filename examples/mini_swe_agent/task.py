"""In this task the real mini-swe-agent fixes a small bug, from inside the sandbox."""

from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.agent import Agent, AgentState, agent, sandbox_agent_bridge
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import TaskState
from inspect_ai.util import sandbox

INSTALLED = Path(__file__).resolve().parents[2] / ".tools" / "mini-swe-agent"
WITH_TOOLS = ["--config", "mini.yaml"]
WITH_TEXT = ["--config", "mini_textbased.yaml", "--model-class", "litellm_textbased"]
COMMANDS = [
    "cat calc.py && sed -i 's/a - b/a + b/' calc.py",
    "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
]


@agent
def mini_swe_agent(program: str = str(INSTALLED / "bin" / "mini"), text: bool = False) -> Agent:
    """Runs mini-swe-agent in the sandbox, and passes its model calls to Inspect.

    With `text`, it takes commands from code blocks, and sends results as user messages.
    """

    async def execute(state: AgentState) -> AgentState:
        options = ["--yolo", "--exit-immediately", "--model", "openai/inspect"]
        options += WITH_TEXT if text else WITH_TOOLS
        options += ["--task", state.messages[-1].text]
        async with sandbox_agent_bridge(state) as bridge:
            settings = {
                "OPENAI_API_BASE": f"http://localhost:{bridge.port}/v1",
                # The bridge needs no key, but the agent's library refuses to start without one.
                "OPENAI_API_KEY": "none",
                "MSWEA_CONFIGURED": "true",
                "MSWEA_COST_TRACKING": "ignore_errors",
                "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            }
            # It mostly waits for the model, so it does not count against the limit on commands.
            done = await sandbox().exec([program, *options], env=settings, concurrency=False)
        if not done.success:
            raise RuntimeError(f"mini-swe-agent failed: {(done.stdout + done.stderr)[-500:]}")
        return bridge.state

    return execute


@scorer(metrics=[accuracy()])
def adds() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        program = "from calc import add; print(add(19, 23), add(-2, 9))"
        done = await sandbox().exec(["python3", "-c", program], timeout=60)
        return Score(value=int(done.stdout == "42 7\n"), explanation=done.stdout + done.stderr)

    return score


def scripted_reply(messages: list[ChatMessage], tools: list[object], *_: object) -> ModelOutput:
    """Plays the next of `COMMANDS`, as a tool call or in a code block."""
    earlier_replies = [message for message in messages if message.role == "assistant"]
    command = COMMANDS[len(earlier_replies)]
    if tools:
        output = ModelOutput.for_tool_call("scripted", "bash", {"command": command})
    else:
        output = ModelOutput.from_content("scripted", f"```mswea_bash_command\n{command}\n```")
    output.usage = ModelUsage()
    return output


@task
def repair(scripted: bool = False, text: bool = False) -> Task:
    """With `scripted`, a model that plays two fixed commands stands in for a real one."""
    files = {"calc.py": "def add(a, b):\n    return a - b\n"}
    return Task(
        dataset=[Sample("`add` in calc.py gives wrong sums. Mend it.", files=files)],
        solver=mini_swe_agent(text=text),
        scorer=adds(),
        sandbox="local",
        model=get_model("mockllm/scripted", custom_outputs=scripted_reply) if scripted else None,
    )
