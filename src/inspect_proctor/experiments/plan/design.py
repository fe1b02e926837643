"""Lists every cell of a plan as plain data, and arranges the cells in batches. It does no I/O.

`load_tasks.py` makes the design, and an experiment's folder stores it and its batches.
"""

import hashlib
import json
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import ceil
from typing import NamedTuple

from pydantic import BaseModel, Field

from inspect_proctor.experiments.analysis.cells import Cell
from inspect_proctor.experiments.plan.schema import Conversation, Plan
from inspect_proctor.policy.defaults import Values

CONVERSATIONS = "(conversations)"
"""All of a plan's conversations run as one task, which has this name."""

_TESTS_PER_BATCH = 50
_TESTS_PER_SHORT_BATCH = 10
"""Conditions that need runs of their own get short batches, so that they still take turns."""


def digest(value: object) -> str:
    """Returns a short fingerprint of any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Defaults(BaseModel):
    """Holds the defaults that an experiment began with, which it keeps through upgrades."""

    policy: Values
    plan: Values


class Test(BaseModel):
    """A test is one conversation, or one sample of a task."""

    task: str
    sample: str
    instrument: str
    mark: str
    """The fingerprint of all that the model is given."""
    version: str
    """The version of the test's scorer."""


class BatchCell(BaseModel):
    """Says which sample and epoch of a batch's run a cell is."""

    cell: Cell
    sample: str
    epoch: int
    mark: str
    """The fingerprint of the cell's model, test and condition when the batch was planned."""
    version: str
    """The version of the test's scorer at that time."""


class Batch(BaseModel, serialize_by_alias=True):
    """Holds cells that share a model, task, draw, solver and policy, and so can be one sealed run.

    A test is a sample of that run, and the test's conditions are its epochs.
    """

    task: str
    code: str
    """The fingerprint of the task's code. A run resumes only with the code that began it."""
    cells: list[BatchCell] = Field(alias="seats")
    """The journal stores these under the name "seats"."""


class _Block(NamedTuple):
    """Holds tests of one task that one model has still to take under the same conditions."""

    model: str
    task: str
    conditions: tuple[str, ...]
    tests: list[str]


class Design(BaseModel):
    """Holds a plan with the tests of its tasks, and a fingerprint of each of its parts."""

    plan: Plan
    tests: dict[str, Test]
    models: dict[str, str]
    """The fingerprint of each model, by its name."""
    conditions: dict[str, str]
    """The fingerprint of each condition, by its name."""
    arms: dict[str, str]
    """The fingerprint of each condition's solver and policy. Only equal ones can share a batch."""
    code: dict[str, str]
    """The fingerprint of each task's code."""
    described: dict[str, str]
    """Everything that the lock covers, under keys such as "panel.rubric"."""
    recipe: int = Field(default=1, exclude=True)
    """The version of the recipe that made the fingerprints. The lock stores it, and `defaults`."""
    defaults: Defaults | None = Field(default=None, exclude=True)

    @cached_property
    def conversations(self) -> dict[str, Conversation]:
        return {conversation.name: conversation for conversation in self.plan.conversations}

    @cached_property
    def condition_texts(self) -> dict[str, str]:
        return {condition.name: condition.text for condition in self.plan.conditions}

    @cached_property
    def cells(self) -> dict[Cell, str]:
        """Returns every cell of the experiment, with its fingerprint."""
        cells = {}
        for model, model_fingerprint in self.models.items():
            for test_name, test in self.tests.items():
                for condition, condition_fingerprint in self.conditions.items():
                    fingerprint = digest([model_fingerprint, test.mark, condition_fingerprint])
                    for draw in range(1, self.plan.draws + 1):
                        cells[Cell(model, test_name, condition, str(draw))] = fingerprint
        return cells

    def cells_to_judge_twice(self, judged: Iterable[Cell]) -> set[Cell]:
        """Chooses within each draw alone, so that adding draws changes no earlier choice."""
        by_draw = defaultdict(list)
        for cell in judged:
            by_draw[cell.draw].append(cell)
        chosen: set[Cell] = set()
        for cells in by_draw.values():
            count = ceil(round(len(cells) * self.plan.panel.twice, 9))
            chosen.update(self.shuffled(cells)[:count])
        return chosen

    def shuffled(self, cells: Iterable[Cell]) -> list[Cell]:
        """Returns the cells in an order that depends only on the plan's seed."""
        return sorted(cells, key=lambda cell: digest([self.plan.seed, cell]))

    def is_current(self, planned: BatchCell) -> bool:
        """Returns whether the design still has this cell, just as it was when it was planned."""
        return self.cells.get(planned.cell) == planned.mark

    def can_resume(self, batch: Batch) -> bool:
        return self.code.get(batch.task) == batch.code and all(map(self.is_current, batch.cells))

    def batches_for(self, cells: Iterable[Cell]) -> Iterator[Batch]:
        """Yields batches that hold the cells: draw by draw, and within one in the seed's order."""
        by_draw: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for cell in cells:
            by_draw[cell.draw][cell.model, cell.test].append(cell.condition)
        for draw in sorted(by_draw, key=int):
            yield from self._batches_of_draw(draw, self._blocks(by_draw[draw]))

    def _blocks(self, conditions_to_run: Mapping[tuple[str, str], list[str]]) -> list[_Block]:
        """Groups tests that can run together. The keys are a model and a test."""
        groups: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
        for (model, test), conditions in conditions_to_run.items():
            groups[model, self.tests[test].task, tuple(conditions)].append(test)
        size = _TESTS_PER_SHORT_BATCH
        if len(set(self.arms.values())) == 1:
            size = _TESTS_PER_BATCH
        blocks = []
        for group, tests in groups.items():
            for start in range(0, len(tests), size):
                blocks.append(_Block(*group, tests[start : start + size]))
        return blocks

    def _batches_of_draw(self, draw: str, blocks: Sequence[_Block]) -> Iterator[Batch]:
        rng = random.Random(f"{self.plan.seed} {draw}")
        for block in rng.sample(blocks, len(blocks)):
            arms = list(dict.fromkeys(self.arms[name] for name in block.conditions))
            for arm in rng.sample(arms, len(arms)):
                conditions = [name for name in block.conditions if self.arms[name] == arm]
                cells = []
                for test in block.tests:
                    for epoch, condition in enumerate(rng.sample(conditions, len(conditions)), 1):
                        cell = Cell(block.model, test, condition, draw)
                        cells.append(self._batch_cell(cell, epoch))
                # Inspect starts a run's trials epoch by epoch.
                cells.sort(key=lambda planned: planned.epoch)
                yield Batch(task=block.task, code=self.code[block.task], seats=cells)

    def _batch_cell(self, cell: Cell, epoch: int) -> BatchCell:
        test = self.tests[cell.test]
        return BatchCell(
            cell=cell, sample=test.sample, epoch=epoch, mark=self.cells[cell], version=test.version
        )
