"""Reads a table from an Excel workbook."""

import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from inspect_proctor.errors import InputError, describe, suggestion
from inspect_proctor.tables import find_header
from inspect_proctor.tables.rows import Column, Table

MAX_UNPACKED = 2**30


def read_workbook(source: str, data: bytes, sheet: str | None, columns: Sequence[Column]) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > MAX_UNPACKED:
            raise InputError(f"{source} unpacks to over 1GiB. Save the table as CSV.")
        if not any(entry.filename.endswith("workbook.xml") for entry in entries):
            raise InputError(f"{source} is not an xlsx workbook. Save the table as xlsx or CSV.")
        # openpyxl warns of styles and features that it does not read.
        with warnings.catch_warnings(action="ignore"):
            return _read(source, data, sheet, columns)
    except InputError:
        raise
    except Exception as error:  # openpyxl raises whatever a damaged part leads to.
        raise InputError(f"{source} is a damaged workbook: {describe(error)[:200]}") from error


def _read(source: str, data: bytes, name: str | None, columns: Sequence[Column]) -> Table:
    sheets = _sheets(data, values=True)
    if name is None:
        shown = {title: sheet for title, sheet in sheets.items() if sheet.sheet_state == "visible"}
    else:
        shown = {
            title: sheet for title, sheet in sheets.items() if title.casefold() == name.casefold()
        }
        if not shown:
            raise InputError(f'{source} has no sheet "{name}". {suggestion(name, sheets)}')
    headers = {
        title: find_header.header_in(islice(_lines(sheet), find_header.HEADER_WITHIN), columns)
        for title, sheet in (shown or sheets).items()
    }
    fitting = [title for title, header in headers.items() if header.complete and header.names]
    if not fitting:
        raise find_header.lacking(
            source, max(headers.values(), key=find_header.Header.merit).names, columns
        )
    if len(fitting) > 1:
        raise InputError(
            f"{source} has the columns on {len(fitting)} sheets: {', '.join(fitting)}. "
            f'Name one, as in "{source}#{fitting[0]}".'
        )
    (title,) = fitting
    header = headers[title]
    table = Table(f'{source}, sheet "{title}"' if len(sheets) > 1 else source, "row")
    find_header.fill(table, header, _lines(sheets[title]), strict=False)
    gaps = {
        (row.line, header.names.index(header.found[column]))
        for row in table
        for column in table.columns
        if row.value(column) is None
    }
    if gaps:
        _refuse_bare_formulas(table, _sheets(data, values=False)[title], gaps)
    return table


def _sheets(data: bytes, *, values: bool) -> dict[str, Any]:
    import openpyxl

    book = openpyxl.load_workbook(
        io.BytesIO(data), read_only=True, data_only=values, keep_links=False
    )
    sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # Many programs state them wrongly.
    return sheets


def _lines(sheet: Any) -> Iterator[find_header.Line]:
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > find_header.MAX_ROWS:
            raise ValueError(f"it has over {find_header.MAX_ROWS:,} rows")
        # A formula that gave empty text has a value, unlike one that was never worked out.
        values = ["" if c.value is None and c.data_type == "str" else c.value for c in cells]
        while values and values[-1] is None:
            values.pop()
        if not find_header.is_blank(values):
            yield number, values


def _refuse_bare_formulas(table: Table, sheet: Any, gaps: set[tuple[int, int]]) -> None:
    """A program that writes a formula leaves it without a value, which would read as empty."""
    for number, cells in enumerate(sheet.iter_rows(), 1):
        for place, cell in enumerate(cells):
            if cell.data_type == "f" and (number, place) in gaps:
                raise InputError(
                    f"{table.source}, cell {cell.coordinate}: the formula has no stored value. "
                    "Open the workbook in a spreadsheet and save it again."
                )
