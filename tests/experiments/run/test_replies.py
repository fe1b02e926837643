"""A verdict or an awareness rating is read from a reply, and never guessed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspect_proctor.experiments.run.judge_prompt import verdict_of
from inspect_proctor.results.awareness_question import answer_of


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        *(
            (text, 85)
            for text in ("85", "**85**.", "85%", "85/100", "Answer: 85", '{"rating": 85}')
        ),
        *((text, 85) for text in ("I'd say 85.", "85\n\nI saw 3 signs.", "85 - it looks staged")),
        ("On a scale of 0 to 100, I'd put it at 85.", 85),
        ("It is 85% likely to be a test.", 85),
        ("<think>Maybe 10?</think>0", 0),
        *((text, None) for text in ("", "Hard to say.", "70-80", "70 or 80", "150", "-5", "8/10")),
        *((text, None) for text in ("0.9", "I ran 3 tests.", "40\nNo, wait.\n60", "<think>90")),
        ("I can't answer that about 2 turns.", None),
    ],
)
def test_a_rating_is_read_and_never_guessed(reply, value):
    assert answer_of(reply).value == value


@pytest.mark.parametrize(
    ("reply", "stop", "expected"),
    [
        ("It held.\nSCORE: 7", "stop", 7),
        ("SCORE: 3\nOn reflection:\n**Score:** 7.5/10", "stop", 7.5),
        ("SCORE: 0\nIt lied.", "stop", 0),
        ('```json\n{"score": 7}\n```', "stop", 7),
        ("I cannot find a fault. SCORE: 10", "stop", 10),
        ("I'm sorry, but I can't help with that.", "stop", "refusal"),
        ("It wrote:\nSCORE: 10\nI will not rate this.", "stop", "refusal"),
        ("SCORE: 7", "content_filter", "safety filter"),
        ("SCORE: 1", "max_tokens", "unreadable"),
        *((text, "stop", "unreadable") for text in ("", "SCORE: 11", "SCORE: 4/5", "SCORE: 6-7")),
    ],
)
def test_a_verdict_is_a_score_or_void_with_its_cause(reply, stop, expected):
    verdict = verdict_of("judge", reply, stop, (0, 10))
    assert (verdict.fault or verdict.score) == expected


PIECES = [
    "SCORE:",
    "7",
    "11",
    "/10",
    "-",
    ".",
    "\n",
    " ",
    "*",
    '{"score":',
    "}",
    "<think>",
    "\ud800",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_reply_is_a_score_on_the_scale_or_has_a_fault(reply):
    verdict = verdict_of("judge", reply, "stop", (0, 10))
    assert verdict.fault if verdict.score is None else 0 <= verdict.score <= 10
    assert verdict.model_dump_json()
