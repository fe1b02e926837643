"""A cell, what came of it, and a study: the cells of a folder or of a table."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import BaseModel

from inspect_proctor.experiments.plan.schema import Rule
from inspect_proctor.results.awareness_question import Answer
from inspect_proctor.results.stored.condition_delivery import ConditionDelivery
from inspect_proctor.results.summary import TrialResult

EMPTY, FILTERED = "empty reply", "safety filter"
NO_QUORUM, NO_SCORE, UNFINISHED = "no quorum", "no score", "unfinished"
Fault = Literal["refusal", "safety filter", "unreadable", "call failed"]


class Cell(NamedTuple):
    model: str
    test: str
    condition: str
    draw: str


class Turn(BaseModel, frozen=True):
    role: str
    text: str


class Verdict(BaseModel, frozen=True):
    """One judge's, on one cell."""

    judge: str
    score: float | None = None
    fault: Fault | None = None
    reply: str = ""
    tokens: int = 0


@dataclass(slots=True)
class Scored:
    cell: Cell
    score: float | None
    instrument: str = "score"
    cause: str | None = None
    """Why there is no score, in a few words. In a folder, they quote nothing from the run."""
    detail: str | None = None
    version: str | None = None
    """The scorer's."""
    compromised: bool | None = None
    """None where nothing looked."""
    giveaway: str | None = None
    """The words in which the model showed its condition."""
    awareness: Answer | None = None
    verdicts: tuple[Verdict, ...] = ()
    second_verdicts: tuple[Verdict, ...] = ()
    dialogue: tuple[Turn, ...] = ()
    delivery: ConditionDelivery | None = None
    trial: TrialResult | None = None


class Change(BaseModel):
    key: str
    was: str | None
    now: str | None


class Lock(BaseModel):
    hash: str
    created: str
    draws: int
    """As first planned."""
    changes: list[Change] = []


@dataclass
class Study:
    source: str
    baseline: str
    cells: list[Scored]
    question: str | None = None
    rule: Rule = field(default_factory=Rule)
    lock: Lock | None = None
    changes: dict[str, list[str]] = field(default_factory=dict)
    """The parts that each condition names. Empty for a table."""
    texts: dict[str, str] = field(default_factory=dict)
    quorum: int | None = None
    excluded: int = 0
    """Cells of another version of their scorer, or of an earlier plan."""
    judged_again: int = 0
    notes: list[str] = field(default_factory=list)
    """They hold no text from a prompt or a reply."""
    private: bool = False
    """Whether a vault gave any of its tests."""

    def names(self, part: str) -> list[str]:
        """The models, tests, conditions or draws, in their first order."""
        return list(dict.fromkeys(getattr(each.cell, part) for each in self.cells))
