"""The record of how an experiment's preamble reached a trial's agents."""

from pydantic import BaseModel


class ConditionDelivery(BaseModel):
    """What an experiment needs to check that a condition changed only what it names."""

    calls: int = 0
    """The trial's agents made this many model calls."""
    told: int = 0
    """This many of the calls carried the preamble."""
    opening: dict[str, str] = {}
    """These fingerprint the first request's prompt, tools and settings, without the preamble."""
    silent: bool = False
    """This says whether every reply was empty."""
