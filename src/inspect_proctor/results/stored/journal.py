"""A run's journal: the events of its tries, appended as they happen, one JSON object to a line.

Replaying the events gives a `JournalState`, from which a run is resumed or reported.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from inspect_proctor.files.stored import append_to_journal, read_journal
from inspect_proctor.findings import Finding, compromised
from inspect_proctor.policy.budget import Spend
from inspect_proctor.results.stored.causes import RUN_ENDED_FIRST
from inspect_proctor.results.stored.records import (
    SampleId,
    Symptom,
    TrialKey,
    Try,
    sortable_time,
    timestamp,
)


class _Entry(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    time: str = Field(default_factory=timestamp)


class Began(_Entry):
    """A try has begun. It counts as interrupted until its end is recorded."""

    event: Literal["began"] = "began"
    sample: SampleId
    epoch: int
    worker: str | None = None
    rules_version: int = 1


class Skipped(_Entry):
    """The task's own early stopping left the trial out."""

    event: Literal["skipped"] = "skipped"
    sample: SampleId
    epoch: int


class Found(_Entry):
    """A guard made a finding. This is written at once, so that a try that is killed keeps it."""

    event: Literal["found"] = "found"
    sample: SampleId
    epoch: int
    finding: Finding


class Spent(_Entry):
    """The whole run has spent this much so far."""

    event: Literal["spent"] = "spent"
    total: Spend


class Ended(_Entry):
    """A try has ended with this result."""

    event: Literal["ended"] = "ended"
    result: Try


class Reduced(_Entry):
    """The task's own reducer gave these answers, which a report needs as it loads no task."""

    event: Literal["reduced"] = "reduced"
    answers: list[tuple[tuple[float, ...], float]]


Entry = Began | Skipped | Found | Spent | Ended | Reduced
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="event")])


@dataclass
class JournalState:
    """What a journal's entries add up to."""

    tries: dict[TrialKey, list[Try]] = field(default_factory=lambda: defaultdict(list))
    skipped: set[TrialKey] = field(default_factory=set)
    spend: Spend = field(default_factory=Spend)
    reduced: dict[tuple[float, ...], float] = field(default_factory=dict)

    def add(self, entry: Entry) -> None:
        """Applies an entry. It raises `IndexError` for one about a try that has not begun."""
        match entry:
            case Began():
                self._begin(entry)
            case Ended():
                self._end(entry)
            case Skipped():
                self.skipped.add((entry.sample, entry.epoch))
            case Found():
                self.tries[entry.sample, entry.epoch][-1].evidence.findings.append(entry.finding)
            case Spent():
                self.spend = entry.total
            case Reduced():
                self.reduced.update(entry.answers)

    def last_try(self, key: TrialKey) -> Try | None:
        tries = self.tries.get(key)
        return tries[-1] if tries else None

    def findings(self, key: TrialKey) -> list[Finding]:
        """Returns the findings of all of a trial's tries."""
        tries = self.tries.get(key, ())
        return [finding for result in tries for finding in result.evidence.findings]

    def symptoms(self) -> dict[TrialKey, list[Symptom]]:
        """Returns the symptoms of each trial's last try."""
        return {key: tries[-1].symptoms for key, tries in self.tries.items() if tries}

    def needs_try(self, key: TrialKey) -> bool:
        """Returns whether the trial still needs a try."""
        if key in self.skipped or compromised(self.findings(key)):
            return False
        last = self.last_try(key)
        return last is None or last.outcome == "interrupted"

    def _begin(self, entry: Began) -> None:
        key = entry.sample, entry.epoch
        begun = Try.ended_by(RUN_ENDED_FIRST, key)
        begun.started = sortable_time(entry.time)
        begun.evidence.worker = entry.worker
        begun.evidence.rules_version = entry.rules_version
        self.tries[key].append(begun)

    def _end(self, entry: Ended) -> None:
        result = entry.result
        tries = self.tries[result.key]
        begun = tries[-1]
        if begun.evidence.findings:
            result.evidence.findings += _findings_to_keep(begun.evidence.findings, result)
        if not result.started:
            result.started = begun.started
        if not result.ended:
            result.ended = sortable_time(entry.time)
        tries[-1] = result


class Journal:
    """A journal file, with the state that its entries add up to."""

    def __init__(self, file: Path) -> None:
        self.history = JournalState()
        self._file = file
        read_journal(file, lambda value: self.history.add(_ENTRY.validate_python(value)))

    def append(self, entry: Entry) -> None:
        append_to_journal(self._file, entry.model_dump())
        self.history.add(entry)


def _findings_to_keep(journalled: list[Finding], result: Try) -> list[Finding]:
    """Returns the findings that were journalled during a try, and that its result lacks.

    The result may revise a finding on a step, as when that turns out to have been blocked. An
    exposure is never revised, so it gives way only to itself.
    """
    final = result.evidence.findings
    revised = {(finding.kind, finding.step) for finding in final if finding.kind != "exposure"}
    return [
        finding
        for finding in journalled
        if finding not in final and (finding.kind, finding.step) not in revised
    ]
