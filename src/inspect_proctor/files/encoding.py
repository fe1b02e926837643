"""Turns bytes into text: one library call for users' files, and one for web pages.

Both libraries are imported where they are used, since most commands need neither.
"""

import io
import math
from typing import IO, Any

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
"""Windows-1252 is what Excel's plain CSV is. UTF-16 and UTF-32 need their byte order mark."""


def encoding_of(data: bytes) -> str:
    """Returns the encoding of a user's file. It is UTF-8 where none fits."""
    from charset_normalizer import from_bytes

    # The library would also judge whether the text looks like prose, and then take odd but valid
    # UTF-8 for Windows-1252. With a sample of one character, the first encoding that fits wins.
    match = from_bytes(
        data,
        cp_isolation=_ENCODINGS,
        threshold=math.inf,
        steps=1,
        chunk_size=1,
        preemptive_behaviour=False,
    ).best()
    if match is None or match.encoding == "utf_8":
        return "utf_8_sig"  # This reads UTF-8 with or without a byte order mark.
    return match.encoding


def text_stream(stream: "io.BufferedReader[Any]") -> IO[str]:
    """Reads a user's file a piece at a time, in the encoding of its first buffer.

    Later bytes that do not fit that encoding are read as U+FFFD.
    """
    start = _whole_characters(stream.peek())
    return io.TextIOWrapper(stream, encoding_of(start), errors="replace")


def page_text(body: bytes, charset: str | None) -> str:
    """Returns a web page's text as a browser reads it. `charset` is from its Content-Type."""
    from w3lib.encoding import html_to_unicode

    _, text = html_to_unicode(f"text/html; charset={charset or ''}", body)
    return text


def _whole_characters(start: bytes) -> bytes:
    """Cuts the start of a file back to a place that is between characters in every encoding."""
    end = len(start) - len(start) % 4
    while end > 0 and not start[end - 2 : end].isascii():
        end -= 4
    return start[:end]
