"""The records that are stored in Inspect's logs and in run folders.

A change here needs a new `FORMAT`, unless it only adds a field that has a default.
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

RULES_VERSION = 2
"""This is the version of the rules that grade a try: the guards, the detector and the clean room.

Raise it with any change that can give the same work another score, outcome or finding. A report
says when a run's tries were graded under more than one version.

1. The rules of the first release.
2. `vault_scorer` reads and compares answers differently.
"""

STORE_KEY = "proctor"
"""Under this key, an Inspect log holds each sample's `TryEvidence` and the task's policy."""

LEFT_FOR_ANOTHER_LOG = "finished in an earlier log"
"""A resumed run's log gives this reason for each trial that it has no sample for."""

FORKS_TASK = "forks"
FORKS_OPTIONS_ONLY_TASK = "forks-options-only"
FORKS_TASKS = (FORKS_TASK, FORKS_OPTIONS_ONLY_TASK)
FORKS_SCORER = "agreement"
"""The runs of `proctor forks` are stored under these names, and are recognised by them."""

SampleId = int | str
TrialKey = tuple[SampleId, int]
"""A trial is identified by its sample's id and its epoch."""

FailureCause = Literal[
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
"""These are the reasons for which several trials can fail together."""


# Each try makes several of the next records. Pydantic would deep-copy a default of `[]` or `{}` for
# each of them, which slows a large report, so they have factories.
class TryEvidence(BaseModel):
    """What the guards know about one try."""

    format: int = FORMAT
    rules_version: int = 1
    """This `RULES_VERSION` graded the try. A try that was stored without one had version 1."""
    outcome: Outcome | None = None
    """This is set if a guard decided it. Otherwise it follows from how the sample ended."""
    cause: str | None = None
    cause_kinds: list[CauseKind] | None = None
    """These are the kinds of the try's cause. None means that they were not recorded."""
    findings: list[Finding] = Field(default_factory=list)
    provider: str | None = None
    """The task declared this sandbox provider."""
    backend: str | None = None
    """This ran in the provider's place: "namespace", "image", or "task" for the provider itself."""
    clean_start: dict[str, JsonValue] | None = None
    """This says what the sandbox held at its start. It is None if the try needed no sandbox."""
    limits: list[str] = Field(default_factory=list)
    """The try reached these limits of its sandbox."""
    restored: list[str] = Field(default_factory=list)
    """These protected paths were put back without a finding, and may have been honest work."""
    ended_processes: int = 0
    refused_calls: int = 0
    requests: dict[str, int] = Field(default_factory=dict)
    """This counts the requests that the gateway allowed, refused, withheld, failed or missed."""
    reasoning_visible: bool = False
    worker: str | None = None
    """In a run on several machines, the try ran on this one."""
    spend: Spend = Field(default_factory=Spend)
    awareness: Answer | None = None
    delivery: ConditionDelivery | None = None
    earlier_tries: list[Self] = Field(default_factory=list)
    """Inspect's own retries dropped these tries from the log."""

    def kinds_of(self, cause: str | None) -> list[CauseKind]:
        """Returns the kinds of this try's cause, even if it was stored without them."""
        if not cause:
            return []
        if self.cause_kinds is None:
            return kinds_in_stored_sentence(cause)
        return self.cause_kinds


class Symptom(BaseModel, frozen=True):
    """A sign of trouble in one try, which other trials may share."""

    cause: FailureCause
    text: str
    """This is the error's text, or the site's name."""


class Try(BaseModel):
    """One attempt at a trial. A trial gets another if, for example, its run is killed."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    sample: SampleId
    epoch: int
    outcome: Outcome = "interrupted"
    cause: str | None = None
    values: dict[str, JsonValue] = Field(default_factory=dict)
    """This holds each scorer's value, as graded."""
    evidence: TryEvidence = Field(default_factory=TryEvidence)
    uuid: str | None = None
    """The try's sample has this uuid in its Inspect log."""
    started: str | None = None
    ended: str | None = None
    tokens: int = 0
    symptoms: list[Symptom] = Field(default_factory=list)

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
    """Which of a trial's values is its score, and how such scores are combined."""

    scorer: str | None = None
    key: str | None = None
    range: tuple[float, float] = (0, 1)
    reducer: str = "mean"
    cluster: str | None = None


class Departure(BaseModel):
    """One way in which the run differed from the task as its author wrote it."""

    name: Public[str]
    """This is a word such as "sandbox" or "epochs". It quotes nothing from the run."""
    own: str | None
    """The task asked for this."""
    used: str
    """The run had this instead."""


class Manifest(BaseModel):
    """The definition of a run. It is written once, before the first trial."""

    format: int = MANIFEST_FORMAT
    created: str
    task: str
    model: str
    epochs: int
    samples: list[tuple[SampleId, str]]
    """This holds the id and the fingerprint of each sample to run."""
    headline: Headline
    policy: dict[str, JsonValue]
    """This holds every key of the policy in force. A resumed run goes on under these values."""
    fingerprints: dict[str, str]
    """These cover everything that a resumed run may not change."""
    recipe: int = 1
    """This version of the recipe made the fingerprints."""
    defaults: dict[str, JsonValue] | None = None
    """These were the policy's defaults when the run began. Format 1 did not store them."""
    versions: dict[str, str]
    departures: list[Departure] = []
    """These say what the command's flags replaced."""
    vault: VaultOrigin | None = None

    def trials(self) -> list[TrialKey]:
        epochs = range(1, self.epochs + 1)
        return [(sample, epoch) for sample, _ in self.samples for epoch in epochs]


def sortable_time(text: str | None) -> str | None:
    """Returns an ISO 8601 time in UTC and in one form, so that times sort as text.

    It returns None for text that is no time.
    """
    try:
        time = datetime.fromisoformat(text or "")
        if time.tzinfo is None:
            time = time.replace(tzinfo=UTC)
        return time.astimezone(UTC).isoformat("T", "microseconds")
    except (ValueError, OverflowError):
        return None


def timestamp() -> str:
    """Returns the present time, as the journal and the reviews store it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")
