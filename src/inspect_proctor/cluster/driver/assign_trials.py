"""Which trials go to which worker. Pure."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from inspect_proctor.results.stored.records import SampleId, TrialKey

MOST_TRIALS = 1000
"""In one share. It is one call of Inspect, whose memory grows with it, and one log."""
CAPS = ("max_samples", "max_sandboxes", "max_connections")
"""Flags of pace that hold for the whole run, and so are divided among the workers."""


class Hand:
    """What is left of one share."""

    def __init__(self, trials: Iterable[TrialKey]) -> None:
        self.waiting = dict.fromkeys(trials)
        self.running: set[TrialKey] = set()
        self._begun: set[SampleId] = set()

    def claim(self, key: TrialKey) -> bool:
        """A running trial is claimed again for each of Inspect's retries."""
        if key in self.waiting:
            del self.waiting[key]
            self.running.add(key)
            self._begun.add(key[0])
        return key in self.running

    def spare(self, together: bool) -> list[TrialKey]:
        """What another worker could take. Nothing before the first claim, or it would go round."""
        if not self._begun:
            return []
        return [key for key in self.waiting if not (together and key[0] in self._begun)]


class TrialQueue:
    """The trials that no worker holds, sample by sample."""

    def __init__(self, trials: Sequence[TrialKey], *, together: bool) -> None:
        """With `together`, a sample's epochs stay in one share."""
        self._trials = deque(trials)
        self._alone: deque[TrialKey] = deque()
        self._total = len(trials)
        self._together = together

    def __len__(self) -> int:
        return len(self._trials) + len(self._alone)

    def deal(self, workers: int, suits: Callable[[TrialKey], bool] = bool) -> list[TrialKey]:
        """`suits` says whether this worker may have a trial that is to run alone."""
        if self._trials:
            return self._cut(self._trials, min(math.ceil(self._total / workers), MOST_TRIALS))
        if key := next(filter(suits, self._alone), None):
            self._alone.remove(key)
        return [key] if key else []

    def take_over(self, hands: Iterable[Hand]) -> list[TrialKey]:
        """For an idle worker: the later half of what the busiest has not begun."""
        spares = ((hand, hand.spare(self._together)) for hand in hands)
        hand, spare = max(spares, key=lambda pair: len(pair[1]), default=(None, []))
        if hand is None:
            return []
        taken = self._cut(deque(reversed(spare)), math.ceil(len(spare) / 2))[::-1]
        for key in taken:
            del hand.waiting[key]
        return taken

    def put_back(self, trials: Sequence[TrialKey], *, alone: bool = False) -> None:
        """With `alone`, each gets a worker to itself, so that it can take no other down."""
        (self._alone if alone else self._trials).extendleft(reversed(trials))

    def clear(self) -> None:
        self._trials.clear()
        self._alone.clear()

    def _cut(self, trials: deque[TrialKey], size: int) -> list[TrialKey]:
        cut: list[TrialKey] = []
        while trials and (len(cut) < size or (self._together and trials[0][0] == cut[-1][0])):
            cut.append(trials.popleft())
        return cut


def portion(caps: dict[str, int], given: Sequence[dict[str, int]], workers: int) -> dict[str, int]:
    """One worker's part of each cap, after what is `given` to others. A zero means: wait."""
    return {
        name: min(math.ceil(cap / workers), cap - sum(each.get(name, 0) for each in given))
        for name, cap in caps.items()
    }
