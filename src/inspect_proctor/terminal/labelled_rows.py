"""Prints labelled rows: a column of labels on the left, and their text on the right.

`show_facts` prints every line, at any width. `show_one_screen` leaves out the least important
lines until the rest fit on one screen.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from inspect_proctor.terminal.escape import printable

ESSENTIAL, NORMAL, DETAIL = range(3)
"""These are the ranks of a `Fact`. On a short screen, the highest rank is left out first."""

_GAP_CELLS = 2
_MIN_TEXT_CELLS = 28
"""With less room than this beside the labels, `show_facts` puts the text under its label."""
_MAX_LINE_CHARACTERS = 800
_MIN_SCREEN_ROWS = 24
_SCREEN_LABEL_CELLS = 11


class Fact(NamedTuple):
    """Holds one labelled line for `show_one_screen`."""

    label: str
    text: str
    rank: int
    max_rows: int = 1
    """The text wraps to at most this many rows, and is then cut short."""
    style: str = ""


def show_labelled_rows(
    rows: Iterable[tuple[str | Text, Iterable[str | Text]]],
    console: Console,
    styles: Mapping[str, str] | None = None,
) -> None:
    """Prints each label with its lines beside it. A label with no lines is left out.

    A string is made safe to print, and a `Text` must be so already. `styles` are by label.
    """
    styles = styles or {}
    sections = []
    label_cells = 0
    for label, lines in rows:
        style = styles.get(str(label), "")
        texts = [_safe_text(line, _MAX_LINE_CHARACTERS, style) for line in lines]
        if texts:
            label_rows = list(_safe_text(label, 40, "dim").split())
            label_cells = max(label_cells, *(row.cell_len for row in label_rows))
            sections.append((label_rows, texts))

    margin = label_cells + _GAP_CELLS
    is_stacked = console.width - margin < _MIN_TEXT_CELLS
    if is_stacked:
        margin = _GAP_CELLS
    width = max(console.width - margin, 10)
    for label_rows, texts in sections:
        text_rows: list[Text] = []
        if is_stacked:
            text_rows += [Text()] * len(label_rows)
        for text in texts:
            text_rows += text.wrap(console, width, overflow="fold")
        for left, right in zip_longest(label_rows, text_rows, fillvalue=Text()):
            printed = Text.assemble(left, " " * (margin - left.cell_len), right)
            printed.rstrip()
            console.print(printed, soft_wrap=True)


def show_one_screen(
    header: Sequence[Text], facts: Sequence[Fact], footer: Sequence[Text], console: Console
) -> None:
    """Prints the header, as many of the facts as the screen has room for, and the footer."""
    height = _MIN_SCREEN_ROWS
    if console.is_terminal:
        height = max(console.height, _MIN_SCREEN_ROWS)
    fixed_rows = sum(len(text.wrap(console, console.width)) for text in (*header, *footer))
    # One row is blank, and one is for the next prompt.
    free_rows = height - fixed_rows - 2

    for text in header:
        console.print(text, soft_wrap=not console.is_terminal)
    console.print()
    previous_label = None
    for fact, rows in _fit(facts, free_rows, console):
        for row in rows:
            label = "" if fact.label == previous_label else fact.label
            console.print(labelled(label, row), soft_wrap=True)
            previous_label = fact.label
    for text in footer:
        # The footer is left unwrapped, so that a command in it can be copied.
        console.print(text, soft_wrap=True)


def labelled(label: str, text: str | Text, label_cells: int = _SCREEN_LABEL_CELLS) -> Text:
    """Returns one row, unwrapped. The text must already be safe to print."""
    return Text.assemble((label.ljust(label_cells), "dim"), text)


def _fit(facts: Sequence[Fact], free_rows: int, console: Console) -> list[tuple[Fact, list[Text]]]:
    """Returns the facts that fit, in their order and with their rows. Essential ones all stay."""
    wrapped = [(fact, _wrap(fact, console)) for fact in facts]
    if sum(len(rows) for fact, rows in wrapped if fact.rank == ESSENTIAL) > free_rows:
        wrapped = [(fact, _wrap(fact._replace(max_rows=1), console)) for fact in facts]
    kept = []
    for index in sorted(range(len(facts)), key=lambda index: facts[index].rank):
        fact, rows = wrapped[index]
        if len(rows) <= free_rows or fact.rank == ESSENTIAL:
            kept.append(index)
            free_rows -= len(rows)
    return [wrapped[index] for index in sorted(kept)]


def _wrap(fact: Fact, console: Console) -> list[Text]:
    """Returns the rows of a fact's text. The last ends in "..." if the text was cut."""
    width = max(console.width - _SCREEN_LABEL_CELLS, 20)
    text = Text(printable(fact.text, 1000), style=fact.style)
    rows = [text]
    if fact.max_rows > 1:
        rows = list(text.wrap(console, width, overflow="fold"))
    if len(rows) > fact.max_rows or rows[0].cell_len > width:
        del rows[fact.max_rows :]
        rows[-1].truncate(width - 3, overflow="crop")
        rows[-1].rstrip()
        rows[-1].append("...")
    for row in rows:
        row.rstrip()
    return rows


def _safe_text(text: str | Text, max_characters: int, style: str) -> Text:
    if isinstance(text, Text):
        return text
    return Text(printable(text, max_characters), style)
