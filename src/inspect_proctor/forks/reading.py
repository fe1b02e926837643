"""Reads cases from a file, or from plain mappings."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from inspect_proctor.errors import InputError, describe
from inspect_proctor.forks.case import Case
from inspect_proctor.forks.fields import COLUMNS, case_of
from inspect_proctor.tables import Table, read_table, table_of


def read_cases(path: Path) -> list[Case]:
    """Raises `InputError` for what cannot be read as a case, and leaves the rest to `checks`."""
    return _cases(table_in(path, items_in(path)))


def cases_of(mappings: Iterable[object], source: str = "cases") -> list[Case]:
    """`source` is what a message calls them."""
    return _cases(_filled(_table_of(mappings, source)))


def items_in(path: Path) -> list[object] | None:
    """Those of YAML or Parquet. None for any other file, which the reader of tables takes."""
    if path.suffix.lower() in (".yaml", ".yml"):
        from inspect_proctor.forks.yaml_cases import read_yaml

        return read_yaml(path)
    return _read_parquet(path) if path.suffix.lower() == ".parquet" else None


def table_in(path: Path, items: list[object] | None) -> Table:
    """`items` are what `items_in` gave."""
    return _filled(read_table(path, COLUMNS) if items is None else _table_of(items, str(path)))


def _table_of(mappings: Iterable[object], source: str) -> Table:
    items = (dict(each) if isinstance(each, Mapping) else each for each in mappings)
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
