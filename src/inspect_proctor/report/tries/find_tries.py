"""Reads the tries of chosen trials from their Inspect logs, without reading any others."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from inspect_proctor.errors import describe
from inspect_proctor.findings import Finding
from inspect_proctor.report.tries.try_steps import TrySteps, read_try_steps
from inspect_proctor.results.summary import TrialResult
from inspect_proctor.transcripts.detect_format import run_reader
from inspect_proctor.transcripts.inspect_log.archive import Archive, is_archive, sample_name
from inspect_proctor.transcripts.inspect_log.schema import Sample, sample_of
from inspect_proctor.transcripts.inspect_log.to_transcript import read_sample
from inspect_proctor.transcripts.json_stream import read_records
from inspect_proctor.transcripts.json_values import as_object
from inspect_proctor.transcripts.json_window import Record
from inspect_proctor.transcripts.limits import UnreadableError
from inspect_proctor.transcripts.open_text import DecompressedFile
from inspect_proctor.transcripts.transcript import Transcript

NumberedTrial = tuple[int, TrialResult]
"""This pairs a trial with any number that the caller knows it by."""


class TryReader:
    """Reads tries from logs, and keeps a note of each log that it could not read."""

    def __init__(self, most_bytes: float = float("inf")) -> None:
        """Past `most_bytes` of samples from `.eval` archives, no more of those are read."""
        self.problems: dict[str, str] = {}
        """This holds the first problem of each log, as a sentence."""
        self._bytes_left = most_bytes
        self._archives: dict[str, Archive | None] = {}

    def read_tries(self, trials: Iterable[NumberedTrial]) -> Iterator[tuple[int, list[TrySteps]]]:
        """Yields each trial's number with its last try, and its earlier ones if it has findings.

        A try that is in no log is left out.
        """
        # A JSON log can only be read from its start, so its samples are gathered for one pass.
        wanted_from_json: dict[str, dict[str, int]] = defaultdict(dict)
        for number, trial in trials:
            if not trial.log:
                continue
            name = sample_name(trial.sample, trial.epoch)
            try:
                archive = self._open_archive(trial.log)
            except (OSError, UnreadableError) as error:
                self._note_problem(trial.log, error)
                continue
            if archive is None:
                wanted_from_json[trial.log][name] = number
                continue
            last_try = self._read_from_archive(trial.log, name)
            if last_try:
                yield number, [last_try, *self._earlier_tries(trial, name)]
        for log, numbers_by_name in wanted_from_json.items():
            yield from self._read_from_json(log, numbers_by_name)

    def _earlier_tries(self, trial: TrialResult, name: str) -> Iterator[TrySteps]:
        if not (trial.findings or trial.dismissed):
            return
        for log in dict.fromkeys(earlier.log for earlier in trial.earlier):
            if log and log != trial.log:
                steps = self._read_from_archive(log, name)
                if steps:
                    yield steps

    def _open_archive(self, log: str) -> Archive | None:
        """Returns None for a log that is not an archive."""
        if log not in self._archives:
            with Path(log).open("rb") as file:
                self._archives[log] = Archive.at(Path(log)) if is_archive(file) else None
        return self._archives[log]

    def _read_from_archive(self, log: str, name: str) -> TrySteps | None:
        try:
            archive = self._open_archive(log)
            if not archive or name not in archive.samples:
                return None
            size = archive.size_of(name)
        except (OSError, UnreadableError) as error:
            self._note_problem(log, error)
            return None
        if size > self._bytes_left:
            return None
        self._bytes_left -= size
        return self._read_try(log, partial(archive.load_sample, name))

    def _read_from_json(
        self, log: str, numbers_by_name: dict[str, int]
    ) -> Iterator[tuple[int, list[TrySteps]]]:
        try:
            with Path(log).open("rb") as file:
                for record in read_records(DecompressedFile(file).text()):
                    logged = as_object(record.value if isinstance(record, Record) else None)
                    name = sample_name(logged.get("id"), logged.get("epoch"))
                    number = numbers_by_name.pop(name, None)
                    if number is not None:
                        steps = self._read_try(log, partial(sample_of, logged))
                        if steps:
                            yield number, [steps]
                    if not numbers_by_name:
                        return
        except (OSError, UnreadableError) as error:
            self._note_problem(log, error)

    def _read_try(self, log: str, load_sample: Callable[[], Sample]) -> TrySteps | None:
        try:
            sample = load_sample()
        except (UnreadableError, ValueError, RecursionError) as error:
            self._note_problem(log, error)
            return None
        result = run_reader(log, None, 0, partial(read_sample, sample))
        if isinstance(result, Transcript):
            return read_try_steps(result.parts, sample)
        self._note_problem(log, UnreadableError(result.cause))
        return None

    def _note_problem(self, log: str, error: Exception) -> None:
        cause = str(error) if isinstance(error, UnreadableError) else describe(error)
        self.problems.setdefault(log, f"Some of {Path(log).name} cannot be read: {cause}.")


def try_of_finding(finding: Finding, trial: TrialResult, tries: Sequence[TrySteps]) -> int | None:
    """Returns the index of the try that a finding was made in, or None if that is in no log."""
    for index, steps in enumerate(tries):
        if trial.tries <= 1 or not steps.sealed or steps.has(finding):
            return index
    return None
