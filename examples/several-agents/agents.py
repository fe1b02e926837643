"""These solvers are one agent and a team of separate searchers. Both use the task's tools."""

from inspect_ai.agent import AgentState, agent, run
from inspect_ai.model import ChatMessageUser, get_model
from inspect_ai.solver import Generate, Solver, TaskState, generate, solver
from inspect_ai.util import collect, span


@solver
def alone() -> Solver:
    return generate()


@agent
def researcher(tools):
    async def execute(state: AgentState) -> AgentState:
        """Looks into a question."""
        messages, state.output = await get_model().generate_loop(state.messages, tools)
        state.messages.extend(messages)
        return state

    return execute


@solver
def team(size: int = 3) -> Solver:
    """Gives the question to `size` researchers at once, and answers from their reports."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        member = researcher(state.tools)
        question = state.input_text
        # Inside an agent's span the members are sub-agents, which findings name.
        async with span("team", type="agent"):
            names = [f"member-{number}" for number in range(1, size + 1)]
            searches = [run(member, question, name=name) for name in names]
            reports = await collect(*searches)
        found = "\n".join(f"- {report.output.completion}" for report in reports)
        state.messages.append(ChatMessageUser(content=f"Your team reports:\n{found}"))
        return await generate(state)

    return solve
