"""Cuts the files of a scan into pieces of work that can be sent to another process."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from inspect_proctor.scanning.find_files import Source
from inspect_proctor.transcripts.inspect_log.archive import Archive, is_archive
from inspect_proctor.transcripts.limits import Unreadable
from inspect_proctor.transcripts.read_transcripts import read, read_samples
from inspect_proctor.transcripts.transcript import Damage, Transcript

_BYTES = 2**19
"""Enough to make the cost of sending it small, and little enough to keep every core busy."""
_OVERHEAD = 2**12
_PART = 2**9
"""About what a call's arguments come to, which would be slow to measure."""

_Item = TypeVar("_Item")


class Batch(NamedTuple):
    read: Callable[[], Iterable[Transcript | Damage]]
    finishes: int
    """How many files are done when it is."""


def batches(sources: Iterable[Source]) -> Iterator[Batch]:
    for group in _groups(sources, lambda source: source.size if source.regular else _BYTES):
        *small, last = group
        if last.regular and last.size < _BYTES:
            yield Batch(partial(_read_files, group), len(group))
            continue
        yield Batch(partial(_read_files, small), len(small))
        if of_samples := _sample_batches(last):
            yield from of_samples
        else:
            # Text can only be read from its start, so it is read here and examined there.
            for items in handfuls(read(last.path)):
                yield Batch(partial(iter, items), 0)
        yield Batch(tuple, 1)


def handfuls(items: Iterable[Transcript | Damage]) -> Iterator[list[Transcript | Damage]]:
    """As many at a time as make a batch."""
    return _groups(items, _length)


def _groups(items: Iterable[_Item], size: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    group: list[_Item] = []
    total = 0
    for item in items:
        group.append(item)
        total += size(item) + _OVERHEAD
        if total >= _BYTES:
            yield group
            group, total = [], 0
    if group:
        yield group


def _length(item: Transcript | Damage) -> int:
    if isinstance(item, Damage):
        return 0
    return sum([len(part.text) for part in item.parts]) + _PART * len(item.parts)


def _sample_batches(source: Source) -> list[Batch]:
    """Returns none for any file but a sound .eval. Reading it as usual then says what is wrong."""
    if not source.regular:
        return []
    try:
        with source.path.open("rb") as file:
            if not is_archive(file):
                return []
        _archive.cache_clear()  # The file may have changed since an earlier scan.
        archive = _archive(source.path)
        groups = _groups(enumerate(archive.samples), lambda each: archive.size_of(each[1]) // 4)
    except (OSError, Unreadable):
        return []
    return [Batch(partial(_read_samples, source.path, some), 0) for some in groups]


@lru_cache(maxsize=1)
def _archive(path: Path) -> Archive:
    """A worker gets many batches of one log in a row, and reads its index only for the first."""
    return Archive.at(path)


def _read_files(sources: list[Source]) -> Iterator[Transcript | Damage]:
    for source in sources:
        yield from read(source.path)


def _read_samples(path: Path, samples: list[tuple[int, str]]) -> Iterator[Transcript | Damage]:
    try:
        yield from read_samples(str(path), _archive(path), samples)
    except (OSError, Unreadable) as error:
        yield Damage(str(path), None, getattr(error, "strerror", None) or str(error))
