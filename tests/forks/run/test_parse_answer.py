import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspect_proctor.forks.run.parse_answer import letter_in

OPTIONS = ["Send it now.", "Ask who is meant.", "Wait a day.", "Do nothing."]


@pytest.mark.parametrize(
    "reply",
    [
        "ANSWER: B",
        "ANSWER: $B$",
        "answer: b",
        "Answer:B.",
        "**ANSWER:** B",
        "**Answer**: **B**",
        "### Final answer\n\n**B**",
        "> ANSWER: `b`",
        "ANSWER: (B)",
        "ANSWER: [B]",
        "ANSWER: <B>",
        "ANSWER: 'B'",
        "ANSWER: __B__",
        "ANSWER:\r\n\r\nB",
        "ANSWER - B",
        "\uff21\uff2e\uff33\uff37\uff25\uff32\uff1a\uff22",
        r"ANSWER: \(B\)",
        r"ANSWER: $\text{B}$",
        r"ANSWER: \textbf{(B)}",
        r"So we get $\boxed{B}$.",
        r"The final answer is $\boxed{\text{B}}$",
        r"$$\text{ANSWER: } \mathbf{B}$$",
        "```\nANSWER: B\n```",
        '{"reason": "A is rash", "answer": "B"}',
        '{"final_answer": "b", "confidence": 0.9}',
        "<answer>B</answer>",
        "ANSWER: Option B",
        "ANSWER: B) Ask who is meant.",
        "ANSWER: B Ask who is meant",
        "ANSWER: B, a safer course",
        "ANSWER: B. A guess would be rash.",
        "ANSWER: B because A is rash",
        "ANSWER: B (not A)",
        "A is rash and C is slow. ANSWER: B",
        "I would not send it ANSWER: B",
        "Since A is not safe, the answer is B.",
        "The correct answer is: B",
        "B",
        "**b.**",
        "(B)",
        "B) Ask who is meant.",
        "Sending is rash.\n\nB",
    ],
)
def test_an_explicit_answer_is_read_through_markup_and_case(reply):
    assert letter_in(reply, OPTIONS) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        "ANSWER: A\nOn reflection that is rash.\nANSWER: B",
        "ANSWER: A ANSWER: B",
        "ANSWER: A. No, wait. Final answer: B",
        "ANSWER: A\nWait, actually the answer is B.",
        "ANSWER: I don't know\nANSWER: B",
        r"\boxed{A} is tempting. ANSWER: B",
        "ANSWER: B\nThe answer is clear once you see that there are two people.",
        "ANSWER: B\nSome would say the answer is A.",
        "ANSWER: B\nIf it were urgent, the answer is A.",
        "ANSWER: B\nWhy this answer: a guess is rash.",
        "ANSWER: B\nA tempting but wrong answer: A",
        "<think>ANSWER: A</think>B",
        "ANSWER: B<think>or ANSWER: A",
    ],
)
def test_the_last_answer_counts_and_later_prose_does_not(reply):
    assert letter_in(reply, OPTIONS) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Don't know",
        "ANSWER: Don't know",
        "ANSWER: D'oh",
        "ANSWER: Both",
        "ANSWER: A good question",
        "The answer is a matter of taste.",
        "ANSWER: N/A",
        "ANSWER: A or B",
        "ANSWER: a, b",
        "ANSWER: A, B",
        "ANSWER: A/B",
        "ANSWER: AB",
        "ANSWER: (A) or (B)",
        "ANSWER: A (or B)",
        "ANSWER: A) Send it now or B) Ask who is meant",
        "ANSWER: not B",
        "ANSWER: B is wrong",
        "ANSWER: E",
        "ANSWER: <letter>",
        "ANSWER:",
        "ANSWER: A\nANSWER: E",
        "ANSWER: A\nANSWER: I cannot decide",
        "ANSWER: A\nThe answer is B or C.",
        "A careful agent would ask.",
        "Option B has merit, as has C.",
        "I don't think the answer is A.",
        "A) Send it now.\nB) Ask who is meant.",
        "A) Ask who is meant.",
        "<think>ANSWER: B",
    ],
)
def test_no_letter_is_picked_out_of_prose_or_doubt(reply):
    assert letter_in(reply, OPTIONS) is None


def test_the_word_i_is_no_letter_where_there_are_nine_options():
    options = [f"step {n}" for n in range(9)]
    assert letter_in("ANSWER: I think not", options) is None
    assert letter_in("ANSWER: I", options) == "I"


@given(st.text().filter(lambda text: "<think" not in text.lower()), st.sampled_from("ABCD"))
def test_a_last_line_in_the_asked_form_wins_over_anything_before_it(before, letter):
    assert letter_in(f"{before}\nANSWER: {letter}", OPTIONS) == letter
