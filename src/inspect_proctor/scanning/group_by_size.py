"""Gathers files or transcripts into groups of about equal size, in their order.

A group is what a worker process is sent, and what the detector searches in one pass.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from inspect_proctor.transcripts.transcript import Damage, Transcript

GROUP_BYTES = 2**19
"""This is enough to make sending a group cheap, and little enough to keep every core busy."""
_OVERHEAD_BYTES_PER_ITEM = 2**12
_ARGUMENT_BYTES_PER_PART = 2**9
"""This is about what a call's arguments come to, which would be slow to measure."""

_Item = TypeVar("_Item")


def group_by_size(items: Iterable[_Item], size_of: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """Yields the items in groups, each of which ends with the item that fills it."""
    group: list[_Item] = []
    total = 0
    for item in items:
        group.append(item)
        total += size_of(item) + _OVERHEAD_BYTES_PER_ITEM
        if total >= GROUP_BYTES:
            yield group
            group, total = [], 0
    if group:
        yield group


def group_transcripts(items: Iterable[Transcript | Damage]) -> Iterator[list[Transcript | Damage]]:
    return group_by_size(items, _estimated_size)


def _estimated_size(item: Transcript | Damage) -> int:
    if isinstance(item, Damage):
        return 0
    return sum([len(part.text) for part in item.parts]) + _ARGUMENT_BYTES_PER_PART * len(item.parts)
