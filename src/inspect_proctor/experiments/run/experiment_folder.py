"""Reads and writes an experiment's folder.

Its marker holds the locked plan. Its journal records each batch, verdict and awareness answer as it
comes. Each batch has an ordinary run folder under `runs/`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter

from inspect_proctor.errors import InputError
from inspect_proctor.experiments.analysis.cells import Change, Lock, Verdict
from inspect_proctor.experiments.plan.design import Batch, Defaults, Design, digest
from inspect_proctor.files import write
from inspect_proctor.files.kinds import EXPERIMENT_FOLDER
from inspect_proctor.files.privacy import make_private
from inspect_proctor.files.stored import StoredFolder, append_to_journal, read_journal, read_record
from inspect_proctor.leaks.vault_labels import Pins
from inspect_proctor.results.awareness_question import Answer

FORMAT = 2
"""Format 2 added the lock's `recipe` and `defaults`."""

MARKER = EXPERIMENT_FOLDER.marker
_DESIGN_FILE = "design.json"
_PINS_FILE = "pins.json"


class LockedPlan(BaseModel):
    """Holds the plan as it was before the first result. The folder's marker stores it."""

    format: int = FORMAT
    hash: str
    created: str
    draws: int
    plan: dict[str, str]
    recipe: int = 1
    """The version of the recipe for every fingerprint in the experiment."""
    defaults: Defaults | None = None
    """Format 1 did not store the defaults."""


class BatchEntry(BaseModel):
    """Records that a batch was planned. Its place among these entries is its number."""

    event: Literal["arranged"] = "arranged"
    batch: Batch


class VerdictEntry(BaseModel):
    """Records a judge's reply on the try with this `uuid`, under one version of the scorer."""

    event: Literal["judged"] = "judged"
    uuid: str
    version: str
    round: int
    verdict: Verdict


class AnswerEntry(BaseModel):
    """Records the answer to the awareness question, for the try with this `uuid`."""

    event: Literal["asked"] = "asked"
    uuid: str
    answer: Answer


class PlanChangeEntry(BaseModel):
    """Records that a launch ran with other values for these keys than the locked ones."""

    event: Literal["changed"] = "changed"
    keys: list[str]


Entry = BatchEntry | VerdictEntry | AnswerEntry | PlanChangeEntry
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="event")])


class VerdictKey(NamedTuple):
    """Names a verdict by its try, its scorer's version, its judge, and whether first or second."""

    uuid: str
    version: str
    judge: str
    round: int


class ExperimentFolder:
    """Holds what the marker and the journal say. Making one takes no lock, and writes nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.queries = path / "queries.jsonl"
        """All batches remember their queries here, so each knows an echo of another's."""
        self._stored = StoredFolder(path, EXPERIMENT_FOLDER)
        self.locked = self._stored.read_marker(LockedPlan, FORMAT)
        self.batches: list[Batch] = []
        self.verdicts: dict[VerdictKey, Verdict] = {}
        self.awareness_answers: dict[str, Answer] = {}
        """The answers to the awareness question, by the uuid of each one's try."""
        self.keys_ever_changed: set[str] = set()
        # Without the marker, a file with the journal's name is someone else's.
        if self.locked is None and self._stored.journal.exists():
            self._stored.require_empty()
        read_journal(self._stored.journal, lambda value: self._apply(_ENTRY.validate_python(value)))

    def run_path(self, batch_number: int) -> Path:
        """Returns the run folder of a batch. Batches are counted from 0, and folders from 1."""
        return self.path / "runs" / f"{batch_number + 1:04}"

    def design(self) -> Design:
        """Returns the design of the last launch."""
        design = None
        if self.locked is not None:
            design = read_record(self.path / _DESIGN_FILE, Design, FORMAT)
        if design is None:
            raise InputError(f"{self.path} is not an experiment's folder. Name one, or a table.")
        return design

    def plan_lock_for(self, design: Design) -> Lock:
        """Returns the lock in force, with how the design differs from it.

        Where there is none yet, it returns the lock that the design would get.
        """
        locked = self.locked or _locked_plan(design)
        changes = _changes(locked.plan, design.described)
        actual_hash = digest(locked.plan)
        if actual_hash != locked.hash:
            changes.append(Change(key="the lock itself", was=locked.hash, now=actual_hash))
        # Draws may be added freely, but to drop one is a change.
        planned_draws = [int(batch.cells[0].cell.draw) for batch in self.batches]
        most_draws = max([locked.draws, *planned_draws])
        if design.plan.draws < most_draws:
            changes.append(Change(key="draws", was=str(most_draws), now=str(design.plan.draws)))
        return Lock(hash=locked.hash, created=locked.created, draws=locked.draws, changes=changes)

    def forget_lock(self) -> None:
        """Lets `begin` lock the plan anew. A plan may be changed freely until it has a result."""
        self.locked = None
        self.keys_ever_changed = set()

    def pins(self) -> Pins | None:
        """Returns which of a vault's items every batch draws, or None if no vault is used."""
        return read_record(self.path / _PINS_FILE, Pins, FORMAT)

    def begin(self, design: Design, pins: Pins) -> None:
        """Starts a launch: locks the plan if need be, and stores its design and any changes."""
        if self.locked is None:
            self.locked = _locked_plan(design)
            self._save(MARKER, self.locked)
        if draws_on_vault(pins):
            make_private(self.path)
            self._save(_PINS_FILE, pins)
        # A model's arguments or address may hold its key.
        secrets = {"__all__": {"args", "base_url"}}
        self._save(
            _DESIGN_FILE, design, {"plan": {"models": secrets, "panel": {"judges": secrets}}}
        )
        keys = [change.key for change in self.plan_lock_for(design).changes]
        if not self.keys_ever_changed.issuperset(keys):
            self.append(PlanChangeEntry(keys=keys))

    def append(self, entry: Entry) -> None:
        append_to_journal(self._stored.journal, entry.model_dump(mode="json"))
        self._apply(entry)

    def _save(self, name: str, record: BaseModel, exclude: Any = None) -> None:
        text = record.model_dump_json(indent=1, exclude=exclude)
        write.replace(self.path / name, text.encode())

    def _apply(self, entry: Entry) -> None:
        match entry:
            case BatchEntry():
                self.batches.append(entry.batch)
            case VerdictEntry():
                key = VerdictKey(entry.uuid, entry.version, entry.verdict.judge, entry.round)
                self.verdicts[key] = entry.verdict
            case AnswerEntry():
                self.awareness_answers[entry.uuid] = entry.answer
            case PlanChangeEntry():
                self.keys_ever_changed.update(entry.keys)


@contextmanager
def open_for_writing(path: Path) -> Iterator[ExperimentFolder]:
    """Opens or makes the folder, and keeps other writers out meanwhile."""
    stored = StoredFolder(path, EXPERIMENT_FOLDER)
    stored.lock()
    try:
        folder = ExperimentFolder(path)
        if folder.locked is None:
            stored.require_empty()
        for entry in path.iterdir():
            if write.is_draft(entry):
                entry.unlink()  # A launch that was killed left it behind.
        yield folder
    finally:
        stored.unlock()


def draws_on_vault(pins: Pins) -> bool:
    """Returns whether any task has drawn items from a vault under these pins."""
    return bool(pins.nonce or pins.releases)


def _locked_plan(design: Design) -> LockedPlan:
    return LockedPlan(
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
