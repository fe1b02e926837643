"""Holds a table's rows. Each knows its place in the file, so that an error can name it."""

import datetime
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from inspect_proctor.errors import InputError
from inspect_proctor.tables import dates, parse_cell

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Column:
    """A column to look for. Case, spaces and punctuation in a header do not matter."""

    name: str
    aliases: tuple[str, ...] = ()
    """Other names for it, best first."""
    required: bool = True


def folded(header: object) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(header)).casefold())


def find_columns(headers: Iterable[str], columns: Iterable[Column]) -> dict[str, str]:
    """Returns the header that stands for each of the columns that are there."""
    headers = list(headers)
    # "Score (0-1)" is a score, unless there is a plain one.
    known = {folded(re.split(r"[(\[]", header)[0]): header for header in reversed(headers)}
    known |= {folded(header): header for header in reversed(headers)}
    columns = list(columns)
    found = {
        column.name: known[folded(column.name)]
        for column in columns
        if folded(column.name) in known
    }
    for column in columns:
        for alias in map(folded, column.aliases):
            if alias in known and known[alias] not in found.values():
                found.setdefault(column.name, known[alias])
    return found


class Table:
    def __init__(self, source: str, unit: str) -> None:
        self.source = source
        """The file, with its sheet."""
        self.unit = unit
        """What a row's number counts: "line", "row" or "item"."""
        self.rows: list[Row] = []
        self.columns: set[str] = set()
        """Those of the wanted columns that are there."""
        self.notes: list[str] = []
        """What the user should hear of how it was read."""
        self._marks: dict[str, parse_cell.Mark | None] = {}
        self._orders: dict[str, dates.Order | None] = {}

    def __iter__(self) -> Iterator["Row"]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def decimal_mark(self, column: str) -> parse_cell.Mark | None:
        if column not in self._marks:
            self._marks[column] = parse_cell.decimal_mark(row.value(column) for row in self)
        return self._marks[column]

    def date_order(self, column: str) -> dates.Order | None:
        if column not in self._orders:
            self._orders[column] = dates.date_order(row.value(column) for row in self)
        return self._orders[column]


class Row:
    """Each reader takes a `Column`'s name, and raises `InputError` for a cell of another kind."""

    __slots__ = ("_cells", "_headers", "_table", "line")

    def __init__(
        self, table: Table, line: int, cells: Mapping[str, Any], headers: Mapping[str, str]
    ) -> None:
        self._table = table
        self._cells = cells
        self._headers = headers
        self.line = line

    @property
    def place(self) -> str:
        return f"{self._table.source}, {self._table.unit} {self.line}"

    @property
    def extra(self) -> dict[str, Any]:
        """Returns the filled cells of the other columns by their headers, as JSON values."""
        taken = self._headers.values()
        rest = {name: cell for name, cell in self._cells.items() if name not in taken}
        return {name: _plain(cell) for name, cell in rest.items() if cell not in (None, "")}

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def has(self, column: str) -> bool:
        """Whether the cell holds anything."""
        cell = self.value(column)
        return bool(parse_cell.trimmed(cell)) if isinstance(cell, str) else cell is not None

    def value(self, column: str) -> Any:
        """Returns the cell as a JSON value, untrimmed, or None if there is none."""
        header = self._headers.get(column)
        return None if header is None else _plain(self._cells.get(header))

    def nested(self, column: str) -> Any:
        """Returns the cell as `value` does, but decodes text that is a JSON list or object."""
        cell = self.value(column)
        if isinstance(cell, str) and cell.lstrip()[:1] in ("[", "{"):
            try:
                return json.loads(cell)
            except (ValueError, RecursionError):
                pass
        return cell

    def text(self, column: str) -> str:
        """Returns the cell's trimmed text, which is empty for an empty cell."""
        cell = self.value(column)
        if isinstance(cell, str):
            return parse_cell.trimmed(cell)
        return "" if cell is None else json.dumps(cell, ensure_ascii=False)

    def id(self, column: str) -> str:
        """Returns the cell as `id_text` spells it, and refuses an empty one."""
        if not self.has(column):
            raise self.error(f"{column} is empty.")
        if isinstance(self.value(column), dict | list):
            raise self._refusal(column, "should be a name or a number")
        return parse_cell.id_text(self.text(column))

    def number(self, column: str) -> float | None:
        """Reads 50% as 0.5, and returns None for an empty cell, NA and the like."""
        return self._read(
            column, lambda cell: parse_cell.number(cell, self._table.decimal_mark(column))
        )

    def integer(self, column: str) -> int | None:
        number = self.number(column)
        if number is not None and not number.is_integer():
            raise self._refusal(column, "is not a whole number")
        return None if number is None else int(number)

    def flag(self, column: str) -> bool | None:
        return self._read(column, parse_cell.flag)

    def date(self, column: str) -> datetime.date | None:
        return self._read(column, lambda cell: dates.day(cell, self._table.date_order(column)))

    def _read(self, column: str, read: Callable[[object], _Value]) -> _Value | None:
        cell = self.value(column)
        try:
            return None if parse_cell.is_missing(cell) else read(cell)
        except ValueError as error:
            raise self._refusal(column, str(error)) from None

    def _refusal(self, column: str, cause: str) -> InputError:
        return self.error(f'{column} "{self.text(column)[:60]}" {cause}.')


def _plain(cell: object) -> object:
    """A workbook's cells may be dates and times."""
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat().removesuffix("T00:00:00")
    return str(cell) if isinstance(cell, datetime.timedelta) else cell
