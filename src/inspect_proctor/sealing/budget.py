"""Counts what is spent against an allowance."""

import time
from collections.abc import Iterable

from inspect_proctor.policy.keys import Allowance
from inspect_proctor.policy.values import format_size
from inspect_proctor.results.records import Spend

RUN = "budget.run"
_NAMES = {
    "tool_calls": "tool call",
    "tokens": "token",
    "cost": "cost",
    "seconds": "time",
    "requests": "request",
    "download": "download",
}


class Meter:
    def __init__(self, allowance: Allowance, section: str, before: Spend | None = None) -> None:
        """`section` is where the policy sets the allowance."""
        self.allowance = allowance
        self._section = section
        self.go_on_from(before or Spend())

    def go_on_from(self, spend: Spend) -> None:
        self._spend = spend.model_copy()
        self._zero = time.monotonic() - spend.seconds

    @property
    def spend(self) -> Spend:
        self._spend.seconds = time.monotonic() - self._zero
        return self._spend

    def restart_clock(self) -> None:
        self._zero = time.monotonic()

    def add(self, **amounts: float) -> None:
        for key, amount in amounts.items():
            setattr(self._spend, key, getattr(self._spend, key) + amount)

    def caps(self, keys: Iterable[str] = _NAMES) -> bool:
        return any(getattr(self.allowance, key) is not None for key in keys)

    def seconds_left(self) -> float:
        cap = self.allowance.seconds
        return float("inf") if cap is None else cap - self.spend.seconds

    def overdrawn(self, *, before_model: bool = False) -> str | None:
        """The budget that is spent, as a report names it.

        Before a model call, to have reached a cap on tokens or cost is to have spent it.
        """
        spend = self.spend
        for key, name in _NAMES.items():
            cap, used = getattr(self.allowance, key), getattr(spend, key)
            reached = before_model and key in ("tokens", "cost")
            if cap is not None and (used >= cap if reached else used > cap):
                shown = format_size(cap) if key == "download" else f"{cap:.15g}"
                return f"{name} limit ({self._section}.{key} = {shown})"
        return None
