"""Opens an Inspect log of either format, for its header and for how its samples ended.

Reports and comparisons read logs through this file. A scan, which wants what the agent did, goes
through `read_transcripts.py` instead.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from inspect_proctor.errors import InputError
from inspect_proctor.transcripts.inspect_log.archive import Archive, is_archive
from inspect_proctor.transcripts.inspect_log.schema import (
    LoggedSample,
    SampleSummary,
    convert_leniently,
)
from inspect_proctor.transcripts.json_values import JsonObject, as_list, as_object, loads
from inspect_proctor.transcripts.limits import UnreadableError
from inspect_proctor.transcripts.open_text import DecompressedFile

_MAX_JSON_LOG_BYTES = 2 * 2**30
_FIRST_READ_CHARACTERS = 2**16
_READ_CHARACTERS = 2**24

_Decoded = TypeVar("_Decoded")


class NotALogError(InputError):
    """The file is of another kind, and not a log that is damaged."""


class LogFile:
    """Reads one `.eval` or `.json` log, finished or not. Raises `InputError` if it cannot."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged_samples = 0
        """This counts the samples that could not be read so far."""
        self._archive: Archive | None = None
        self.header: JsonObject
        """For a `.json` file, this is the whole log."""
        with self._as_input_error(), path.open("rb") as file:
            if is_archive(file):
                self._archive = Archive.at(path)
                self.header = _read_header(self._archive)
            else:
                self.header = _read_json_log(path, file)
        self.spec = as_object(self.header.get("eval"))
        if not all(isinstance(self.spec.get(name), str) for name in ("task", "model")):
            raise NotALogError(f"{path} is not an Inspect log.")

    def samples(self) -> Iterator[LoggedSample]:
        """Yields how each sample ended. One that cannot be read is counted in `damaged`."""
        if self._archive is None:
            yield from self._convert_list(self.header.get("samples"), LoggedSample)
            return
        with self._as_input_error():
            names = self._archive.samples
        for name in names:
            try:
                yield self._archive.load_logged_sample(name)
            except (UnreadableError, ValueError, RecursionError):
                self.damaged_samples += 1

    def summaries(self) -> list[SampleSummary]:
        """Returns what the log's index says of each sample, which is quicker than `samples`."""
        if self._archive is None:
            return list(self.samples())
        entries = self._archive.entries
        if "summaries.json" in entries:
            names = ["summaries.json"]
        else:
            names = [name for name in entries if name.startswith("_journal/summaries/")]
        with self._as_input_error():
            summary_lists = [loads(self._archive.read(name)) for name in names]
        summaries: list[SampleSummary] = []
        for summary_list in summary_lists:
            summaries += self._convert_list(summary_list, SampleSummary)
        return summaries

    def reductions(self) -> list[Any]:
        """Returns each scorer's scores as Inspect reduced them over a sample's epochs."""
        if self._archive is None:
            in_older_logs = as_object(self.header.get("results")).get("sample_reductions")
            return as_list(self.header.get("reductions") or in_older_logs)
        if "reductions.json" not in self._archive.entries:
            return []
        with self._as_input_error():
            return as_list(loads(self._archive.read("reductions.json")))

    def _convert_list(self, values: object, kind: type[_Decoded]) -> Iterator[_Decoded]:
        """Yields the list's items as this type, and counts as damaged those that do not fit."""
        for value in as_list(values):
            try:
                yield convert_leniently(value, kind)
            except (ValueError, RecursionError):
                self.damaged_samples += 1

    @contextmanager
    def _as_input_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror or error}.") from error
        except (UnreadableError, ValueError) as error:
            raise InputError(f"{self.path} is damaged: {str(error)[:200]}.") from error
        except RecursionError:
            raise InputError(f"{self.path} is nested too deeply.") from None


def _read_header(archive: Archive) -> JsonObject:
    """Returns the final header. A log that never finished has only the one that it began with."""
    for name in ("header.json", "_journal/start.json"):
        if name in archive.entries:
            return as_object(loads(archive.read(name)))
    return {}


def _read_json_log(path: Path, file: io.BufferedReader) -> JsonObject:
    """Decodes a `.json` log whole."""
    stream = DecompressedFile(file).text()
    start = stream.read(_FIRST_READ_CHARACTERS)
    if not start:
        raise NotALogError(f"{path} is empty.")
    if not start.lstrip().startswith("{"):
        raise NotALogError(f"{path} is not an Inspect log.")
    pieces = [start]
    while piece := stream.read(_READ_CHARACTERS):
        pieces.append(piece)
        if len(pieces) > _MAX_JSON_LOG_BYTES // _READ_CHARACTERS:
            raise UnreadableError(
                "it is over the limit of 2GiB. Use `inspect log convert --to eval`"
            )
    try:
        return as_object(loads("".join(pieces)))
    except ValueError:
        first_line = start.lstrip().partition("\n")[0]
        is_json_lines = first_line.rstrip().endswith("}")
        if is_json_lines or '"eval"' not in start:
            raise NotALogError(f"{path} is not an Inspect log.") from None
        raise
