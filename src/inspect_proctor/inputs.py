"""Reads a user's file whole: within a limit, as people save it, and with errors that name it."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from inspect_proctor.errors import InputError

if TYPE_CHECKING:
    from yaml import SafeLoader

MAX_YAML_DEPTH = 100
MAX_YAML_VALUES = 1_000_000
"""With every alias written out."""


def read_bytes(file: Path, limit: int) -> bytes:
    """`limit` is a whole number of MiB. The file may be a pipe."""
    parts: list[bytes] = []
    try:
        with file.open("rb") as stream:
            stated, size = os.fstat(stream.fileno()).st_size, 0
            while max(stated, size) <= limit and (part := stream.read(max(stated - size, 2**16))):
                parts.append(part)
                size += len(part)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from error
    if max(stated, size) > limit:
        shown = f"{limit >> 20}MiB" if limit % 2**30 else f"{limit >> 30}GiB"
        raise InputError(f"{file}: the file is over the limit of {shown}.")
    return b"".join(parts)


def read_text(file: Path, limit: int, *, legacy: bool = False) -> str:
    """Like `decoded`, and every line ends in a line feed alone."""
    text = decoded(read_bytes(file, limit), str(file), legacy=legacy)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decoded(data: bytes, source: str, *, legacy: bool = False) -> str:
    """UTF-8, 16 or 32, with or without a byte order mark.

    With `legacy`, a line that is not UTF-8 is read as Windows-1252, which Excel's plain CSV is.
    """
    encoding = json.detect_encoding(data[:4])
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if not encoding.startswith("utf-8"):
            raise InputError(f"{source} is cut off, or is not text. Save it as UTF-8.") from None
        if not legacy:
            line = error.object.count(b"\n", 0, error.start) + 1
            cause = f"line {line} is not UTF-8. Save the file as UTF-8"
            raise InputError(f"{source}: {cause}.") from None
        text = "".join(map(_line, data.splitlines(keepends=True)))
    # A tool may add a mark to a file that has one. Some Windows tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").rstrip("\x1a\0")


def load_yaml(text: str, source: str, loader: "type[SafeLoader] | None" = None) -> object:
    """One document, within the limits of `check_yaml`."""
    import yaml

    try:
        check_yaml(text, source)
        return yaml.load(text, loader or yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark and "\n" in text else ""
        cause = " ".join(filter(None, (error.context, error.problem)))[:300]
        raise InputError(f"{source}{line}: not valid YAML: {cause}.") from None
    # The loader lets out whatever a value's constructor raises, as for the date 2024-13-01.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{source}: not valid YAML: {cause}.") from None


def check_yaml(text: str, source: str, most: int = MAX_YAML_VALUES) -> None:
    """Refuses deep nesting, and aliases that make it huge or endless. May raise `YAMLError`."""
    import yaml

    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    count = 0
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
            sizes[event.anchor] = most
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = count - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) // 100
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 0)
        count += 1
        if count > most or len(unclosed) > MAX_YAML_DEPTH:
            mark = event.start_mark
            line = f", line {mark.line + 1}" if mark and "\n" in text else ""
            cause = f"with its aliases written out, it has over {most:,} values"
            deep = f"nested over {MAX_YAML_DEPTH} deep"
            raise InputError(f"{source}{line}: {cause if count > most else deep}.")


def _line(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeError:
        return data.decode("cp1252", "replace")
