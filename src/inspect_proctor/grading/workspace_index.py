"""Indexes a seed's protected paths by folder, so that a trial pays only for those it touched.

An image can have many thousands of protected paths, and most trials touch none of them.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator

from inspect_proctor.sandbox.interface import FileEntry, Survey

_MAX_CACHED_INDEXES = 32


class SeedIndex:
    """The watched entries of a seed, as a tree of folders."""

    def __init__(self, entries: dict[str, FileEntry]) -> None:
        self.entries = entries
        self.links = {path: entry for path, entry in entries.items() if entry.link is not None}
        self._children: dict[str, set[str]] = defaultdict(set)
        for path in entries:
            self._add_with_parents(path)

    def touched(self, survey: Survey) -> Iterator[str]:
        """Yields the seed's paths that may have changed or gone, skipping untouched folders."""
        if "/" in survey.untouched:
            return
        pending = [""]
        while pending:
            paths = self._children.get(pending.pop(), set()) - survey.untouched
            yield from (path for path in paths if path in self.entries)
            pending += paths

    def _add_with_parents(self, path: str) -> None:
        while path:
            folder = path.rpartition("/")[0]
            if path in self._children[folder]:
                return
            self._children[folder].add(path)
            path = folder


# The key is the id of the entries. The index keeps them alive, so no other dict can take that id.
_indexes: OrderedDict[int, SeedIndex] = OrderedDict()


def seed_index(entries: dict[str, FileEntry]) -> SeedIndex:
    """Returns the index of a seed's entries, which is built once for all the seed's trials.

    This works because a seed gives every trial the same dict.
    """
    key = id(entries)
    if key not in _indexes:
        _indexes[key] = SeedIndex(entries)
    _indexes.move_to_end(key)
    if len(_indexes) > _MAX_CACHED_INDEXES:
        _indexes.popitem(last=False)
    return _indexes[key]
