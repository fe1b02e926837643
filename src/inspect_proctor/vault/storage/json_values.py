"""Brings a value from any source to one that JSON, a log and a vault all hold unchanged. Pure."""

import math
from collections.abc import Mapping
from datetime import date, time
from typing import Any

from inspect_proctor.tables import Row

MAX_DEPTH = 100


def plain(value: object, depth: int = 0) -> Any:
    """Raises `ValueError`, with words for the user, where it is nested too deeply."""
    if depth > MAX_DEPTH:
        raise ValueError(f"nested over {MAX_DEPTH} deep")
    match value:
        case str():
            # JSON can spell half a character, which no encoding can hold.
            return value if value.isascii() else value.encode(errors="replace").decode()
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        case None | int() | float():
            return value
        case Mapping():
            return {_name(key): plain(each, depth + 1) for key, each in value.items()}
        case list() | tuple():
            return [plain(each, depth + 1) for each in value]
        case set() | frozenset():
            return plain(sorted(value, key=repr), depth)
        case bytes():
            return value.decode(errors="replace")
    return value.isoformat() if isinstance(value, date | time) else plain(str(value))


def nested(row: Row, column: str) -> Any:
    """A cell, decoded if it holds JSON."""
    try:
        return plain(row.nested(column))
    except ValueError as error:
        raise row.error(f"{column} is {error}.") from None


def _name(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(plain(key))
