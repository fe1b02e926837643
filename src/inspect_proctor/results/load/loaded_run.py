"""Defines `LoadedRun`, the one form that run folders, Inspect logs and tables are all read into."""

from dataclasses import dataclass, field

from inspect_proctor.leaks.vault_labels import VaultLabel, VaultOrigin
from inspect_proctor.policy import Policy
from inspect_proctor.results.load.run_settings import Settings
from inspect_proctor.results.scoring.reducers import Reduction
from inspect_proctor.results.stored.journal import JournalState
from inspect_proctor.results.stored.records import (
    FORKS_SCORER,
    FORKS_TASKS,
    Departure,
    Headline,
    SampleId,
    TrialKey,
)
from inspect_proctor.results.stored.reviews import Reviews
from inspect_proctor.results.summary import Note


@dataclass
class LoadedRun:
    """Everything that is known about one run, before any score is worked out."""

    path: str
    task: str
    model: str
    planned: list[TrialKey]
    """The run was to make these trials. They are in the dataset's order."""
    history: JournalState
    headline: Headline = field(default_factory=Headline)
    reduction: Reduction = field(default_factory=Reduction)
    policy: Policy | None = None
    """This is None for a run that was not sealed."""
    checked_for_compromise: bool = False
    """This says whether anything looked for compromised trials."""
    reviews: Reviews = field(default_factory=Reviews)
    created: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    recipe: int | None = None
    """This version of the recipe made the fingerprints in `settings`, if it has any."""
    cluster: str | None = None
    """This metadata key ties samples together, and `clusters` has each sample's value for it."""
    clusters: dict[SampleId, str] = field(default_factory=dict)
    shuffled: bool = False
    logs: list[str] = field(default_factory=list)
    log_of: dict[object, str] = field(default_factory=dict)
    """This gives the log that holds a try, by its uuid. Logs from before uuids go by trial."""
    settings: Settings = field(default_factory=dict)
    departures: list[Departure] = field(default_factory=list)
    content_starts: dict[SampleId, str] = field(default_factory=dict)
    """This holds the start of each sample's input and targets, as `SampleIndex.mark` gives it."""
    logged_mean: float | None = None
    """This is Inspect's own headline, if that is a mean of the same scores."""
    vault: VaultOrigin | None = None
    labels: dict[SampleId, VaultLabel] = field(default_factory=dict)
    """Each sample that came from a vault has a label."""
    placeholder_ids: set[SampleId] = field(default_factory=set)
    """These ids, from a public report, say only where a sample came in its run."""
    notes: list[Note] = field(default_factory=list)

    @property
    def is_forks(self) -> bool:
        """Returns whether `proctor forks` made the run.

        Its epochs are a case's presentations, so they differ in number and are not repeats.
        """
        return self.task in FORKS_TASKS and self.headline.scorer == FORKS_SCORER
