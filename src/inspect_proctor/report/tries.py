"""Finds the tries of chosen trials in their logs, and reads no others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from inspect_proctor.errors import describe
from inspect_proctor.findings import Finding
from inspect_proctor.report.trails import Trail, for_trail, trail_of
from inspect_proctor.results.summary import TrialResult
from inspect_proctor.transcripts.inspect_log.archive import (
    Entry,
    load_sample,
    samples_in,
    size_of,
    unpacked,
)
from inspect_proctor.transcripts.inspect_log.log_file import is_chunked, joined
from inspect_proctor.transcripts.inspect_log.schema import Sample, sample_of
from inspect_proctor.transcripts.inspect_log.to_transcript import read_sample
from inspect_proctor.transcripts.limits import Unreadable
from inspect_proctor.transcripts.model import Transcript
from inspect_proctor.transcripts.records import Record, records
from inspect_proctor.transcripts.sorting import guarded
from inspect_proctor.transcripts.unpacking import Unpacked
from inspect_proctor.transcripts.values import Object, mapping

Wanted = tuple[int, TrialResult]
"""A trial, with any number that the caller knows it by."""


class Logs:
    def __init__(self, most_bytes: float = float("inf")) -> None:
        """Past `most_bytes` of samples, no more are read."""
        self.problems: dict[str, str] = {}
        """The first of each log."""
        self._room = most_bytes
        self._indexes: dict[str, dict[str, list[Entry]] | None] = {}

    def trails(self, wanted: Iterable[Wanted]) -> Iterator[tuple[int, list[Trail]]]:
        """The last try, then earlier ones if the trial has findings. A lost one is left out."""
        streamed: dict[str, dict[str, int]] = defaultdict(dict)
        for number, trial in wanted:
            name = _name(trial.sample, trial.epoch)
            if not trial.log:
                continue
            if self._index(trial.log) is None:
                streamed[trial.log][name] = number
            elif last := self._from_archive(trial.log, name):
                earlier = trial.earlier if trial.findings or trial.dismissed else []
                logs = dict.fromkeys(each.log for each in earlier if each.log != trial.log)
                others = (self._from_archive(log, name) for log in logs if log)
                yield number, [last, *filter(None, others)]
        for log, numbers in streamed.items():
            yield from self._from_text(log, numbers)

    def _index(self, log: str) -> dict[str, list[Entry]] | None:
        """None for a log that is not an archive."""
        if log not in self._indexes:
            self._indexes[log] = {}
            try:
                with Path(log).open("rb") as file:
                    samples = samples_in(file) if file.peek(2).startswith(b"PK") else None
                self._indexes[log] = None if samples is None else {_key(s): s for s in samples}
            except (OSError, Unreadable) as error:
                self._note(log, error)
        return self._indexes[log]

    def _from_archive(self, log: str, name: str) -> Trail | None:
        entries = (self._index(log) or {}).get(name)
        if not entries or self._room < size_of(entries):
            return None
        self._room -= size_of(entries)
        try:
            with Path(log).open("rb") as file:
                sample = load_sample(file, entries)
                if is_chunked(entries):
                    logged = joined(file, entries)
                else:
                    logged = for_trail(unpacked(file, entries[0]))
        except (OSError, Unreadable, ValueError, RecursionError) as error:
            self._note(log, error)
            return None
        return self._trail(log, sample, logged)

    def _from_text(self, log: str, numbers: dict[str, int]) -> Iterator[tuple[int, list[Trail]]]:
        try:
            with Path(log).open("rb") as file:
                for piece in records(Unpacked(file).text()):
                    logged = mapping(piece.value if isinstance(piece, Record) else None)
                    number = numbers.pop(_name(logged.get("id"), logged.get("epoch")), None)
                    if number is not None and (trail := self._trail(log, None, logged)):
                        yield number, [trail]
                    if not numbers:
                        return
        except (OSError, Unreadable) as error:
            self._note(log, error)

    def _trail(self, log: str, sample: Sample | None, logged: Object) -> Trail | None:
        read = guarded(log, None, 0, lambda: read_sample(sample or sample_of(logged)))
        if isinstance(read, Transcript):
            return trail_of(read.parts, logged)
        self._note(log, Unreadable(read.cause))
        return None

    def _note(self, log: str, error: Exception) -> None:
        cause = str(error) if isinstance(error, Unreadable) else describe(error)
        self.problems.setdefault(log, f"Some of {Path(log).name} cannot be read: {cause}.")


def home_of(finding: Finding, trial: TrialResult, trails: Sequence[Trail]) -> int | None:
    """Which of a trial's trails a finding was made in. None where that try is in no log."""
    for number, trail in enumerate(trails):
        if trial.tries <= 1 or not trail.sealed or trail.has(finding):
            return number
    return None


def _name(sample: object, epoch: object) -> str:
    return f"samples/{sample}_epoch_{epoch}"


def _key(entries: list[Entry]) -> str:
    return entries[0].name.removesuffix(".json").removesuffix("/sample")
