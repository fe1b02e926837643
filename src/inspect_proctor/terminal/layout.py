"""Prints tables, and shortens long lists, for a terminal."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from inspect_proctor.terminal.escape import printable

_MAX_CELL_CHARACTERS = 70


def align_columns(rows: Sequence[Sequence[str]], alignments: str = "") -> list[str]:
    """Returns each row as a line, with its cells padded to the width of their column.

    `alignments` has "<" (left, the default) or ">" (right) for each column. Rich's tables are not
    used, since there may be 100,000 rows.
    """
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    alignments = alignments or "<" * len(widths)
    lines = []
    for row in rows:
        cells = [_pad(*cell) for cell in zip(row, alignments, widths, strict=True)]
        lines.append("  ".join(cells))
    return lines


def show_table(
    console: Console, headers: Sequence[str], rows: Iterable[Sequence[object]], alignments: str = ""
) -> None:
    """Prints a blank line and then a table, or nothing if there are no rows."""
    cells = [list(map(_cell_text, row)) for row in rows]
    if cells:
        header, *lines = map(str.rstrip, align_columns([headers, *cells], alignments))
        console.print(Text(f"\n{header}", style="dim"), soft_wrap=True)
        print("\n".join(lines), file=console.file)


def show_indented(console: Console, text: Text) -> None:
    """Prints text with each of its lines indented by four spaces."""
    console.print(Padding(text, (0, 0, 0, 4), expand=False))


def first_few(lines: Iterable[str], limit: int) -> list[str]:
    """Returns the first `limit` lines, and then one that points to --json for the rest."""
    all_lines = list(lines)
    if len(all_lines) <= limit:
        return all_lines
    return [*all_lines[:limit], f"and {len(all_lines) - limit:,} more (see --json)"]


def _cell_text(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return printable(value, _MAX_CELL_CHARACTERS)


def _pad(text: str, side: str, width: int) -> str:
    # Python pads by characters, but a terminal gives some characters two cells or none.
    characters = width - cell_len(text) + len(text)
    return f"{text:{side}{characters}}"
