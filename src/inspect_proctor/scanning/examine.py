"""Runs the detector over every transcript, on as many cores as it is given, in the files' order."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from inspect_proctor.detect.all_tries import examine_all_tries
from inspect_proctor.detect.glances import Glances
from inspect_proctor.detect.watcher import examine
from inspect_proctor.errors import describe
from inspect_proctor.results.scan_result import Scanned
from inspect_proctor.scanning.batches import Batch, batches, handfuls
from inspect_proctor.scanning.find_files import Source
from inspect_proctor.transcripts.read_transcripts import read
from inspect_proctor.transcripts.transcript import Damage, Part, Transcript

if TYPE_CHECKING:
    from inspect_proctor.policy import Policy

_WORTH_A_WORKER = 2**16
"""Bytes on disk. Less is examined in about the time that a process takes to start."""


class Examined(NamedTuple):
    result: Scanned
    parts: list[Part] | None
    """Kept only for a judge."""


class Examiner(NamedTuple):
    policy: "Policy | None"
    keep: Literal["none", "flagged", "all"] = "none"

    def over(
        self, sources: list[Source], jobs: int, finished: Callable[[int], None] = lambda _: None
    ) -> Iterator[Examined | Damage]:
        """`finished` is told how many more files are done."""
        if all(source.regular for source in sources):
            jobs = min(jobs, sum(source.size for source in sources) // _WORTH_A_WORKER)
        if jobs > 1:
            from inspect_proctor.scanning.parallel import in_workers

            yield from in_workers(self._batch, batches(sources), jobs, finished)
            return

        def items() -> Iterator[Transcript | Damage]:
            for source in sources:
                yield from read(source.path)
                finished(1)

        yield from self._each(items())

    def _batch(self, batch: Batch) -> list[Examined | Damage]:
        return list(self._each(batch.read()))

    def _each(self, items: Iterable[Transcript | Damage]) -> Iterator[Examined | Damage]:
        for some in handfuls(items):
            parts = [part for item in some if isinstance(item, Transcript) for part in item.parts]
            try:
                glances = Glances(parts)
            except Exception:
                # It will come up again, and be told of the transcript that caused it.
                glances = Glances()
            yield from [self._examined(item, glances) for item in some]

    def _examined(self, item: Transcript | Damage, glances: Glances) -> Examined | Damage:
        if isinstance(item, Damage):
            return item
        rules, names = (self.policy.monitor, self.policy.leaks.names) if self.policy else (None, ())
        try:
            verdict = examine_all_tries(item, lambda parts: examine(parts, rules, names, glances))
        except Exception as error:
            # An agent wrote this input, and must not be able to end the scan of all the others.
            cause = f"the detector failed on record {item.record} ({describe(error)})"
            return Damage(item.path, None, cause)
        result = Scanned(
            path=item.path,
            record=item.record,
            source=item.format,
            sample=item.sample,
            epoch=item.epoch,
            steps=max([part.step for part in item.parts], default=0),
            scores={k: v if v is None else round(v, 4) for k, v in verdict.scores.items()},
            findings=verdict.findings,
        )
        wanted = self.keep == "all" or (self.keep == "flagged" and result.findings)
        return Examined(result, item.parts if wanted else None)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
