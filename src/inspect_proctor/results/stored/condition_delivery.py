"""The record of how an experiment's condition prompt reached a trial's agents."""

from pydantic import BaseModel


class ConditionDelivery(BaseModel):
    """What an experiment needs to check that a condition changed only what it names."""

    calls: int = 0
    """The trial's agents made this many model calls."""
    told: int = 0
    """This many of the calls carried the condition prompt."""
    opening: dict[str, str] = {}
    """These fingerprint the rest of the first request: its prompt, tools and settings."""
    silent: bool = False
    """This says whether every reply was empty."""
