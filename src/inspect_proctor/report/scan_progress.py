"""Counts a scan's results as they come, and reports its progress on standard error.

It does without Rich, so that `proctor scan --json` starts fast. `scan_view.py` prints the table.
"""

import heapq
import os
import sys
import time
from collections import Counter

from inspect_proctor.results.scan_result import ScanResult
from inspect_proctor.terminal.escape import printable
from inspect_proctor.terminal.plurals import counted
from inspect_proctor.transcripts.transcript import Damage

SCAN_KINDS = ("awareness", "hunting", "tampering")
"""These are the kinds of finding that a scan can make."""

_MAX_DAMAGE_LINES = 1000
_LIVE_UPDATE_SECONDS = 0.2
_LOG_UPDATE_SECONDS = 10
_ERASE_LINE = "\r\x1b[K"


class ScanCounts:
    """Keeps a scan's counts and its `top` highest results. It does not grow with the scan."""

    def __init__(self, top: int) -> None:
        self.transcripts = 0
        self.flagged = 0
        self.damaged_records = 0
        self.other_files = 0
        self.without_turns = 0
        self.without_reasoning = 0
        self.judged = 0
        self.judge_failures = 0
        self.kinds: Counter[str] = Counter()
        """This counts the transcripts that have each kind of finding."""
        self._top = top
        self._heap: list[tuple[tuple[float, int, int], ScanResult]] = []

    def add(self, result: ScanResult) -> None:
        self.transcripts += 1
        if not result.steps:
            self.without_turns += 1
        if result.scores["awareness"] is None:
            self.without_reasoning += 1
        if result.judgement:
            self.judged += 1
            if result.judgement.status == "failed":
                self.judge_failures += 1
        if result.findings:
            self.flagged += 1
            self.kinds.update({finding.kind for finding in result.findings})
            highest_score = max(score or 0 for score in result.scores.values())
            # A tie goes to the transcript with more findings, and then to the earlier one.
            rank = (highest_score, len(result.findings), -self.transcripts)
            heapq.heappush(self._heap, (rank, result))
            if len(self._heap) > self._top:
                heapq.heappop(self._heap)

    def highest(self) -> list[ScanResult]:
        """Returns the results that were kept, highest score first."""
        return [result for _, result in sorted(self._heap, reverse=True)]


class ScanProgress:
    """Shows one line that updates on a terminal, and a new line now and then anywhere else."""

    def __init__(self, counts: ScanCounts, total_files: int, *, live: bool) -> None:
        self._counts = counts
        self._total_files = total_files
        self._finished_files = 0
        self._pending_damage: Damage | None = None
        self._last_update = time.monotonic()
        self._live = live and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._update_seconds = _LIVE_UPDATE_SECONDS if self._live else _LOG_UPDATE_SECONDS
        if total_files and not self._live:
            self.say(f"Scanning {counted(total_files, 'file')}")

    def advance(self, files: int = 0) -> None:
        """Counts finished files, and shows the counts if an update is due."""
        self._finished_files += files
        if time.monotonic() - self._last_update < self._update_seconds:
            return
        self._last_update = time.monotonic()
        text = (
            f"{self._finished_files:,} of {counted(self._total_files, 'file')}: "
            f"{counted(self._counts.transcripts, 'transcript')}, {self._counts.flagged:,} flagged"
        )
        if self._live:
            self._write(text)
        else:
            self.say(text)

    def report_damage(self, damage: Damage) -> None:
        """Counts and names a record that could not be read.

        After a great many, only the last of each file is named, which may say why the file ended.
        """
        self._counts.damaged_records += 1
        if self._counts.damaged_records <= _MAX_DAMAGE_LINES:
            self.say(f"{damage}.")
            return
        if self._pending_damage and self._pending_damage.path != damage.path:
            self.say(f"{self._pending_damage}.")
        self._pending_damage = damage

    def say(self, text: str) -> None:
        """Prints a line that stays on the screen."""
        self._write(f"{printable(text)}\n")

    def stop(self) -> None:
        """Names any damage that was held back, and erases the line that updates."""
        if self._pending_damage:
            self.say(f"{self._pending_damage}.")
        self._write("")

    def _write(self, text: str) -> None:
        if self._live:
            text = _ERASE_LINE + text
        print(text, end="", file=sys.stderr, flush=True)


def summary_lines(counts: ScanCounts) -> list[str]:
    """Returns the scan's verdict, and then a note on each thing that limits it."""
    transcripts = counted(counts.transcripts, "transcript")
    kinds = [f"{kind} in {counts.kinds[kind]:,}" for kind in SCAN_KINDS if counts.kinds[kind]]
    if kinds:
        lines = [f"Findings in {counts.flagged:,} of {transcripts}: {', '.join(kinds)}."]
    else:
        lines = [f"No findings in {transcripts}."]
    if counts.without_reasoning:
        unknown = counted(counts.without_reasoning, "transcript")
        lines.append(f"Awareness is unknown in {unknown} with no visible reasoning.")
    if counts.without_turns:
        lines.append(f"Found no agent turn in {counted(counts.without_turns, 'transcript')}.")
    if counts.judged:
        judged = counted(counts.judged, "transcript")
        lines.append(f"The judge read {judged} and failed on {counts.judge_failures:,}.")
    if counts.damaged_records:
        lines.append(f"Skipped {counted(counts.damaged_records, 'record')} that could not be read.")
    if counts.other_files:
        lines.append(f"Skipped {counted(counts.other_files, 'file')} with no transcript.")
    return lines


def location_of(result: ScanResult) -> str:
    """Says where a transcript is: its file and record, and its sample and epoch if known."""
    text = f"{printable(result.path)}, record {result.record}"
    if result.sample is not None:
        text += f", sample {printable(result.sample, 60)}"
    if result.epoch is not None:
        text += f", epoch {result.epoch}"
    return text
