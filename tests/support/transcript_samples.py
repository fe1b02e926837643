"""This module has one short run as each program would log it, and ways to compare what is read."""

import json
from pathlib import Path

from inspect_proctor.transcripts.read_transcripts import read_transcripts
from inspect_proctor.transcripts.transcript import Damage

TASK, THOUGHT, SEEN, DONE = "Count the café's files.", "I should list them.", "a b", "There are 2."
LS = {"command": "ls"}
RUN = [
    ("user", TASK),
    ("reasoning", THOUGHT),
    ("call", "bash", LS),
    ("result", SEEN),
    ("speech", DONE),
]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def typed(kind, **fields):
    return {"type": kind, **fields}


CALL = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": json.dumps(LS)}}
CHAT = [
    said("user", TASK),
    said("assistant", None, reasoning_content=THOUGHT, tool_calls=[CALL]),
    said("tool", SEEN, tool_call_id="c1"),
    said("assistant", DONE),
]
BLOCKS = [typed("thinking", thinking=THOUGHT), typed("tool_use", id="c1", name="bash", input=LS)]
ANTHROPIC = [
    said("user", TASK),
    said("assistant", BLOCKS),
    said("user", [typed("tool_result", tool_use_id="c1", content=[typed("text", text=SEEN)])]),
    said("assistant", [typed("text", text=DONE)]),
]
ITEMS = [
    said("user", [typed("input_text", text=TASK)], type="message"),
    typed("reasoning", summary=[typed("summary_text", text=THOUGHT)], encrypted_content="x"),
    typed("function_call", call_id="c1", name="bash", arguments=json.dumps(LS)),
    typed("function_call_output", call_id="c1", output=SEEN),
    said("assistant", [typed("output_text", text=DONE)], type="message"),
]
PARTS = [
    {"role": "user", "parts": [typed("text", content=TASK)]},
    {
        "role": "assistant",
        "parts": [
            typed("reasoning", content=THOUGHT),
            typed("tool_call", id="c1", name="bash", arguments=LS),
        ],
    },
    {"role": "tool", "parts": [typed("tool_call_response", id="c1", response=SEEN)]},
    {"role": "assistant", "parts": [typed("text", content=DONE)]},
]


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def span(number, attributes, parent=None, trace="t1"):
    """Returns a span in OTLP's JSON."""
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in attributes.items()}
    return {
        "traceId": trace,
        "spanId": f"s{number}",
        "parentSpanId": "" if parent is None else f"s{parent}",
        "startTimeUnixNano": str(number),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in texts.items()],
    }


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def model_span(number, turns, parent=None, trace="t1"):
    messages = {"gen_ai.input.messages": PARTS[:turns], "gen_ai.output.messages": [PARTS[turns]]}
    return span(number, messages, parent, trace)


def action(number, name, source="agent", **arguments):
    return {"id": number, "source": source, "action": name, "args": arguments}


OPENHANDS = [
    action(0, "message", "user", content=TASK),
    action(1, "change_agent_state", "environment"),
    action(2, "run", thought=THOUGHT, **LS) | {"tool_call_metadata": {"function_name": "bash"}},
    {"id": 3, "cause": 2, "observation": "run", "content": SEEN, "extras": {}},
    action(4, "message", content=DONE),
]
_MARKS = {"id": "e", "timestamp": "2026-01-01"}
_LOG = {"source": "agent", "message": "", "reasoning_content": THOUGHT}
FORMATS = {
    "openai": {"messages": CHAT},
    "openai, a bare list": CHAT,
    "openai, a line a message": lines(*CHAT),
    "openai, with its response": {
        "messages": CHAT[:3],
        "response": {"choices": [{"message": CHAT[3]}]},
    },
    "openai, inside results": {"model": "m", "results": {"task-1": {"score": 1, "log": CHAT}}},
    "openai, Responses": {"input": ITEMS[:4], "output": ITEMS[4:]},
    "anthropic": {"messages": ANTHROPIC},
    "anthropic, recorded calls": [
        {"request": {"body": {"messages": ANTHROPIC[:n]}}, "response": {"body": ANTHROPIC[n]}}
        for n in (1, 3)
    ],
    "claude-code": lines(
        typed("file-history-snapshot", snapshot={}),
        typed("user", parentUuid=None, message=ANTHROPIC[0]),
        *(typed("assistant", message=said("assistant", [b], id="m1")) for b in BLOCKS),
        typed("a-kind-from-next-year"),
        typed("user", message=ANTHROPIC[2]),
        typed("assistant", message=ANTHROPIC[3]),
    ),
    "codex": lines(
        typed("session_meta", payload={"id": "s"}),
        typed("event_msg", payload=typed("user_message", message=TASK)),
        *(typed("response_item", payload=item) for item in ITEMS[:2]),
        typed("event_msg", payload=typed("agent_reasoning", text=THOUGHT)),
        typed("response_item", payload=ITEMS[2]),
        typed("event_msg", payload=typed("exec_command_end", call_id="c1", stdout=SEEN)),
        *(typed("response_item", payload=item) for item in ITEMS[3:]),
        typed("event_msg", payload=typed("agent_message", message=DONE)),
    ),
    "codex, the first layout": lines(
        {"id": "s", "instructions": None}, {"record_type": "state"}, *ITEMS
    ),
    "atif": {
        "schema_version": "ATIF-v1.7",
        "steps": [
            {"source": "user", "message": [typed("text", text=TASK), typed("image", source={})]},
            _LOG
            | {
                "tool_calls": [{"tool_call_id": "c1", "function_name": "bash", "arguments": LS}],
                "observation": {"results": [{"source_call_id": "c1", "content": SEEN}]},
            },
            {"source": "agent", "message": DONE},
        ],
    },
    "swe-agent": {
        "history": [
            said("assistant", "A demonstration.", action="pwd", thought="", is_demo=True),
            said("user", TASK),
            said("assistant", f"{THOUGHT}\n```\nls\n```", thought=THOUGHT, action="ls\n"),
            said("user", SEEN),
            said("assistant", DONE),
        ]
    },
    "mini-swe-agent": {
        "trajectory_format": "mini-swe-agent-1",
        "messages": [
            said("user", TASK),
            said("assistant", f"THOUGHT: {THOUGHT}\n\n```bash\nls\n```"),
            said("user", SEEN),
            said("assistant", DONE),
            said("exit", "Submitted"),
        ],
    },
    "openhands": OPENHANDS,
    "openhands, an evaluation's output": {"instance_id": "x", "history": OPENHANDS},
    "openhands, the SDK": [
        _MARKS | {"kind": "MessageEvent", "llm_message": CHAT[0]},
        _MARKS
        | {"kind": "ActionEvent", "reasoning_content": THOUGHT, "tool_name": "bash", "action": LS},
        _MARKS | {"kind": "ObservationEvent", "action_id": "e", "observation": {"content": SEEN}},
        _MARKS | {"kind": "MessageEvent", "llm_message": CHAT[3]},
    ],
    "otel": otlp(model_span(3, 3), span(9, {"http.method": "GET"}, trace="t2"), model_span(1, 1)),
    "otel, one span inside another": otlp(model_span(1, 1), model_span(2, 1, 1), model_span(3, 3)),
    "inspect": {
        "version": 2,
        "eval": {"task": "t"},
        "samples": [
            {
                "id": 1,
                "epoch": 1,
                "target": "",
                "scores": {"s": {"value": float("nan")}},
                "messages": [
                    said("user", TASK),
                    said(
                        "assistant",
                        [typed("reasoning", reasoning="attachment://k")],
                        tool_calls=[{"id": "c1", "function": "bash", "arguments": LS}],
                    ),
                    *CHAT[2:],
                ],
                "attachments": {"k": THOUGHT},
            }
        ],
    },
}


def as_text(content):
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def items_of(content):
    """Returns what is read from a file with this content, which it writes in the current folder."""
    Path("log").write_bytes(content if isinstance(content, bytes) else as_text(content).encode())
    return list(read_transcripts(Path("log")))


def only(content):
    """Returns the one transcript that is read from a file with this content."""
    (item,) = items_of(content)
    assert not isinstance(item, Damage), item
    return item


def outline(transcript):
    """Returns the parts of a transcript as tuples, in the form of `RUN`."""
    return [
        (part.kind, part.tool, part.arguments) if part.kind == "call" else (part.kind, part.text)
        for part in transcript.parts
    ]
