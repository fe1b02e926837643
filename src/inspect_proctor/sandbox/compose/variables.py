"""Fills in the `${VARIABLES}` of a compose file, by Compose's rules."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from inspect_proctor.sandbox.images.config import passable

_MAX_VALUES = 100_000
_MAX_DEPTH = 50
_START = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{)", re.ASCII)
_BRACES = re.compile(r"\$\{|\}")
_INSIDE = re.compile(r"([A-Za-z_]\w*)(?:(:?)([-+?])(.*))?", re.ASCII | re.DOTALL)


def sample_variables(metadata: Mapping[str, object]) -> dict[str, object]:
    """A sample's metadata, under Inspect's names for it."""
    return {f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": x for key, x in metadata.items()}


def substitute(document: object, variables: Mapping[str, object]) -> Any:
    """A copy with every text filled in. Raises `ValueError` where Compose would refuse."""
    seen = count()

    def fill(value: object, depth: int) -> object:
        # YAML's aliases can make a small file stand for an endless one.
        if next(seen) > _MAX_VALUES or depth > _MAX_DEPTH:
            raise ValueError("it is too large, or nested too deep")
        if isinstance(value, dict):
            return {key: fill(each, depth + 1) for key, each in value.items()}
        if isinstance(value, list):
            return [fill(each, depth + 1) for each in value]
        return passable(_text(value, variables, 0)) if isinstance(value, str) else value

    return fill(document, 0)


def _text(text: str, variables: Mapping[str, object], depth: int) -> str:
    parts, done = [], 0
    while found := _START.search(text, done):
        parts.append(text[done : found.start()])
        if found[1] or found[2]:
            parts.append(found[1] or str(variables.get(found[2], "")))
            done = found.end()
        else:
            done = _end(text, found.start())
            parts.append(_braced(text[found.end() : done - 1], variables, depth + 1))
    return "".join([*parts, text[done:]])


def _end(text: str, start: int) -> int:
    open_braces = 0
    for brace in _BRACES.finditer(text, start):
        open_braces += -1 if brace[0] == "}" else 1
        if not open_braces:
            return brace.end()
    raise ValueError(f"{text[start : start + 60]!r} has no closing brace")


def _braced(inside: str, variables: Mapping[str, object], depth: int) -> str:
    if depth > _MAX_DEPTH or not (found := _INSIDE.fullmatch(inside)):
        raise ValueError(f"${{{inside[:60]}}} is not a variable")
    name, colon, operator, other = found.groups()
    value = str(variables.get(name, ""))
    is_set = bool(value) if colon else name in variables
    if operator == "+":
        return _text(other, variables, depth) if is_set else ""
    if is_set or not operator:
        return value
    if operator == "?":
        raise ValueError(f"it needs the variable {name}" + (f" ({other})" if other else ""))
    return _text(other, variables, depth)
