"""An experiment's folder: the lock on its rule, its journal, and a run folder for each batch."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, TypeAdapter

from inspect_proctor.errors import InputError, describe
from inspect_proctor.experiments.analysis.cells import Change, Lock, Verdict
from inspect_proctor.experiments.plan.design import Batch, Defaults, Design, digest
from inspect_proctor.files import write
from inspect_proctor.files.kinds import EXPERIMENT_FOLDER
from inspect_proctor.files.privacy import make_private
from inspect_proctor.files.stored import StoredFolder, append_to_journal, read_journal
from inspect_proctor.leaks.vault_labels import Pins
from inspect_proctor.results.awareness_question import Answer

FORMAT = 2
"""Format 2 added the lock's `recipe` and `defaults`."""

MARKER = "proctor-experiment.json"
_DESIGN, _JOURNAL, _PINS = "design.json", "journal.jsonl", "pins.json"

_Stored = TypeVar("_Stored", bound=BaseModel)


class Locked(BaseModel):
    format: int = FORMAT
    hash: str
    created: str
    draws: int
    plan: dict[str, str]
    recipe: int = 1
    """The version of the recipe for every fingerprint in the experiment."""
    defaults: Defaults | None = None
    """Format 1 did not store them."""


class Arranged(BaseModel):
    event: Literal["arranged"] = "arranged"
    batch: Batch


class Judged(BaseModel):
    event: Literal["judged"] = "judged"
    uuid: str
    """The try's."""
    version: str
    round: int
    verdict: Verdict


class Asked(BaseModel):
    event: Literal["asked"] = "asked"
    uuid: str
    answer: Answer


class Changed(BaseModel):
    event: Literal["changed"] = "changed"
    keys: list[str]


Entry = Arranged | Judged | Asked | Changed
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="event")])


class ExperimentFolder:
    """Reading takes no lock, and writes nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.queries = path / "queries.jsonl"
        """All batches remember their queries here, so each knows an echo of another's."""
        self.locked = _read(path / MARKER, Locked)
        self.batches: list[Batch] = []
        self.verdicts: dict[tuple[str, str, str, int], Verdict] = {}
        """By try, scorer's version, judge and round."""
        self.answers: dict[str, Answer] = {}
        self.ever_changed: dict[str, None] = {}
        # Without the marker, a file of that name is someone else's.
        if self.locked is None and (path / _JOURNAL).exists():
            raise _not_ours(path, _JOURNAL)
        read_journal(path / _JOURNAL, lambda value: self._add(_ENTRY.validate_python(value)))

    def run_of(self, number: int) -> Path:
        return self.path / "runs" / f"{number + 1:04}"

    def design(self) -> Design:
        """That of the last launch."""
        if self.locked is None or (design := _read(self.path / _DESIGN, Design)) is None:
            raise InputError(f"{self.path} is not an experiment's folder. Name one, or a table.")
        return design

    def lock(self, design: Design) -> Lock:
        """The lock that is in force, or else the one that the design would get."""
        locked = self.locked or _locked(design)
        changes = _changes(locked.plan, design.described)
        if digest(locked.plan) != locked.hash:
            changes.append(Change(key="the lock itself", was=locked.hash, now=digest(locked.plan)))
        most = max([locked.draws, *(int(batch.seats[0].cell.draw) for batch in self.batches)])
        if design.plan.draws < most:
            changes.append(Change(key="draws", was=str(most), now=str(design.plan.draws)))
        return Lock(hash=locked.hash, created=locked.created, draws=locked.draws, changes=changes)

    def unlock(self) -> None:
        """A plan may be mended freely until it has a result."""
        self.locked, self.ever_changed = None, {}

    def pins(self) -> Pins | None:
        """Which of a vault's items every batch draws."""
        return _read(self.path / _PINS, Pins)

    def begin(self, design: Design, pins: Pins) -> None:
        if self.locked is None:
            self.locked = _locked(design)
            self._save(MARKER, self.locked)
        if pins.nonce or pins.releases:
            make_private(self.path)
            self._save(_PINS, pins)
        # A model's arguments or address may hold its key.
        secret = {"__all__": {"args", "base_url"}}
        self._save(_DESIGN, design, {"plan": {"models": secret, "panel": {"judges": secret}}})
        keys = [change.key for change in self.lock(design).changes]
        if keys - self.ever_changed.keys():
            self.append(Changed(keys=keys))

    def append(self, entry: Entry) -> None:
        append_to_journal(self.path / _JOURNAL, entry.model_dump(mode="json"))
        self._add(entry)

    def _save(self, name: str, record: BaseModel, exclude: Any = None) -> None:
        text = record.model_dump_json(indent=1, exclude=exclude)
        write.replace(self.path / name, text.encode())

    def _add(self, entry: Entry) -> None:
        match entry:
            case Arranged():
                self.batches.append(entry.batch)
            case Judged(uuid=uuid, version=version, verdict=verdict):
                self.verdicts[uuid, version, verdict.judge, entry.round] = verdict
            case Asked():
                self.answers[entry.uuid] = entry.answer
            case Changed():
                self.ever_changed |= dict.fromkeys(entry.keys)


@contextmanager
def held(path: Path) -> Iterator[ExperimentFolder]:
    """For one process to write."""
    stored = StoredFolder(path, EXPERIMENT_FOLDER)
    stored.lock()
    try:
        folder = ExperimentFolder(path)
        for entry in path.iterdir():
            if entry.suffix == write.DRAFT and entry.name.startswith("."):
                entry.unlink()  # Of a launch that was killed.
            elif folder.locked is None and not (entry.is_dir() and not any(entry.iterdir())):
                raise _not_ours(path, entry.name)
        yield folder
    finally:
        stored.unlock()


def _not_ours(path: Path, name: str) -> InputError:
    return InputError(
        f"{path} holds {name} and no {MARKER}, so it is not an experiment's folder. "
        "A new experiment needs an empty or new one."
    )


def _locked(design: Design) -> Locked:
    return Locked(
        hash=digest(design.described),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        draws=design.plan.draws,
        plan=design.described,
        recipe=design.recipe,
        defaults=design.defaults,
    )


def _changes(was: Mapping[str, str], now: Mapping[str, str]) -> list[Change]:
    return [
        Change(key=key, was=was.get(key), now=now.get(key))
        for key in {**was, **now}
        if was.get(key) != now.get(key)
    ]


def _read(file: Path, kind: type[_Stored]) -> _Stored | None:
    if not file.is_file():
        return None
    try:
        stored = json.loads(file.read_bytes())
        if stored.get("format", FORMAT) > FORMAT:
            raise InputError(f"{file} has format {stored['format']}. Upgrade Proctor to open it.")
        return kind.model_validate(stored)
    except (OSError, ValueError, AttributeError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is damaged: {describe(error)[:200]}") from error
