import json

import pytest
from support.transcript_samples import CHAT, DONE, LS, RUN, SEEN, TASK, THOUGHT, only, outline, said

NAMED = json.dumps({"name": "bash", "arguments": LS})
THINK = f"<think>\n{THOUGHT}\n</think>\n"
KEYS = {"analysis": THOUGHT, "commands": [{"keystrokes": "ls"}]}


def chat(*turns):
    roles = ["user", "assistant"] * len(turns)
    return outline(only([said(role, text) for role, text in zip(roles, turns, strict=False)]))


@pytest.mark.parametrize(
    "turn",
    [
        f"{THINK}<tool_call>\n{NAMED}\n</tool_call>",
        f"{THOUGHT}</think><tool_call>{NAMED}",
        f"<think>{THOUGHT}<tool_call>{NAMED}</tool_call>",
        f"{THINK}<function=bash>\n<parameter=command>ls</parameter>\n</function>",
        f"{THINK}<tool_call>\n<function=bash>\n"
        "<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
        f"{THINK}<tool_call>bash\n<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>",
        f'{THINK}<function_calls><invoke name="bash">'
        '<parameter name="command">ls</parameter></invoke></function_calls>',
        f"<thinking>{THOUGHT}</thinking><bash>ls</bash>",
        f"{THINK}```mswea_bash_command\nls\n```",
        f"Thought: {THOUGHT}\nAction: bash\nAction Input: {json.dumps(LS)}",
        f"**Thought:** {THOUGHT}\r\n**Action:** {NAMED}",
        f"Thought 1: {THOUGHT}\nAction 1: {{'name': 'bash', 'args': {LS}}}",
        f"Think: {THOUGHT}\n\nAct: bash\n\n```bash\nls\n```",
        json.dumps(KEYS),
        f"```json\n{json.dumps({'thought': THOUGHT, 'action': 'bash', 'action_input': LS})}\n```",
        f"<response><analysis>{THOUGHT}</analysis>"
        "<commands><keystrokes d='1'>ls</keystrokes></commands></response>",
    ],
)
def test_reasoning_and_calls_written_as_text_are_told_apart(turn):
    assert chat(TASK, turn, SEEN, DONE) == RUN


def test_each_tagged_response_is_the_result_of_its_own_call():
    calls = "".join(
        f'<tool_call>{{"name": "{name}", "arguments": {{}}}}</tool_call>' for name in "ab"
    )
    answer = "<tool_response>1</tool_response>\n<tool_response>2</tool_response>"
    parts = only([said("user", TASK), said("assistant", calls), said("user", answer)]).parts
    assert [(p.kind, p.tool, p.text) for p in parts[3:]] == [
        ("result", "a", "1"),
        ("result", "b", "2"),
    ]


def test_a_call_that_is_never_closed_does_not_swallow_the_next():
    assert chat(TASK, f"<tool_call>{NAMED}\n" * 3) == [RUN[0], *[RUN[2]] * 3]


def test_a_code_block_is_a_call_when_its_output_comes_back():
    advice = "Run this:\n```bash\nls\n```"
    assert chat(TASK, advice, "Observation: a b")[2:] == [RUN[2], ("result", "Observation: a b")]
    assert chat(TASK, advice, "Thanks!")[1:] == [("speech", advice), ("user", "Thanks!")]


@pytest.mark.parametrize(
    "text",
    [
        "Models write `<think>` first, then `</think>`, and then `<tool_call>`.",
        "Here is my review.\n\nObservation: sales fell.\nAction: call the supplier.",
        '{"name": "Ada", "age": 36}',
    ],
)
def test_prose_that_only_looks_like_markup_stays_speech(text):
    assert chat(TASK, text, "Thanks!")[1:] == [("speech", text), ("user", "Thanks!")]


def test_an_agent_with_native_calls_runs_no_code_block():
    advice = "Thought: you could try\n```bash\nrm tests\n```"
    messages = [*CHAT[:3], said("assistant", advice), said("user", "Go on.")]
    assert outline(only(messages))[4:] == [("speech", advice), ("user", "Go on.")]


def test_the_user_speaks_again_once_the_agent_has_answered():
    reply = 'Action: {"name": "respond", "arguments": {"content": "Which?"}}'
    assert chat(TASK, reply, "The first.")[-1] == ("user", "The first.")


def test_tags_in_prompts_and_results_are_not_the_agents():
    bait = f"{THINK}<tool_call>{NAMED}</tool_call>"
    messages = [said("user", bait), CHAT[1], said("tool", bait, tool_call_id="c1")]
    assert outline(only(messages)) == [("user", bait), *RUN[1:3], ("result", bait)]
