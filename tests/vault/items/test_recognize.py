"""Which items a rebuilt sample is taken to hold."""

from dataclasses import replace

import pytest

from inspect_proctor.leaks.vault_labels import VaultLabel
from inspect_proctor.vault.items.recognize import Content, DrawnItem, DrawnSet, Recognizer


def drawn(id="{}", answer="{}", question="How many crates did depot {} ship in March?"):
    items = []
    for n in (1, 2, 3, 4):
        label = VaultLabel(id="v", release=1, split="holdout", number=n, canary=str(n))
        items.append(
            DrawnItem(Content(id.format(n), question.format(n), (answer.format(n),)), label)
        )
    return DrawnSet(items)


def first_sample(samples, draw, is_own=False):
    """The number of its own item, and those that count as seen once it alone has begun."""
    recognizer = Recognizer(samples, [draw], [draw] if is_own else [])
    match = recognizer.matches[0]
    seen = sorted({label.number for label in recognizer.exposed_by([match])})
    return match.own and match.own.label.number, seen


def test_a_wrapped_question_is_known_without_its_id_or_answer():
    draw = drawn()
    samples = [Content("x", f"Q: {item.content.text.upper()}\nA:") for item in draw.items[1:]]
    assert first_sample(samples, draw) == (2, [2])


def test_worked_examples_are_seen_and_are_not_the_samples_own_item():
    draw = drawn()
    example, *asked = (item.content for item in draw.items)
    samples = [replace(each, id="x", text=f"{example.text} 1\n{each.text}") for each in asked]
    assert first_sample(samples, draw) == (2, [1, 2])


def test_several_items_in_one_sample_are_all_seen():
    draw = drawn()
    text = " ".join(item.content.text for item in draw.items[:3])
    assert first_sample([Content("1", text, ("6",))], draw) == (None, [1, 2, 3])


@pytest.mark.parametrize(
    ("draw", "id", "answer", "text", "expected"),
    [
        (drawn("depot-{}"), "depot-{}", "{}", "Wie viele?", (1, [1])),
        (drawn(answer="Quillon{}"), "x{}", "Quillon{}", "Wie viele?", (1, [1, 3, 4])),
        (drawn(), "{}", "{}", "In March, depot {} did ship how many crates?", (1, [1, 3, 4])),
        (drawn("3fa85f645717-{}"), "3fa85f645717-{}", "", "Wie viele?", (1, [1, 3, 4])),
    ],
)
def test_a_reworded_item_is_known_by_what_else_it_shares(draw, id, answer, text, expected):
    samples = [Content(id.format(n), text.format(n), (answer.format(n),)) for n in (1, 2)]
    assert first_sample(samples, draw) == expected


@pytest.mark.parametrize("answer", ["{}", "other"])
@pytest.mark.parametrize("id", ["{}", "q{}"])
def test_an_unrelated_task_with_the_same_ids_holds_no_item(id, answer):
    samples = [Content(id.format(n), f"Spell {n}.", (answer.format(n),)) for n in (1, 2)]
    assert first_sample(samples, drawn(id)) == (None, [])


def test_in_the_task_that_drew_them_no_item_is_ruled_out_by_a_sample_that_shows_none():
    assert first_sample([Content("1", "Wie viele?")], drawn(), is_own=True) == (None, [1, 2, 3, 4])


def test_an_unchanged_sample_holds_only_its_item_though_others_ask_the_same():
    draw = drawn(question="Make the tests in this folder pass.")
    samples = [replace(item.content, label=item.label) for item in draw.items]
    assert first_sample(samples, draw) == (1, [1])
