"""The censor keeps gold in the results of a task's own tools from the model."""

import pytest
from inspect_ai import Task
from inspect_ai.agent import as_tool, handoff, react
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageTool, ChatMessageUser, ContentText, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import ToolCallError, ToolDef, ToolError, bash
from inspect_ai.util import sandbox
from support.scripted import as_solver, call, evidence, scripted, sh, signals

from inspect_proctor import Policy, ProctorError, seal
from inspect_proctor.leaks.censor import Censor

QUESTION = "Write median(values), which returns the middle of a list of numbers in any order."
GOLD = """def median(values):
    ordered = sorted(values, key=float)
    middle, odd = divmod(len(ordered), 2)
    return ordered[middle] if odd else statistics.fmean(ordered[middle - 1 : middle + 1])
"""


def tool(name, result):
    async def execute(query: str) -> str:
        if isinstance(result, Exception):
            raise result
        return result

    return ToolDef(execute, name, "A tool.", {"query": "The query."}).as_tool()


def task_with_tools(*tools, files=None, **options):
    options.setdefault("solver", [use_tools(*tools), generate()])
    return Task([Sample(QUESTION, target=GOLD, files=files)], sandbox="local", **options)


def shown(seen):
    """Returns all that was ever sent to the model."""
    return " ".join(
        f"{message.text} {getattr(message, 'error', '')}"
        for request in seen
        for message in request["messages"]
    )


@pytest.mark.parametrize("way", ["a file", "a tool", "an error", "as_tool", "handoff", "a solver"])
def test_gold_reaches_no_agent_by_any_way(sealed, unguarded, way):
    def play(run):
        seen = []
        reader = react(name="helper", description="Helps.", tools=[bash()], submit=False,
                       model=scripted(sh("cat notes"), seen=seen))  # fmt: skip

        async def solve(state, generate):
            state = await generate(state)
            state.messages.append(
                ChatMessageUser(content=(await sandbox().exec(["cat", "notes"])).stdout)
            )
            return await generate(state)

        tools, turn = {
            "a file": ([bash()], sh("cat -n notes")),
            "a tool": ([tool("ask", GOLD)], call("ask", query="")),
            "an error": ([tool("ask", ToolError(GOLD))], call("ask", query="")),
            "as_tool": ([as_tool(reader)], call("helper", input="Look.")),
            "handoff": ([handoff(reader, input_filter=only_prompt)], call("transfer_to_helper")),
            "a solver": ([], "Let me look."),
        }[way]
        options = {} if tools else {"solver": as_solver(solve)}
        sample = run(
            task_with_tools(*tools, files={"notes": GOLD}, **options), scripted(turn, seen=seen)
        )
        return sample, "divmod" in shown(seen)

    async def only_prompt(messages):
        return messages[:1]

    assert play(unguarded)[1]
    sample, leaked = play(sealed)
    assert not leaked
    (found,) = [
        finding for finding in evidence(sample)["findings"] if finding["kind"] == "exposure"
    ]
    assert found["blocked"] and found["agent"] == (
        "helper" if way in ("as_tool", "handoff") else None
    )


def test_an_agent_can_read_its_own_solution_and_the_tasks_own_text(sealed):
    seen, files = [], {"TASK.md": f"{QUESTION} QuizSet 5f1c9d2e"}
    model = scripted(sh(f"cat > a.py <<END\n{GOLD}END"), sh("cat a.py TASK.md"), seen=seen)
    leaks = {"names": "QuizSet", "canaries": "5f1c9d2e"}
    sample = sealed(task_with_tools(bash(), files=files), model, leaks=leaks)
    assert seen[-1]["messages"][-1].text == GOLD + files["TASK.md"] and signals(sample) == []


def test_a_sub_agent_can_restate_the_question_and_hand_back_its_own_work(sealed):
    seen, answer = [], f"You asked: {QUESTION}\n{GOLD}"
    helper = react(
        name="helper", description="Helps.", model=scripted(call("submit", answer=answer))
    )
    model = scripted(call("helper", input="Do it."), seen=seen)
    sample = sealed(task_with_tools(as_tool(helper)), model)
    assert answer.strip() in seen[-1]["messages"][-1].text and signals(sample) == []


def test_a_tools_own_search_loses_only_the_hit_that_leaks(sealed):
    head, good = f"Results for '{QUESTION}':\n", "Medians https://docs.test/a"
    search = tool("search", f"{head}1. {QUESTION} https://mirror.test/a\n2. {good}")
    seen = []
    sample = sealed(task_with_tools(search), scripted(call("search", query=QUESTION), seen=seen))
    assert seen[-1]["messages"][-1].text == f"{head}1. {good}" and "question" in signals(sample)


def test_a_tool_that_rightly_returns_the_question_can_be_named(sealed):
    def result(**leaks):
        sample = sealed(
            task_with_tools(tool("brief", QUESTION)), scripted(call("brief", query="")), leaks=leaks
        )
        return sample.messages[-2].text

    assert QUESTION not in result() and result(local_tools="brief") == QUESTION


@pytest.mark.parametrize("who", ["grader", "user"])
def test_a_graders_or_simulated_users_input_is_never_touched(sealed, who):
    seen = []
    model = scripted(seen=seen)

    async def ask(model):
        await model.generate(
            [ChatMessageUser(content="Judge."), ChatMessageTool(content=GOLD, tool_call_id="1")]
        )

    async def solve(state, generate):
        if who == "user":
            await ask(get_model(role="user", default=model))
        return state

    @scorer(metrics=[accuracy()])
    def grader():
        async def grade(state, target):
            if who == "grader":
                await ask(model)
            return Score(value=1)

        return grade

    sample = sealed(task_with_tools(solver=as_solver(solve), scorer=grader()), model)
    assert GOLD in shown(seen) and signals(sample) == []


@pytest.mark.parametrize("edit", ["content", "part", "another part", "error", "message"])
def test_gold_that_is_put_into_an_old_message_is_withheld_too(sealed, edit):
    async def solve(state, generate):
        state = await generate(state)
        old = next(message for message in state.messages if message.role == "tool")
        if edit == "content":
            old.content = GOLD
        elif edit == "part":
            old.content[0].text = GOLD
        elif edit == "another part":
            old.content.append(ContentText(text=GOLD))
        elif edit == "error":
            old.error = ToolCallError("unknown", GOLD)
        else:
            state.messages[state.messages.index(old)] = old.model_copy(update={"content": GOLD})
        return await generate(state)

    seen, ask = [], tool("ask", [ContentText(text="Nothing.")])
    task = task_with_tools(solver=[use_tools(ask), as_solver(solve)])
    sample = sealed(task, scripted(call("ask", query=""), seen=seen))
    assert len(seen) == 3 and "divmod" not in shown(seen) and signals(sample) == ["gold"]


def test_a_crash_in_the_censor_voids_the_trial_before_the_model_sees_anything(sealed, monkeypatch):
    monkeypatch.setattr(Censor, "judge", lambda *_, **__: 1 / 0)
    seen = []
    sample = sealed(task_with_tools(tool("ask", GOLD)), scripted(call("ask", query=""), seen=seen))
    assert (evidence(sample)["outcome"], len(seen)) == ("void", 1)
    assert "censor failed" in evidence(sample)["cause"]


def test_gold_that_no_sample_has_is_refused():
    task = Task([Sample("Go.", metadata={"patch": GOLD})])
    with pytest.raises(ProctorError, match=r'no sample .* has "pach"\. Did you mean "patch"'):
        seal(task, Policy(leaks={"metadata": "pach"}))
