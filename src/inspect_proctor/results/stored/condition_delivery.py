"""The record of how a trial's preamble reached its agents."""

from pydantic import BaseModel


class ConditionDelivery(BaseModel):
    calls: int = 0
    """The model calls of all its agents."""
    told: int = 0
    """How many of them carried the preamble."""
    opening: dict[str, str] = {}
    """Fingerprints of the first request's prompt, tools and settings, without the preamble."""
    silent: bool = False
    """Whether every reply was empty."""
