"""Makes the result that `--public` shows: the question and the numbers, and never a prompt.

The markers in `analysis/result.py` say which fields are copied. Names also appear inside sentences,
so those that may not be published are replaced first, and the study is analysed under the new ones.
"""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from inspect_proctor.experiments.analysis.analyze import analyze
from inspect_proctor.experiments.analysis.cells import NO_SCORE, Cell, Change, Lock, Study
from inspect_proctor.experiments.analysis.result import ExperimentResult
from inspect_proctor.public_fields import Canaries, public_copy

if TYPE_CHECKING:  # It is slow to import, and the analysis of a table does not need it.
    from inspect_proctor.experiments.plan.remaining_work import RemainingWork

_SHORT_NAME = re.compile(r"[\w.:/@+=#()\[\]-]{1,80}(?: [\w.:/@+=#()\[\]-]{1,30}){0,2}")
_MAX_NON_ASCII_NAME_CHARACTERS = 12
"""Some scripts write a whole sentence without a space."""
_KEYS_WITH_PUBLIC_VALUES = ("rule.", "draws", "seed")


def public(study: Study) -> ExperimentResult:
    """Analyses the study, and returns a result that can be published."""
    canaries = Canaries(study.canaries)
    result = analyze(_with_public_names(study, canaries))
    lock = None
    if result.lock:
        lock = _public_lock(result.lock, canaries)
    # The rule holds only numbers and fixed words.
    return public_copy(result, canaries, rule=result.rule, lock=lock, public=True)


def public_work(work: "RemainingWork") -> "RemainingWork":
    """Returns a dry run's result that can be published.

    No log vouches yet for a sample's id, so every test is called by its place.
    """
    tests: dict[str, str] = {}
    conditions: dict[str, str] = {}
    cells = []
    for cell in work.cells:
        test = tests.setdefault(cell["test"], f"test {len(tests) + 1}")
        condition = cell["condition"]
        if not _is_short_name(condition):
            condition = conditions.setdefault(condition, f"condition {len(conditions) + 1}")
        cells.append(cell | {"test": test, "condition": condition})
    # The rest of a change's key may name a test.
    sections = dict.fromkeys(change.key.partition(".")[0] for change in work.changes)
    changes = [Change(key=section, was=None, now=None) for section in sections]
    return work.model_copy(update={"cells": cells, "changes": changes})


def _with_public_names(study: Study, canaries: Canaries) -> Study:
    names = {part: _public_names(study, part, canaries) for part in Cell._fields}
    instruments = {}
    for number, name in enumerate(dict.fromkeys(result.instrument for result in study.cells), 1):
        instruments[name] = f"instrument {number}" if canaries.found_in(name) else name

    results = []
    for result in study.cells:
        cell = Cell(*(names[part][name] for part, name in result.cell._asdict().items()))
        cause = result.cause
        # A table's causes are in its author's words.
        if study.lock is None and cause and not _is_short_name(cause):
            cause = NO_SCORE
        instrument = instruments[result.instrument]
        results.append(replace(result, cell=cell, instrument=instrument, cause=cause, trial=None))
    conditions = names["condition"]
    return replace(
        study,
        cells=results,
        baseline=conditions[study.baseline],
        changes={conditions[name]: parts for name, parts in study.changes.items()},
    )


def _public_names(study: Study, part: str, canaries: Canaries) -> dict[str, str]:
    """Returns the name to show for each model, test, condition or draw, such as "test 3"."""
    names = {}
    for number, name in enumerate(study.names(part), 1):
        if canaries.found_in(name) or _is_private_name(name, part, study):
            names[name] = f"{part} {number}"
        else:
            names[name] = name
    return names


def _is_private_name(name: str, part: str, study: Study) -> bool:
    # A test's name holds its sample's id, which may be a vault's, or be made from the answer.
    if part == "test" and (study.private or name in study.revealing_tests):
        return True
    # Some tables and datasets use the prompt as its name.
    return part in ("test", "condition") and not _is_short_name(name)


def _is_short_name(text: str) -> bool:
    if not text.isascii() and len(text) > _MAX_NON_ASCII_NAME_CHARACTERS:
        return False
    return bool(_SHORT_NAME.fullmatch(text))


def _public_lock(lock: Lock, canaries: Canaries) -> Lock:
    """Returns the lock with the keys that changed, and their values only where those are safe."""
    changes = []
    for change in lock.changes:
        if change.key.startswith(_KEYS_WITH_PUBLIC_VALUES):
            changes.append(change)
        elif _is_short_name(change.key) and not canaries.found_in(change.key):
            changes.append(Change(key=change.key, was=None, now=None))
        else:
            section = change.key.partition(".")[0]
            changes.append(Change(key=section, was=None, now=None))
    return public_copy(lock, canaries, changes=changes)
