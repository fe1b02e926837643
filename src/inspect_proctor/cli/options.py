"""Parses the values of flags as `inspect eval` does, and prints a result for `--json`."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.files.read import read_text

MAX_CONFIG_BYTES = 2**20


def print_json(result: object) -> None:
    print(json.dumps(result))


def parse_pairs(
    flag: str, given: Iterable[str] | None, file: Path | None = None
) -> dict[str, object]:
    """Returns the values in a YAML or JSON file, overridden by NAME=VALUE arguments.

    A value is read as YAML. If it is unquoted text with commas, it becomes a list.
    """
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


def parse_limit(text: str | None) -> tuple[int, int] | None:
    """Returns the start and end of the slice for "10", or for "11-20", which counts from 1."""
    if text is None:
        return None
    match = re.fullmatch(r"(?:(\d{1,12})-)?(\d{1,12})", text.strip())
    if match:
        first, last = int(match[1] or 1), int(match[2])
        if 1 <= first <= last:
            return first - 1, last
    raise InputError(f'--limit takes a count or a range, such as 10 or 11-20, not "{text}".')


def split_commas(text: str | None) -> tuple[str, ...]:
    """Returns the items of a comma-separated list, without empty ones."""
    return tuple(item.strip() for item in (text or "").split(",") if item.strip())


def lowercase_items(values: Iterable[str] | None) -> list[str]:
    """Returns the items of a flag that can be repeated or comma-separated, in lower case.

    An empty value is kept, so that the command refuses it. It is often an unset shell variable.
    """
    items: list[str] = []
    for value in values or ():
        items += split_commas(value) or [value]
    return [item.lower() for item in items]


def without_unset(**values: object) -> dict[str, object]:
    """Returns the values that the user set."""
    return {name: value for name, value in values.items() if value not in (None, {}, [])}


def _read_config(file: Path) -> dict[str, object]:
    text = read_text(file, MAX_CONFIG_BYTES)
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        values = _load_yaml(text, str(file))
    if values is None:
        return {}
    if not isinstance(values, dict) or not all(isinstance(name, str) for name in values):
        raise InputError(f"{file}: should hold names with their values, as YAML or JSON.")
    return values


def _load_yaml(text: str, source: str) -> object:
    # YAML is slow to import, and most commands are given none.
    from inspect_proctor.files import yaml

    return yaml.load(text, source)
