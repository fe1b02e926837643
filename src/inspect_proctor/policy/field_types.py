"""The kinds of value that a policy holds, as people type them."""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

_SIZE = re.compile(r"(\d{1,16}(?:\.\d{1,6})?) ?(?:([kmgt])(ib|i|b|)|b?)")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def parse_size(value: object) -> object:
    """Bytes from "4GiB", "500 MB" or, as Docker spells it, "512m"."""
    if not isinstance(value, str):
        return value
    found = _SIZE.fullmatch(" ".join(value.lower().split()))
    if not found:
        raise ValueError('should be a size such as "512MiB" or "4GB"')
    number, prefix, unit = found.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return int(float(number) * (1000 if unit == "b" else 1024) ** power)


def format_size(size: int) -> str:
    """The shortest exact spelling of a size."""
    units = {"TiB": 2**40, "GiB": 2**30, "MiB": 2**20, "GB": 10**9, "MB": 10**6, "KiB": 2**10}
    for unit, scale in units.items():
        if size and size % scale == 0:
            return f"{size // scale}{unit}"
    return f"{size} bytes"


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | Path) else value


def _text(value: str) -> str:
    if not value.strip() or "\0" in value:
        raise ValueError("should not be empty or hold a NUL")
    return value.strip()


def _host_path(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str | Path):
        return value
    base = (info.context or {}).get("base", "")
    return Path(os.path.abspath(os.path.join(base, os.path.expanduser(_text(str(value))))))


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Word = BeforeValidator(_word)
Listed = BeforeValidator(_listed)
Size = Annotated[int, Field(gt=0, le=2**50), BeforeValidator(parse_size)]
Count = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_not_a_switch)]
Amount = Annotated[float, Field(gt=0, le=10**12), BeforeValidator(_not_a_switch)]
Text = Annotated[str, AfterValidator(_text)]
Texts = Annotated[tuple[Text, ...], Listed]
HostPath = Annotated[Path, BeforeValidator(_host_path)]
HostPaths = Annotated[tuple[HostPath, ...], Listed]
