"""Undoes a response's content encoding, and checks its type by its bytes."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from inspect_proctor.files import compression
from inspect_proctor.gateway.http_types import Refusal
from inspect_proctor.text import extract
from inspect_proctor.text.cpu_limit import TooSlowError

BINARY, JSON, TEXT = "application/octet-stream", "application/json", "text/plain"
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
_STARTS = tuple(_SIGNATURES)
_TEXTUAL = re.compile(r"^text/|[/+](?:json|xml|javascript|yaml|toml|x-ndjson|jsonl|html)$")
# Its start is enough, so that JSON Lines, a cut file or a stray byte at the end does not get by.
_JSON = re.compile(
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
            body = body and _undo(name, body, limit)
    except extract.UnreadableError as error:
        raise unreadable(error) from None
    return body


def unreadable(error: extract.UnreadableError) -> Refusal:
    if isinstance(error, extract.TooLargeError):
        return Refusal("it unpacks to more than network.unpacked_size, or nests too deeply")
    if isinstance(error, TooSlowError):
        return Refusal("it takes longer than network.timeout to check")
    return Refusal(f"it cannot be checked: {error}")


def is_listed(content_type: str, allowed: Sequence[str]) -> bool:
    return content_type in allowed or any(fnmatchcase(content_type, each) for each in allowed)


def is_textual(content_type: str) -> bool:
    return bool(_TEXTUAL.search(content_type))


def sniff(body: bytes, charset: str | None = None) -> str:
    """Returns the type that the bytes show.

    They are not decoded as a browser would, since a false charset could then hide a JSON file.
    """
    if body.startswith(_STARTS):
        return next(kind for start, kind in _SIGNATURES.items() if body.startswith(start))
    head = body[: 2**16]
    if (charset or "").startswith(("utf-16", "utf-32")):
        head = head.replace(b"\0", b"") if b"\0" in head else b"."
    if extract.is_packed(body) or extract.is_binary(head):
        return BINARY
    if head.lstrip()[:1] == b"<":  # Most pages.
        return TEXT
    text = head.translate(None, b"\0\xef\xbb\xbf\xfe\xff").decode("latin-1").lstrip()
    return JSON if _JSON.match(text) else TEXT


def check_declared(declared: str, allowed: Sequence[str]) -> None:
    if declared and not is_listed(declared, allowed):
        raise Refusal(f"its type, {declared[:100]}, is not in network.content_types", 404)


def check_type(declared: str, charset: str | None, body: bytes, allowed: Sequence[str]) -> None:
    """Raises `Refusal` unless the declared type is allowed, and so is what the bytes show."""
    if not body:
        return
    check_declared(declared, allowed)
    actual = sniff(body, charset)
    if not declared:
        agrees = actual == TEXT and is_listed("text/html", allowed)
    elif is_textual(declared):
        agrees = actual == TEXT or (
            actual == JSON and re.search("json|script", declared) is not None
        )
    elif declared.startswith("image/"):
        agrees = actual.startswith("image/") or actual == BINARY
    else:
        agrees = actual == declared or declared not in _SIGNATURES.values()
    if not agrees and not is_listed(actual, allowed):
        raise Refusal(f"its bytes are {actual}, which is not in network.content_types", 404)


def _undo(name: str, body: bytes, limit: int) -> bytes:
    if name in ("gzip", "x-gzip", "zstd"):
        return extract.inflated(body, limit)
    readers = {"br": compression.read_brotli, "deflate": compression.read_deflate}
    if name not in readers:
        raise extract.UnreadableError(f"its encoding, {name[:40]}, is unknown")
    try:
        plain = readers[name](body, limit + 1)
    except compression.DamagedError:
        raise extract.UnreadableError("its compression is damaged") from None
    if len(plain) > limit:
        raise extract.TooLargeError
    return plain
