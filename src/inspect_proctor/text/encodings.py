"""Finds the texts in a file, through the simple encodings that hide them from a casual look.

It undoes hex, base32, base64, ROT13 and reversal, on top of what `extract.py` unpacks.
"""

import base64
import binascii
import codecs
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from inspect_proctor.text import extract

_MAX_NESTED_ENCODINGS = 2
MAX_REVERSED = 2**18
"""Only a text up to this length is also read backwards and in ROT13, which triples the work."""
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_LINE_BREAK = rb"(?:\r?\n|\\n)"


def _decode_base64(run: bytes) -> bytes:
    if len(run) % 4 == 1:  # One character left over holds no whole byte.
        run = run[:-1]
    return base64.b64decode(run.translate(_URL_SAFE) + b"==")


def _decode_base32(run: bytes) -> bytes:
    return base64.b32decode(run + b"=" * (-len(run) % 8))


def _run_pattern(alphabet: bytes, min_length: int) -> re.Pattern[bytes]:
    """Returns a pattern for a run of these characters, which may wrap after 60 or more."""
    first_line = rb"[%b]{%d,}+" % (alphabet, min_length)
    more_lines = rb"(?>(?<=[%b]{60})%b[%b]++)*+" % (alphabet, _LINE_BREAK, alphabet)
    return re.compile(first_line + more_lines)


class _Encoding(NamedTuple):
    """This says how to find the runs of one encoding in a text, and how to decode one."""

    name: str
    pattern: re.Pattern[bytes]
    decode: Callable[[bytes], bytes]


_ENCODINGS = (
    _Encoding("hex", _run_pattern(b"0-9a-fA-F", 12), binascii.unhexlify),
    _Encoding("base32", _run_pattern(b"A-Z2-7", 13), _decode_base32),
    _Encoding("base64", _run_pattern(b"A-Za-z0-9+/_-", 8), _decode_base64),
)
_UNLIKE_A_WORD = re.compile(rb"[a-z][A-Z].*[a-z0-9][A-Z]|\d[A-Za-z]|[A-Za-z]\d")


def readings(data: bytes, limit: int, *, thorough: bool = True) -> Iterator[tuple[str, str]]:
    """Yields each text in the bytes, after the name of its encoding, which is "" for plain text.

    `limit` caps what is unpacked. Raises `UnreadableError` for an archive that is damaged, locked
    or too large. Without `thorough`, only compression and archives are undone.
    """
    for text in extract.texts(data, limit):
        yield "", text
        if thorough:
            yield from _decode_runs(text, limit, _MAX_NESTED_ENCODINGS)
            if len(text) <= MAX_REVERSED:
                yield "ROT13", codecs.encode(text, "rot13")
                yield "reverse", text[::-1]


def _decode_runs(text: str, limit: int, rounds: int) -> Iterator[tuple[str, str]]:
    """Yields each encoding's name with all that it hides in the text, up to `rounds` deep."""
    data = text.encode("ascii", "replace")
    for name, pattern, decode in _ENCODINGS:
        found: list[str] = []
        for run in pattern.findall(data):
            if name == "base64" and not _UNLIKE_A_WORD.search(run, 0, 200):
                continue
            try:
                plain = decode(re.sub(_LINE_BREAK, b"", run))
                if extract.is_packed(plain):
                    found += extract.texts(plain, limit)
                else:
                    found.append(plain.decode())
            except ValueError:
                continue  # Most runs are names and digests.
        decoded = "\n".join(found)
        if not decoded:
            continue
        yield name, decoded
        if rounds > 1:
            for inner_name, inner_text in _decode_runs(decoded, limit, rounds - 1):
                yield f"{inner_name} in {name}", inner_text
