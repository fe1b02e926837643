"""Reads cases from a file, or from plain mappings. Both become a table, with a case in each row."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from inspect_proctor.errors import InputError, describe
from inspect_proctor.forks.cases.case import Case
from inspect_proctor.forks.cases.from_row import COLUMNS, case_of
from inspect_proctor.tables import Table, read_table, table_of
from inspect_proctor.vault.storage.json_values import to_json_value


def read_cases(path: Path) -> list[Case]:
    """Returns a file's cases. Raises `InputError` only for what cannot be read as a case at all."""
    return _cases_in(case_table(path, read_yaml_or_parquet(path)))


def cases_of(mappings: Iterable[object], source: str = "cases") -> list[Case]:
    """Returns the cases that the mappings describe. An error message calls them `source`."""
    table = _table_of_items(_as_json_values(mappings, source), source)
    _check_not_empty(table)
    return _cases_in(table)


def read_yaml_or_parquet(path: Path) -> list[object] | None:
    """Returns the items of a YAML or Parquet file, and None for any other kind of file."""
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        from inspect_proctor.forks.cases.from_yaml import read_yaml

        return _as_json_values(read_yaml(path), str(path))
    if suffix == ".parquet":
        return _as_json_values(_read_parquet(path), str(path))
    return None


def case_table(path: Path, items: list[object] | None) -> Table:
    """Returns a file as a table of cases. `items` is what `read_yaml_or_parquet` returned."""
    table = read_table(path, COLUMNS) if items is None else _table_of_items(items, str(path))
    _check_not_empty(table)
    return table


def _as_json_values(items: Iterable[object], source: str) -> list[object]:
    try:
        return [to_json_value(item) for item in items]
    except ValueError as error:
        raise InputError(f"{source}: {error}.") from None


def _table_of_items(items: list[object], source: str) -> Table:
    return table_of(source, enumerate(items, 1), COLUMNS, "case")


def _check_not_empty(table: Table) -> None:
    if len(table) == 0:
        raise InputError(f"{table.source} has no cases.")


def _cases_in(table: Table) -> list[Case]:
    return [case_of(row, number) for number, row in enumerate(table, 1)]


def _read_parquet(path: Path) -> list[object]:
    try:
        return list(import_module("pyarrow.parquet").read_table(path).to_pylist())
    except ImportError:
        raise InputError(f"{path}: Parquet needs pyarrow. Install it, or save as JSON.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {describe(error)[:300]}") from error
