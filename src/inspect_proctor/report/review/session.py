"""Steps through findings with a reviewer. Each verdict is stored before the next is shown."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from inspect_proctor.errors import InputError
from inspect_proctor.report.findings_list import ListedFinding
from inspect_proctor.report.review.select import Reviewer
from inspect_proctor.report.review.views import show_finding
from inspect_proctor.report.tries.find_tries import TryReader, try_of_finding
from inspect_proctor.report.tries.try_steps import TrySteps
from inspect_proctor.results.stored.reviews import Review, Verdict

_PROMPT = "\nc confirm, d dismiss, x trial compromised, s skip, m more, b back, q quit > "
_COMMANDS = {
    "c": "confirm",
    "d": "dismiss",
    "x": "compromised",
    "s": "skip",
    "m": "more",
    "b": "back",
    "q": "quit",
    "": "skip",
}
"""A reviewer may type a command's letter, or the command itself."""
_VERDICTS: dict[str, Verdict] = {
    "confirm": "confirmed",
    "dismiss": "dismissed",
    "compromised": "compromised",
}


def step_through(
    items: Sequence[ListedFinding],
    reviewer: Reviewer,
    record: Callable[[Review], None],
    console: Console,
) -> None:
    """Asks about each finding, until the last one, q, Ctrl-C or the end of the input."""
    if not items:
        return
    items = list(items)
    logs = TryReader()
    index = 0
    context_steps = 1
    with suppress(EOFError, KeyboardInterrupt):
        while index < len(items):
            item = items[index]
            title = f"Finding {index + 1:,} of {len(items):,}"
            show_finding(item, _read_try(item, logs), context_steps, title, console)
            command, note = _ask_command(console)
            if command == "quit":
                break
            if command == "more":
                context_steps *= 3
                continue
            if command in _VERDICTS:
                noted = _with_note(reviewer, note, console)
                review = noted.review(item.trial, item.id, _VERDICTS[command])
                record(review)
                items[index] = item._replace(review=review)
            context_steps = 1
            if command == "back":
                index = max(index - 1, 0)
            else:
                index += 1
    console.print()


def _read_try(item: ListedFinding, logs: TryReader) -> TrySteps | None:
    """Returns the try that the finding was made in, or None if it is in no log."""
    _, tries = next(logs.read_tries([(0, item.trial)]), (0, []))
    index = try_of_finding(item.finding, item.trial, tries)
    if index is None:
        return None
    return tries[index]


def _ask_command(console: Console) -> tuple[str, str]:
    """Returns a command, and the note that may follow it on the line."""
    while True:
        word, _, note = _ask(_PROMPT, console).partition(" ")
        command = _COMMANDS.get(word.lower(), word.lower())
        if command in _COMMANDS.values():
            return command, note.strip()
        console.print(Text("Type one of those letters, and then Enter.", style="yellow"))


def _with_note(reviewer: Reviewer, note: str, console: Console) -> Reviewer:
    """Returns the reviewer with the typed note, else with `--note`. Without either, it asks."""
    while True:
        with suppress(EOFError):
            note = note or reviewer.note or _ask("Note (optional) > ", console)
        try:
            return replace(reviewer, note=note)
        except InputError as error:
            console.print(Text(str(error), style="yellow"))
            note = ""


def _ask(prompt: str, console: Console) -> str:
    console.print(Text(prompt, style="bold"), end="", soft_wrap=True)
    line = sys.stdin.readline() if sys.stdin else ""
    if not line:
        raise EOFError
    if not sys.stdin.isatty():
        # No terminal echoed the end of the line.
        console.print()
    return line.removeprefix("\ufeff").strip()
