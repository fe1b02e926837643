"""Opens a table by what the file holds, whatever its name."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.files.read import decoded, read_bytes, without_code_fence
from inspect_proctor.tables import find_header
from inspect_proctor.tables.csv import read_delimited
from inspect_proctor.tables.rows import Column, Row, Table, find_columns
from inspect_proctor.tables.xlsx import read_workbook

MAX_BYTES = 2**30
MAX_DEPTH = 100

_BETWEEN = re.compile(r"(?>[\s,\ufeff\x1e]+|(?:#|//).*)*+")
_JSON_START = re.compile(r'(?:\[\s*+)?\{\s*+["}]|\[\s*+\]')
_HALF_CHARACTER = re.compile(r"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder(strict=False)


def read_table(path: Path, columns: Sequence[Column]) -> Table:
    """Raises `InputError` unless it has the required columns. `book.xlsx#NAME` names a sheet."""
    sheet = None
    if "#" in path.name and not path.exists():
        name, _, sheet = path.name.partition("#")
        path = path.with_name(name or path.name)
    data = read_bytes(path, MAX_BYTES)
    source = str(path)
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(source, data, sheet, columns)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an xls workbook, or has a password. Save it as xlsx or CSV.")
    try:
        text = without_code_fence(decoded(data, source))
    except InputError as error:
        raise InputError(f"{error} A table may be CSV, TSV, JSON Lines or xlsx.") from None
    del data
    start = _skip(text, 0)
    if not _JSON_START.match(text, start):
        return read_delimited(source, text, columns)
    return _read_json(source, text, columns)


def table_of(
    source: str, items: Iterable[tuple[int, object]], columns: Sequence[Column], unit: str = "item"
) -> Table:
    """Makes a table of numbered objects that are decoded already, as from a YAML list."""
    table = Table(source, unit)
    shapes: dict[tuple[str, ...], dict[str, str]] = {}
    for number, item in items:
        if not isinstance(item, dict):
            raise InputError(f"{source}, {unit} {number}: this should be names with their values.")
        if (shape := tuple(map(str, item))) not in shapes:
            shapes[shape] = find_columns(shape, columns)
            table.columns.update(shapes[shape])
        if item:
            cells = dict(zip(shape, item.values(), strict=True))
            find_header.add(table, Row(table, number, cells, shapes[shape]))
    if any(column.required and column.name not in table.columns for column in columns):
        raise find_header.lacking(source, {name: 0 for shape in shapes for name in shape}, columns)
    return table


def _read_json(source: str, text: str, columns: Sequence[Column]) -> Table:
    values = list(_values(source, text))
    if len(values) == 1:
        whole = values[0][1]
        # A list of rows may be wrapped in an object that is no row itself.
        if (
            isinstance(whole, dict)
            and not find_header.header_in([(1, list(whole))], columns).complete
        ):
            lists = [v for v in whole.values() if v and type(v) is list and type(v[0]) is dict]
            whole = lists[0] if len(lists) == 1 else whole
        if isinstance(whole, list):
            return table_of(source, enumerate(whole, 1), columns)
    return table_of(source, values, columns, "line")


def _values(source: str, text: str) -> Iterator[tuple[int, object]]:
    """Yields each JSON value with its line. A value may take several lines."""
    line, counted = 1, 0
    text = text if "\n" in text else text.replace("\r", "\n")
    at = _skip(text, 0)
    while at < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, end = _DECODER.raw_decode(text, at)
            if text.count("[", at, end) + text.count("{", at, end) > MAX_DEPTH:
                _check_depth(value)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source}, line {line}: this is not valid JSON "
                f"({error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno})."
            ) from None
        except RecursionError:
            raise InputError(f"{source}, line {line}: nested over {MAX_DEPTH} deep.") from None
        except ValueError:
            raise InputError(f"{source}, line {line}: a number has too many digits.") from None
        if _HALF_CHARACTER.search(text, at, end):
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        yield line, value
        at = _skip(text, end)


def _skip(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at


def _check_depth(value: object) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH + 1):
        inner = (
            container.values() if isinstance(container, dict) else container for container in level
        )
        level = [value for values in inner for value in values if isinstance(value, dict | list)]
        if not level:
            return
    raise RecursionError
