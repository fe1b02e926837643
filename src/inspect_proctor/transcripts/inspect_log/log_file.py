"""Opens an Inspect log of either format, for its header and for how its samples ended."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from inspect_proctor.errors import InputError
from inspect_proctor.transcripts.inspect_log.archive import Archive, is_archive
from inspect_proctor.transcripts.inspect_log.schema import LoggedSample, SampleIndex, converted
from inspect_proctor.transcripts.json_values import Object, listed, loads, mapping
from inspect_proctor.transcripts.limits import Unreadable
from inspect_proctor.transcripts.open_text import Unpacked

MAX_JSON_LOG = 2 * 2**30

_Decoded = TypeVar("_Decoded")


class NotALogError(InputError):
    """The file is of another kind, and not a log that is damaged."""


class Log:
    """One `.eval` or `.json` file, finished or not. Raises `InputError` if it cannot be read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged = 0
        """How many samples could not be read."""
        self._archive: Archive | None = None
        self.header: Object
        """For a `.json` file, this is the whole log."""
        with self._as_input_error(), path.open("rb") as file:
            if is_archive(file):
                self._archive = Archive.at(path)
                self.header = _header(self._archive)
            else:
                self.header = _json_log(path, file)
        self.spec = mapping(self.header.get("eval"))
        if not all(isinstance(self.spec.get(name), str) for name in ("task", "model")):
            raise NotALogError(f"{path} is not an Inspect log.")

    def samples(self) -> Iterator[LoggedSample]:
        if self._archive is None:
            yield from self._listed(self.header.get("samples"), LoggedSample)
            return
        with self._as_input_error():
            names = self._archive.samples
        for name in names:
            try:
                yield self._archive.load_logged(name)
            except (Unreadable, ValueError, RecursionError):
                self.damaged += 1

    def briefs(self) -> list[SampleIndex]:
        """Returns what the log's index says of each sample, which is quicker than `samples`."""
        if self._archive is None:
            return list(self.samples())
        entries = self._archive.entries
        if "summaries.json" in entries:
            names = ["summaries.json"]
        else:
            names = [name for name in entries if name.startswith("_journal/summaries/")]
        with self._as_input_error():
            parts = [loads(self._archive.read(name)) for name in names]
        return [brief for part in parts for brief in self._listed(part, SampleIndex)]

    def reductions(self) -> list[Any]:
        if self._archive is None:
            earlier = mapping(self.header.get("results")).get("sample_reductions")
            return listed(self.header.get("reductions") or earlier)
        if "reductions.json" not in self._archive.entries:
            return []
        with self._as_input_error():
            return listed(loads(self._archive.read("reductions.json")))

    def _listed(self, values: object, kind: type[_Decoded]) -> Iterator[_Decoded]:
        for value in listed(values):
            try:
                yield converted(value, kind)
            except (ValueError, RecursionError):
                self.damaged += 1

    @contextmanager
    def _as_input_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror or error}.") from error
        except (Unreadable, ValueError) as error:
            raise InputError(f"{self.path} is damaged: {str(error)[:200]}.") from error
        except RecursionError:
            raise InputError(f"{self.path} is nested too deeply.") from None


def _header(archive: Archive) -> Object:
    """A log that was never finished has only the header that it began with."""
    for name in ("header.json", "_journal/start.json"):
        if name in archive.entries:
            return mapping(loads(archive.read(name)))
    return {}


def _json_log(path: Path, file: io.BufferedReader) -> Object:
    content = Unpacked(file)
    stream = content.text()
    pieces = [stream.read(2**16)]
    if not pieces[0].lstrip().startswith("{"):
        raise NotALogError(f"{path} is {'not an Inspect log' if pieces[0] else 'empty'}.")
    while piece := stream.read(2**24):
        pieces.append(piece)
        if len(pieces) > MAX_JSON_LOG // 2**24:
            raise Unreadable("it is over the limit of 2GiB. Use `inspect log convert --to eval`")
    try:
        return mapping(loads("".join(pieces)))
    except ValueError:
        first_line = pieces[0].lstrip().partition("\n")[0]
        is_json_lines = first_line.rstrip().endswith("}")
        if is_json_lines or '"eval"' not in pieces[0]:
            raise NotALogError(f"{path} is not an Inspect log.") from None
        raise
