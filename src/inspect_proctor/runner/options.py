"""What a user asked `proctor run` to do."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Selection:
    """Which samples to run, and how often."""

    limit: tuple[int, int] | None = None
    """A slice of the dataset."""
    sample_ids: tuple[str, ...] = ()
    shuffle: int | None = None
    """The seed to shuffle with."""
    epochs: int | None = None
    reducer: str | None = None


@dataclass(frozen=True)
class RunOptions:
    task: str
    task_args: dict[str, object] = field(default_factory=dict)
    imports: tuple[Path, ...] = ()
    """Other files that have been imported, for the models and solvers that they register."""
    policy: Path | None = None
    policy_defaults: dict[str, object] | None = None
    """Those that its experiment began with. By default, a new run takes this release's."""
    out: Path | None = None
    queries: Path | None = None
    """The file of remembered queries that it shares with the other batches of an experiment."""
    model: str | None = None
    solver: str | None = None
    solver_args: dict[str, object] = field(default_factory=dict)
    selection: Selection = Selection()
    conditions: dict[str, object] = field(default_factory=dict)
    """Arguments of Inspect's `eval` that can change a result, and so are fixed for a run."""
    pace: dict[str, object] = field(default_factory=dict)
    """Arguments of Inspect's `eval` that a resumed run may change."""
    rerun_infrastructure: bool = False
    awareness: bool = False
    """Ask the awareness question after each trial is graded."""
    preambles: dict[str, list[str]] = field(default_factory=dict)
    """By sample and then epoch, a text for the system prompt of each of the trial's agents."""
