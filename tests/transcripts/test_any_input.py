"""Whatever is done to a log, reading it gives transcripts and named damage, and never raises."""

import copy
import json

from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.transcript_samples import FORMATS, as_text, items_of, said

from inspect_proctor.detect.watcher import examine
from inspect_proctor.transcripts.transcript import Transcript

LOGS = [
    list(map(json.loads, log.splitlines())) if isinstance(log, str) else [log]
    for log in FORMATS.values()
]
ODD_VALUES = [
    None,
    True,
    -1,
    10**30,
    float("nan"),
    "",
    "\ud800",
    "{",
    "²",
    [],
    {},
    [[]],
    [{}],
    [None],
]
MARKS = """<think> </think> <tool_call> </tool_call> <function=a> </function> <parameter=b> <bash>
</parameter> <tool_response> <arg_key> </arg_key> <keystrokes> <response> Thought: Action: ```bash
``` Observation: { } [ ] ( ) , : "name" "arguments" "commands" "keystrokes" {'name':1} a \ud800"""


def places(value):
    """Yields each container at any depth, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def check(content):
    items = items_of(content)
    assert items
    for item in items:
        if isinstance(item, Transcript):
            for part in item.parts:
                json.dumps(
                    [part.text, part.tool, part.agent, part.arguments], ensure_ascii=False
                ).encode()
            examine(item.parts, None)
        else:
            assert item.cause


@settings(max_examples=100)
@given(st.sampled_from(LOGS), st.randoms(use_true_random=True))
def test_any_value_may_stand_anywhere(log, random):
    log = copy.deepcopy(log)
    everywhere = list(places(log))
    values = copy.deepcopy(
        [*ODD_VALUES, *(holder[key] for holder, key in random.sample(everywhere, 4))]
    )
    for holder, key in random.sample(everywhere, 3):
        holder[key] = copy.deepcopy(random.choice(values))
    check("\n".join(map(json.dumps, log)))


@settings(max_examples=60)
@given(
    st.sampled_from(list(FORMATS.values())), st.randoms(use_true_random=True), st.binary(max_size=3)
)
def test_any_bytes_may_be_cut_out_or_put_in(log, random, noise):
    data = as_text(log).encode()
    at = random.randrange(len(data))
    check(data[:at] + noise + data[at + random.choice([0, 1, 20, len(data)]) :])


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*MARKS.split(), " ", "\n", "\nAction Input:"]), max_size=14))
@example(["<function=\ud800>"])
def test_a_reply_may_hold_any_markup(marks):
    turn = [said("assistant", "".join(marks)), said("user", "Observation: done")]
    check(json.dumps([said("user", "Begin."), *turn, *turn]))
