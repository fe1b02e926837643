"""The public split as a file that Inspect, or `proctor forks`, can read."""

import io
import json
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.tables import write_csv
from inspect_proctor.vault.contents import Contents, Fields, Item


def public_rows(contents: Contents, release: int | None) -> list[Fields]:
    chosen = contents.release(release)
    rows = [_row(item) for item in contents.members(chosen) if item.split == "public"]
    if not rows:
        raise InputError(f"Release {chosen.number} has no public items.")
    return rows


def written(rows: list[Fields], file: Path) -> str:
    """In the form that the file's name promises. Any unknown name gets JSON Lines."""
    suffix = file.suffix.lower()
    if suffix in (".xlsx", ".xls", ".tsv", ".parquet", ".yaml", ".yml"):
        raise InputError(f"{file}: the public split is written as .jsonl, .json or .csv.")
    if suffix == ".csv":
        header = list(dict.fromkeys(name for row in rows for name in row))
        write_csv(text := io.StringIO(newline=""), header, (list(map(x.get, header)) for x in rows))
        return text.getvalue()
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    if suffix == ".json":
        return "[\n" + ",\n".join(lines) + "\n]\n"
    return "".join(f"{line}\n" for line in lines)


def _row(item: Item) -> Fields:
    """The canary goes along, so that a model that is trained on the file can give itself away."""
    row = {"id": item.id, **item.fields}
    return row | {"vault_canary" if "canary" in row else "canary": item.canary}
