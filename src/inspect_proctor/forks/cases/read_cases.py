"""Reads cases from a file, or from plain mappings."""

from collections.abc import Iterable
from pathlib import Path

from inspect_proctor.errors import InputError, describe
from inspect_proctor.forks.cases.case import Case
from inspect_proctor.forks.cases.from_row import COLUMNS, case_of
from inspect_proctor.tables import Table, read_table, table_of
from inspect_proctor.vault.storage.json_values import plain


def read_cases(path: Path) -> list[Case]:
    """Raises `InputError` for what cannot be read as a case, and leaves the rest to `checks`."""
    return _cases(table_in(path, items_in(path)))


def cases_of(mappings: Iterable[object], source: str = "cases") -> list[Case]:
    """`source` is what a message calls them."""
    return _cases(_filled(_table_of(_plain(mappings, source), source)))


def items_in(path: Path) -> list[object] | None:
    """Those of YAML or Parquet. None for any other file, which the reader of tables takes."""
    if path.suffix.lower() in (".yaml", ".yml"):
        from inspect_proctor.forks.cases.from_yaml import read_yaml

        return _plain(read_yaml(path), path)
    return _plain(_read_parquet(path), path) if path.suffix.lower() == ".parquet" else None


def table_in(path: Path, items: list[object] | None) -> Table:
    """`items` are what `items_in` gave."""
    return _filled(read_table(path, COLUMNS) if items is None else _table_of(items, str(path)))


def _plain(items: Iterable[object], source: object) -> list[object]:
    try:
        return list(map(plain, items))
    except ValueError as error:
        raise InputError(f"{source}: {error}.") from None


def _table_of(items: list[object], source: str) -> Table:
    return table_of(source, enumerate(items, 1), COLUMNS, "case")


def _filled(table: Table) -> Table:
    if not len(table):
        raise InputError(f"{table.source} has no cases.")
    return table


def _cases(table: Table) -> list[Case]:
    return [case_of(row, number) for number, row in enumerate(table, 1)]


def _read_parquet(path: Path) -> list[object]:
    from importlib import import_module

    try:
        return list(import_module("pyarrow.parquet").read_table(path).to_pylist())
    except ImportError:
        raise InputError(f"{path}: Parquet needs pyarrow. Install it, or save as JSON.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {describe(error)[:300]}") from error
