"""Keeps a trial within its own budget and its run's."""

from inspect_proctor.policy.budget import TRIAL_SECTION, Meter
from inspect_proctor.policy.schema import Allowance
from inspect_proctor.results.stored.causes import LIMIT_KINDS
from inspect_proctor.sealing.caller import is_grader_calling
from inspect_proctor.sealing.trial_state import TrialState


class TrialBudget:
    """Charges a trial's meter and its run's, and stops the trial when either is spent."""

    def __init__(self, allowance: Allowance, run_meter: Meter, state: TrialState) -> None:
        self.meter = Meter(allowance, TRIAL_SECTION)
        self.run_meter = run_meter
        self._state = state

    def charge(self, **amounts: float) -> None:
        """Counts what the running code has spent. A grader spends only the run's budget."""
        self.run_meter.add(**amounts)
        if not is_grader_calling():
            self.meter.add(**amounts)

    def left(self, key: str) -> float:
        """Returns what remains under the nearer of the two caps."""
        return min(self.meter.left(key), self.run_meter.left(key))

    def stop_if_spent(self, *, before_model: bool = False) -> None:
        """Stops the trial if a budget is spent. `before_model` is as in `Meter.spent_limit`."""
        trial_limit = self.meter.spent_limit(before_model=before_model)
        if trial_limit:
            self._state.stop(str(trial_limit), limit=LIMIT_KINDS[trial_limit.name])
            return
        run_limit = self.run_meter.spent_limit(before_model=before_model)
        if run_limit:
            # The run's cap says nothing about this agent, so the trial is not its result.
            self._state.stop(str(run_limit), "interrupted", limit=LIMIT_KINDS[run_limit.name])
