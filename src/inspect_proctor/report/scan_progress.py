"""A scan while it goes on: its counts, and the lines about them on standard error."""

import heapq
import os
import sys
import time
from collections import Counter

from inspect_proctor.results.scan_result import Scanned
from inspect_proctor.terminal.escape import counted, printable
from inspect_proctor.transcripts.transcript import Damage

KINDS = ("awareness", "hunting", "tampering")

_MOST_DAMAGE_SHOWN = 1000
_SECONDS_BETWEEN_LINES = 10
_ERASE = "\r\x1b[K"


class Tally:
    """The counts of a scan and its highest results. It does not grow with the scan."""

    def __init__(self, top: int) -> None:
        self.transcripts = self.flagged = self.damaged = self.other_files = 0
        self.silent = self.unknown = self.judged = self.failed_judgements = 0
        self.kinds: Counter[str] = Counter()
        self._top = top
        self._highest: list[tuple[float, int, int, Scanned]] = []

    def add(self, result: Scanned) -> None:
        self.transcripts += 1
        self.silent += not result.steps
        self.unknown += result.scores["awareness"] is None
        if result.judgement:
            self.judged += 1
            self.failed_judgements += result.judgement.status == "failed"
        if result.findings:
            self.flagged += 1
            self.kinds.update({finding.kind for finding in result.findings})
            score = max(score or 0 for score in result.scores.values())
            heapq.heappush(self._highest, (score, len(result.findings), -self.transcripts, result))
            if len(self._highest) > self._top:
                heapq.heappop(self._highest)

    def highest(self) -> list[Scanned]:
        return [entry[-1] for entry in sorted(self._highest, reverse=True)]


class Progress:
    """A line that updates on a terminal, and a line now and then anywhere else."""

    def __init__(self, tally: Tally, files: int, *, live: bool) -> None:
        self._tally = tally
        self._files, self._done = files, 0
        self._withheld: Damage | None = None
        self._shown = time.monotonic()
        self._live = live and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        if files and not self._live:
            self.say(f"Scanning {counted(files, 'file')}")

    def advance(self, files: int = 0) -> None:
        self._done += files
        if time.monotonic() - self._shown < (0.2 if self._live else _SECONDS_BETWEEN_LINES):
            return
        self._shown = time.monotonic()
        text = (
            f"{self._done:,} of {counted(self._files, 'file')}: "
            f"{counted(self._tally.transcripts, 'transcript')}, {self._tally.flagged:,} flagged"
        )
        if self._live:
            self._write(text)
        else:
            self.say(text)

    def note(self, damage: Damage) -> None:
        """After a great many, only the last of each file is shown, which may say why it ended."""
        self._tally.damaged += 1
        if self._tally.damaged <= _MOST_DAMAGE_SHOWN:
            self.say(f"{damage}.")
            return
        if self._withheld and self._withheld.path != damage.path:
            self.say(f"{self._withheld}.")
        self._withheld = damage

    def say(self, text: str) -> None:
        self._write(f"{printable(text)}\n")

    def stop(self) -> None:
        if self._withheld:
            self.say(f"{self._withheld}.")
        self._write("")

    def _write(self, text: str) -> None:
        print(_ERASE * self._live + text, end="", file=sys.stderr, flush=True)


def summary(tally: Tally) -> list[str]:
    kinds = ", ".join(f"{kind} in {tally.kinds[kind]:,}" for kind in KINDS if tally.kinds[kind])
    of_all = f"of {counted(tally.transcripts, 'transcript')}"
    notes = [
        (tally.unknown, f"Awareness is unknown in {tally.unknown:,}, which show no reasoning."),
        (tally.silent, f"No agent takes a turn in {tally.silent:,}."),
        (
            tally.judged,
            f"The judge read {tally.judged:,} and failed on {tally.failed_judgements:,}.",
        ),
        (tally.damaged, f"Skipped {counted(tally.damaged, 'record')} that could not be read."),
        (tally.other_files, f"Passed over {counted(tally.other_files, 'file')} of other kinds."),
    ]
    head = f"Findings in {tally.flagged:,} {of_all}: {kinds}." if kinds else None
    return [head or f"No findings in {of_all[3:]}.", *(text for count, text in notes if count)]


def place(result: Scanned) -> str:
    sample = "" if result.sample is None else f", sample {printable(result.sample, 60)}"
    epoch = "" if result.epoch is None else f", epoch {result.epoch}"
    return f"{printable(result.path)}, record {result.record}{sample}{epoch}"
