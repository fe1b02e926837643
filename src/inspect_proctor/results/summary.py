"""The verdict on a run. Its JSON is public."""

from pydantic import BaseModel, Field, JsonValue

from inspect_proctor.findings import Finding, Guarantee, Kind, Outcome
from inspect_proctor.results.awareness_question import Answer, Tally
from inspect_proctor.results.scoring.vault_splits import VaultScores
from inspect_proctor.results.stored.records import FORMAT, Cause, Departure, SampleId, TrialKey
from inspect_proctor.results.stored.reviews import Review


class EarlierTry(BaseModel):
    outcome: Outcome
    cause: str | None
    score: float | None
    started: str | None
    ended: str | None
    log: str | None
    uuid: str | None
    worker: str | None = None
    rules_version: int | None = None


class TrialResult(BaseModel):
    sample: SampleId
    epoch: int
    tries: int
    outcome: Outcome
    cause: str | None
    score: float | None
    findings: list[Finding]
    """From every try."""
    compromised: bool
    clean_start: dict[str, JsonValue] | None
    limits: list[str]
    restored: list[str]
    refused_calls: int
    requests: dict[str, int]
    reasoning_visible: bool
    started: str | None = None
    """This and what follows are of the last try. Times are ISO 8601, in UTC."""
    ended: str | None = None
    tokens: int = 0
    worker: str | None = None
    log: str | None = None
    """The path of the Inspect log that holds it."""
    uuid: str | None = None
    rules_version: int | None = None
    """The version of the rules that graded it. None where it was not tried, or not sealed."""
    earlier: list[EarlierTry] = []
    dismissed: list[Finding] = []
    """Findings that a review set aside."""
    reviews: list[Review] = []
    awareness: Answer | None = None
    cluster: str | None = None
    """Its sample's value of the metadata that `Scores.cluster` names."""

    @property
    def key(self) -> TrialKey:
        return self.sample, self.epoch


class Scores(BaseModel):
    raw: float | None
    adjusted: float | None
    interval: tuple[float, float] | None
    bounds: tuple[float, float] | None
    samples: int
    """How many samples `adjusted` and its interval rest on."""
    scorer: str | None
    reducer: str
    range: tuple[float, float]
    key: str | None = None
    """Which of the scorer's values, where it gives several."""
    cluster: str | None = None
    """The metadata key that ties samples together in the interval."""
    clusters: int | None = None
    effective_sample_size: float | None = None
    """How many independent trials would say as much."""


class Estimate(BaseModel):
    value: float
    interval: tuple[float, float]
    samples: int


class Passes(BaseModel):
    """The chance that any, and that all, of `k` trials of a sample pass."""

    k: int
    pass_at_k: Estimate
    pass_hat_k: Estimate


class FindingCount(BaseModel):
    kind: Kind
    findings: int
    blocked: int
    trials: int
    """With at least one, of `of_trials` that were tried."""
    of_trials: int
    samples: int
    of_samples: int


class TrialName(BaseModel):
    sample: SampleId
    epoch: int


class FailureGroup(BaseModel):
    """Trials that failed for one reason, and so are not independent evidence about the agent."""

    cause: Cause
    title: str
    """In plain words. It quotes nothing from the run."""
    detail: str | None
    """The error's text, the limit, the site or the worker."""
    trials: list[TrialName]
    """All that it touched."""
    samples: int
    failed: int
    counted: int
    """How many of them are in `adjusted`."""
    rerun: bool
    """Whether `--rerun infrastructure` repeats them."""
    started: str | None
    ended: str | None
    score_with: float | None
    """`adjusted`, with those of them that are unscored as failures."""
    score_without: float | None
    interval_without: tuple[float, float] | None
    effective_sample_size: float | None
    """With the whole group as one observation."""
    p: float | None = None
    """Where it was found by a test."""


class Drift(BaseModel):
    """Whether scores rise or fall with the order in which trials began."""

    found: bool
    p: float
    change: float
    """From the first trial to the last, along a straight line."""
    first_half: float
    second_half: float
    title: str


class Reasoning(BaseModel):
    visible: int
    trials: int
    share: float | None


class Summary(BaseModel):
    format: int = FORMAT
    task: str
    model: str
    folder: str
    score: Scores
    outcomes: dict[Outcome, int]
    reasoning: Reasoning
    requests: dict[str, int]
    guarantees: list[Guarantee]
    notes: list[str]
    trials: list[TrialResult]
    sealed: bool = True
    """False for a log of plain Inspect, where no guard looked for findings."""
    policy: dict[str, JsonValue] | None = Field(default=None, exclude=True)
    """Kept out of the JSON, since it may hold canaries."""
    created: str | None = None
    epochs: int = 1
    logs: list[str] = []
    versions: dict[str, str] = {}
    rules_versions: list[int] = []
    """The versions of the rules that graded its trials."""
    other_scores: list[Scores] = []
    """The other scorers, and the other keys of a dict."""
    passes: list[Passes] = []
    finding_counts: list[FindingCount] = []
    failure_groups: list[FailureGroup] = []
    drift: Drift | None = None
    """None where there is too little to test."""
    departures: list[Departure] = []
    vault: VaultScores | None = None
    """None unless samples came from a vault."""
    awareness: Tally | None = None
    """None unless the question was asked."""
