"""Appends to and reads files of JSON Lines, so that a kill loses at most the line being written.

A kill can leave the last line cut short. A reader skips that line, and the next writer removes it.
Several processes may append to one file at once.
"""

import codecs
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from inspect_proctor.files.locks import lock_file

_SEARCH_BYTES = 2**16


def encode(values: Iterable[object]) -> bytes:
    """Returns one line of JSON for each value."""
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


def append(
    file: Path,
    values: Iterable[object],
    *,
    sync: bool = False,
    mode: int = 0o666,
    edited_by_hand: bool = False,
) -> None:
    """Appends a line for each value. If it raises `OSError`, none of them was added.

    With `sync`, the lines also survive a power failure, at the cost of waiting for the disk.
    `mode` applies to a new file. See `whole_lines` for `edited_by_hand`.
    """
    data = encode(values)
    descriptor = os.open(file, os.O_RDWR | os.O_CREAT | os.O_APPEND, mode)
    try:
        lock_file(descriptor)
        size = os.fstat(descriptor).st_size
        last_line = _unended_line(descriptor, size)
        if last_line and _is_cut_short(last_line, edited_by_hand):
            size -= len(last_line)
            os.ftruncate(descriptor, size)
        elif last_line.removeprefix(codecs.BOM_UTF8):
            data = b"\n" + data
        try:
            while data:
                data = data[os.write(descriptor, data) :]
            if sync:
                os.fsync(descriptor)
        except OSError:
            os.ftruncate(descriptor, size)
            raise
    finally:
        os.close(descriptor)


def whole_lines(stream: Iterable[bytes], *, edited_by_hand: bool = False) -> Iterator[bytes]:
    """Yields every line, with its line break, except a last one that a kill cut short.

    In a file that is `edited_by_hand`, a last line that looks mistyped is yielded too. The caller
    then reports it as damage, and nobody's work is silently dropped.
    """
    for line in stream:
        if line.endswith(b"\n"):
            yield line
            continue
        if not _is_cut_short(line, edited_by_hand):
            yield line
        # Anything further is the rest of a line that another process is writing now.
        return


def _unended_line(descriptor: int, size: int) -> bytes:
    """Returns what follows the file's last line break."""
    if size == 0 or os.pread(descriptor, 1, size - 1) == b"\n":
        return b""
    pieces = []
    for end in range(size, 0, -_SEARCH_BYTES):
        start = max(0, end - _SEARCH_BYTES)
        _, line_break, piece = os.pread(descriptor, end - start, start).rpartition(b"\n")
        pieces.append(piece)
        if line_break:
            break
    return b"".join(reversed(pieces))


def _is_cut_short(last_line: bytes, edited_by_hand: bool) -> bool:
    text = last_line.rstrip()
    # A file that was saved with bare carriage returns looks like one long line, but is whole.
    if b"\r" in text:
        return False
    # A line that was mistyped still ends as an object does, or never began as one.
    if edited_by_hand and (text.endswith(b"}") or not text.startswith(b"{")):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return True
    return False
