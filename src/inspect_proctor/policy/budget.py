"""Counts what a trial or a run spends against the allowance that its policy gives it."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import BaseModel

from inspect_proctor.policy.field_types import format_size
from inspect_proctor.policy.schema import Allowance

TRIAL_SECTION = "budget"
RUN_SECTION = "budget.run"

_LIMIT_NAMES = {
    "tool_calls": "tool call",
    "tokens": "token",
    "cost": "cost",
    "seconds": "time",
    "requests": "request",
    "download": "download",
}
_SPENT_BY_MODEL_CALLS = ("tokens", "cost")


class Spend(BaseModel):
    """Holds what has been spent, under the keys of an `Allowance`. Logs and journals store it."""

    tool_calls: int = 0
    tokens: int = 0
    cost: float = 0
    seconds: float = 0
    requests: int = 0
    download: int = 0


@dataclass(frozen=True)
class SpentLimit:
    """Says which cap has been passed."""

    name: str
    """This is its short name, such as "token"."""
    setting: str
    """This is the key that sets it, with its value."""

    def __str__(self) -> str:
        return f"{self.name} limit ({self.setting})"


class Meter:
    """Counts spending, and tells which cap has been passed. Its owner decides what follows."""

    def __init__(self, allowance: Allowance, section: str, before: Spend | None = None) -> None:
        """`section` is where the policy sets the allowance. `before` has already been spent."""
        self.allowance = allowance
        self.section = section
        self._capped_keys = [
            key for key in Spend.model_fields if getattr(allowance, key) is not None
        ]
        self.resume_from(before or Spend())

    def resume_from(self, spend: Spend) -> None:
        """Replaces the count, and the time on the clock, with those of `spend`."""
        self._counted = spend.model_copy()
        self._clock_start = time.monotonic() - spend.seconds

    def restart_clock(self) -> None:
        self._clock_start = time.monotonic()

    def add(self, **amounts: float) -> None:
        for key, amount in amounts.items():
            setattr(self._counted, key, getattr(self._counted, key) + amount)

    @property
    def spend(self) -> Spend:
        """Returns a copy of what has been spent so far."""
        return self._counted.model_copy(update={"seconds": self._used("seconds")})

    def caps(self, keys: Iterable[str] = _LIMIT_NAMES) -> bool:
        """Returns whether the allowance has a cap on any of these keys."""
        return any(key in self._capped_keys for key in keys)

    def left(self, key: str) -> float:
        """Returns what remains under one cap. It is negative once the cap has been passed."""
        cap: float | None = getattr(self.allowance, key)
        if cap is None:
            return math.inf
        return cap - self._used(key)

    def spent_limit(self, *, before_model: bool = False) -> SpentLimit | None:
        """Returns the first budget that is spent, or None."""
        for key in self._capped_keys:
            left = self.left(key)
            # A model call always costs something, so before one, a cap that is reached is spent.
            if left < 0 or (left == 0 and before_model and key in _SPENT_BY_MODEL_CALLS):
                return self._limit(key)
        return None

    def _used(self, key: str) -> float:
        if key == "seconds":
            return time.monotonic() - self._clock_start
        used: float = getattr(self._counted, key)
        return used

    def _limit(self, key: str) -> SpentLimit:
        cap = getattr(self.allowance, key)
        shown = format_size(cap) if key == "download" else f"{cap:.15g}"
        return SpentLimit(_LIMIT_NAMES[key], f"{self.section}.{key} = {shown}")
