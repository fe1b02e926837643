"""What an experiment has still to do: its cells, in order, and the calls that they take."""

from collections.abc import Iterator

from pydantic import BaseModel

from inspect_proctor.experiments.analysis.cells import Change
from inspect_proctor.experiments.analysis.from_folder import Gathered
from inspect_proctor.experiments.plan.design import Batch, Design
from inspect_proctor.experiments.plan.schema import FORMAT
from inspect_proctor.experiments.run.experiment_folder import ExperimentFolder


class Calls(BaseModel):
    conversations: int
    tasks: int
    """At the least: one for each cell, since an agent decides how many it makes."""
    judges: int
    awareness: int


class RemainingWork(BaseModel):
    format: int = FORMAT
    total: int
    finished: int
    cells: list[dict[str, str]]
    calls: Calls
    hash: str
    locked: bool
    changes: list[Change]


def open_batches(folder: ExperimentFolder, design: Design, gathered: Gathered) -> list[int]:
    """The recorded batches that can still give a cell its result."""
    owed = design.marks.keys() - gathered.finished.keys()
    numbers = []
    for number, batch in enumerate(folder.batches):
        cells = {seat.cell for seat in batch.seats}
        if cells & owed and design.can_resume(batch):
            numbers.append(number)
            owed -= cells
    return numbers


def new_batches(folder: ExperimentFolder, design: Design, gathered: Gathered) -> Iterator[Batch]:
    numbers = open_batches(folder, design, gathered)
    placed = {seat.cell for number in numbers for seat in folder.batches[number].seats}
    placed |= gathered.finished.keys()
    return design.arranged(cell for cell in design.marks if cell not in placed)


def agenda(folder: ExperimentFolder, design: Design, gathered: Gathered) -> RemainingWork:
    batches = [folder.batches[number] for number in open_batches(folder, design, gathered)]
    batches += new_batches(folder, design, gathered)
    seated = (seat.cell for batch in batches for seat in batch.seats)
    cells = [cell for cell in seated if cell not in gathered.finished]
    talks = [cell for cell in cells if cell.test in design.scripts]
    held = [(cell, uuid) for cell, uuid, _ in gathered.conversations()]
    lock = folder.lock(design)
    return RemainingWork(
        total=len(design.marks),
        finished=len(gathered.finished),
        cells=[cell._asdict() for cell in cells],
        calls=Calls(
            conversations=sum(len(design.scripts[cell.test].turns) for cell in talks),
            tasks=len(cells) - len(talks),
            judges=sum(len(gathered.owed(*each)) for each in (*held, *((x, "") for x in talks))),
            awareness=len(cells) + sum(uuid not in folder.answers for _, uuid in held),
        ),
        hash=lock.hash,
        locked=folder.locked is not None,
        changes=lock.changes,
    )
