"""Shows a run's progress on standard error."""

import time
from collections import Counter

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from inspect_proctor.results.stored.records import Try
from inspect_proctor.terminal.escape import printable

_SECONDS_BETWEEN_LINES = 10


class RunProgress:
    """Shows a bar on a terminal, and prints a line now and then anywhere else."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self._bar = Progress(
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self._total = self._done = 0
        self._outcomes: Counter[str] = Counter()
        self._tries_with_findings = 0
        self._last_line_time = time.monotonic()

    @property
    def left(self) -> int:
        """Returns how many trials have not ended yet."""
        return self._total - self._done

    def start(self, what: str, total: int, done: int) -> None:
        """Announces a run of `total` trials, of which earlier launches finished `done`."""
        self._total, self._done = total, done
        size = "1 trial" if total == 1 else f"{total:,} trials"
        if done:
            size += f", {done:,} finished before"
        self.say(f"Running {what} ({size})")
        self._bar_task = self._bar.add_task("", total=total, completed=done)
        self._bar.start()

    def advance(self, result: Try) -> None:
        """Counts a trial whose last try has ended."""
        self._done += 1
        self._outcomes[result.outcome] += 1
        if result.evidence.findings:
            self._tries_with_findings += 1
        counts = [f"{count:,} {outcome}" for outcome, count in self._outcomes.items()]
        if self._tries_with_findings:
            counts.append(f"{self._tries_with_findings:,} with findings")
        text = ", ".join(counts)
        self._bar.update(self._bar_task, completed=self._done, description=text)
        if self._bar.disable and time.monotonic() - self._last_line_time >= _SECONDS_BETWEEN_LINES:
            self._last_line_time = time.monotonic()
            self.say(f"{self._done:,} of {self._total:,}: {text}")

    def stop(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def say(self, text: str) -> None:
        self.console.print(printable(text), markup=False, highlight=False, soft_wrap=True)


class BatchProgress(RunProgress):
    """Shows one bar for all the launches of an experiment, from `begin` to `end`."""

    def begin(self, what: str, total: int, done: int) -> None:
        super().start(what, total, done)

    def end(self) -> None:
        super().stop()

    def start(self, what: str, total: int, done: int) -> None:
        """Does nothing, so that a launch does not start a bar of its own."""

    def stop(self) -> None:
        """Does nothing, so that the bar outlives each launch."""
