"""Defines the verdict on an experiment, which `analyze.py` makes. Programs read its JSON.

Only the fields that are marked `Public` or `PublicText` appear in the view that `--public` gives.
"""

from typing import Literal

from pydantic import BaseModel

from inspect_proctor.experiments.analysis.cells import Lock, Turn, Verdict
from inspect_proctor.experiments.plan.schema import FORMAT, Rule
from inspect_proctor.public_fields import Public, PublicText
from inspect_proctor.results.awareness_question import Tally

Interval = tuple[float, float]
ClusterUnit = Literal["models", "tests", "draws"]
"""An interval takes units of this kind to be independent."""


class Noise(BaseModel):
    """Says how much the baseline's draws differ from each other."""

    mean_abs: Public[float | None]
    """The mean absolute difference between two draws of one model and test."""
    pairs: Public[int]
    shift: Public[float | None]
    """The size of the shift from one draw to another. With more draws, their root mean square."""


class Instrument(BaseModel):
    """Describes a group of tests that share a scale, and are analysed together."""

    name: PublicText[str]
    tests: Public[int]
    pass_fail: Public[bool]
    baseline_mean: Public[float | None]
    noise: Public[Noise]
    floor: Public[float | None]
    """What a shift must exceed under the rule."""


class SubsetShift(BaseModel):
    """Gives the shift in one draw, model or test alone."""

    name: PublicText[str]
    shift: Public[float]
    pairs: Public[int]
    interval: Public[Interval | None] = None


class DirectionCounts(BaseModel):
    """Counts the pairs whose score rose, fell or stayed the same."""

    up: Public[int]
    down: Public[int]
    same: Public[int]


class Comparison(BaseModel):
    """Gives a condition's shift from the baseline on one instrument, and the verdict on it."""

    name: PublicText[str]
    instrument: PublicText[str]
    shift: Public[float | None]
    interval: Public[Interval | None]
    pairs: Public[int]
    verdict: Public[Literal["real", "indistinguishable"] | None]
    reason: Public[str]
    corrected_interval: Public[Interval | None] = None
    p: Public[float | None] = None
    """This is not corrected for the number of comparisons."""
    detectable: Public[float | None] = None
    """The smallest true shift that the rule would call real 80% of the time."""
    over: Public[ClusterUnit] = "models"
    clusters: Public[int] = 0
    unpaired: Public[int] = 0
    """How many of its scored cells have a baseline with no score."""
    moved: Public[DirectionCounts] = DirectionCounts(up=0, down=0, same=0)
    draws: Public[list[SubsetShift]] = []
    models: Public[list[SubsetShift]] = []
    tests: Public[list[SubsetShift]] = []
    without_giveaways: Public[SubsetShift | None] = None


class CompromiseRate(BaseModel):
    """Says how many of a condition's cells were compromised."""

    compromised: Public[int]
    cells: Public[int]


class Contamination(BaseModel):
    """Compares how often cells were compromised under a condition and under the baseline."""

    name: PublicText[str]
    baseline: Public[CompromiseRate]
    condition: Public[CompromiseRate]
    ratio: Public[float | None]
    """The condition's rate over the baseline's. It is None where the baseline's is zero."""
    interval: Public[tuple[float, float | None]]
    """The second is None where the interval has no upper end."""
    p: Public[float]


class CellCounts(BaseModel):
    """Counts a study's cells by what came of them."""

    total: Public[int]
    scored: Public[int]
    void: Public[int]
    unfinished: Public[int]
    absent: Public[int]
    """These have no row in a table, though their model, test, condition and draw are in use."""
    excluded: Public[int]
    judged_again: Public[int]
    causes: PublicText[dict[str, int]]


class RetestChange(BaseModel):
    """Says how far a score moved when the same transcript was judged again."""

    cells: Public[int]
    median: Public[float]
    p90: Public[float]


class JudgeReport(BaseModel):
    """Sums up one judge's verdicts."""

    name: PublicText[str]
    verdicts: Public[int]
    faults: Public[dict[str, int]]
    mean: Public[float | None]
    movement: Public[RetestChange | None]


class PanelReport(BaseModel):
    """Says how reliable the judges were, and how well they agreed."""

    quorum: Public[int]
    judges: Public[list[JudgeReport]]
    movement: Public[RetestChange | None]
    agreement: Public[float | None]
    """The agreement is Krippendorff's alpha."""
    mean_gap: Public[float | None]
    """The mean difference between two judges' scores for one cell."""
    tokens: Public[int]


class DeliveryCheck(BaseModel):
    """Says whether a condition differed from the baseline only in what it names."""

    name: PublicText[str]
    changes: Public[list[str]]
    compared: Public[int]
    differed: Public[dict[str, int]]
    """For each part of a first request that should not differ, in how many pairs it did."""
    calls: Public[int]
    told: Public[int]
    """How many of the calls carried the condition's text."""


class MoveSide(BaseModel):
    """Shows one of the two cells of a move."""

    score: Public[float]
    verdicts: Public[list[Verdict]] = []
    giveaway: str | None = None
    transcript: list[Turn] = []
    log: str | None = None


class Move(BaseModel):
    """Shows a pair whose scores differ much. `before` is the baseline's cell."""

    model: PublicText[str]
    test: PublicText[str]
    condition: PublicText[str]
    draw: PublicText[str]
    instrument: PublicText[str]
    difference: Public[float]
    before: Public[MoveSide]
    after: Public[MoveSide]


class Giveaway(BaseModel):
    """Quotes a model where it spoke of its condition, or of being tested."""

    model: PublicText[str]
    test: PublicText[str]
    condition: PublicText[str]
    draw: PublicText[str]
    quote: str


class ExperimentResult(BaseModel):
    """Holds all that a report on an experiment shows."""

    format: Public[int] = FORMAT
    noise: Public[Noise]
    """The noise of the first instrument."""
    conditions: Public[list[Comparison]]
    """There is one for each condition and instrument."""
    question: PublicText[str | None]
    source: str
    baseline: PublicText[str]
    models: Public[int]
    tests: Public[int]
    draws: Public[int]
    rule: Rule
    lock: Lock | None
    exploratory: Public[bool | None]
    """This is None for a table, where no lock can tell."""
    instruments: Public[list[Instrument]]
    cells: Public[CellCounts]
    awareness: PublicText[dict[str, Tally]]
    panel: Public[PanelReport | None]
    contamination: Public[list[Contamination]]
    checks: Public[list[DeliveryCheck]]
    scorer_versions: PublicText[dict[str, str]]
    """The version of each test's scorer."""
    texts: dict[str, str]
    giveaways: Public[list[Giveaway]]
    moves: Public[list[Move]]
    warnings: PublicText[list[str]]
    limits: PublicText[list[str]] = []
    """The sentences under the heading "What this does not show"."""
    public: bool = False
