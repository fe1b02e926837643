"""Flags that commands share, and the reading of values as `inspect eval` reads them."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from inspect_proctor.cli.paths import READ
from inspect_proctor.errors import InputError
from inspect_proctor.files.read import read_text

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
TaskName = Annotated[
    str,
    typer.Argument(metavar="TASK", help="task.py, task.py@name, package/name or a Harbor folder."),
    READ,
]
TaskArgs = Annotated[
    list[str] | None, typer.Option("-T", metavar="NAME=VALUE", help="An argument of the task.")
]
TaskConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Task arguments, as YAML or JSON."), READ
]

MAX_CONFIG_BYTES = 2**20


def print_json(result: object) -> None:
    print(json.dumps(result))


def pairs(flag: str, given: Iterable[str] | None, file: Path | None = None) -> dict[str, object]:
    """NAME=VALUE arguments over those in a YAML or JSON file. Commas make a list."""
    values = _read_config(file) if file else {}
    for pair in given or ():
        name, equals, text = pair.partition("=")
        if not equals or not name:
            raise InputError(f'{flag} takes NAME=VALUE, not "{pair}".')
        value = _load_yaml(text, f"{flag} {name}")
        if isinstance(value, str) and "," in value and value == text.strip():
            value = value.split(",")
        values[name.replace("-", "_")] = value
    return values


def limit(text: str | None) -> tuple[int, int] | None:
    """The slice for "10", or for "11-20", which counts from 1."""
    if text is None:
        return None
    found = re.fullmatch(r"(?:(\d{1,12})-)?(\d{1,12})", text.strip())
    if not found or not 1 <= int(found[1] or 1) <= int(found[2]):
        raise InputError(f'--limit takes a count or a range, such as 10 or 11-20, not "{text}".')
    return int(found[1] or 1) - 1, int(found[2])


def words(text: str | None) -> tuple[str, ...]:
    return tuple(word.strip() for word in (text or "").split(",") if word.strip())


def given(**values: object) -> dict[str, object]:
    """Without those that were left unset."""
    return {name: value for name, value in values.items() if value not in (None, {}, [])}


def _read_config(file: Path) -> dict[str, object]:
    text = read_text(file, MAX_CONFIG_BYTES)
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        values = _load_yaml(text, str(file))
    if not isinstance(values, dict | None) or not all(isinstance(x, str) for x in values or ()):
        raise InputError(f"{file}: should hold names with their values, as YAML or JSON.")
    return dict(values or {})


def _load_yaml(text: str, source: str) -> object:
    from inspect_proctor.files import yaml

    return yaml.load(text, source)
