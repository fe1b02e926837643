"""Reads a user's file whole: within a limit, as people save it, and with errors that name it."""

import os
import re
from pathlib import Path

from inspect_proctor.errors import InputError
from inspect_proctor.files.encoding import encoding_of

_PIECE_BYTES = 2**16
_CODE_FENCE = re.compile(r"\s*+```\w*+(?=[\r\n])")


def read_bytes(file: Path, limit: int) -> bytes:
    """Reads a file or a pipe of at most `limit` bytes, which must be a whole number of MiB."""
    pieces: list[bytes] = []
    size = 0
    try:
        with file.open("rb") as stream:
            stated_size = os.fstat(stream.fileno()).st_size
            if stated_size > limit:
                raise _too_large(file, limit)
            # A pipe states no size, and a file may grow while it is read.
            while piece := stream.read(max(stated_size - size, _PIECE_BYTES)):
                pieces.append(piece)
                size += len(piece)
                if size > limit:
                    raise _too_large(file, limit)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}.") from error
    return b"".join(pieces)


def _too_large(file: Path, limit: int) -> InputError:
    shown = f"{limit >> 30}GiB" if limit % 2**30 == 0 else f"{limit >> 20}MiB"
    return InputError(f"{file}: the file is over the limit of {shown}.")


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
    # A tool may add a second byte order mark. Some Windows tools end a file with Ctrl-Z.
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
