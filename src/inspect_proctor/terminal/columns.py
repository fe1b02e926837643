"""Headings with their lines beside them, for a terminal of any width."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from inspect_proctor.terminal.escape import printable

_GAP = 2
_NARROWEST = 28
"""With less room than this, the lines go under their heading."""
_LONGEST = 800


def show_facts(
    rows: Iterable[tuple[str | Text, Iterable[str | Text]]],
    console: Console,
    styles: Mapping[str, str] | None = None,
) -> None:
    """A string is made safe to print, and a `Text` must be so already. `styles` are by heading.

    A heading with no lines is left out.
    """
    shown = []
    for heading, lines in rows:
        style = (styles or {}).get(str(heading), "")
        texts = [x if isinstance(x, Text) else Text(printable(x, _LONGEST), style) for x in lines]
        if texts:
            head = heading if isinstance(heading, Text) else Text(printable(heading, 40), "dim")
            shown.append((list(head.split()), texts))
    margin = _GAP + max((head.cell_len for heads, _ in shown for head in heads), default=0)
    stacked = console.width - margin < _NARROWEST
    margin = _GAP if stacked else margin
    width = max(console.width - margin, 10)
    for heads, texts in shown:
        body = [row for text in texts for row in text.wrap(console, width, overflow="fold")]
        body = [Text()] * len(heads) * stacked + body
        for head, row in zip_longest(heads, body, fillvalue=Text()):
            line = Text.assemble(head, " " * (margin - head.cell_len), row)
            line.rstrip()
            console.print(line, soft_wrap=True)
