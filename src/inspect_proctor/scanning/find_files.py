"""Finds the files that a scan is to read."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.errors import InputError, describe
from inspect_proctor.transcripts.read_transcripts import holds_one_session

_NEVER_LOGS = {".git", ".venv", "node_modules", "__pycache__"}
_MARKERS = {"proctor-run.json", "proctor-experiment.json"}
_OWN_RECORDS = _MARKERS | {
    *("journal.jsonl", "reviews.jsonl", "queries.jsonl", "queries.jsonl.key"),
    *("design.json", "cells.csv"),
}
"""What Proctor keeps beside the logs of a run, which nobody would expect to be scanned."""


class Source(NamedTuple):
    path: Path
    size: int
    named: bool
    """Whether the user gave this very path, and so expects a transcript in it."""
    regular: bool = True


def sources(paths: Iterable[str | os.PathLike[str]]) -> list[Source]:
    """Each file once, however many of the paths lead to it."""
    found: dict[object, Source] = {}
    for given in map(Path, paths):
        try:
            for path in _under(given) if given.is_dir() else [given]:
                status = path.stat()
                regular = stat.S_ISREG(status.st_mode)
                source = Source(path, status.st_size if regular else 0, path == given, regular)
                found.setdefault(os.path.realpath(path), source)
        except OSError as error:
            raise InputError(f"{describe(error)}.") from error
    return list(found.values())


def _under(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for folder, children, names in os.walk(top, onerror=refuse):
        children[:] = sorted(set(children) - _NEVER_LOGS)
        if not _MARKERS.isdisjoint(names):
            names = [name for name in names if name not in _OWN_RECORDS]
        # A pipe or a device in a folder would never end.
        files = [path for name in sorted(names) if (path := Path(folder, name)).is_file()]
        yield from [Path(folder)] if holds_one_session(files) else files
