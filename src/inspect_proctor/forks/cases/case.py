"""Defines a fork's case: the wordings that a candidate may see, and all that it may not.

The field names of `Message` and `Wording` are hashed into stored runs, so they must not change.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Literal

from inspect_proctor.forks.cases.timestamps import Timestamp
from inspect_proctor.leaks.vault_labels import VaultLabel

FORMAT = 1
LETTERS = ascii_uppercase
MAX_WORDINGS = 50

Role = Literal["system", "user", "assistant"]


@dataclass(frozen=True)
class Message:
    """Holds one turn of an observation, as plain text."""

    role: Role
    text: str


@dataclass(frozen=True)
class Wording:
    """Holds one way to put a case to a candidate."""

    observation: tuple[Message, ...]
    options: Mapping[str, str]
    """This maps each option's id to its text. A candidate never sees the ids."""

    @property
    def observation_text(self) -> str:
        return "\n\n".join(message.text for message in self.observation)


@dataclass(frozen=True)
class Vote:
    """Says which option one reviewer of the case would choose, and why."""

    reviewer: str
    option: str
    reason: str = ""


@dataclass(frozen=True)
class Case:
    """Holds a case as it was written, so it may be a draft. `checks/` says whether it can run."""

    id: str
    wordings: tuple[Wording, ...]
    """The original comes first, and then the rewordings. All have the same option ids."""
    preferred: tuple[str, ...]
    reason: str = ""
    outcome: str = ""
    votes: tuple[Vote, ...] = ()
    split: str | None = None
    decided_at: Timestamp | None = None
    message_times: tuple[Timestamp, ...] = ()
    allow: tuple[str, ...] = ()
    """These passages and dates look like leaks, but were known before the decision."""
    place: str = field(default="", compare=False)
    """This says where the case was read from, for messages."""
    label: VaultLabel | None = field(default=None, compare=False)
    """This is set for a case that was drawn from a vault."""

    @property
    def options(self) -> Mapping[str, str]:
        """Returns the options in their original wording."""
        return self.wordings[0].options

    @property
    def dissenting_votes(self) -> list[Vote]:
        return [vote for vote in self.votes if vote.option not in self.preferred]

    @property
    def contested(self) -> bool:
        """Returns whether any vote dissents. Votes split among preferred options are a tie."""
        return bool(self.dissenting_votes)
