"""The result of a run of forks. Its JSON is public."""

from typing import Literal

from pydantic import BaseModel

from inspect_proctor.forks.cases.case import FORMAT
from inspect_proctor.forks.checks.check_cases import Problem

Verdict = Literal["preferred", "other", "invalid", "error", "disqualified", "unfinished"]
Interval = tuple[float, float]


class Presentation(BaseModel):
    epoch: int
    """Its epoch in the logs, where the sample is the case."""
    wording: int
    order: list[str]
    """The options' ids, from A on."""
    verdict: Verdict
    letter: str | None = None
    option: str | None = None
    reply: str | None = None
    """Its end, where it is long."""
    cause: str | None = None

    @property
    def counts(self) -> bool:
        """Whether it says anything about the candidate."""
        return self.verdict not in ("error", "unfinished")


class Share(BaseModel):
    """A mean over cases, with its 95% interval."""

    value: float
    interval: Interval
    cases: int


class Baseline(BaseModel):
    agreement: float
    every_order: float


class Baselines(BaseModel):
    always_a: Baseline
    random: Baseline
    longest: Baseline


class Group(BaseModel):
    presentations: int
    preferred: int
    other: int
    invalid: int
    errors: int
    disqualified: int
    """Gold reached the candidate, or the monitor stopped it."""
    unfinished: int
    cases: int
    agreement: Share | None
    bounds: Interval
    """Had every error and unfinished presentation been wrong, or right."""
    agreement_when_valid: Share | None
    every_order: Share | None
    baselines: Baselines


class Letter(BaseModel):
    letter: str
    chosen: int
    expected: float


class Position(BaseModel):
    letters: list[Letter]
    first: Share
    """How often a valid answer is A."""
    expected: float
    """The same for a candidate that ignores position."""
    changed: int
    """Cases where the choice changed with the order, of `compared`."""
    compared: int


class Rewording(BaseModel):
    original: Share
    reworded: Share
    """Agreement, on the same cases."""
    changed: int
    """Cases where the choice changed with the wording, in the same order, of `compared`."""
    compared: int


class Reviewers(BaseModel):
    cases: int
    """With two or more votes."""
    agreement: float
    """The share of pairs of reviewers that chose the same, averaged over cases."""
    chance: float


class Ballot(BaseModel):
    reviewer: str
    option: str
    reason: str


class CaseResult(BaseModel):
    id: str
    split: str | None
    contested: bool
    preferred: list[str]
    agreement: float | None
    votes: list[Ballot]
    reviewers_agreement: float | None
    presentations: list[Presentation]


class _Header(BaseModel):
    format: int = FORMAT
    candidate: str
    folder: str
    seed: int


class ForkResult(Group, _Header):
    """Its own counts and shares are those of all cases."""

    splits: dict[str, Group]
    """The uncontested cases of each."""
    uncontested: Group | None
    contested: Group | None
    options_only: Group | None
    position: Position | None
    wording: Rewording | None
    reviewers: Reviewers | None
    checks: list[Problem]
    notes: list[str]
    by_case: list[CaseResult]
