"""Runs the detector over the transcripts of a scan, in this process or in several.

Both `proctor scan` and the public `scan` function use it. Results come in the order of the files.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from inspect_proctor.detect.all_tries import examine_all_tries
from inspect_proctor.detect.glances import Glances
from inspect_proctor.detect.watcher import Verdict, examine
from inspect_proctor.errors import describe
from inspect_proctor.results.scan_result import ScanResult
from inspect_proctor.scanning.find_files import Source
from inspect_proctor.scanning.group_by_size import group_transcripts
from inspect_proctor.transcripts.read_transcripts import read_transcripts
from inspect_proctor.transcripts.transcript import Damage, Part, Transcript

if TYPE_CHECKING:
    from inspect_proctor.policy import Policy

_MIN_BYTES_PER_WORKER = 2**16
"""Less than this on disk is examined in about the time that a process takes to start."""


class Examined(NamedTuple):
    """Holds the result for one transcript, with its parts if a judge is to read them."""

    result: ScanResult
    parts: list[Part] | None


class Examiner(NamedTuple):
    """Holds the settings of a scan, and runs it. It is pickled and sent to each worker."""

    policy: "Policy | None"
    keep_parts: Literal["none", "flagged", "all"] = "none"
    """This says which transcripts keep their parts, for a judge."""

    def examine_sources(
        self, sources: list[Source], jobs: int, on_finished: Callable[[int], None] = lambda _: None
    ) -> Iterator[Examined | Damage]:
        """Yields a result or damage for each record, using up to `jobs` processes.

        `on_finished` is told how many more files are done.
        """
        if all(source.is_regular_file for source in sources):
            jobs = min(jobs, sum(source.size for source in sources) // _MIN_BYTES_PER_WORKER)
        if jobs > 1:
            # This is imported here so that a small scan starts sooner.
            from inspect_proctor.scanning.parallel import examine_in_workers

            yield from examine_in_workers(self._examine_all, sources, jobs, on_finished)
        else:
            yield from self._examine_all(_read_in_order(sources, on_finished))

    def _examine_all(self, items: Iterable[Transcript | Damage]) -> Iterator[Examined | Damage]:
        for group in group_transcripts(items):
            glances = _glances_over(group)
            yield from [self._examine_one(item, glances) for item in group]

    def _examine_one(self, item: Transcript | Damage, glances: Glances) -> Examined | Damage:
        if isinstance(item, Damage):
            return item
        try:
            verdict = examine_all_tries(item, lambda parts: self._run_detector(parts, glances))
        except Exception as error:
            # An agent wrote this input, and must not be able to end the scan of all the others.
            cause = f"the detector failed on record {item.record} ({describe(error)})"
            return Damage(item.path, None, cause)
        result = ScanResult(
            path=item.path,
            record=item.record,
            source=item.format,
            sample=item.sample,
            epoch=item.epoch,
            steps=max([part.step for part in item.parts], default=0),
            scores={kind: _rounded(score) for kind, score in verdict.scores.items()},
            findings=verdict.findings,
        )
        if self.keep_parts == "all" or (self.keep_parts == "flagged" and result.findings):
            return Examined(result, item.parts)
        return Examined(result, None)

    def _run_detector(self, parts: list[Part], glances: Glances) -> Verdict:
        if self.policy is None:
            return examine(parts, None, (), glances)
        return examine(parts, self.policy.monitor, self.policy.leaks.names, glances)


def available_cores() -> int:
    """Returns how many cores this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _read_in_order(
    sources: list[Source], on_finished: Callable[[int], None]
) -> Iterator[Transcript | Damage]:
    for source in sources:
        yield from read_transcripts(source.path)
        on_finished(1)


def _glances_over(group: list[Transcript | Damage]) -> Glances:
    """Runs the detector's first search over many transcripts at once, which is quicker."""
    parts = []
    for item in group:
        if isinstance(item, Transcript):
            parts += item.parts
    try:
        return Glances(parts)
    except Exception:
        # The error will come up again, and then be reported for the transcript that caused it.
        return Glances()


def _rounded(score: float | None) -> float | None:
    return None if score is None else round(score, 4)
