"""Finds the header in a grid of cells, and makes rows of what lies below it."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from inspect_proctor.errors import InputError
from inspect_proctor.tables.parse_cell import trimmed
from inspect_proctor.tables.rows import Column, Row, Table, find_columns, folded

MAX_ROWS = 2_000_000
MAX_COLUMNS = 2_000
HEADER_WITHIN = 100
"""The header must be among this many filled rows from the top."""

_TOTALS = {"total", "totals", "grandtotal", "sum", "mean", "average", "avg", "overall"}

Line = tuple[int, Sequence[object]]


class Header(NamedTuple):
    line: int
    names: list[str]
    found: dict[str, str]
    complete: bool
    """Whether it has every required column."""

    def merit(self) -> tuple[bool, int, int]:
        """Ranks headers: by being complete, then by wanted columns, then by filled cells."""
        return self.complete, len(self.found), len([name for name in self.names if name])


def is_blank(cells: Iterable[object]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not trimmed(cell)) for cell in cells)


def header_in(lines: Iterable[Line], columns: Sequence[Column]) -> Header:
    """Returns the line that is most like the header. Titles and notes may stand above it."""
    best = Header(0, [], {}, False)
    for number, cells in lines:
        names = [_name(cell) for cell in cells[: MAX_COLUMNS + 1]]
        found = find_columns((name[:200] for name in names), columns)
        complete = all(column.name in found for column in columns if column.required)
        header = Header(number, names, found, complete)
        has_more_columns = (complete, len(found)) > (best.complete, len(best.found))
        # Until a line has a wanted column, the widest one is kept, for an error to quote.
        if has_more_columns or (not best.found and header.merit() > best.merit()):
            best = header
    return best


class MissingColumnError(InputError):
    """A table lacks a required column. The message may list the table's headers."""


def lacking(source: str, names: Iterable[str], columns: Sequence[Column]) -> InputError:
    """Returns the error for a table whose headers lack a required column."""
    names = [name[:40] for name in names if name]
    if not names:
        return InputError(f"{source} is empty.")
    found = find_columns(names, columns)
    missing = [column.name for column in columns if column.required and column.name not in found]
    near = get_close_matches(missing[0], [name for name in names if name not in found.values()], 1)
    advice = f'Is "{near[0]}" meant?' if near else f"It has: {', '.join(names[:20])}."
    wanted = " and no ".join(f'column "{name}"' for name in missing)
    return MissingColumnError(f"{source} has no {wanted}. {advice}")


def fill(table: Table, header: Header, lines: Iterable[Line], *, strict: bool) -> Table:
    """Adds the lines below the header to the table.

    `strict` refuses a row that is wider than the header: in text, its cells have slipped.
    """
    where = f"{table.source}, {table.unit} {header.line}"
    if len(header.names) > MAX_COLUMNS:
        raise InputError(f"{where}: there are over {MAX_COLUMNS:,} columns.")
    for name in header.found.values():
        if sum(folded(heading) == folded(name) for heading in header.names) > 1:
            raise InputError(f'{where}: there are two columns called "{name}". Rename one.')
    names: dict[str, None] = {}
    for place, name in enumerate(header.names, 1):
        if not name:
            name = f"column {place}"
        elif name in names:
            name = f"{name} ({place})"
        names[name] = None
    table.columns = set(header.found)
    first = next(place for place, name in enumerate(header.names) if name)
    tail: deque[Sequence[object]] = deque(maxlen=4)
    for number, cells in lines:
        if number <= header.line:
            continue
        # Files that were joined end to end repeat their header.
        starts_like_header = len(cells) > first and _name(cells[first]) == header.names[first]
        if starts_like_header and len(names) > 1 and list(map(_name, cells)) == header.names:
            continue
        row = Row(table, number, dict(zip(names, cells, strict=False)), header.found)
        if strict and not is_blank(cells[len(names) :]):
            raise row.error(
                f"there are {len(cells)} cells under {len(names)} headers. "
                "Put a value that holds the separator in double quotes."
            )
        # A comment fills one cell.
        if len(header.found) > 1 and is_blank(cells[first + 1 :]) and _is_comment(cells, first):
            continue
        add(table, row)
        tail.append(cells)
    while len(table.rows) > 2 and tail and _is_total(tail.pop(), table, header):
        table.notes.append(f"{table.rows.pop().place} sums up the rows above, and is left out.")
    return table


def add(table: Table, row: Row) -> None:
    if len(table.rows) >= MAX_ROWS:
        raise InputError(f"{table.source} has over {MAX_ROWS:,} rows.")
    table.rows.append(row)


def _is_total(cells: Sequence[object], table: Table, header: Header) -> bool:
    """A sample may be called "sum", so the last row's label alone is not enough."""
    labels = [folded(cell) for cell in cells if not is_blank([cell])]
    if labels[0] not in _TOTALS:
        return False
    for column in header.found:
        try:
            *above, last = (row.number(column) for row in table)
        except InputError:
            *texts, own = (row.text(column) for row in table)
            if own and folded(own) != labels[0] and own in texts:
                return False  # It has an outcome, or the like, as the rows above do.
            continue
        numbers = [number for number in above if number is not None]
        if last is not None and len(set(numbers)) > 1:
            total = sum(numbers)
            if any(math.isclose(last, x, rel_tol=0.02) for x in (total, total / len(numbers))):
                return True
    return "total" in labels[0]


def _is_comment(cells: Sequence[object], first: int) -> bool:
    return len(cells) > first and _name(cells[first]).startswith("# ")


def _name(cell: object) -> str:
    return "" if cell is None else trimmed(str(cell))
