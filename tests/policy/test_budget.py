import math

import pytest

from inspect_proctor.policy.budget import RUN_SECTION, Meter, Spend
from inspect_proctor.policy.schema import Allowance


@pytest.mark.parametrize(
    ("key", "used", "before_model", "spent"),
    [
        ("tool_calls", 5, True, None),
        ("tool_calls", 6, False, "tool call limit (budget.run.tool_calls = 5)"),
        ("tokens", 5, False, None),
        ("tokens", 5, True, "token limit (budget.run.tokens = 5)"),
        ("cost", 5, True, "cost limit (budget.run.cost = 5)"),
        ("seconds", 6, False, "time limit (budget.run.seconds = 5)"),
    ],
)
def test_a_cap_is_spent_once_passed_or_once_a_model_call_must_pass_it(
    key, used, before_model, spent
):
    meter = Meter(Allowance(**{key: 5}), RUN_SECTION, Spend(**{key: used}))
    limit = meter.spent_limit(before_model=before_model)
    assert (str(limit) if limit else None) == spent


def test_a_reading_does_not_change_with_later_spending():
    meter = Meter(Allowance(requests=3), RUN_SECTION)
    meter.add(requests=1)
    reading = meter.spend
    meter.add(requests=1)
    assert (reading.requests, meter.left("requests"), meter.left("tokens")) == (1, 1, math.inf)
