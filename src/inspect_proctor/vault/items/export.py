"""Turns the public split into a file that Inspect, or `proctor forks`, reads as the same items."""

import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from inspect_proctor.errors import InputError
from inspect_proctor.files.destinations import is_stream
from inspect_proctor.tables import write_csv
from inspect_proctor.tables.write_csv import is_written_unchanged
from inspect_proctor.vault.items.read_items import EXPORTED_FROM
from inspect_proctor.vault.named_files import sandbox_folders
from inspect_proctor.vault.named_files.inline_files import FileInliner
from inspect_proctor.vault.named_files.references import sandbox_of
from inspect_proctor.vault.storage import migration
from inspect_proctor.vault.storage.contents import Fields, Item
from inspect_proctor.vault.storage.vault_file import Vault

MAX_CSV_CELL_CHARACTERS = 131_072
"""Python's CSV reader, which Inspect uses, stops at a cell of this length."""


class Export(NamedTuple):
    """Holds the public items, as rows and as the text of their file."""

    rows: list[Fields]
    text: str


def export_public_split(vault: Vault, release: int | None, file: Path | None) -> Export:
    """Returns the text in the form that the file's name promises, or else as JSON Lines.

    Once nothing can be refused, it writes the files of any sandboxes in a folder beside the file.
    """
    suffix = file.suffix.lower() if file else ""
    if suffix in (".xlsx", ".xls", ".tsv", ".parquet", ".yaml", ".yml"):
        raise InputError(f"{file}: the public split is written as .jsonl, .json or .csv.")
    items = _public_items(vault, release)
    inliner = FileInliner(vault.contents.files)
    rows = [_row(vault, item, inliner, file) for item in items]
    text = _as_csv(items, rows) if suffix == ".csv" else _as_json(rows, as_list=suffix == ".json")
    if file:
        sandboxes = [
            item.stored_files.sandbox
            for item in items
            if item.stored_files and item.stored_files.sandbox
        ]
        sandbox_folders.write_for_export(sandboxes, vault.contents.files, _sandboxes_beside(file))
    return Export(rows, text)


def _public_items(vault: Vault, release: int | None) -> list[Item]:
    contents = vault.contents
    chosen = contents.release(release)
    items = [item for item in contents.members(chosen) if item.split == "public"]
    if not items:
        raise InputError(f"Release {chosen.number} has no public items.")
    migration.take_in_or_refuse(contents, items, migration.reader_near(vault))
    return items


def _row(vault: Vault, item: Item, inliner: FileInliner, file: Path | None) -> Fields:
    row = {"id": item.id, **inliner.inlined(item.fields, item.stored_files)}
    if item.kind == "sample":
        if not all(choice.strip() for choice in row.get("choices", ())):
            raise InputError(
                f"Item #{item.number} has a blank choice, which Inspect's readers drop or refuse."
            )
        if "sandbox" in row:
            row["sandbox"] = _exported_sandbox(item, file)
    # The canary goes along, so that a model that is trained on the file can give itself away.
    canary_column = "vault_canary" if "canary" in row else "canary"
    row[canary_column] = item.canary
    row[EXPORTED_FROM] = vault.contents.head.id
    return row


def _exported_sandbox(item: Item, file: Path | None) -> object:
    """Returns the row's sandbox, whose config is named by its path from the export."""
    kind, config = sandbox_of(item.fields)
    if item.stored_files and item.stored_files.sandbox:
        if file is None or is_stream(file):
            raise InputError(
                f"Item #{item.number} has a sandbox with files of its own. Name a file to export "
                "to, and they are written beside it."
            )
        folder = sandbox_folders.folder_name(item.stored_files.sandbox)
        config = f"{_sandboxes_beside(file).name}/{folder}/{item.stored_files.sandbox.config}"
    if config is None:
        return kind
    if isinstance(config, str):
        return [kind, config]
    return item.fields["sandbox"]


def _sandboxes_beside(file: Path) -> Path:
    return file.with_name(f"{file.stem}-sandboxes")


def _as_json(rows: Sequence[Fields], *, as_list: bool) -> str:
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    if as_list:
        return "[\n" + ",\n".join(lines) + "\n]\n"
    return "".join(f"{line}\n" for line in lines)


def _as_csv(items: Sequence[Item], rows: Sequence[Fields]) -> str:
    header = list(dict.fromkeys(name for row in rows for name in row))
    lines: list[Sequence[object]] = []
    for item, row in zip(items, rows, strict=True):
        if item.kind == "case":  # Proctor's own reader takes the guard off a formula again.
            lines.append([row.get(name) for name in header])
            continue
        try:
            lines.append([_cell(name, row.get(name)) for name in header])
        except ValueError as error:
            raise InputError(
                f"A CSV cannot hold item #{item.number}: {error}. Export it as JSON Lines (.jsonl)."
            ) from None
    text = io.StringIO(newline="")
    write_csv(text, header, lines)
    return text.getvalue()


def _cell(column: str, value: object) -> str:
    """Returns the text that Inspect reads as the value. Raises `ValueError` if there is none."""
    if column in ("metadata", "files"):
        text = json.dumps(value or {}, ensure_ascii=False)
    elif column == "choices" and isinstance(value, list):
        if any("," in choice or choice != choice.strip() for choice in value):
            raise ValueError("a choice has a comma, or white space at its end")
        # Inspect splits at commas, and at spaces if there is no comma.
        text = f"{value[0]}," if len(value) == 1 else ",".join(value)
    elif column == "sandbox" and isinstance(value, list):
        text = json.dumps(value, ensure_ascii=False)
    elif column == "sandbox" and value is None:
        raise ValueError("it has no sandbox, and another item has one")
    elif isinstance(value, list | dict):
        raise ValueError(f"its {column} is not one text")
    elif value is None:
        text = ""
    else:
        text = str(value)
    if not is_written_unchanged(text):
        raise ValueError(f"a spreadsheet would run its {column} as a formula, or change it")
    if "\r" in text:
        raise ValueError(f"its {column} has a carriage return")
    if len(text) >= MAX_CSV_CELL_CHARACTERS:
        raise ValueError(f"its {column} is over {MAX_CSV_CELL_CHARACTERS - 1:,} characters long")
    return text
