"""A run's records, from wherever they were read."""

from dataclasses import dataclass, field

from inspect_proctor.leaks.vault_labels import VaultLabel, VaultOrigin
from inspect_proctor.policy import Policy
from inspect_proctor.results.load.run_settings import Setup
from inspect_proctor.results.scoring.reducers import Reduction
from inspect_proctor.results.stored.journal import JournalState
from inspect_proctor.results.stored.records import Departure, Headline, SampleId, TrialKey
from inspect_proctor.results.stored.reviews import Reviews
from inspect_proctor.results.summary import Note


@dataclass
class LoadedRun:
    path: str
    task: str
    model: str
    planned: list[TrialKey]
    """In the dataset's order."""
    history: JournalState
    headline: Headline = field(default_factory=Headline)
    reduction: Reduction = field(default_factory=Reduction)
    policy: Policy | None = None
    """None for a run that was not sealed."""
    watched: bool = False
    """Whether anything looked for compromised trials."""
    reviews: Reviews = field(default_factory=Reviews)
    created: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    recipe: int | None = None
    """The version of the recipe for the fingerprints in `setup`, where it has any."""
    cluster: str | None = None
    clusters: dict[SampleId, str] = field(default_factory=dict)
    shuffled: bool = False
    logs: list[str] = field(default_factory=list)
    log_of: dict[object, str] = field(default_factory=dict)
    """By a try's uuid, or in logs from before those, by its trial."""
    setup: Setup = field(default_factory=dict)
    departures: list[Departure] = field(default_factory=list)
    marks: dict[SampleId, str] = field(default_factory=dict)
    """A fingerprint of each sample, where that is known."""
    logged_mean: float | None = None
    """Inspect's own headline, where that is a mean of the same scores."""
    vault: VaultOrigin | None = None
    labels: dict[SampleId, VaultLabel] = field(default_factory=dict)
    """Of the samples that came from a vault."""
    places: set[SampleId] = field(default_factory=set)
    """The ids in a public file that say only where a sample came in its run."""
    notes: list[Note] = field(default_factory=list)

    @property
    def is_forks(self) -> bool:
        """Its epochs are a case's presentations, so they differ in number and are no repeats."""
        return self.task in ("forks", "forks-options-only") and self.headline.scorer == "agreement"
