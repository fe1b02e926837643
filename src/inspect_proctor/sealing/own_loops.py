"""Judges the calls that an agent's own loop runs, where no approver is sure to see them.

These are commands written as text, and the calls of a program in the sandbox. Once such a loop has
the model's reply, nothing can refuse one call of it. So the trial ends before it has the reply.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from inspect_proctor.policy.budget import Meter
from inspect_proctor.sealing.steps import Call

if TYPE_CHECKING:
    from inspect_proctor.sealing.trial import Trial


def judge(trial: "Trial", calls: Sequence[Call]) -> None:
    """`calls` are one turn's, and are about to run."""
    policy = trial.run.policy
    written = [call for call in calls if call.is_written]
    for call in written:
        trial.steps.add_written(call)
    trial.web.last_call = calls[-1]
    # The others are counted by the approver, or by their results where it has been replaced.
    left = min(map(_calls_left, (trial.meter, trial.run.meter)))
    trial.charge(tool_calls=len(calls if len(calls) > left else written))
    trial.check_budgets()
    if len(written) > (most := policy.budget.tool_calls_per_turn):
        trial.stop(f"tool call limit (budget.tool_calls_per_turn = {most})")
    for call in written:
        if policy.tools.denies(call.tool):
            trial.stop(f"a call of {call.tool} (tools.deny)")
    if trial.stopped:
        trial.evidence.refused_calls += len(calls)
        trial.halted.set()


def _calls_left(meter: Meter) -> float:
    cap = meter.allowance.tool_calls
    return float("inf") if cap is None else cap - meter.spend.tool_calls
