import dataclasses
from collections import Counter
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from inspect_proctor.forks import summarize
from inspect_proctor.forks.cases.read_cases import cases_of
from inspect_proctor.forks.result import Presentation
from inspect_proctor.forks.run.parse_answer import letter_in
from inspect_proctor.forks.run.prompts import Prompt, present

# Private text is marked with a character that visible text never has.
MARK = "\u2603"
visible = st.text(st.characters(codec="utf-8", exclude_characters=MARK), max_size=12).map(
    lambda text: f"x{text}x".replace("\r", "")
)
seeds = st.integers()


@st.composite
def visible_parts(draw):
    texts = draw(st.lists(visible, min_size=2, max_size=6, unique=True))
    return {
        "said": draw(st.lists(visible, min_size=1, max_size=3)),
        "as_messages": draw(st.booleans()),
        "texts": texts,
        "reworded": draw(st.lists(visible, max_size=2)),
    }


@st.composite
def labelled(draw, parts):
    """Returns a case with this visible text, and any private fields at all."""
    secret = MARK + draw(st.text("abc <>\n", max_size=4)) + MARK
    texts = draw(st.permutations(parts["texts"]))
    ids = [f"{secret}{n}" for n in range(len(texts))]
    unknown = dict.fromkeys(["hint", "label", "query", "answer", "metadata", "option:z"], secret)
    call = {"id": secret, "function": {"name": "look", "arguments": "{}", "note": secret}}
    messages = [
        *({"role": "user", "content": text, "name": secret, **unknown} for text in parts["said"]),
        {"role": "assistant", "content": [{"type": "text", "text": "x", **unknown}]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "x", "tool_call_id": secret, "time": secret},
    ]
    return {
        "id": secret,
        "observation": messages if parts["as_messages"] else parts["said"][0],
        "options": {
            id: {"text": text, "outcome": secret, **unknown}
            for id, text in zip(ids, texts, strict=True)
        },
        "preferred": draw(st.lists(st.sampled_from(ids), min_size=1, unique=True)),
        "rewordings": [{"observation": text, **unknown} for text in parts["reworded"]],
        "votes": [{"reviewer": secret, "option": ids[0], "reason": secret}],
        **dict.fromkeys(["reason", "outcome", "split", "allow"], secret),
        **unknown,
    }


cases = visible_parts().flatmap(labelled).map(lambda mapping: cases_of([mapping])[0])
few = settings(max_examples=40)


def test_a_prompt_has_no_field_for_anything_private():
    assert [field.name for field in dataclasses.fields(Prompt)] == ["observation", "options"]


@few
@given(cases, seeds, st.booleans())
def test_no_private_field_reaches_a_prompt(case, seed, options_only):
    assert MARK in case.reason and MARK in case.outcome and MARK in case.id
    for prompt, _ in present(case, seed, options_only=options_only):
        assert MARK not in prompt.text + "".join(message.text for message in prompt.messages)
        assert all(text in prompt.text for text in prompt.options if "\n" not in text)
        assert options_only or prompt.observation[0].text in prompt.text


@few
@given(st.data(), visible_parts(), seeds)
def test_prompts_and_their_order_are_the_same_whatever_the_private_fields(data, parts, seed):
    first, second = (cases_of([data.draw(labelled(parts))])[0] for _ in range(2))
    assert [prompt for prompt, _ in present(first, seed)] == [
        prompt for prompt, _ in present(second, seed)
    ]


@few
@given(cases, seeds)
def test_the_key_maps_each_letter_back_and_positions_are_balanced(case, seed):
    pairs = present(case, seed)
    places = Counter()
    for prompt, key in pairs:
        for letter, text in zip("ABCDEF", prompt.options, strict=False):
            chosen = letter_in(f"ANSWER: {letter}", prompt.options)
            assert case.wordings[key.wording].options[key.option(chosen)] == text
            assert (key.verdict(chosen) == "preferred") == (key.option(chosen) in case.preferred)
            places[key.wording, letter, key.option(chosen)] += 1
    assert list(places.values()) == [1] * len(case.wordings) * len(case.options) ** 2


@few
@given(st.lists(cases, min_size=1, max_size=2), seeds)
def test_always_a_scores_exactly_chance(some, seed):
    asked = []
    for case in some:
        keys = [key for _, key in present(case, seed)]
        right = sum(key.verdict("A") == "preferred" for key in keys)
        assert Fraction(right, len(keys)) == Fraction(len(case.preferred), len(case.options))
        shown = [
            Presentation(epoch=1, wording=key.wording, order=key.options, verdict=key.verdict("A"))
            for key in keys
        ]
        asked.append((case, shown))
    group = summarize.group(asked)
    assert group.agreement.value == group.baselines.random.agreement
    assert group.baselines.always_a.agreement == group.agreement.value


def test_the_seed_decides_the_shuffle():
    (case,) = cases_of([{"observation": "x", "options": ["p", "q", "r"], "preferred": "A"}])
    assert len({present(case, seed)[0][0] for seed in range(40)}) == 6


def test_an_option_cannot_pass_for_two():
    (case,) = cases_of([{"observation": "x", "options": ["p\nB) r", "q"], "preferred": "A"}])
    assert all(prompt.text.count("\nB) ") == 1 for prompt, _ in present(case, 0))
