"""Turns a text's word n-grams into sorted arrays of hashes.

The censor compares these arrays to measure how much of a protected text another text repeats.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from inspect_proctor.text.normalize import View

N = 4
"""`of_words` and `outlines` are written for this number."""

Grams = NDArray[np.int64]
Mask = NDArray[np.bool_]

NONE: Grams = np.empty(0, np.int64)
_MIX = np.int64(0x2545F4914F6CDD1D)
_MIX_TWICE = (np.array([_MIX]) ** 2)[0]
_PAD = b" " * 8
_FIRST_BYTES = np.array([*(256**count - 1 for count in range(8)), -1], np.int64)


def of(view: View) -> Grams:
    """In the order of the text."""
    return of_words(view.spaced)


def of_words(spaced: bytes) -> Grams:
    hashes = _words(spaced)
    if len(hashes) < N:
        return NONE
    pairs = hashes[:-1] * _MIX
    pairs += hashes[1:]
    grams: Grams = pairs[:-2] * _MIX_TWICE
    grams += pairs[2:]
    return grams


def _words(spaced: bytes) -> Grams:
    """A hash of each word's length and its first and last eight bytes, with no loop in Python."""
    padded, edges = _edges(spaced)
    starts, ends = edges[::2], edges[1::2]
    lengths = ends - starts
    eights: Grams = np.ndarray(len(padded) - 8, "<i8", padded, 1, strides=(1,))
    hashes: Grams = eights[starts]
    hashes &= _FIRST_BYTES.take(lengths, mode="clip")
    (long,) = (lengths > 8).nonzero()
    hashes[long] += eights[ends[long] - 8] * _MIX
    hashes *= _MIX
    hashes += lengths
    hashes ^= hashes >> 29
    hashes *= _MIX
    hashes ^= hashes >> 32
    return hashes


def outlines(view: View) -> Grams:
    """Each n-gram by the first and last bytes of its words, at a third of the cost of its hash.

    Texts that share an n-gram share its outline, so most texts need no closer look.
    """
    padded, edges = _edges(view.spaced)
    if len(edges) < 2 * N:
        return NONE
    edges[::2] += 1
    ends = np.frombuffer(padded, np.uint8).take(edges)
    mixed: Grams = np.ndarray(len(ends) // 2 - N + 1, "<i8", ends, strides=(2,)) * _MIX
    mixed >>= 24  # An index looks at the low bits, and a product mixes only the high ones.
    return mixed


def _edges(spaced: bytes) -> tuple[bytes, NDArray[np.intp]]:
    """The text with a space before it, and for each word the places before it and of its end."""
    padded = b" %b%b" % (spaced, _PAD)
    in_word = np.frombuffer(padded, np.uint8) != ord(" ")
    return padded, (in_word[1:] != in_word[:-1]).nonzero()[0]


class Index:
    """Sorted n-grams that many texts are searched for. A table of bits rules out most at once."""

    def __init__(self, known: Grams) -> None:
        self.known = known
        self._slots = (1 << min(max((32 * len(known)).bit_length(), 10), 26)) - 1
        self._table = np.zeros(self._slots + 1, np.bool_)
        self._table[known & self._slots] = True

    def __len__(self) -> int:
        return len(self.known)

    def places_in(self, grams: Grams) -> NDArray[np.intp]:
        (near,) = self._table.take(grams & self._slots).nonzero()
        return near[among(grams[near], self.known)]


def merged(parts: Iterable[Grams]) -> Grams:
    """Sorted, and each once."""
    return np.unique(np.concatenate([NONE, *parts]))


def among(grams: Grams, known: Grams) -> Mask:
    """Which of `grams` are in `known`, which is sorted."""
    if not len(known):
        return np.zeros(len(grams), np.bool_)
    found: Mask = known.take(known.searchsorted(grams), mode="clip") == grams
    return found


def shared(texts: Iterable[Grams]) -> Grams:
    """The n-grams of instructions and templates: those in five different texts, or half of few."""
    distinct = {grams.tobytes(): np.unique(grams) for grams in texts if len(grams)}
    grams, counts = np.unique(np.concatenate([NONE, *distinct.values()]), return_counts=True)
    common: Grams = grams[counts >= max(2, min(5, len(distinct) / 2))]
    return common
