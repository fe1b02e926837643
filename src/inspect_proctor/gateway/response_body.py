"""Undoes a response's content encoding, and checks its type against `network.content_types`.

A server can declare any type, so the check also looks at what the bytes are.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from inspect_proctor.files import compression
from inspect_proctor.gateway.http_types import Refusal
from inspect_proctor.text import extract
from inspect_proctor.text.cpu_limit import TooLargeError, TooSlowError, UnreadableError

BINARY = "application/octet-stream"
JSON = "application/json"
TEXT = "text/plain"
ENCODINGS = "gzip, deflate, br, zstd"

_SIGNATURES = {
    b"%PDF-": "application/pdf",
    b"PK\3\4": "application/zip",
    b"\x1f\x8b\x08": "application/gzip",
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"PAR1\x15": "application/vnd.apache.parquet",
}
_SIGNATURE_PREFIXES = tuple(_SIGNATURES)
_TEXTUAL = re.compile(r"^text/|[/+](?:json|xml|javascript|yaml|toml|x-ndjson|jsonl|html)$")
# Its start is enough, so that JSON Lines, a cut file or a stray byte at the end does not get by.
_JSON_START = re.compile(
    r"""(?:\)\]\}',?|[\w$.]{1,64}\()?\s*+(?>\[\s*+){0,32}+\{\s*+"(?>[^"\\\n]|\\.){0,256}+"\s*+:"""
    r"""|\s*+(?>\[\s*+){1,32}+(?:"(?>[^"\\\n]|\\.)*+"|-?\d[\d.eE+-]*+)\s*+(?:,|\]\s*+(?:[,\]]|\Z))"""
)


def decode(body: bytes, encoding: str, limit: int) -> bytes:
    """Undoes a Content-Encoding. Raises `Refusal`."""
    names = [name for name in encoding.lower().replace(",", " ").split() if name != "identity"]
    if len(names) > extract.MAX_DEPTH:
        raise Refusal("it is compressed too many times")
    try:
        for name in reversed(names):
            if body:
                body = _undo_encoding(name, body, limit)
    except UnreadableError as error:
        raise unreadable(error) from None
    return body


def unreadable(error: UnreadableError) -> Refusal:
    """Returns the refusal of a response whose text cannot be checked."""
    if isinstance(error, TooLargeError):
        return Refusal("it unpacks to more than network.unpacked_size, or nests too deeply")
    if isinstance(error, TooSlowError):
        return Refusal("it takes longer than network.timeout to check")
    return Refusal(f"it cannot be checked: {error}")


def is_listed(content_type: str, allowed: Sequence[str]) -> bool:
    """Returns whether a type is among the allowed ones, which may have wildcards."""
    return content_type in allowed or any(fnmatchcase(content_type, pattern) for pattern in allowed)


def is_textual(content_type: str) -> bool:
    return bool(_TEXTUAL.search(content_type))


def sniff(body: bytes, charset: str | None = None) -> str:
    """Returns the type that the bytes show.

    They are not decoded as a browser would, since a false charset could then hide a JSON file.
    """
    if body.startswith(_SIGNATURE_PREFIXES):
        return next(kind for start, kind in _SIGNATURES.items() if body.startswith(start))
    head = body[: 2**16]
    if (charset or "").startswith(("utf-16", "utf-32")):
        head = head.replace(b"\0", b"") if b"\0" in head else b"."
    if extract.is_packed(body) or extract.is_binary(head):
        return BINARY
    if head.lstrip()[:1] == b"<":  # Most responses are HTML, and end here.
        return TEXT
    # Null bytes and byte order marks are dropped, so that JSON matches in any Unicode encoding.
    text = head.translate(None, b"\0\xef\xbb\xbf\xfe\xff").decode("latin-1").lstrip()
    return JSON if _JSON_START.match(text) else TEXT


def check_declared(declared: str, allowed: Sequence[str]) -> None:
    """Raises `Refusal` if the server declares a type that is not allowed."""
    if declared and not is_listed(declared, allowed):
        raise Refusal(f"its type, {declared[:100]}, is not in network.content_types", 404)


def check_type(declared: str, charset: str | None, body: bytes, allowed: Sequence[str]) -> None:
    """Raises `Refusal` unless the declared type is allowed, and so is what the bytes show."""
    if not body:
        return
    check_declared(declared, allowed)
    actual = sniff(body, charset)
    if not _fits_declared_type(actual, declared, allowed) and not is_listed(actual, allowed):
        raise Refusal(f"its bytes are {actual}, which is not in network.content_types", 404)


def _fits_declared_type(actual: str, declared: str, allowed: Sequence[str]) -> bool:
    """Returns whether bytes of the type `actual` can be what the server declared."""
    if not declared:
        return actual == TEXT and is_listed("text/html", allowed)
    if is_textual(declared):
        if actual == JSON:
            return "json" in declared or "script" in declared
        return actual == TEXT
    if declared.startswith("image/"):
        return actual.startswith("image/") or actual == BINARY
    return actual == declared or declared not in _SIGNATURES.values()


def _undo_encoding(name: str, body: bytes, limit: int) -> bytes:
    if name in ("gzip", "x-gzip", "zstd"):
        return extract.decompress(body, limit)
    readers = {"br": compression.read_brotli, "deflate": compression.read_deflate}
    if name not in readers:
        raise UnreadableError(f"its encoding, {name[:40]}, is unknown")
    try:
        plain = readers[name](body, limit + 1)
    except compression.DamagedError:
        raise UnreadableError("its compression is damaged") from None
    if len(plain) > limit:
        raise TooLargeError
    return plain
