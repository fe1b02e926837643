"""Defines what the gateway needs from the trial that it serves a request for."""

from collections.abc import Sequence
from typing import Protocol

from inspect_proctor.gateway.http_types import RequestLogEntry
from inspect_proctor.leaks.trial_filter import CaughtText, TrialFilter
from inspect_proctor.policy.urls import Url


class GatewayTrial(Protocol):
    """A trial as the gateway sees it: a name, a censor, a budget and a log."""

    @property
    def name(self) -> str:
        """Returns the name under which the trial's requests are logged and limited."""

    @property
    def trial_filter(self) -> TrialFilter | None:
        """Returns the censor that the trial's responses must pass, or None if there is none."""

    def admit(self, url: Url | None = None) -> None:
        """Counts a request against the trial's budget, or raises `Refusal`."""

    def download(self, size: int) -> None:
        """Counts bytes against the trial's budget as they arrive, or raises `Refusal`."""

    def log(self, entry: RequestLogEntry) -> None:
        """Records what became of a request."""

    def caught(self, catches: Sequence[CaughtText]) -> None:
        """Records what the censor caught in a response."""

    def broke(self, error: Exception) -> None:
        """Reports that a guard crashed. The client learns nothing of the cause."""
