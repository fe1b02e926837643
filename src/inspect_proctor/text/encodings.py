"""The texts in a file, through the simple encodings that keep an answer from a casual look."""

import base64
import binascii
import codecs
import re
from collections.abc import Callable, Iterator

from inspect_proctor.text import extract

_ROUNDS = 2
MAX_REVERSED = 2**18
"""Only a text of this size is also read backwards and in ROT13, which triples the work."""
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_WRAPPED = rb"(?:\r?\n|\\n)"


def _base64(run: bytes) -> bytes:
    return base64.b64decode(run[: len(run) - (len(run) % 4 == 1)].translate(_URL_SAFE) + b"==")


def _base32(run: bytes) -> bytes:
    return base64.b32decode(run + b"=" * (-len(run) % 8))


_ENCODINGS: dict[str, tuple[bytes, int, Callable[[bytes], bytes]]] = {
    "hex": (b"0-9a-fA-F", 12, binascii.unhexlify),
    "base32": (b"A-Z2-7", 13, _base32),
    "base64": (b"A-Za-z0-9+/_-", 8, _base64),
}
_PATTERNS = {
    name: re.compile(rb"[%b]{%d,}+(?>(?<=[%b]{60})%b[%b]++)*+" % (abc, least, abc, _WRAPPED, abc))
    for name, (abc, least, _) in _ENCODINGS.items()
}
_UNLIKE_A_WORD = re.compile(rb"[a-z][A-Z].*[a-z0-9][A-Z]|\d[A-Za-z]|[A-Za-z]\d")


def readings(data: bytes, limit: int, *, thorough: bool = True) -> Iterator[tuple[str, str]]:
    """How each text was disguised ("" where it was not), and the text.

    `limit` caps what is unpacked. Raises `unpack.UnreadableError` for an archive that is damaged,
    locked or too large. Without `thorough`, only compression and archives are undone.
    """
    for text in extract.texts(data, limit):
        yield "", text
        if thorough:
            yield from _decoded(text, limit, _ROUNDS)
            if len(text) <= MAX_REVERSED:
                yield "ROT13", codecs.encode(text, "rot13")
                yield "reverse", text[::-1]


def _decoded(text: str, limit: int, rounds: int) -> Iterator[tuple[str, str]]:
    data = text.encode("ascii", "replace")
    for name, (_, _, decode) in _ENCODINGS.items():
        found: list[str] = []
        for run in _PATTERNS[name].findall(data):
            if name == "base64" and not _UNLIKE_A_WORD.search(run, 0, 200):
                continue
            try:
                plain = decode(re.sub(_WRAPPED, b"", run))
                found += (
                    extract.texts(plain, limit) if extract.is_packed(plain) else [plain.decode()]
                )
            except ValueError:
                continue  # Most runs are names and digests.
        if joined := "\n".join(found):
            yield name, joined
            if rounds > 1:
                yield from ((f"{x} in {name}", y) for x, y in _decoded(joined, limit, rounds - 1))
