"""Fills in the `${VARIABLES}` of a compose file, by Compose's rules.

`read_service.py` needs this because the namespace sandbox reads the file without Docker.
"""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from inspect_proctor.sandbox.images.config import require_passable_text

_MAX_VALUES = 100_000
_MAX_DEPTH = 50
_DOLLAR = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{)", re.ASCII)
_BRACES = re.compile(r"\$\{|\}")
_EXPRESSION = re.compile(r"([A-Za-z_]\w*)(?:(:?)([-+?])(.*))?", re.ASCII | re.DOTALL)


def sample_variables(metadata: Mapping[str, object]) -> dict[str, object]:
    """Returns a sample's metadata as variables, under Inspect's names for them."""
    return {
        f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": value for key, value in metadata.items()
    }


def substitute(document: object, variables: Mapping[str, object]) -> Any:
    """Returns a copy with every text filled in. Raises `ValueError` where Compose would refuse."""
    seen = count()

    def fill(value: object, depth: int) -> object:
        # YAML's aliases can make a small file stand for an endless one.
        if next(seen) > _MAX_VALUES or depth > _MAX_DEPTH:
            raise ValueError("it is too large, or nested too deep")
        if isinstance(value, dict):
            return {key: fill(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [fill(item, depth + 1) for item in value]
        if isinstance(value, str):
            return require_passable_text(_fill_text(value, variables, 0))
        return value

    return fill(document, 0)


def _fill_text(text: str, variables: Mapping[str, object], depth: int) -> str:
    """Replaces each `$$`, `$NAME` and `${...}` in a text."""
    parts = []
    position = 0
    while match := _DOLLAR.search(text, position):
        parts.append(text[position : match.start()])
        escaped_dollar, name = match.groups()
        if escaped_dollar:
            parts.append("$")
            position = match.end()
        elif name:
            parts.append(str(variables.get(name, "")))
            position = match.end()
        else:
            position = _find_closing_brace(text, match.start())
            parts.append(_evaluate(text[match.end() : position - 1], variables, depth + 1))
    return "".join([*parts, text[position:]])


def _find_closing_brace(text: str, start: int) -> int:
    """Returns the position just past the brace that closes the `${` at `start`."""
    open_braces = 0
    for brace in _BRACES.finditer(text, start):
        if brace[0] == "}":
            open_braces -= 1
        else:
            open_braces += 1
        if not open_braces:
            return brace.end()
    raise ValueError(f"{text[start : start + 60]!r} has no closing brace")


def _evaluate(expression: str, variables: Mapping[str, object], depth: int) -> str:
    """Returns the value of what stands between `${` and `}`, such as `NAME:-default`."""
    match = _EXPRESSION.fullmatch(expression)
    if depth > _MAX_DEPTH or not match:
        raise ValueError(f"${{{expression[:60]}}} is not a variable")
    name, colon, operator, argument = match.groups()
    value = str(variables.get(name, ""))
    # With a colon, an empty variable counts as unset.
    is_set = bool(value) if colon else name in variables
    if operator == "+":
        return _fill_text(argument, variables, depth) if is_set else ""
    if is_set or not operator:
        return value
    if operator == "?":
        message = f"it needs the variable {name}"
        if argument:
            message += f" ({argument})"
        raise ValueError(message)
    return _fill_text(argument, variables, depth)
