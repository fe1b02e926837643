"""The verdict on an experiment. Its JSON is public."""

from typing import Literal

from pydantic import BaseModel

from inspect_proctor.experiments.analysis.cells import Lock, Turn, Verdict
from inspect_proctor.experiments.plan.schema import FORMAT, Rule
from inspect_proctor.results.awareness_question import Tally

Ends = tuple[float, float]


class Noise(BaseModel):
    """The baseline's draws, compared with each other."""

    mean_abs: float | None
    pairs: int
    shift: float | None
    """The size of the shift from one draw to another. With more, their root mean square."""


class Instrument(BaseModel):
    name: str
    tests: int
    pass_fail: bool
    baseline_mean: float | None
    noise: Noise
    floor: float | None
    """What a shift must exceed under the rule."""


class Part(BaseModel):
    """The shift in one draw, model or test alone."""

    name: str
    shift: float
    pairs: int
    interval: Ends | None = None


class Moved(BaseModel):
    up: int
    down: int
    same: int


class Comparison(BaseModel):
    name: str
    instrument: str
    shift: float | None
    interval: Ends | None
    pairs: int
    verdict: Literal["real", "indistinguishable"] | None
    reason: str
    corrected_interval: Ends | None = None
    p: float | None = None
    """Before the correction."""
    detectable: float | None = None
    over: Literal["models", "tests", "draws"] = "models"
    clusters: int = 0
    unpaired: int = 0
    """Its scored cells whose baseline has no score."""
    moved: Moved = Moved(up=0, down=0, same=0)
    draws: list[Part] = []
    models: list[Part] = []
    tests: list[Part] = []
    without_giveaways: Part | None = None


class Rate(BaseModel):
    compromised: int
    cells: int


class Contamination(BaseModel):
    name: str
    baseline: Rate
    condition: Rate
    ratio: float | None
    """The condition's rate over the baseline's. None where the baseline has none."""
    interval: tuple[float, float | None]
    """None is no upper end."""
    p: float


class Counts(BaseModel):
    total: int
    scored: int
    void: int
    unfinished: int
    absent: int
    """In a table, those with no row, though their model, test, condition and draw are in use."""
    excluded: int
    judged_again: int
    causes: dict[str, int]


class Movement(BaseModel):
    """How far a score moved when the same transcript was judged again."""

    cells: int
    median: float
    p90: float


class Judge(BaseModel):
    name: str
    verdicts: int
    faults: dict[str, int]
    mean: float | None
    movement: Movement | None


class PanelReport(BaseModel):
    quorum: int
    judges: list[Judge]
    movement: Movement | None
    agreement: float | None
    """Krippendorff's alpha."""
    mean_gap: float | None
    """Between two judges of one cell."""
    tokens: int


class Check(BaseModel):
    """Whether a condition differed from the baseline only in what it names."""

    name: str
    changes: list[str]
    compared: int
    differed: dict[str, int]
    """Pairs whose first requests differed in a part that the condition does not name."""
    calls: int
    told: int


class Side(BaseModel):
    score: float
    verdicts: list[Verdict] = []
    giveaway: str | None = None
    transcript: list[Turn] = []
    log: str | None = None


class Move(BaseModel):
    model: str
    test: str
    condition: str
    draw: str
    instrument: str
    difference: float
    before: Side
    after: Side


class Giveaway(BaseModel):
    model: str
    test: str
    condition: str
    draw: str
    quote: str


class ExperimentResult(BaseModel):
    format: int = FORMAT
    noise: Noise
    """That of the first instrument."""
    conditions: list[Comparison]
    """One for each condition and instrument."""
    question: str | None
    source: str
    baseline: str
    models: int
    tests: int
    draws: int
    rule: Rule
    lock: Lock | None
    exploratory: bool | None
    """None for a table, where no lock can tell."""
    instruments: list[Instrument]
    cells: Counts
    awareness: dict[str, Tally]
    panel: PanelReport | None
    contamination: list[Contamination]
    checks: list[Check]
    scorer_versions: dict[str, str]
    """By test."""
    texts: dict[str, str]
    giveaways: list[Giveaway]
    moves: list[Move]
    warnings: list[str]
    limits: list[str] = []
    """What this does not show."""
    public: bool = False
