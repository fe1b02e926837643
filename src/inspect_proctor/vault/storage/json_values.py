"""Converts a value from any source to one that JSON, a log and a vault all hold unchanged."""

import math
from collections.abc import Mapping
from datetime import date, time
from typing import Any

from inspect_proctor.tables import Row

MAX_DEPTH = 100


def to_json_value(value: object, depth: int = 0) -> Any:
    """Returns the value in JSON's own types.

    Raises `ValueError`, with words for the user, if it is nested too deeply.
    """
    if depth > MAX_DEPTH:
        raise ValueError(f"nested over {MAX_DEPTH} deep")
    match value:
        case str() if value.isascii():
            return value
        case str():
            # JSON can spell half a character, which no encoding can hold.
            return value.encode(errors="replace").decode()
        case float() if math.isnan(value):
            return None
        case float() if math.isinf(value):
            return str(value)
        case None | int() | float():
            return value
        case Mapping():
            return {
                _key_text(key): to_json_value(member, depth + 1) for key, member in value.items()
            }
        case list() | tuple():
            return [to_json_value(member, depth + 1) for member in value]
        case set() | frozenset():
            return to_json_value(sorted(value, key=repr), depth)
        case bytes():
            return value.decode(errors="replace")
        case date() | time():
            return value.isoformat()
    return to_json_value(str(value))


def json_value_of_cell(row: Row, column: str) -> Any:
    """Returns a cell's value in JSON's own types, decoded if the cell holds JSON."""
    try:
        return to_json_value(row.nested(column))
    except ValueError as error:
        raise row.error(f"{column} is {error}.") from None


def _key_text(key: object) -> str:
    if isinstance(key, bool):
        return str(key).lower()
    return str(to_json_value(key))
