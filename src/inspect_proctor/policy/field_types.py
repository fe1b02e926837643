"""Defines the types of value in a policy or a plan, and reads them as people type them."""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

_SIZE = re.compile(r"(\d{1,16}(?:\.\d{1,6})?) ?(?:([kmgt])(ib|i|b|)|b?)")
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}


class Section(BaseModel):
    """A section is one table of a TOML file. It cannot be changed, and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def parse_size(value: object) -> object:
    """Returns the bytes in a text such as "4GiB", "500 MB" or, as Docker spells it, "512m"."""
    if not isinstance(value, str):
        return value
    found = _SIZE.fullmatch(" ".join(value.lower().split()))
    if not found:
        raise ValueError('should be a size such as "512MiB" or "4GB"')
    number, prefix, unit = found.groups()
    base: int = 1000 if unit == "b" else 1024
    return int(float(number) * base ** _POWERS.get(prefix, 0))


def format_size(size: int) -> str:
    """Returns the shortest exact spelling of a size."""
    units = {"TiB": 2**40, "GiB": 2**30, "MiB": 2**20, "GB": 10**9, "MB": 10**6, "KiB": 2**10}
    for unit, scale in units.items():
        if size and size % scale == 0:
            return f"{size // scale}{unit}"
    return f"{size} bytes"


def _in_lower_case(value: object) -> object:
    if isinstance(value, str):
        return value.strip().lower()
    return value


def _as_list(value: object) -> object:
    if isinstance(value, str | Path):
        return [value]
    return value


def _stripped_text(value: str) -> str:
    if not value.strip() or "\0" in value:
        raise ValueError("should not be empty or hold a NUL")
    return value.strip()


def _absolute_path(value: object, info: ValidationInfo) -> object:
    """Takes a relative path from the folder of the file that is being read."""
    if not isinstance(value, str | Path):
        return value
    base = (info.context or {}).get("base", "")
    path = os.path.expanduser(_stripped_text(str(value)))
    return Path(os.path.abspath(os.path.join(base, path)))


def _not_a_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Word = BeforeValidator(_in_lower_case)
"""This lets a choice such as "auto" be typed in any letter case."""
Listed = BeforeValidator(_as_list)
"""This lets a list of one item be typed without its brackets."""
Size = Annotated[int, Field(gt=0, le=2**50), BeforeValidator(parse_size)]
Count = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_not_a_boolean)]
Amount = Annotated[float, Field(gt=0, le=10**12), BeforeValidator(_not_a_boolean)]
Text = Annotated[str, AfterValidator(_stripped_text)]
Texts = Annotated[tuple[Text, ...], Listed]
HostPath = Annotated[Path, BeforeValidator(_absolute_path)]
HostPaths = Annotated[tuple[HostPath, ...], Listed]
