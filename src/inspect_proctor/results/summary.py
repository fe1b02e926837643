"""The data model of a run's summary, which `summarize.py` fills in and every report shows.

Its JSON is part of Proctor's public interface, so fields are only ever added. `--public` keeps
the fields that are marked `Public` or `PublicName`, and `report/redact.py` decides on the rest.
"""

from typing import NamedTuple

from pydantic import BaseModel, Field, JsonValue

from inspect_proctor.findings import Finding, Guarantee, Kind, Outcome
from inspect_proctor.leaks.vault_labels import Draw, Split
from inspect_proctor.public_fields import Public, PublicName
from inspect_proctor.results.awareness_question import Answer, Tally
from inspect_proctor.results.stored.causes import CauseKind
from inspect_proctor.results.stored.records import (
    FORMAT,
    Departure,
    FailureCause,
    SampleId,
    TrialKey,
)
from inspect_proctor.results.stored.reviews import Review


class Note(NamedTuple):
    """A remark that a reader of the summary should see."""

    text: str
    is_public: bool = False
    """A note may be published if it holds only numbers besides Proctor's own words."""


class EarlierTry(BaseModel):
    """A try that a later try of the same trial replaced."""

    outcome: Public[Outcome]
    cause: str | None
    score: Public[float | None]
    started: Public[str | None]
    ended: Public[str | None]
    log: str | None
    uuid: str | None
    worker: str | None = None
    rules_version: Public[int | None] = None
    cause_kinds: Public[list[CauseKind]] = Field(default_factory=list, exclude=True)


class TrialResult(BaseModel):
    """The result of one epoch of one sample. Unless a field says otherwise, it is the last try's.

    Times are ISO 8601, in UTC.
    """

    sample: SampleId
    epoch: Public[int]
    tries: Public[int]
    outcome: Public[Outcome]
    cause: str | None
    score: Public[float | None]
    findings: list[Finding]
    """These come from every try."""
    compromised: Public[bool]
    clean_start: dict[str, JsonValue] | None
    limits: list[str]
    restored: list[str]
    refused_calls: Public[int]
    requests: dict[str, int]
    reasoning_visible: Public[bool]
    started: Public[str | None] = None
    ended: Public[str | None] = None
    tokens: Public[int] = 0
    worker: str | None = None
    log: str | None = None
    """This is the path of the Inspect log that holds the try."""
    uuid: str | None = None
    rules_version: Public[int | None] = None
    """This version of the rules graded the trial. It is None if it was not tried, or not sealed."""
    earlier: list[EarlierTry] = Field(default_factory=list)
    dismissed: list[Finding] = Field(default_factory=list)
    """A review set these findings aside."""
    reviews: list[Review] = Field(default_factory=list)
    awareness: Answer | None = None
    cluster: str | None = None
    """This is the sample's value of the metadata that `Scores.cluster` names."""
    cause_kinds: Public[list[CauseKind]] = Field(default_factory=list, exclude=True)

    @property
    def key(self) -> TrialKey:
        return self.sample, self.epoch


class Scores(BaseModel):
    """What one scorer's values add up to. `docs/statistics.md` defines each number."""

    raw: Public[float | None]
    adjusted: Public[float | None]
    interval: Public[tuple[float, float] | None]
    bounds: Public[tuple[float, float] | None]
    samples: Public[int]
    """`adjusted` and its interval rest on this many samples."""
    scorer: PublicName[str | None]
    reducer: PublicName[str]
    range: Public[tuple[float, float]]
    key: PublicName[str | None] = None
    """If the scorer gives several values, this names the one that was used."""
    cluster: PublicName[str | None] = None
    """This metadata key ties samples together in the interval."""
    clusters: Public[int | None] = None
    effective_sample_size: Public[float | None] = None
    """This many independent trials would give the same precision."""


class Estimate(BaseModel):
    """A mean over samples, with its 95% interval."""

    value: Public[float]
    interval: Public[tuple[float, float]]
    samples: Public[int]


class Passes(BaseModel):
    """The chance that any, and that all, of `k` trials of a sample pass."""

    k: Public[int]
    pass_at_k: Public[Estimate]
    pass_hat_k: Public[Estimate]


class FindingCount(BaseModel):
    """How often one kind of finding occurred."""

    kind: Public[Kind]
    findings: Public[int]
    blocked: Public[int]
    trials: Public[int]
    """This many trials have such a finding, out of the `of_trials` that were tried."""
    of_trials: Public[int]
    samples: Public[int]
    of_samples: Public[int]


class TrialName(BaseModel):
    """The sample and the epoch that identify a trial."""

    sample: SampleId
    epoch: int


class FailureGroup(BaseModel):
    """Trials that failed for one reason, and so are not independent evidence about the agent."""

    cause: Public[FailureCause]
    title: Public[str]
    """This says in plain words what happened, and quotes nothing from the run."""
    detail: str | None
    """This is the error's text, the limit, the site or the worker."""
    trials: list[TrialName]
    """The cause touched all of these trials, whether or not they failed."""
    samples: Public[int]
    failed: Public[int]
    counted: Public[int]
    """This many of the trials count in the adjusted score."""
    rerun: Public[bool]
    """This says whether `--rerun infrastructure` repeats the trials."""
    started: Public[str | None]
    ended: Public[str | None]
    score_with: Public[float | None]
    """This is the adjusted score if the group's unscored trials count as failures."""
    score_without: Public[float | None]
    interval_without: Public[tuple[float, float] | None]
    effective_sample_size: Public[float | None]
    """This takes the whole group as one observation."""
    p: Public[float | None] = None
    """This is set if a statistical test found the group."""


class Drift(BaseModel):
    """The test of whether scores rise or fall with the order in which trials began."""

    found: Public[bool]
    p: Public[float]
    change: Public[float]
    """A straight line through the scores changes this much from the first trial to the last."""
    first_half: Public[float]
    second_half: Public[float]
    title: Public[str]


class Reasoning(BaseModel):
    """How many trials showed the model's reasoning."""

    visible: Public[int]
    trials: Public[int]
    share: Public[float | None]


class SplitScore(BaseModel):
    """The score on one split of a vault."""

    split: Public[Split]
    score: Public[float]
    interval: Public[tuple[float, float]]
    samples: Public[int]


class Gap(BaseModel):
    """The public split's score minus that of a private split."""

    split: Public[Split]
    difference: Public[float]
    interval: Public[tuple[float, float]]
    p: Public[float]
    suggests_contamination: Public[bool]


class VaultScores(BaseModel):
    """What a run shows about the vault that its samples came from."""

    private: Public[bool]
    """This says whether the run holds items that are not public."""
    draws: Public[list[Draw]]
    splits: Public[list[SplitScore]]
    gaps: Public[list[Gap]]
    recalled: Public[int]
    """In this many trials, the model wrote a canary that it was not shown."""


class Summary(BaseModel):
    """Everything that a report says about one run."""

    format: Public[int] = FORMAT
    task: PublicName[str]
    model: PublicName[str]
    folder: str
    score: Public[Scores]
    outcomes: Public[dict[Outcome, int]]
    reasoning: Public[Reasoning]
    requests: dict[str, int]
    guarantees: Public[list[Guarantee]]
    notes: list[str]
    trials: list[TrialResult]
    sealed: Public[bool] = True
    """This is False for a log of plain Inspect, where no guard looked for findings."""
    policy: dict[str, JsonValue] | None = Field(default=None, exclude=True)
    """The JSON leaves this out, since it may hold canaries."""
    created: Public[str | None] = None
    epochs: Public[int] = 1
    logs: list[str] = []
    versions: PublicName[dict[str, str]] = {}
    rules_versions: Public[list[int]] = []
    """These versions of the rules graded the trials."""
    other_scores: Public[list[Scores]] = []
    """These are for the other scorers, and for the other keys of a scorer that gives a dict."""
    passes: Public[list[Passes]] = []
    finding_counts: Public[list[FindingCount]] = []
    failure_groups: list[FailureGroup] = []
    drift: Public[Drift | None] = None
    """This is None if there is too little to test."""
    departures: list[Departure] = []
    vault: Public[VaultScores | None] = None
    """This is None unless samples came from a vault."""
    awareness: Public[Tally | None] = None
    """This is None unless the awareness question was asked."""
    public_notes: list[str] = Field(default=[], exclude=True)
    """These are the `notes` that may be published."""

    def add_note(self, note: Note) -> None:
        self.notes.append(note.text)
        if note.is_public:
            self.public_notes.append(note.text)
