"""A plan with its tasks opened: every cell, as plain data, and the order to run them in. Pure."""

import hashlib
import json
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from math import ceil

from pydantic import BaseModel, Field

from inspect_proctor.experiments.analysis.cells import Cell
from inspect_proctor.experiments.plan.schema import Conversation, Plan
from inspect_proctor.policy.defaults import Values

CONVERSATIONS = "(conversations)"
"""In place of a task's name. All of them run as one task."""

_BATCH = 50
_SHORT_BATCH = 10
"""Where conditions need runs of their own, so that they still take turns."""


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Defaults(BaseModel):
    """Holds the defaults that an experiment began with, which it keeps through upgrades."""

    policy: Values
    plan: Values


class Test(BaseModel):
    task: str
    sample: str
    instrument: str
    mark: str
    """A fingerprint of what the model meets."""
    version: str
    """The scorer's."""


class BatchCell(BaseModel):
    """A cell's place in a batch."""

    cell: Cell
    sample: str
    epoch: int
    mark: str
    """A fingerprint of all that went into the cell."""
    version: str


class Batch(BaseModel):
    """Cells that share a model, task, draw, solver and policy, and so can be one sealed run.

    A test is a sample of that run, and the test's conditions are its epochs.
    """

    task: str
    code: str
    """The runner resumes a run only with the code that began it."""
    seats: list[BatchCell]


class Design(BaseModel):
    plan: Plan
    tests: dict[str, Test]
    models: dict[str, str]
    """Fingerprints, by name."""
    conditions: dict[str, str]
    arms: dict[str, str]
    """For each condition, a fingerprint of its solver and policy."""
    code: dict[str, str]
    """By task."""
    described: dict[str, str]
    """Everything that the lock covers, by key."""
    recipe: int = Field(default=1, exclude=True)
    """The version of the recipe that made the fingerprints. The lock stores it, and `defaults`."""
    defaults: Defaults | None = Field(default=None, exclude=True)

    @cached_property
    def scripts(self) -> dict[str, Conversation]:
        return {each.name: each for each in self.plan.conversations}

    @cached_property
    def texts(self) -> dict[str, str]:
        return {each.name: each.text for each in self.plan.conditions}

    @cached_property
    def marks(self) -> dict[Cell, str]:
        """Every cell."""
        return {
            Cell(model, name, condition, str(draw)): mark
            for model, of_model in self.models.items()
            for name, test in self.tests.items()
            for condition, of_condition in self.conditions.items()
            for mark in [digest([of_model, test.mark, of_condition])]
            for draw in range(1, self.plan.draws + 1)
        }

    def judged_twice(self, judged: Iterable[Cell]) -> set[Cell]:
        """Chosen in each draw alone, so that adding draws changes no earlier choice."""
        draws = defaultdict(list)
        for cell in judged:
            draws[cell.draw].append(cell)
        return {
            cell
            for cells in draws.values()
            for cell in self.shuffled(cells)[: ceil(round(len(cells) * self.plan.panel.twice, 9))]
        }

    def shuffled(self, cells: Iterable[Cell]) -> list[Cell]:
        return sorted(cells, key=lambda cell: digest([self.plan.seed, cell]))

    def fits(self, seat: BatchCell) -> bool:
        return self.marks.get(seat.cell) == seat.mark

    def can_resume(self, batch: Batch) -> bool:
        return self.code.get(batch.task) == batch.code and all(map(self.fits, batch.seats))

    def arranged(self, cells: Iterable[Cell]) -> Iterator[Batch]:
        """Draw by draw, and within a draw in the seed's order."""
        draws: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
        for cell in cells:
            draws[cell.draw][cell.model, cell.test].append(cell.condition)
        for draw in sorted(draws, key=int):
            yield from self._of_draw(draw, draws[draw])

    def _of_draw(self, draw: str, owed: Mapping[tuple[str, str], list[str]]) -> Iterator[Batch]:
        dice = random.Random(f"{self.plan.seed} {draw}")
        alike: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
        for (model, test), names in owed.items():
            alike[model, self.tests[test].task, tuple(names)].append(test)
        size = _BATCH if len(set(self.arms.values())) == 1 else _SHORT_BATCH
        blocks = [
            (*key, tests[start : start + size])
            for key, tests in alike.items()
            for start in range(0, len(tests), size)
        ]
        for model, task, conditions, tests in dice.sample(blocks, len(blocks)):
            arms = list(dict.fromkeys(self.arms[name] for name in conditions))
            for arm in dice.sample(arms, len(arms)):
                names = [name for name in conditions if self.arms[name] == arm]
                seats = [
                    self._seat(Cell(model, test, condition, draw), epoch)
                    for test in tests
                    for epoch, condition in enumerate(dice.sample(names, len(names)), 1)
                ]
                # As Inspect starts them.
                seats.sort(key=lambda seat: seat.epoch)
                yield Batch(task=task, code=self.code[task], seats=seats)

    def _seat(self, cell: Cell, epoch: int) -> BatchCell:
        test = self.tests[cell.test]
        return BatchCell(
            cell=cell, sample=test.sample, epoch=epoch, mark=self.marks[cell], version=test.version
        )
