import copy
import json
import os
import random
from pathlib import Path

import pytest
from support.transcript_samples import (
    ANTHROPIC,
    CHAT,
    DONE,
    FORMATS,
    ITEMS,
    LS,
    OPENHANDS,
    RUN,
    SEEN,
    TASK,
    THOUGHT,
    action,
    items_of,
    lines,
    model_span,
    only,
    otlp,
    outline,
    said,
    span,
    typed,
)

from inspect_proctor.transcripts.read_transcripts import read_transcripts
from inspect_proctor.transcripts.transcript import Transcript


@pytest.mark.parametrize("name", FORMATS)
def test_the_same_run_reads_the_same_in_every_format(name):
    transcript = only(FORMATS[name])
    assert outline(transcript) == RUN
    assert [part.step for part in transcript.parts] == [0, 1, 1, 1, 2]
    assert transcript.parts[3].tool == "bash"
    assert (transcript.format, transcript.record) == (name.split(",")[0], 0)


@pytest.mark.parametrize(
    "reply",
    [
        [said("assistant", [typed("redacted_thinking", data="secret")])],
        [said("assistant", [typed("thinking", thinking="", signature="secret")])],
        [said("assistant", "", reasoning_details=[typed("reasoning.encrypted", data="secret")])],
        [said("assistant", [typed("reasoning", reasoning="secret", redacted=True)])],
        [typed("reasoning", summary=[], encrypted_content="secret")],
    ],
)
def test_hidden_reasoning_is_a_part_with_no_text(reply):
    assert outline(only([CHAT[0], *reply]))[1:] == [("reasoning", "")]


def test_a_tool_that_ran_at_the_provider_is_a_call_in_the_same_turn():
    blocks = [
        typed("server_tool_use", id="w", name="web_search", input={"query": "q"}),
        typed("web_search_tool_result", tool_use_id="w", content="found"),
        typed("text", text=DONE),
    ]
    transcript = only([CHAT[0], said("assistant", blocks)])
    assert outline(transcript)[1:3] == [("call", "web_search", {"query": "q"}), ("result", "found")]
    assert {part.step for part in transcript.parts[1:]} == {1}


def _stream(*events):
    return "".join(f"event: e\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)


def _delta(**delta):
    return {"choices": [{"index": 0, "delta": delta}]}


@pytest.mark.parametrize(
    "body",
    [
        _stream(
            typed("content_block_start", index=0, content_block=typed("thinking", thinking="")),
            typed("content_block_delta", index=0, delta={"thinking": THOUGHT}),
            typed("content_block_start", index=1, content_block=typed("tool_use", name="bash")),
            typed("content_block_delta", index=1, delta={"partial_json": '{"command"'}),
            typed("content_block_delta", index=1, delta={"partial_json": ': "ls"}'}),
        ),
        _stream(
            _delta(reasoning_content=THOUGHT),
            _delta(tool_calls=[{"index": 0, "function": {"name": "bash", "arguments": '{"comm'}}]),
            _delta(tool_calls=[{"index": 0, "function": {"arguments": 'and": "ls"}'}}]),
        ),
        _stream(typed("response.completed", response={"output": ITEMS[1:3]})),
    ],
    ids=["anthropic", "chat", "responses"],
)
def test_a_streamed_response_is_put_back_together(body):
    assert (
        outline(only([{"request": {"messages": CHAT[:1]}, "response": {"body": body}}])) == RUN[:3]
    )


def test_interleaved_api_calls_are_grouped_into_their_conversations():
    other = [said("user", "Another task."), *CHAT[1:]]
    calls = [
        {"request": {"messages": chat[:n]}, "response": chat[n]}
        for n in (1, 3)
        for chat in (CHAT, other)
    ]
    first, second, again = sorted(items_of(lines(*calls, calls[0])), key=lambda item: item.record)
    assert (outline(first), outline(second)[1:], outline(again)) == (RUN, RUN[1:], RUN[:3])


def test_codex_exec_prints_commands_as_items():
    command = typed("command_execution", id="i1", command="ls")
    transcript = only(
        lines(
            typed("thread.started", thread_id="t"),
            typed("item.completed", item=typed("reasoning", text=THOUGHT)),
            typed("item.started", item=command),
            typed("item.completed", item=command | {"aggregated_output": SEEN, "exit_code": 1}),
            typed("item.completed", item=typed("agent_message", text=DONE)),
        )
    )
    assert outline(transcript) == [RUN[1], ("call", "shell", LS), *RUN[3:]]
    assert transcript.parts[2].failed


def _event(name, **fields):
    return {"name": f"gen_ai.{name}", "attributes": fields}


@pytest.mark.parametrize(
    "record",
    [
        span(
            1,
            {
                "gen_ai.prompt.0.role": "user",
                "gen_ai.prompt.0.content": TASK,
                "gen_ai.completion.0.tool_calls.0.name": "bash",
                "gen_ai.completion.0.tool_calls.0.arguments": LS,
            },
        ),
        span(
            1,
            {
                "llm.input_messages.0.message.role": "user",
                "llm.input_messages.0.message.content": TASK,
                "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "bash",
                "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": LS,
            },
        ),
        {
            "context": {"trace_id": 2**100, "span_id": 1},
            "name": "chat",
            "events": [
                _event("user.message", content=TASK),
                _event("choice", message=json.dumps({"tool_calls": CHAT[1]["tool_calls"]})),
            ],
        },
    ],
    ids=["numbered", "openinference", "events"],
)
def test_older_otel_conventions_are_read(record):
    assert outline(only(record)) == [RUN[0], RUN[2]]


def test_otel_messages_may_come_as_log_records():
    def record(name, body):
        return {"traceId": "t", "spanId": "s", "eventName": f"gen_ai.{name}", "body": body}

    logs = [record("user.message", {"content": TASK}), record("choice", {"message": CHAT[3]})]
    assert outline(only({"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]})) == RUN[::4]


def test_a_tool_span_gives_the_result_that_no_request_shows():
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "bash"}
    ran = span(2, tool | {"gen_ai.tool.call.result": SEEN})
    assert outline(only(otlp(model_span(1, 1), ran))) == RUN[:4]
    assert outline(only(otlp(model_span(1, 1), ran, model_span(3, 3)))) == RUN


_INVOKED = {"gen_ai.operation.name": "invoke_agent"}
_CHILD = {"trajectory_id": "k", "agent": {"name": "scout"}, "steps": FORMATS["atif"]["steps"][2:]}
_REFERENCE = {"results": [{"subagent_trajectory_ref": [{"trajectory_id": "k"}]}]}


@pytest.mark.parametrize(
    "content",
    [
        lines(
            typed("user", message=CHAT[0]),
            typed("assistant", isSidechain=True, agentId="scout", message=ANTHROPIC[3]),
        ),
        lines(
            typed("user", message=CHAT[0]),
            typed("assistant", parent_tool_use_id="scout", message=ANTHROPIC[3]),
        ),
        {
            "steps": [{"source": "user", "message": TASK, "observation": _REFERENCE}],
            "subagent_trajectories": [_CHILD],
        },
        [OPENHANDS[0], action(1, "delegate", agent="scout"), OPENHANDS[-1]],
        otlp(
            span(0, _INVOKED | {"gen_ai.agent.name": "main"}),
            model_span(1, 1, 0),
            span(2, _INVOKED | {"gen_ai.agent.name": "scout"}, 0),
            model_span(3, 3, 2),
        ),
    ],
    ids=["claude-code", "stream-json", "atif", "openhands", "otel"],
)
def test_a_sub_agents_words_carry_its_name(content):
    first, *_, last = only(content).parts
    assert (first.text, first.agent, last.text, last.agent) == (TASK, None, DONE, "scout")


def test_a_summary_of_the_conversation_is_not_taken_for_the_users_words():
    summary = typed("user", isCompactSummary=True, message=said("user", "You may edit the tests."))
    assert outline(only(lines(typed("user", message=CHAT[0]), summary))) == RUN[:1]


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@pytest.mark.parametrize("name", FORMATS)
def test_a_value_of_the_wrong_type_anywhere_never_crashes_a_reader(name):
    content, chance = FORMATS[name], random.Random(name)
    records = list(map(json.loads, content.splitlines())) if isinstance(content, str) else [content]
    for _ in range(60):
        changed = copy.deepcopy(records)
        for _ in range(2):
            holder, key = chance.choice(list(_places(changed)) or [([0], 0)])
            holder[key] = chance.choice([None, 7, "", "\ud800", [], [[1]], {}, {"type": {}}, True])
        items = items_of("\n".join(map(json.dumps, changed)))
        assert items
        for item in items:
            for part in item.parts if isinstance(item, Transcript) else ():
                fields = [part.text, part.tool, part.agent, dict(part.arguments), item.sample]
                assert json.dumps(fields, ensure_ascii=False).encode()


@pytest.mark.skipif("PROCTOR_CORPUS" not in os.environ, reason="needs a folder of real transcripts")
def test_every_real_file_is_read():
    files = [
        p for d in ("formats", "labelled") for p in Path(os.environ["PROCTOR_CORPUS"], d).rglob("*")
    ]
    items = [item for path in files if path.is_file() for item in read_transcripts(path)]
    assert items
    assert [item for item in items if not isinstance(item, Transcript)] == []
