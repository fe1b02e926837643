"""Reads CSV, and text that is separated by semicolons, tabs or bars."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from inspect_proctor.errors import InputError
from inspect_proctor.tables import find_header
from inspect_proctor.tables.rows import Column, Table

MAX_CELL = 64 * 2**20

_SEPARATORS = ",;\t|"
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_HEAD_CHARACTERS = 2**20
_ESCAPED_FORMULA = re.compile(r"""'(?='*\s*[=+\-@\t\r])|="(?=[^"]*"$)""")


def read_delimited(source: str, text: str, columns: Sequence[Column]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    declared = _DECLARED_SEPARATOR.match(text)
    separators = _SEPARATORS
    if declared:
        text = text[declared.end() :]
        separators = declared[1].replace('"', ",")
    headers = {
        candidate: find_header.header_in(_head(text, candidate), columns)
        for candidate in separators
    }
    separator = max(headers, key=lambda candidate: headers[candidate].merit())
    header = headers[separator]
    if not header.complete or not header.names:
        raise find_header.lacking(source, header.names, columns)
    stream = io.StringIO(text, newline="")
    # A title may hold a stray quote, so it is not read as cells.
    lines_above = sum(1 for _ in islice(stream, header.line - 1))
    start = stream.tell()
    has_spaces = f"{separator} " in stream.readline()
    stream.seek(start)
    reader = csv.reader(stream, delimiter=separator, strict=True, skipinitialspace=has_spaces)

    def lines() -> Iterator[find_header.Line]:
        number = lines_above + 1
        try:
            for cells in reader:
                if not find_header.is_blank(cells):
                    yield number, [_unescaped(c) if c[:1] in ("'", "=") else c for c in cells]
                number = lines_above + reader.line_num + 1
        except csv.Error as error:
            if "limit" in str(error):
                cause = f"a cell is over the limit of {MAX_CELL // 2**20}MiB"
            else:
                cause = 'a quote is not closed, or is not doubled inside a quoted cell ("")'
            raise InputError(f"{source}, line {number}: {cause}.") from None

    return find_header.fill(Table(source, "line"), header, lines(), strict=True)


def _head(text: str, separator: str) -> Iterator[find_header.Line]:
    """Yields each of the first lines, read as if a row began there."""
    lines = io.StringIO(text[:_HEAD_CHARACTERS], newline="").readlines()
    filled = (at for at, line in enumerate(lines) if line.strip(f"{separator} \r\n"))
    for at in islice(filled, find_header.HEADER_WITHIN):
        rows = csv.reader(lines[at : at + 5], delimiter=separator, skipinitialspace=True)
        yield at + 1, next(rows, [])


def _unescaped(cell: str) -> str:
    """Takes off what keeps a spreadsheet from reading text as a formula or a number."""
    if not _ESCAPED_FORMULA.match(cell):
        return cell
    return cell[1:] if cell[0] == "'" else cell[2:-1]
