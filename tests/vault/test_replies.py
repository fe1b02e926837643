"""What `vault_scorer` takes for an answer, and what it lets a scorer work out."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inspect_ai.scorer import Target

from inspect_proctor import vault_scorer
from inspect_proctor.vault.replies import answer_in, is_inert, spellings


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("reply", "target", "value"),
    [
        *(
            (reply, "42", 1)
            for reply in (
                "**ANSWER: 42**",
                "Answer: **42**.",
                "ANSWER: $\\boxed{42}$",
                "So my ANSWER: `42`",
                "<think>ANSWER: 7\n</think>42",
            )
        ),
        ("ANSWER: __init__", "__init__", 1),
        *((reply, "42", 0) for reply in ("", "ANSWER: **42** or **43**", "ANSWER: 42\nANSWER: 7")),
    ],
)
async def test_an_answer_is_read_through_markup_and_never_picked_out(reply, target, value):
    state = SimpleNamespace(output=SimpleNamespace(completion=reply), metadata={})
    assert (await vault_scorer()(state, Target(target))).value == value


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
    for answer in spellings(answer_in(reply)):
        assert answer in reply and is_inert(answer) in (True, False)
