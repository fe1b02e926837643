"""Finds which of many byte strings a text holds, in one pass.

The censor uses it to look for exact phrases.
"""

import sys
from collections.abc import Sequence

# ahocorasick-rs has no wheel for Python 3.15, and daachorse has none for aarch64.
if sys.version_info >= (3, 15):
    from daachorse import DoubleArrayAhoCorasick
else:
    from ahocorasick_rs import BytesAhoCorasick


class PhraseMatcher:
    def __init__(self, phrases: Sequence[bytes]) -> None:
        """There is at least one phrase. None is empty, and no two are the same."""
        if sys.version_info >= (3, 15):
            self._matcher = DoubleArrayAhoCorasick(list(phrases))
        else:
            self._matcher = BytesAhoCorasick(phrases)

    def within(self, text: bytes) -> set[int]:
        """The numbers of the phrases that it holds, overlapping ones included."""
        if sys.version_info >= (3, 15):
            return {n for _, _, n in self._matcher.find_overlapping(text)}
        else:  # noqa: RET505 - mypy leaves out only a branch
            return {n for n, _, _ in self._matcher.find_matches_as_indexes(text, overlapping=True)}
