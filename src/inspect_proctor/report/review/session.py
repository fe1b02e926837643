"""Steps through findings with a reviewer. Each verdict is stored before the next is shown."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from inspect_proctor.errors import InputError
from inspect_proctor.report.findings_list import ListedFinding
from inspect_proctor.report.html.find_tries import Logs, home_of
from inspect_proctor.report.review.select import Pen
from inspect_proctor.report.review.views import show_finding
from inspect_proctor.results.stored.reviews import Review, Verdict

_VERDICTS: dict[str, Verdict] = {"c": "confirmed", "d": "dismissed", "x": "compromised"}
_WORDS = {
    **{word: word[0] for word in ("confirm", "dismiss", "skip", "more", "back", "quit")},
    **{key: key for key in "cdxsmbq"},
    "compromised": "x",
    "": "s",
}
_PROMPT = "\nc confirm, d dismiss, x trial compromised, s skip, m more, b back, q quit > "


def step_through(
    items: Sequence[ListedFinding], pen: Pen, record: Callable[[Review], None], console: Console
) -> None:
    """Ends at the last finding, on q, on Ctrl-C or at the end of the input."""
    if not items:
        return
    items, logs = list(items), Logs()
    place, reach = 0, 1
    with suppress(EOFError, KeyboardInterrupt):
        while place < len(items):
            item = items[place]
            trails = next((trails for _, trails in logs.trails([(0, item.trial)])), [])
            home = home_of(item.finding, item.trial, trails)
            title = f"Finding {place + 1:,} of {len(items):,}"
            show_finding(item, None if home is None else trails[home], reach, title, console)
            key, note = _answer(console)
            if key == "q":
                break
            if key in _VERDICTS:
                review = _noted(pen, note, console).review(item.trial, item.id, _VERDICTS[key])
                record(review)
                items[place] = item._replace(review=review)
            place = max(place + {"m": 0, "b": -1}.get(key, 1), 0)
            reach = reach * 3 if key == "m" else 1
    console.print()


def _answer(console: Console) -> tuple[str, str]:
    """A key, and the note that may follow it on the line."""
    while True:
        word, _, note = _ask(_PROMPT, console).partition(" ")
        if word.lower() in _WORDS:
            return _WORDS[word.lower()], note.strip()
        console.print(Text("Type one of those letters, and then Enter.", style="yellow"))


def _noted(pen: Pen, note: str, console: Console) -> Pen:
    while True:
        with suppress(EOFError):
            note = note or pen.note or _ask("Note (optional) > ", console)
        try:
            return replace(pen, note=note)
        except InputError as error:
            console.print(Text(str(error), style="yellow"))
            note = ""


def _ask(prompt: str, console: Console) -> str:
    console.print(Text(prompt, style="bold"), end="", soft_wrap=True)
    line = sys.stdin.readline() if sys.stdin else ""
    if not line:
        raise EOFError
    if not sys.stdin.isatty():
        console.print()
    return line.removeprefix("\ufeff").strip()
