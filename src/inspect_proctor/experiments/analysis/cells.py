"""Defines what an analysis takes: a study, which is the cells of a folder or of a table."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import BaseModel

from inspect_proctor.experiments.plan.schema import Rule
from inspect_proctor.public_fields import Public, PublicText
from inspect_proctor.results.awareness_question import Answer
from inspect_proctor.results.stored.condition_delivery import ConditionDelivery
from inspect_proctor.results.summary import TrialResult

# These are causes for which a cell has no score.
EMPTY_REPLY = "empty reply"
SAFETY_FILTER = "safety filter"
NO_QUORUM = "no quorum"
NO_SCORE = "no score"
UNFINISHED = "unfinished"

Fault = Literal["refusal", "safety filter", "unreadable", "call failed"]
"""A fault is why a judge's verdict has no score."""


class Cell(NamedTuple):
    """A cell is one trial of a model on a test under a condition. Draws are its repeats."""

    model: str
    test: str
    condition: str
    draw: str


class Turn(BaseModel, frozen=True):
    """Holds one message of a conversation."""

    role: str
    text: str


class Verdict(BaseModel, frozen=True):
    """Holds one judge's score for one cell, or why it gave none."""

    judge: PublicText[str]
    score: Public[float | None] = None
    fault: Public[Fault | None] = None
    reply: str = ""
    tokens: Public[int] = 0


@dataclass(slots=True)
class CellResult:
    """Holds what came of one cell. A cell with no score is void or unfinished."""

    cell: Cell
    score: float | None
    instrument: str = "score"
    cause: str | None = None
    """Why there is no score, in a few words. In a folder, they quote nothing from the run."""
    detail: str | None = None
    """The trial's own cause, which may quote the run."""
    version: str | None = None
    """The version of the test's scorer."""
    compromised: bool | None = None
    """This is None where nothing looked for a compromise."""
    giveaway: str | None = None
    """The words in which the model showed its condition."""
    awareness: Answer | None = None
    verdicts: tuple[Verdict, ...] = ()
    second_verdicts: tuple[Verdict, ...] = ()
    """These measure the judges' reliability, and never enter the score."""
    dialogue: tuple[Turn, ...] = ()
    delivery: ConditionDelivery | None = None
    trial: TrialResult | None = None


class Change(BaseModel):
    """Says how one key of the plan differs from what was locked."""

    key: str
    was: str | None
    now: str | None


class Lock(BaseModel):
    """Says when the plan was locked, and what has changed since."""

    hash: Public[str]
    created: Public[str]
    draws: Public[int]
    """The number of draws that was first planned."""
    changes: list[Change] = []


@dataclass
class Study:
    """Holds the results of all cells, with what is known of the plan. A table has no lock."""

    source: str
    baseline: str
    cells: list[CellResult]
    question: str | None = None
    rule: Rule = field(default_factory=Rule)
    lock: Lock | None = None
    changes: dict[str, list[str]] = field(default_factory=dict)
    """Which of "text", "solver" and "policy" each condition sets. A table does not say."""
    texts: dict[str, str] = field(default_factory=dict)
    """The text that each condition adds to the system prompt."""
    quorum: int | None = None
    excluded: int = 0
    """How many cells are left out, as being of another scorer's version or an earlier plan."""
    judged_again: int = 0
    notes: list[str] = field(default_factory=list)
    """Notes hold no text from a prompt or a reply."""
    private: bool = False
    """Whether a vault gave any of its tests."""
    canaries: list[str] = field(default_factory=list)
    """The canaries of its runs' policies, which a public view must not show."""
    revealing_tests: set[str] = field(default_factory=set)
    """The tests whose sample's id is made from its question or answer."""

    def names(self, part: str) -> list[str]:
        """Returns the names of one part of a cell, such as "model", in their first order."""
        return list(dict.fromkeys(getattr(result.cell, part) for result in self.cells))
