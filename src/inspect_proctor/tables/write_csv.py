"""Writes CSV that is safe to open in a spreadsheet."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from typing import IO

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def write_csv(stream: IO[str], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run gets a leading apostrophe, which `read_table` takes off.

    Open a file with `newline=""`. Excel needs the encoding "utf-8-sig".
    """
    # Text is always quoted, so that no other separator can begin a cell inside it.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    csv.writer(stream).writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)


def is_written_unchanged(text: str) -> bool:
    return _cell(text) == text


def _cell(value: object) -> object:
    if value is None:
        return ""
    if isinstance(value, bool | dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, int | float):
        return value
    text = str(value).replace("\0", "").encode(errors="replace").decode()
    is_formula = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
