"""The data model of a comparison of two runs, which `compare_runs.py` fills in.

Every difference is B - A. The JSON is part of Proctor's public interface.
"""

from pydantic import BaseModel

from inspect_proctor.results.stored.records import FORMAT, SampleId
from inspect_proctor.stats.differences import Test


class Side(BaseModel):
    """One of the two runs."""

    path: str
    task: str
    model: str
    score: float
    """This is the adjusted score over the paired samples alone."""
    samples: int
    trials: int
    unscored: int
    """This many of the trials have no score."""


class Moved(BaseModel):
    """Which paired samples scored higher or lower in B, and how many scored the same."""

    up: list[SampleId]
    down: list[SampleId]
    same: int


class Unmatched(BaseModel):
    """The samples that were left out, since they have a score in A alone, B alone or neither."""

    a: list[SampleId]
    b: list[SampleId]
    neither: list[SampleId]


class Rate(BaseModel):
    """How many samples have a compromised trial, out of those that were tried."""

    compromised: int
    samples: int


class Contamination(BaseModel):
    """The two runs' rates of compromised samples, and the test of their ratio."""

    a: Rate
    b: Rate
    ratio: float | None
    """This is B's rate divided by A's. It is None if A has no compromised sample."""
    interval: tuple[float, float | None]
    """None means that there is no upper end."""
    p: float


class Setting(BaseModel):
    """A setting in which the runs differ. Its values are None if they cannot be shown."""

    kind: str
    name: str
    a: str | None = None
    b: str | None = None


class Comparison(BaseModel):
    """Everything that `proctor compare` says about two runs."""

    format: int = FORMAT
    difference: float
    interval: tuple[float, float]
    p: float
    pairs: int
    test: Test
    detectable: float | None
    """This is the smallest true difference that such data would show 80% of the time."""
    pairs_needed: int | None
    """This many pairs would detect three points, which are 3% of the range of scores."""
    raw_difference: float | None
    cluster: str | None
    a: Side
    b: Side
    moved: Moved
    unmatched: Unmatched
    contamination: Contamination | None
    """This is None unless both runs looked for it."""
    agents: list[Setting]
    """The agents differ in these settings, which is usually what is being compared."""
    confounds: list[Setting]
    """These settings differ too, and could be behind the difference."""
    notes: list[str]
