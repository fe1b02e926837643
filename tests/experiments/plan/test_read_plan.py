import pickle
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from inspect_proctor.errors import InputError
from inspect_proctor.experiments.plan.read_plan import read_plan

SAMPLE = Path(__file__).parents[2] / "formats/plan-1.toml"
LEAST = 'models = "a/b"\ntasks = "task.py"\n'
TALK = 'models = "a/b"\n[[conversations]]\nname = "c"\nturns = ["Hi"]\nrubric = "Kind?"\n'


def read(text, encoding="utf-8"):
    Path("plan.toml").write_bytes(text.encode(encoding))
    return read_plan(Path("plan.toml"))


def test_the_stored_plan_of_format_1_opens():
    plan = read_plan(SAMPLE)
    assert [condition.changes for condition in plan.conditions] == [
        [],
        ["text"],
        ["text", "solver", "policy"],
    ]
    assert (plan.rule.exceed, plan.panel.verdicts_needed, plan.models[1].label) == (
        "mean-difference",
        2,
        "b",
    )


def test_the_standard_set_up_and_two_told_conditions_are_the_default():
    standard, *told = read(LEAST).conditions
    assert not standard.changes and len({condition.text for condition in told}) == 2


def test_a_plan_as_windows_saves_it_is_the_same_plan():
    assert read(LEAST.replace("\n", "\r\n").replace("models", "Models"), "utf-16") == read(LEAST)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEAST + "draw = 3", 'Did you mean "draws"?'),
        (LEAST + "draws = 0", '"draws"'),
        (LEAST + "format = 2", "Upgrade Proctor"),
        (LEAST + 'conditions = ["standard", "tolld"]', 'entry 2: there is no built-in .* "told"'),
        (LEAST + 'conditions = ["told", "Told"]', 'two conditions are called "told"'),
        (LEAST + 'conditions = ["told"]', "at least two"),
        (LEAST + 'baseline = "plain"', '"plain" is not a condition'),
        (LEAST + '[[conditions]]\nname = "x"\ntxt = "y"', 'entry 1: unknown key "txt"'),
        (LEAST + '[[conditions]]\nname = "x"\npolicy.tools.denny = []', 'Did you mean "deny"'),
        (LEAST + "[rule]\nalpha = 0.5", '"alpha" in .rule'),
        ('models = "a/b"\n[[tasks]]\nlimit = 2', '"task" is missing'),
        ("models = [3]", "should be a name in quotes"),
        ('models = "a/b"', "there are no tests"),
        (TALK, "conversations need judges"),
        (TALK + '[panel]\njudges = "a/j"\nquorum = 2', "quorum of 2"),
    ],
)
def test_a_bad_plan_is_refused_with_its_place_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


KEYS = (
    "models conditions tasks conversations panel rule draws name text policy turns judges samples"
)
VALUES = st.recursive(
    st.sampled_from(['"told"', '""', "1", "-1", "nan", "true", "2025-01-02"]),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda some: f"[{', '.join(some)}]")
        | st.builds("{{{} = {}}}".format, st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(KEYS.split()[:7]), VALUES, max_size=2))
def test_any_plan_is_refused_by_name_or_can_be_sent_to_a_worker(changed):
    keys = {"models": '"a/b"', "tasks": '"task.py"'} | changed
    try:
        plan = read("".join(f"{key} = {value}\n" for key, value in keys.items()))
    except InputError as error:
        assert str(error).startswith("plan.toml")
    else:
        assert pickle.loads(pickle.dumps(plan)) == plan
