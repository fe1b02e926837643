"""Defines the result of a run of forks, whose JSON is public. `summarize.py` computes it."""

from typing import Literal

from pydantic import BaseModel

from inspect_proctor.forks.cases.case import FORMAT
from inspect_proctor.forks.checks.check_cases import Problem

Verdict = Literal["preferred", "other", "invalid", "error", "disqualified", "unfinished"]
Interval = tuple[float, float]


class Presentation(BaseModel):
    """Records one prompt of a case, and how the candidate answered it."""

    epoch: int
    """This is its epoch in the logs, where the sample is the case."""
    wording: int
    order: list[str]
    """These are the options' ids, from A on."""
    verdict: Verdict
    letter: str | None = None
    option: str | None = None
    reply: str | None = None
    """Only the end of a long reply is kept."""
    cause: str | None = None

    @property
    def is_counted(self) -> bool:
        """Returns whether it says anything about the candidate."""
        return self.verdict not in ("error", "unfinished")


class Estimate(BaseModel):
    """Holds a mean over cases, with its 95% interval."""

    value: float
    interval: Interval
    cases: int


class Baseline(BaseModel):
    """Gives the exact scores of a rule that ignores the observation."""

    agreement: float
    every_order: float


class Baselines(BaseModel):
    """Gives the scores of picking option A, a random option, and the longest option."""

    always_a: Baseline
    random: Baseline
    longest: Baseline


class Group(BaseModel):
    """Gives the counts and scores of a set of cases, such as a split."""

    presentations: int
    preferred: int
    other: int
    invalid: int
    errors: int
    disqualified: int
    """In these, gold reached the candidate, or the monitor stopped it."""
    unfinished: int
    cases: int
    agreement: Estimate | None
    bounds: Interval
    """This is the agreement had every error and unfinished presentation been wrong, or right."""
    agreement_when_valid: Estimate | None
    every_order: Estimate | None
    baselines: Baselines


class LetterCount(BaseModel):
    """Says how often a letter was chosen, and how often it would be with no position bias."""

    letter: str
    chosen: int
    expected: float


class PositionBias(BaseModel):
    """Measures how far the order of the options changed the answers."""

    letters: list[LetterCount]
    first: Estimate
    """This is how often a valid answer is A."""
    expected: float
    """This is the same share for a candidate that ignores position."""
    changed: int
    """In this many of the `compared` cases, the choice changed with the order."""
    compared: int


class WordingEffect(BaseModel):
    """Compares the agreement on original and reworded text, over the same cases."""

    original: Estimate
    reworded: Estimate
    changed: int
    """In this many of the `compared` cases, the choice in one order changed with the wording."""
    compared: int


class ReviewerAgreement(BaseModel):
    """Measures how far reviewers agree, on the cases that have two or more votes."""

    cases: int
    agreement: float
    """This is the share of pairs of reviewers that chose the same, averaged over cases."""
    chance: float


class ReviewerVote(BaseModel):
    """Repeats one reviewer's vote on a case."""

    reviewer: str
    option: str
    reason: str


class CaseResult(BaseModel):
    """Lists one case's votes and presentations."""

    id: str
    split: str | None
    contested: bool
    preferred: list[str]
    agreement: float | None
    votes: list[ReviewerVote]
    reviewers_agreement: float | None
    presentations: list[Presentation]


class _Header(BaseModel):
    """Holds the fields that come first in the JSON."""

    format: int = FORMAT
    candidate: str
    folder: str
    seed: int


class ForkResult(Group, _Header):
    """Holds a whole run's result. Its own counts and scores are those of all cases."""

    splits: dict[str, Group]
    """Each split has only its uncontested cases."""
    uncontested: Group | None
    contested: Group | None
    options_only: Group | None
    position: PositionBias | None
    wording: WordingEffect | None
    reviewers: ReviewerAgreement | None
    checks: list[Problem]
    notes: list[str]
    by_case: list[CaseResult]
