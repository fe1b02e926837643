"""Tables and shortened lists, for a terminal."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from inspect_proctor.terminal.escape import printable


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


def first_few(lines: Iterable[str], most: int) -> list[str]:
    some = list(lines)
    more = len(some) - most
    return some[:most] + [f"and {more:,} more (see --json)"] * (more > 0)
