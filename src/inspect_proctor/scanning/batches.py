"""Cuts a scan into batches of work, each of which can be sent to another process.

A batch is several small files, some samples of a large `.eval` log, or some transcripts that have
been read from a large text file.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.scanning.find_files import Source
from inspect_proctor.scanning.group_by_size import GROUP_BYTES, group_by_size, group_transcripts
from inspect_proctor.transcripts.inspect_log.archive import Archive, is_archive
from inspect_proctor.transcripts.inspect_log.read_samples import read_samples
from inspect_proctor.transcripts.limits import UnreadableError
from inspect_proctor.transcripts.read_transcripts import file_damage, read_transcripts
from inspect_proctor.transcripts.transcript import Damage, Transcript


class Batch(NamedTuple):
    """Holds one piece of work. It is pickled, so `read` cannot be a lambda."""

    read: Callable[[], Iterable[Transcript | Damage]]
    files_finished: int
    """This many more files are done once the batch is."""


def split_into_batches(sources: Iterable[Source]) -> Iterator[Batch]:
    """Yields batches whose results, one after another, are in the order of the files."""
    for group in group_by_size(sources, _size_of):
        # A large file fills its group, so only the last can be one.
        *small_files, last = group
        if _size_of(last) < GROUP_BYTES:
            yield Batch(partial(_read_files, group), len(group))
        else:
            yield Batch(partial(_read_files, small_files), len(small_files))
            yield from _sample_batches(last) or _text_batches(last)
            # This empty batch only counts the large file as done.
            yield Batch(partial(_read_files, []), 1)


def _size_of(source: Source) -> int:
    """Returns a file's size. A pipe has none, and is taken to be large."""
    return source.size if source.is_regular_file else GROUP_BYTES


def _text_batches(source: Source) -> Iterator[Batch]:
    # Text can only be read from its start, so this process reads it and the workers examine it.
    for items in group_transcripts(read_transcripts(source.path)):
        yield Batch(partial(iter, items), 0)


def _sample_batches(source: Source) -> list[Batch]:
    """Returns batches of samples, or none unless the file is a sound `.eval` log.

    Reading a damaged log in the usual way then says what is wrong with it.
    """
    if not source.is_regular_file:
        return []
    try:
        with source.path.open("rb") as file:
            if not is_archive(file):
                return []
        _open_archive.cache_clear()  # The file may have changed since an earlier scan.
        archive = _open_archive(source.path)
        samples = enumerate(archive.samples)
    except (OSError, UnreadableError):
        return []

    def text_size(sample: tuple[int, str]) -> int:
        # Most of a sample's JSON is skipped.
        _, name = sample
        return archive.size_of(name) // 4

    groups = group_by_size(samples, text_size)
    return [Batch(partial(_read_samples, source.path, group), 0) for group in groups]


@lru_cache(maxsize=1)
def _open_archive(path: Path) -> Archive:
    """Opens a log. A worker gets many batches of one log in a row, and reads its index once."""
    return Archive.at(path)


def _read_files(sources: list[Source]) -> Iterator[Transcript | Damage]:
    for source in sources:
        yield from read_transcripts(source.path)


def _read_samples(path: Path, samples: list[tuple[int, str]]) -> Iterator[Transcript | Damage]:
    try:
        yield from read_samples(str(path), _open_archive(path), samples)
    except (OSError, UnreadableError) as error:
        yield file_damage(path, error)
