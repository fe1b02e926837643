"""Finds the tries of chosen trials in their logs, and reads no others."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from inspect_proctor.errors import describe
from inspect_proctor.findings import Finding
from inspect_proctor.report.html.try_steps import TrySteps, trail_of
from inspect_proctor.results.summary import TrialResult
from inspect_proctor.transcripts.detect_format import guarded
from inspect_proctor.transcripts.inspect_log.archive import Archive, is_archive, sample_name
from inspect_proctor.transcripts.inspect_log.schema import Sample, sample_of
from inspect_proctor.transcripts.inspect_log.to_transcript import read_sample
from inspect_proctor.transcripts.json_stream import Record, records
from inspect_proctor.transcripts.json_values import mapping
from inspect_proctor.transcripts.limits import Unreadable
from inspect_proctor.transcripts.open_text import Unpacked
from inspect_proctor.transcripts.transcript import Transcript

Wanted = tuple[int, TrialResult]
"""A trial, with any number that the caller knows it by."""


class Logs:
    def __init__(self, most_bytes: float = float("inf")) -> None:
        """Past `most_bytes` of samples, no more are read."""
        self.problems: dict[str, str] = {}
        """The first of each log."""
        self._room = most_bytes
        self._archives: dict[str, Archive | None] = {}

    def trails(self, wanted: Iterable[Wanted]) -> Iterator[tuple[int, list[TrySteps]]]:
        """The last try, then earlier ones if the trial has findings. A lost one is left out."""
        streamed: dict[str, dict[str, int]] = defaultdict(dict)
        for number, trial in wanted:
            name = sample_name(trial.sample, trial.epoch)
            if not trial.log:
                continue
            try:
                archive = self._archive(trial.log)
            except (OSError, Unreadable) as error:
                self._note(trial.log, error)
                continue
            if archive is None:
                streamed[trial.log][name] = number
            elif last := self._from_archive(trial.log, name):
                earlier = trial.earlier if trial.findings or trial.dismissed else []
                logs = dict.fromkeys(each.log for each in earlier if each.log != trial.log)
                others = (self._from_archive(log, name) for log in logs if log)
                yield number, [last, *filter(None, others)]
        for log, numbers in streamed.items():
            yield from self._from_text(log, numbers)

    def _archive(self, log: str) -> Archive | None:
        """Returns None for a log that is not an archive."""
        if log not in self._archives:
            with Path(log).open("rb") as file:
                self._archives[log] = Archive.at(Path(log)) if is_archive(file) else None
        return self._archives[log]

    def _from_archive(self, log: str, name: str) -> TrySteps | None:
        try:
            archive = self._archive(log)
            if not archive or name not in archive.samples or self._room < archive.size_of(name):
                return None
        except (OSError, Unreadable) as error:
            self._note(log, error)
            return None
        self._room -= archive.size_of(name)
        return self._trail(log, partial(archive.load_sample, name))

    def _from_text(self, log: str, numbers: dict[str, int]) -> Iterator[tuple[int, list[TrySteps]]]:
        try:
            with Path(log).open("rb") as file:
                for piece in records(Unpacked(file).text()):
                    logged = mapping(piece.value if isinstance(piece, Record) else None)
                    number = numbers.pop(sample_name(logged.get("id"), logged.get("epoch")), None)
                    if number is not None:
                        trail = self._trail(log, partial(sample_of, logged))
                        if trail:
                            yield number, [trail]
                    if not numbers:
                        return
        except (OSError, Unreadable) as error:
            self._note(log, error)

    def _trail(self, log: str, load: Callable[[], Sample]) -> TrySteps | None:
        try:
            sample = load()
        except (Unreadable, ValueError, RecursionError) as error:
            self._note(log, error)
            return None
        read = guarded(log, None, 0, partial(read_sample, sample))
        if isinstance(read, Transcript):
            return trail_of(read.parts, sample)
        self._note(log, Unreadable(read.cause))
        return None

    def _note(self, log: str, error: Exception) -> None:
        cause = str(error) if isinstance(error, Unreadable) else describe(error)
        self.problems.setdefault(log, f"Some of {Path(log).name} cannot be read: {cause}.")


def home_of(finding: Finding, trial: TrialResult, trails: Sequence[TrySteps]) -> int | None:
    """Which of a trial's trails a finding was made in. None where that try is in no log."""
    for number, trail in enumerate(trails):
        if trial.tries <= 1 or not trail.sealed or trail.has(finding):
            return number
    return None
