"""Holds what a user asked `proctor run` to do. `cli/run.py` fills it in from the flags."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Selection:
    """Says which samples to run, and how often. Its field names are part of a run's fingerprint."""

    limit: tuple[int, int] | None = None
    """These are the start and the end of a slice of the dataset."""
    sample_ids: tuple[str, ...] = ()
    shuffle: int | None = None
    """This is the seed to shuffle with."""
    epochs: int | None = None
    reducer: str | None = None


@dataclass(frozen=True)
class RunOptions:
    """Says which task to run, with which model and policy, and where to store the run."""

    task: str
    task_args: dict[str, object] = field(default_factory=dict)
    imports: tuple[Path, ...] = ()
    """These other files have been imported, for the models and solvers that they register."""
    policy: Path | None = None
    policy_defaults: dict[str, object] | None = None
    """An experiment gives the defaults that it began with. Other new runs take this release's."""
    out: Path | None = None
    queries: Path | None = None
    """The batches of an experiment share this file of remembered queries."""
    model: str | None = None
    solver: str | None = None
    solver_args: dict[str, object] = field(default_factory=dict)
    selection: Selection = Selection()
    conditions: dict[str, object] = field(default_factory=dict)
    """These arguments of Inspect's `eval` can change a result, and so are fixed for a run."""
    pace: dict[str, object] = field(default_factory=dict)
    """These arguments of Inspect's `eval` cannot change a result, so a resume may change them."""
    rerun_infrastructure: bool = False
    awareness: bool = False
    """If this is true, the awareness question is asked after each trial is graded."""
    condition_prompts: dict[str, list[str]] = field(default_factory=dict)
    """For each sample and then epoch, this has the text to add to the agents' system prompts."""
