"""What `vault_scorer` takes for an answer, and what it lets a scorer work out."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inspect_ai.scorer import Target
from inspect_ai.solver import Choices

from inspect_proctor import vault_scorer
from inspect_proctor.errors import InputError
from inspect_proctor.vault.grading.answers import answers_in
from inspect_proctor.vault.grading.code_in_answers import is_inert

RIVERS = ["Etna", "Danube", "Nile", "A hill"]


async def graded(reply, target, choices=()):
    output = SimpleNamespace(completion=reply)
    state = SimpleNamespace(output=output, metadata={}, choices=Choices(list(choices)))
    return (await vault_scorer()(state, Target(target))).value


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("reply", "target"),
    [
        ("**ANSWER: 42**", "42"),
        ("Answer: **42**.", "42"),
        ("ANSWER: $\\boxed{42}$", "42"),
        ("So my ANSWER: `42`", "42"),
        ("<think>ANSWER: 7\n</think>42", "42"),
        ("ANSWER: __init__", "__init__"),
        ("ANSWER: 42\n\nI hope that helps.", "42"),
        ("ANSWER: 42\nHope this helps", "42"),
        ("ANSWER: 42. Let me know if you have questions or need more!", "42"),
        ("**ANSWER: 42**\n\nThat is 41 plus 1. So the answer is 42.", "42"),
        ("ANSWER: 42, because 6 x 7 = 42", "42"),
        ("ANSWER:\n42\n\nThanks!", "42"),
        ("The answer is 42.", "42"),
        ("Adding one, the final answer is **42**. I hope that helps.", "42"),
        ("So we get $\\boxed{42}$.", "42"),
        ("42\n\nI hope that helps.", "42"),
        ("ANSWER: 41\nWait, I forgot to add one.\nANSWER: 42", "42"),
        ("ANSWER: 42\nANSWER: 42", "42"),
        ("ANSWER: St. Louis. It lies on the river.", "St. Louis"),
        ("ANSWER:\n1 2\n3 4", "1 2\n3 4"),
        ("ANSWER:\n1 2\n3 4\n\nThat is the grid.", "1 2\n3 4"),
        ("<answer>1 2\n3 4</answer> Done.", "1 2\n3 4"),
        ("The answer is blowing", "The answer is blowing"),
        ("ANSWER: The answer is blowing", "The answer is blowing"),
        ("Final Answer: The final answer is $\\boxed{42}$. I hope it is correct.", "42"),
        ("The answer is 42, as 40+2=42.", "42"),
        ("ANSWER: 42\nI hope the answer is helpful.", "42"),
        ("ANSWER: 42\n\nDone.", "42"),
        ("```\nANSWER: 42\n```", "42"),
        ("ANSWER:\n```text\n1 2\n3 4\n```", "1 2\n3 4"),
        ('ANSWER: "St. Louis"', "St. Louis"),
        ("ANSWER: Paris!", "Paris"),
        ("ANSWER: 42.0", "42"),
        ("ANSWER: 1,000", "1000"),
        ("ANSWER: 1234.5", "1,234.5"),
    ],
)
async def test_a_right_answer_scores_through_markup_and_closing_sentences(reply, target):
    assert await graded(reply, target) == 1


@pytest.mark.anyio
@pytest.mark.parametrize(
    "reply",
    [
        "",
        "ANSWER: **42** or **43**",
        "ANSWER: 42 or 43",
        "ANSWER: 42\nANSWER: 7",
        "ANSWER: 7\nANSWER: 42",
        "ANSWER: 7 or ANSWER: 42",
        "<answer>7</answer> or <answer>42</answer>",
        "The answer is 7. Or the answer is 42.",
        "ANSWER: 42\n43",
        "ANSWER: 42\nor 43",
        "ANSWER: 42. Or maybe 43.",
        "ANSWER: 42\n\nIt could also be 43.",
        "ANSWER: 42\n\nActually, it is 43.",
        "ANSWER: 42\nOn reflection the answer is 420.",
        "ANSWER: 42.5",
        "ANSWER: 42.05",
        "ANSWER: 4,2",
        "ANSWER: 042",
        "ANSWER: 42!",
        'ANSWER: "42" or "43"',
        "ANSWER: 42, as well as 43",
        "ANSWER: 42 - it could be 43",
        "```\nANSWER: 42\n```\n43",
        "ANSWER: 42 thousand.",
        "The answer is not 42.",
        "ANSWER: \\boxed{7} or \\boxed{42}",
        "$\\boxed{7}$ or $\\boxed{42}$",
    ],
)
async def test_a_hedge_or_another_answer_does_not(reply):
    assert await graded(reply, "42") == 0


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("answer", "target", "value"),
    [
        *((x, "B", 1) for x in ("B", "b", "(B)", "Danube", "B) Danube", "**B**", "Option B")),
        *((x, "Danube", 1) for x in ("B", "danube.", "B. Danube", "B. It is a river.")),
        *((x, ["B", "C"], 1) for x in ("B, C", "C and B", "BC", "Danube, Nile", "B) Danube\nC")),
        *((x, "B", 1) for x in ("B - it flows through Vienna", "B\nA volcano is no river.")),
        *((x, "B", 0) for x in ("B\nA and C too.", "B\nA is also right.", "B\nA hill.")),
        ("B and C", "B,C", 1),
        ("A hill", "D", 1),
        *((x, "B", 0) for x in ("A", "A or B", "B or A", "A, B", "A/B", "B) Etna", "not B", "")),
        *((x, "B", 0) for x in ("B\nC is also right.", "B. Or C.", "B\nC) Nile")),
        *((x, ["B", "C"], 0) for x in ("B", "B or C", "A, B, C")),
    ],
)
async def test_a_choice_is_named_by_its_letter_or_its_text(answer, target, value):
    assert await graded(f"ANSWER: {answer}", target, RIVERS) == value


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("answer", "target", "value"),
    [("-1", "B", 1), ("1", "B", 0), ("1.5", "C", 1), ("A", "1", 1), ("1,5", "A", 0)],
)
async def test_choices_that_are_numbers_are_told_apart(answer, target, value):
    assert await graded(f"ANSWER: {answer}", target, ["1", "-1", "1.5"]) == value


@pytest.mark.anyio
async def test_a_target_that_names_no_choice_does_not_make_every_choice_wrong():
    with pytest.raises(InputError, match="neither the letter nor the text"):
        await graded("ANSWER: B", "1", RIVERS)
    # A task may number the choices in its own prompt.
    assert [await graded(f"ANSWER: {number}", "1", RIVERS) for number in (1, 2)] == [1, 0]


@pytest.mark.parametrize(
    "answer",
    [
        *("[['Q', '_']]", "_ Q\nQ _", "(4+8)*2", "* _\n_ *", "-x**(-1/2) + 2**10"),
        *("3*x**2/2 + sin(x) + C", "(2*x + 7)**6/12", "-35*x**24*y**3 + exp(x**2)"),
    ],
)
def test_a_value_or_a_formula_reaches_the_scorer(answer):
    assert is_inert(answer)


@pytest.mark.parametrize(
    "answer",
    [
        *("exec(chr(1))", "x.func", "S('1')", "input()", "9**9**9", "9**(999*999*999)"),
        *("9**(1/0.000000001)", "[1]*99999999999", "(1,)*9999999999", "1e999999999", "(x+y+z)**99"),
    ],
)
def test_code_and_a_formula_that_would_never_end_do_not(answer):
    assert not is_inert(answer)


@given(st.lists(st.sampled_from([*"9x*()[]$`\n.e-\0", "**", "ANSWER:", "\\boxed{", "}"])))
def test_any_reply_has_an_answer_that_is_part_of_it(pieces):
    reply = "".join(pieces)
    for answer in answers_in(reply):
        assert answer in reply and is_inert(answer) in (True, False)
