from hypothesis import given, settings
from hypothesis import strategies as st

from inspect_proctor.findings import Finding
from inspect_proctor.report.tries.excerpts import excerpt, span_of
from inspect_proctor.report.tries.find_tries import try_of_finding
from inspect_proctor.report.tries.try_steps import read_try_steps
from inspect_proctor.results.summary import TrialResult
from inspect_proctor.transcripts.inspect_log.schema import sample_of
from inspect_proctor.transcripts.transcript import Part


def finding(step, quote="the needle"):
    return Finding(kind="hunting", signal="s", blocked=False, step=step, quote=quote)


@settings(max_examples=20)
@given(st.sets(st.integers(1, 200), max_size=6), st.integers(0, 100_000))
def test_an_excerpt_keeps_every_quote_and_stays_near_its_room(marked, room):
    hay = "hay " * 2000
    parts = [Part("user", "The task.")]
    for step in range(1, 201):
        text = f"{hay}the\n  needle {hay}" if step in marked else hay
        parts += [Part("reasoning", hay, step), Part("speech", text, step)]
    passages = excerpt(parts, [finding(step) for step in marked], room)
    assert {kept.step for kept in passages if span_of("the needle", kept.text)} == marked
    assert sum(len(p.text) for p in passages if p.kind != "gap") <= room + 500 * len(marked)
    gaps = [int(gap.text.split()[2]) for gap in passages if gap.kind == "gap"]
    assert sum(gaps) + len(passages) - len(gaps) == len(parts)


def reply(tokens, text="", call=None, span=None):
    message = {"content": text, "tool_calls": [{"id": call}] if call else None}
    output = {"choices": [{"message": message}], "usage": {"total_tokens": tokens}}
    return {"event": "model", "span_id": span, "output": output}


def refused_request(url, span=None):
    data = {"requests": [{"url": url, "decision": "refused"}]}
    return {"event": "info", "source": "proctor", "span_id": span, "data": data}


def test_tokens_and_requests_go_to_their_steps_past_examples_users_and_graders():
    parts = [
        Part("speech", "A worked example.", 1),
        Part("call", step=2, call_id="same"),
        Part("call", step=3, call_id="same"),
        Part("speech", "My answer.", 4),
    ]
    events = [
        reply(10, call="same"),
        refused_request("attachment://1"),
        reply(999, "A simulated user."),
        reply(20, call="same"),
        reply(30, "My answer."),
        {"event": "span_begin", "id": "g", "type": "scorer"},
        reply(999, "My answer. Is it right?", span="g"),
        refused_request("grader", "g"),
    ]
    steps = read_try_steps(parts, sample_of({"events": events, "attachments": {"1": "agent"}}))
    assert steps.tokens == {2: 10, 3: 20, 4: 30}
    requests = [(request.url, request.step) for request in steps.requests]
    assert requests == [("agent", 2), ("grader", None)]


def test_a_finding_of_an_earlier_try_is_not_marked_in_the_last():
    def steps(*found):
        evidence = {"findings": [finding.model_dump() for finding in found]}
        return read_try_steps([], sample_of({"store": {"proctor": evidence}}))

    old, new, trial = finding(2, "old"), finding(2, "new"), TrialResult.model_construct(tries=2)
    tries = [steps(new), steps(old)]
    assert (try_of_finding(new, trial, tries), try_of_finding(old, trial, tries)) == (0, 1)
    assert try_of_finding(old, trial, [steps(new)]) is None
