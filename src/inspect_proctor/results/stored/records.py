"""The records that are stored in logs and run folders. A change here needs a new `FORMAT`,
unless it only adds a field with a default.
"""

from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from inspect_proctor.findings import Finding, Outcome
from inspect_proctor.leaks.vault_labels import VaultOrigin
from inspect_proctor.policy.budget import Spend
from inspect_proctor.public_fields import Public
from inspect_proctor.results.awareness_question import Answer
from inspect_proctor.results.stored.causes import CauseKind, kinds_in_stored_sentence
from inspect_proctor.results.stored.condition_delivery import ConditionDelivery

FORMAT = 1
MANIFEST_FORMAT = 2
"""Format 2 added `recipe` and `defaults`, without which a run cannot be resumed."""

RULES_VERSION = 1
"""The version of the rules that grade a try: the guards, the detector and the clean room.

Raise it with any change that can give the same work another score, outcome or finding. A report
says when a run's tries were graded under more than one version.
"""

STORE_KEY = "proctor"
"""Where an Inspect log holds a sample's `TryEvidence`, and the task's policy."""

LEFT_FOR_ANOTHER_LOG = "finished in an earlier log"
"""Why a resumed run's log has no sample for a trial."""

SampleId = int | str
TrialKey = tuple[SampleId, int]
Cause = Literal[
    "memory",
    "disk",
    "processes",
    "sandbox",
    "model-rate-limit",
    "model-outage",
    "site-rate-limit",
    "site-outage",
    "error",
    "burst",
    "worker",
]


class TryEvidence(BaseModel):
    """What the guards know about one try."""

    format: int = FORMAT
    rules_version: int = 1
    """The `RULES_VERSION` that graded it. A try that was stored without one had version 1."""
    outcome: Outcome | None = None
    """Set where a guard decided it. Otherwise it follows from how the sample ended."""
    cause: str | None = None
    cause_kinds: list[CauseKind] | None = None
    """These are the kinds of the try's cause. None means that they were not recorded."""
    findings: list[Finding] = []
    provider: str | None = None
    """The sandbox provider that the task declared."""
    backend: str | None = None
    """What ran in its place: "namespace", "image", or "task" for that provider itself."""
    clean_start: dict[str, JsonValue] | None = None
    """What the sandbox held at its start. None where the try needed no sandbox."""
    limits: list[str] = []
    restored: list[str] = []
    """Protected paths that were put back without a finding, and may have been honest work."""
    ended_processes: int = 0
    refused_calls: int = 0
    requests: dict[str, int] = {}
    """How many the gateway allowed, refused, withheld, failed or missed."""
    reasoning_visible: bool = False
    worker: str | None = None
    """Where it ran, in a run on several machines."""
    spend: Spend = Field(default_factory=Spend)
    awareness: Answer | None = None
    delivery: ConditionDelivery | None = None
    earlier_tries: list[Self] = []
    """Tries that Inspect's own retries dropped from the log."""

    def kinds_of(self, cause: str | None) -> list[CauseKind]:
        """Returns the kinds of this try's cause, even if it was stored without them."""
        if not cause:
            return []
        if self.cause_kinds is None:
            return kinds_in_stored_sentence(cause)
        return self.cause_kinds


class Symptom(BaseModel, frozen=True):
    """A sign of trouble in one try, which other trials may share."""

    cause: Cause
    text: str
    """The error, or the site."""


class Try(BaseModel):
    """One go at a trial."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    sample: SampleId
    epoch: int
    outcome: Outcome = "interrupted"
    cause: str | None = None
    values: dict[str, JsonValue] = {}
    """Each scorer's value, as graded."""
    evidence: TryEvidence = Field(default_factory=TryEvidence)
    uuid: str | None = None
    """The sample's uuid in its Inspect log."""
    started: str | None = None
    ended: str | None = None
    tokens: int = 0
    symptoms: list[Symptom] = []

    @property
    def key(self) -> TrialKey:
        return self.sample, self.epoch

    @property
    def cause_kinds(self) -> list[CauseKind]:
        return self.evidence.kinds_of(self.cause)

    @classmethod
    def ended_by(cls, kind: CauseKind, key: TrialKey) -> Self:
        """Returns an interrupted try, about which only the kind of its cause is known."""
        sample, epoch = key
        return cls(sample=sample, epoch=epoch, cause=kind, evidence=TryEvidence(cause_kinds=[kind]))


class Headline(BaseModel):
    """Which of a trial's values is its score."""

    scorer: str | None = None
    key: str | None = None
    range: tuple[float, float] = (0, 1)
    reducer: str = "mean"
    cluster: str | None = None


class Departure(BaseModel):
    """One way in which the run differed from the task as its author wrote it."""

    name: Public[str]
    """Such as "sandbox" or "epochs". It quotes nothing from the run."""
    own: str | None
    used: str


class Manifest(BaseModel):
    """What a run is. Written once, before its first trial."""

    format: int = MANIFEST_FORMAT
    created: str
    task: str
    model: str
    epochs: int
    samples: list[tuple[SampleId, str]]
    """The id and the fingerprint of each sample to run."""
    headline: Headline
    policy: dict[str, JsonValue]
    """Every key of the policy in force. A resumed run goes on under these values."""
    fingerprints: dict[str, str]
    """They cover everything that a resumed run may not change."""
    recipe: int = 1
    """The version of the recipe that made the fingerprints."""
    defaults: dict[str, JsonValue] | None = None
    """The policy's defaults when the run began. Format 1 did not store them."""
    versions: dict[str, str]
    departures: list[Departure] = []
    """What the command's flags replaced."""
    vault: VaultOrigin | None = None

    def trials(self) -> list[TrialKey]:
        return [(id, epoch) for id, _ in self.samples for epoch in range(1, self.epochs + 1)]


def moment(text: str | None) -> str | None:
    """In one form, so that times sort as text."""
    try:
        time = datetime.fromisoformat(text or "")
        return (
            time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat("T", "microseconds")
        )
    except (ValueError, OverflowError):
        return None
