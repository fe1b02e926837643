"""Reads a user's file whole: within a limit, as people save it, and with errors that name it."""

import os
import re
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.files.encoding import encoding_of

_CODE_FENCE = re.compile(r"\s*+```\w*+(?=[\r\n])")


def read_bytes(file: Path, limit: int) -> bytes:
    """Reads at most `limit` bytes, which is a whole number of MiB. The file may be a pipe."""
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


def read_text(file: Path, limit: int) -> str:
    """Reads a file as `decoded` does, and ends every line with a line feed alone."""
    text = decoded(read_bytes(file, limit), str(file))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decoded(data: bytes, source: str) -> str:
    """Returns the text of a user's file, which `source` names in an error."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}: line {line} is not UTF-8. Save the file as UTF-8.") from None
    # A tool may add a mark to a file that has one. Some Windows tools end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    # No text has many NUL characters. UTF-16 that is cut off, or that lacks its mark, does.
    if text.count("\0", 0, 4096) > 3:
        raise InputError(f"{source} is cut off, or is not text. Save it as UTF-8.")
    return text


def without_code_fence(text: str) -> str:
    """Removes the fence around text that was pasted from a chat. Lines keep their numbers."""
    fence = _CODE_FENCE.match(text)
    if fence is None:
        return text
    blank_lines = "\n" * fence[0].count("\n")
    return blank_lines + text[fence.end() :].rstrip().removesuffix("```")
