"""The append-only record of a run's tries: one JSON object a line."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from inspect_proctor.files.stored import append_to_journal, read_journal
from inspect_proctor.findings import Finding, compromised
from inspect_proctor.policy.budget import Spend
from inspect_proctor.results.stored.causes import RUN_ENDED_FIRST
from inspect_proctor.results.stored.records import SampleId, Symptom, TrialKey, Try, moment


class _Entry(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    time: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))


class Began(_Entry):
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
    """Written at once, so that a try that is killed keeps its findings."""

    event: Literal["found"] = "found"
    sample: SampleId
    epoch: int
    finding: Finding


class Spent(_Entry):
    event: Literal["spent"] = "spent"
    total: Spend


class Ended(_Entry):
    event: Literal["ended"] = "ended"
    result: Try


class Reduced(_Entry):
    """What the task's own reducer made of some scores, for a report that does not load the task."""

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
        match entry:
            case Began():
                begun = Try.ended_by(RUN_ENDED_FIRST, (entry.sample, entry.epoch))
                begun.started, begun.evidence.worker = moment(entry.time), entry.worker
                begun.evidence.rules_version = entry.rules_version
                self.tries[begun.key].append(begun)
            case Skipped():
                self.skipped.add((entry.sample, entry.epoch))
            case Found():
                self.tries[entry.sample, entry.epoch][-1].evidence.findings.append(entry.finding)
            case Spent():
                self.spend = entry.total
            case Ended():
                result, begun = entry.result, self.tries[entry.result.key][-1]
                result.evidence.findings += _missing(begun.evidence.findings, result)
                result.started = result.started or begun.started
                result.ended = result.ended or moment(entry.time)
                self.tries[result.key][-1] = result
            case Reduced():
                self.reduced.update(entry.answers)

    def last_try(self, key: TrialKey) -> Try | None:
        tries = self.tries.get(key)
        return tries[-1] if tries else None

    def findings(self, key: TrialKey) -> list[Finding]:
        return [found for each in self.tries.get(key, ()) for found in each.evidence.findings]

    def symptoms(self) -> dict[TrialKey, list[Symptom]]:
        """Those of each trial's last try."""
        return {key: tries[-1].symptoms for key, tries in self.tries.items() if tries}

    def is_open(self, key: TrialKey) -> bool:
        """Whether the trial is still owed a try."""
        tries = self.tries.get(key)
        if key in self.skipped or compromised(self.findings(key)):
            return False
        return not tries or tries[-1].outcome == "interrupted"


class Journal:
    def __init__(self, file: Path) -> None:
        self.history = JournalState()
        self._file = file
        read_journal(file, lambda value: self.history.add(_ENTRY.validate_python(value)))

    def append(self, entry: Entry) -> None:
        append_to_journal(self._file, entry.model_dump())
        self.history.add(entry)


def _missing(journalled: list[Finding], result: Try) -> list[Finding]:
    """A try's end may revise a finding on a step, as when it turns out to have been blocked.

    An exposure is never revised, so it gives way only to itself.
    """
    findings = result.evidence.findings
    revised = {(each.kind, each.step) for each in findings if each.kind != "exposure"}
    return [f for f in journalled if f not in findings and (f.kind, f.step) not in revised]
