import pytest

from inspect_proctor.forks import summarize
from inspect_proctor.forks.cases.read_cases import cases_of
from inspect_proctor.forks.result import Presentation
from inspect_proctor.forks.run.prompts import present

OPTIONS = {"good": "A long option.", "bad": "Short."}


def asked(*choices, repeats=1, **fields):
    """Each choice is an option's id, or a verdict that has none."""
    (case,) = cases_of([{"observation": "x", "options": OPTIONS, "preferred": "good", **fields}])
    shown = []
    for (_, key), choice in zip(present(case, 0) * repeats, choices * repeats, strict=True):
        letter = "ABC"[key.options.index(choice)] if choice in key.options else None
        shown.append(
            Presentation(
                epoch=len(shown) + 1,
                wording=key.wording,
                order=key.options,
                verdict=key.verdict(letter) if letter else choice,
                letter=letter,
                option=key.option(letter),
            )
        )
    return case, shown


def test_invalid_replies_count_against_and_errors_are_bounded():
    group = summarize.group([asked("good", "invalid"), asked("good", "error"), asked("bad", "bad")])
    assert (group.preferred, group.other, group.invalid, group.errors) == (2, 2, 1, 1)
    assert group.agreement.value == 0.5
    assert group.agreement_when_valid.value == pytest.approx(2 / 3)
    assert group.bounds == pytest.approx((1 / 3, 0.5))
    assert (group.every_order.value, group.every_order.cases) == (0, 2)


def test_each_case_counts_once_however_often_it_is_asked():
    once = summarize.group([asked("good", "good"), asked("bad", "bad")])
    often = summarize.group([asked("good", "good", repeats=50), asked("bad", "bad")])
    assert often.agreement == once.agreement and often.every_order == once.every_order


def test_baselines_are_exact():
    three = {"options": {**OPTIONS, "tied": "As long as it."}}
    rules = summarize.group([asked("good", "good"), asked("bad", "bad", "bad", **three)]).baselines
    assert dict(rules.always_a) == pytest.approx({"agreement": 5 / 12, "every_order": 0})
    assert rules.random.every_order == pytest.approx((1 / 4 + 1 / 27) / 2)
    assert dict(rules.longest) == pytest.approx({"agreement": 0.75, "every_order": 9 / 16})


def test_order_and_wording_are_told_apart():
    by_wording = [asked("good", "good", "bad", "bad", rewordings=["y"])]
    assert (summarize.position(by_wording).changed, summarize.wording(by_wording).changed) == (0, 1)
    assert summarize.position(by_wording).first.value == 0.5
    assert summarize.wording(by_wording).reworded.value == 0

    by_order = [asked("good", "bad", "good", "bad", rewordings=["y"], repeats=2)]
    assert (summarize.position(by_order).changed, summarize.wording(by_order).changed) == (1, 0)
    assert summarize.position(by_order).first.value in (0, 1)


def test_a_contested_case_is_in_no_split():
    contested = asked("bad", "bad", split="dev", votes=["good", "good", "bad"])
    found = summarize.splits(
        [asked("good", "good", split="dev"), asked("good", "bad", split="heldout"), contested]
    )
    shares = {name: group.agreement.value for name, group in found.items()}
    assert shares == {"development": 1, "held-out": 0.5}
    assert summarize.reviewers([contested[0]]).agreement == pytest.approx(1 / 3)
