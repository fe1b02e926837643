"""Columns, and lines under headings, for a terminal. No line ends in spaces."""

from collections.abc import Collection, Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from inspect_proctor.report.text import printable

_LONGEST = 800
"""Of a line under a heading, in characters."""


def aligned(rows: Sequence[Sequence[str]], sides: str = "") -> list[str]:
    """`sides` has "<" or ">" for each column. Plain padding, as there may be 100,000 rows."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            f"{text:{side}{width - cell_len(text) + len(text)}}"
            for text, side, width in zip(row, sides or "<" * len(row), widths, strict=True)
        )
        for row in rows
    ]


def show_table(
    console: Console, heads: Sequence[str], rows: Iterable[Sequence[object]], sides: str = ""
) -> None:
    """After a blank line. Nothing where there are no rows."""
    cells = [[f"{x:,}" if isinstance(x, int) else printable(x, 70) for x in row] for row in rows]
    if cells:
        head, *lines = map(str.rstrip, aligned([heads, *cells], sides))
        console.print(Text(f"\n{head}", style="dim"), soft_wrap=True)
        print("\n".join(lines), file=console.file)


def show_headed(
    console: Console, rows: Iterable[tuple[str, Iterable[str]]], warnings: Collection[str] = ()
) -> None:
    """Each heading's lines, wrapped beside it. Those under one of `warnings` stand out."""
    filled = [(heading, lines) for heading, each in rows if (lines := list(each))]
    margin = max((cell_len(heading) for heading, _ in filled), default=0) + 2
    for heading, lines in filled:
        lead, style = heading, "yellow" if heading in warnings else ""
        for line in lines:
            text = Text(printable(line, _LONGEST), style=style)
            for row in text.wrap(console, max(console.width - margin, 20), overflow="fold"):
                row.rstrip()
                padded = lead + " " * (margin - cell_len(lead))
                console.print(Text.assemble((padded, "dim"), row), soft_wrap=True)
                lead = ""


def first_few(lines: Iterable[str], most: int) -> list[str]:
    some = list(lines)
    more = len(some) - most
    return some[:most] + [f"and {more:,} more (see --json)"] * (more > 0)
