"""Reads the samples in a user's table as entries, which `add_items.py` then adds to a vault.

The items are private, so no message here quotes a cell.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.errors import InputError
from inspect_proctor.leaks.vault_labels import LABEL_KEY, RECIPE_KEY
from inspect_proctor.tables import Column, Row, Table, id_text, read_table, table_of
from inspect_proctor.tables.find_header import MissingColumnError
from inspect_proctor.tables.rows import folded
from inspect_proctor.vault.storage.contents import (
    Fields,
    Files,
    HeldFiles,
    Identity,
    ItemKind,
    NewSplit,
)
from inspect_proctor.vault.storage.json_values import json_value_of_cell

EXPORTED_FROM = "exported_from_vault"
"""An export names its vault in this column."""

_QUESTIONS = ("question", "prompt", "problem", "observation", "prefix_text", "query", "messages")
_ANSWERS = ("answer", "answers", "expected", "ideal", "gold", "solution", "label", "output")
_COLUMNS = (
    Column("input", (*_QUESTIONS, "instruction", "problem_statement")),
    Column("target", _ANSWERS, required=False),
    Column("id", ("sample_id", "item_id", "task_id", "question_id"), required=False),
    Column("choices", ("options",), required=False),
    *(Column(name, required=False) for name in ("metadata", "files", "setup", "sandbox", "split")),
)
_COLUMNS_OF_CASES = {"preferred", "acceptable", "prefixtext", "rewordings", "decidedat"}
_SPLIT_NAMES: dict[str, NewSplit] = {
    "public": "public",
    "holdout": "holdout",
    "heldout": "holdout",
    "private": "holdout",
    "reserve": "reserve",
    "reserved": "reserve",
}
_ROLES = ("system", "user", "assistant", "tool")


class Entry(NamedTuple):
    """An entry is an item that has been read or generated, and is not in a vault yet."""

    place: str
    """Messages name the entry by this, such as its file and line."""
    id: str | None
    split: str
    """This is the row's split as it was written, and is empty if it has none."""
    fields: Fields
    kind: ItemKind = "sample"
    stored_files: HeldFiles | None = None
    files: Files = {}  # noqa: RUF012
    """This has at least the files that `held` lists. The entries of one table share it."""
    identity: Identity | None = None


def split_named(text: str) -> NewSplit | None:
    """Returns the split that a word such as "Held-out" means, if any."""
    return _SPLIT_NAMES.get(folded(text))


def read_samples(file: Path, items: Sequence[object] | None = None) -> Table:
    """Returns the file's table of samples. `items` are its rows, if it was decoded already."""
    try:
        if items is None:
            table = read_table(file, _COLUMNS)
        else:
            table = table_of(str(file), enumerate(items, 1), _COLUMNS)
    except MissingColumnError:
        # That error lists the headers, which are the first item where a table has none.
        raise InputError(
            f"{file} has no column for the question. Name one input, question or prompt, "
            "and the answer's target or answer."
        ) from None
    if not len(table):
        raise InputError(f"{table.source} has no items.")
    return table


def holds_cases(table: Table) -> bool:
    """Returns whether the table has a column that only fork cases have."""
    names = {name for row in table for name in row.extra}
    return not _COLUMNS_OF_CASES.isdisjoint(map(folded, names))


def generated_entry(value: Mapping[str, object], place: str) -> Entry:
    """Returns the entry for one item that a generator made."""
    try:
        return entry_of(table_of(place, [(1, dict(value))], _COLUMNS).rows[0])
    except IndexError:
        raise InputError(f"{place}: the item is empty.") from None


def entry_of(row: Row) -> Entry:
    if not row.has("input"):
        raise row.error("the question is empty.")
    if isinstance(row.value("id"), dict | list):
        raise row.error("id should be a name or a number.")
    fields: Fields = {"input": _input(row), "target": _target(row)}
    if row.has("choices"):
        fields["choices"] = _choices(row)
    metadata = _metadata(row)
    if metadata:
        fields["metadata"] = metadata
    files = _mapping(row, "files")
    if files:
        fields["files"] = {name: _text(value) for name, value in files.items()}
    if row.has("setup"):
        fields["setup"] = _text(row.value("setup"))
    if row.has("sandbox"):
        fields["sandbox"] = json_value_of_cell(row, "sandbox")
    id = row.id("id") if row.has("id") else None
    return Entry(row.place, id, row.text("split"), fields)


def _metadata(row: Row) -> Fields:
    """Returns the row's metadata, with each column that has no other meaning."""
    metadata = without_export_columns(row.extra) | _mapping(row, "metadata")
    for key in (LABEL_KEY, RECIPE_KEY):
        if key in metadata:
            raise row.error(f'the metadata "{key}" is the vault\'s own. Rename it.')
    return metadata


def _choices(row: Row) -> list[str]:
    given = json_value_of_cell(row, "choices")
    if isinstance(given, str) and EXPORTED_FROM in row.extra:
        return given.removesuffix(",").split(",")  # Inspect reads a CSV's choices so.
    if not isinstance(given, list):
        raise row.error(
            'choices should be a JSON list, such as ["yes", "no"]. For fork cases, give --cases.'
        )
    return [_text(choice) for choice in given]


def without_export_columns(columns: Fields) -> Fields:
    """Returns a row without what an export added, which is no part of the item."""
    if EXPORTED_FROM not in columns:
        return columns
    canary = "vault_canary" if "vault_canary" in columns else "canary"
    return {name: cell for name, cell in columns.items() if name not in (canary, EXPORTED_FROM)}


def _input(row: Row) -> object:
    given = json_value_of_cell(row, "input")
    if _is_list_of_messages(given):
        if not all(message["role"] in _ROLES and "content" in message for message in given):
            raise row.error(f"each message needs content, and a role: {', '.join(_ROLES)}.")
        return given
    if isinstance(row.value("input"), dict | list):
        raise row.error("the question should be text, or a list of messages with roles.")
    return _text(row.value("input"))


def _is_list_of_messages(value: object) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(member, dict) and "role" in member for member in value)


def _target(row: Row) -> str | list[str]:
    given = row.value("target")
    # Only a real list is several answers. In a cell, "[1, 2]" may well be the answer itself.
    if isinstance(given, list):
        return [_text(answer) for answer in given]
    return _text(given)


def _mapping(row: Row, column: str) -> Fields:
    if not row.has(column):
        return {}
    given = json_value_of_cell(row, column)
    if not isinstance(given, dict):
        raise row.error(f"{column} should be a JSON object.")
    return given


def _text(value: object) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, float):
        return id_text(value)
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)
