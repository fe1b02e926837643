"""Works out what an experiment has still to do: its cells, in order, and their model calls.

A cell is one model on one test, under one condition, in one draw.
"""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from inspect_proctor.experiments.analysis.cells import Cell, Change
from inspect_proctor.experiments.analysis.from_folder import StoredResults
from inspect_proctor.experiments.plan.design import Batch, Design
from inspect_proctor.experiments.plan.schema import FORMAT
from inspect_proctor.experiments.run.experiment_folder import ExperimentFolder


class CallCounts(BaseModel):
    """Counts the model calls that are still to be made, by their purpose."""

    conversations: int
    tasks: int
    """This is a lower bound of one for each cell, since an agent decides how many it makes."""
    judges: int
    awareness: int
    """These calls ask a model afterwards how likely it was to be a test."""


class RemainingWork(BaseModel):
    """Holds what `--dry-run` shows. Its JSON is public."""

    format: int = FORMAT
    total: int
    finished: int
    cells: list[dict[str, str]]
    calls: CallCounts
    hash: str
    """This is the hash of the plan, and of the tasks that it names."""
    locked: bool
    """This is true once a first run has stored that hash."""
    changes: list[Change]
    """The plan differs in these keys from the one that was locked."""


def resumable_batches(folder: ExperimentFolder, design: Design, stored: StoredResults) -> list[int]:
    """Returns the numbers of the journal's batches that can still give a cell its result."""
    unfinished = design.cells.keys() - stored.finished.keys()
    numbers = []
    for number, batch in enumerate(folder.batches):
        cells = {planned.cell for planned in batch.cells}
        if cells & unfinished and design.can_resume(batch):
            numbers.append(number)
            unfinished -= cells
    return numbers


def new_batches(folder: ExperimentFolder, design: Design, stored: StoredResults) -> Iterator[Batch]:
    """Returns batches for the cells that have neither a result nor a batch that can resume."""
    covered = set(stored.finished)
    for number in resumable_batches(folder, design, stored):
        covered.update(planned.cell for planned in folder.batches[number].cells)
    return design.batches_for(cell for cell in design.cells if cell not in covered)


def remaining_work(
    folder: ExperimentFolder, design: Design, stored: StoredResults
) -> RemainingWork:
    batches = [folder.batches[number] for number in resumable_batches(folder, design, stored)]
    batches += new_batches(folder, design, stored)
    cells: list[Cell] = []
    for batch in batches:
        cells += [planned.cell for planned in batch.cells if planned.cell not in stored.finished]
    lock = folder.plan_lock_for(design)
    return RemainingWork(
        total=len(design.cells),
        finished=len(stored.finished),
        cells=[cell._asdict() for cell in cells],
        calls=_count_calls(cells, folder, design, stored),
        hash=lock.hash,
        locked=folder.locked is not None,
        changes=lock.changes,
    )


def _count_calls(
    cells: Sequence[Cell], folder: ExperimentFolder, design: Design, stored: StoredResults
) -> CallCounts:
    """Counts the calls for the cells still to run, and for saved conversations still to judge."""
    calls = CallCounts(conversations=0, tasks=0, judges=0, awareness=len(cells))
    for cell in cells:
        if cell.test in design.conversations:
            calls.conversations += len(design.conversations[cell.test].turns)
            calls.judges += len(stored.verdicts_wanted(cell))
        else:
            calls.tasks += 1
    for conversation in stored.conversations():
        calls.judges += len(stored.verdicts_missing(conversation))
        if conversation.uuid not in folder.awareness_answers:
            calls.awareness += 1
    return calls
