"""Finds the files that a scan is to read, among the files and folders that the user gave."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.errors import InputError, describe
from inspect_proctor.files import kinds
from inspect_proctor.transcripts.read_transcripts import holds_one_session

_SKIPPED_FOLDERS = {".git", ".venv", "node_modules", "__pycache__"}
_RUN_FOLDER_MARKERS = {kinds.RUN_FOLDER.marker, kinds.EXPERIMENT_FOLDER.marker}
_RUN_FOLDER_FILES = _RUN_FOLDER_MARKERS | {
    "journal.jsonl",
    "reviews.jsonl",
    "queries.jsonl",
    "queries.jsonl.key",
    "design.json",
    "cells.csv",
}
"""Proctor keeps these beside the logs of a run, and nobody would expect them to be scanned."""


class Source(NamedTuple):
    """Describes a file or pipe to scan, or a folder that holds the events of one session."""

    path: Path
    size: int
    """This is in bytes, and is 0 for anything but a regular file."""
    is_named_by_user: bool
    """This is true if the user gave this very path, and so expects a transcript in it."""
    is_regular_file: bool = True


def find_sources(paths: Iterable[str | os.PathLike[str]]) -> list[Source]:
    """Returns each file once, however many of the paths lead to it. Raises `InputError`."""
    by_real_path: dict[str, Source] = {}
    for given in map(Path, paths):
        try:
            files = _files_under(given) if given.is_dir() else [given]
            for path in files:
                source = _source_at(path, named=path == given)
                by_real_path.setdefault(os.path.realpath(path), source)
        except OSError as error:
            raise InputError(f"{describe(error)}.") from error
    return list(by_real_path.values())


def _source_at(path: Path, *, named: bool) -> Source:
    status = path.stat()
    if stat.S_ISREG(status.st_mode):
        return Source(path, status.st_size, named)
    return Source(path, 0, named, is_regular_file=False)


def _files_under(top: Path) -> Iterator[Path]:
    """Yields the files at any depth, sorted. A folder of one session's events is yielded whole."""

    def raise_error(error: OSError) -> None:
        raise error

    for folder, subfolders, names in os.walk(top, onerror=raise_error):
        subfolders[:] = sorted(set(subfolders) - _SKIPPED_FOLDERS)
        if not _RUN_FOLDER_MARKERS.isdisjoint(names):
            names = [name for name in names if name not in _RUN_FOLDER_FILES]
        paths = [Path(folder, name) for name in sorted(names)]
        # A pipe or a device in a folder would never end.
        files = [path for path in paths if path.is_file()]
        if holds_one_session(files):
            yield Path(folder)
        else:
            yield from files
