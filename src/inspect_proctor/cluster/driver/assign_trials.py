"""Decides which trials go to which worker. Nothing here does I/O.

A share is a list of trials that one worker runs in one call of Inspect.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from inspect_proctor.results.stored.records import SampleId, TrialKey

MAX_TRIALS_PER_SHARE = 1000
"""A share is one log and one call of Inspect, whose memory grows with its trials."""
RUN_WIDE_CAPS = ("max_samples", "max_sandboxes", "max_connections")
"""These flags cap the whole run, so they are divided among the workers."""


class ShareProgress:
    """Tracks which trials of one share are waiting, and which are running."""

    def __init__(self, trials: Iterable[TrialKey]) -> None:
        self.waiting = dict.fromkeys(trials)
        self.running: set[TrialKey] = set()
        self._begun_samples: set[SampleId] = set()

    def claim(self, key: TrialKey) -> bool:
        """Marks a waiting trial as running, and returns whether the worker may run the trial.

        A running trial is claimed again for each of Inspect's retries.
        """
        if key in self.waiting:
            del self.waiting[key]
            self.running.add(key)
            self._begun_samples.add(_sample_id(key))
        return key in self.running

    def spare_trials(self, keep_epochs_together: bool) -> list[TrialKey]:
        """Returns the trials that another worker could take over."""
        if not self._begun_samples:
            # Otherwise, idle workers could pass the same trials round and never begin one.
            return []
        if keep_epochs_together:
            return [key for key in self.waiting if _sample_id(key) not in self._begun_samples]
        return list(self.waiting)


class TrialQueue:
    """Holds the trials that are in no worker's share, ordered by sample."""

    def __init__(self, trials: Sequence[TrialKey], *, keep_epochs_together: bool) -> None:
        """With `keep_epochs_together`, all of a sample's epochs stay in one share."""
        self._trials = deque(trials)
        self._isolated: deque[TrialKey] = deque()
        self._total = len(trials)
        self._keep_epochs_together = keep_epochs_together

    def __len__(self) -> int:
        return len(self._trials) + len(self._isolated)

    def next_share(
        self, worker_count: int, may_run_isolated: Callable[[TrialKey], bool] = lambda key: True
    ) -> list[TrialKey]:
        """Removes and returns the trials for one worker. Isolated trials come last, one by one.

        `may_run_isolated` says whether this worker may have a given isolated trial.
        """
        if self._trials:
            size = min(math.ceil(self._total / worker_count), MAX_TRIALS_PER_SHARE)
            return self._pop_from_front(self._trials, size)
        for key in self._isolated:
            if may_run_isolated(key):
                self._isolated.remove(key)
                return [key]
        return []

    def take_over(self, shares: Iterable[ShareProgress]) -> list[TrialKey]:
        """Removes and returns, for an idle worker, the later half of the busiest's spare trials."""
        busiest = None
        most_spare: list[TrialKey] = []
        for share in shares:
            spare = share.spare_trials(self._keep_epochs_together)
            if len(spare) > len(most_spare):
                busiest, most_spare = share, spare
        if busiest is None:
            return []
        taken = self._pop_from_front(deque(reversed(most_spare)), math.ceil(len(most_spare) / 2))
        taken.reverse()
        for key in taken:
            del busiest.waiting[key]
        return taken

    def put_back(self, trials: Sequence[TrialKey]) -> None:
        """Returns trials to the front of the queue."""
        self._trials.extendleft(reversed(trials))

    def put_back_isolated(self, trials: Sequence[TrialKey]) -> None:
        """Queues trials that each get a worker to themselves, so that they can harm no other."""
        self._isolated.extendleft(reversed(trials))

    def clear(self) -> None:
        self._trials.clear()
        self._isolated.clear()

    def _pop_from_front(self, trials: deque[TrialKey], size: int) -> list[TrialKey]:
        """Pops `size` trials, and then the last sample's other epochs if those stay together."""
        popped: list[TrialKey] = []
        while trials and len(popped) < size:
            popped.append(trials.popleft())
        if self._keep_epochs_together:
            while trials and _sample_id(trials[0]) == _sample_id(popped[-1]):
                popped.append(trials.popleft())
        return popped


def caps_for_worker(
    run_caps: dict[str, int], given_to_others: Sequence[dict[str, int]], worker_count: int
) -> dict[str, int]:
    """Returns one worker's part of each cap. A zero means that the worker must wait."""
    caps = {}
    for name, cap in run_caps.items():
        unused = cap - sum(other.get(name, 0) for other in given_to_others)
        caps[name] = min(math.ceil(cap / worker_count), unused)
    return caps


def _sample_id(key: TrialKey) -> SampleId:
    return key[0]
