"""A case, in two halves: the wordings that a candidate may see, and all that it may not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Literal

from inspect_proctor.forks.checks.later_dates import Moment
from inspect_proctor.leaks.vault_labels import VaultLabel

FORMAT = 1
LETTERS = ascii_uppercase
MAX_WORDINGS = 50

Role = Literal["system", "user", "assistant"]


@dataclass(frozen=True)
class Message:
    role: Role
    text: str


@dataclass(frozen=True)
class Wording:
    observation: tuple[Message, ...]
    options: Mapping[str, str]
    """Each option's text under its id. The ids are private."""

    @property
    def observed(self) -> str:
        return "\n\n".join(message.text for message in self.observation)


@dataclass(frozen=True)
class Vote:
    reviewer: str
    option: str
    reason: str = ""


@dataclass(frozen=True)
class Case:
    """As it was written, so it may be a draft. `checks` says whether it can be run."""

    id: str
    wordings: tuple[Wording, ...]
    """The original, then the rewordings. All have the same option ids."""
    preferred: tuple[str, ...]
    reason: str = ""
    outcome: str = ""
    votes: tuple[Vote, ...] = ()
    split: str | None = None
    decided_at: Moment | None = None
    times: tuple[Moment, ...] = ()
    """Of the observation's messages."""
    allow: tuple[str, ...] = ()
    """Passages and dates that look like leaks, and were known before the decision."""
    place: str = field(default="", compare=False)
    label: VaultLabel | None = field(default=None, compare=False)
    """Of a case from a vault."""

    @property
    def options(self) -> Mapping[str, str]:
        return self.wordings[0].options

    @property
    def dissent(self) -> list[Vote]:
        return [vote for vote in self.votes if vote.option not in self.preferred]

    @property
    def contested(self) -> bool:
        """Votes that are split among acceptable options make a tie, and no contest."""
        return bool(self.dissent)
