"""Extracts the text from untrusted bytes: through compression, archives, PDF and any charset.

Start with `texts`. Whatever looks for protected text in a file or a response reads it this way. The
bytes may be hostile, so their size, depth, number of members and CPU time are all limited.
"""

import codecs
import io
import re
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from inspect_proctor.files import compression
from inspect_proctor.files.compression import zipfile
from inspect_proctor.files.encoding import page_text
from inspect_proctor.text.cpu_limit import TooLargeError, TooSlowError, UnreadableError, spend

MAX_DEPTH = 4
MAX_MEMBERS = 200_000

_MAX_TAR_HEADER_BYTES = 2**15
_CHUNK_BYTES = 2**18
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DECLARED_CHARSET = re.compile(
    rb"""(?i)<(?:meta|\?xml)[^>]{0,200}?(?:charset|encoding)=["']?([\w-]+)"""
)
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\v\f\r\x1b\x08\x07"))
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape", "undefined")


_Stream = IO[bytes] | io.BufferedIOBase


class _LimitedSource(io.BytesIO):
    """Gives bytes to a library, and checks the CPU limit at every read.

    A library can read for minutes and give nothing back, as from a million empty members.
    """

    at_header = False

    def read(self, size: int | None = -1) -> bytes:
        spend()
        # Some Pythons take quadratic time over a tar's extended header.
        if self.at_header and not 0 <= (size or 0) <= _MAX_TAR_HEADER_BYTES:
            raise TooLargeError
        return super().read(size)


_PACKED_SIGNATURES = (*compression.STREAM_SIGNATURES, compression.ZIP_SIGNATURE, b"%PDF-")


def is_packed(data: bytes) -> bool:
    """Returns whether the bytes are compressed, an archive or a PDF."""
    return data.startswith(_PACKED_SIGNATURES) or _is_tar(data)


def is_binary(data: bytes) -> bool:
    """Returns whether over 2% of the first bytes are control characters that text does not use."""
    if data.startswith(tuple(_BOMS)):
        return False
    head = data[:8192]
    control_count = len(head) - len(head.translate(None, _CONTROL_BYTES))
    return control_count * 50 > len(head)


def charset_readings(data: bytes, charset: str | None) -> list[str]:
    """Returns the text as a browser reads it, then as a program does if that differs.

    A program obeys charsets that browsers do not know, such as UTF-32 and EBCDIC.
    """
    in_browser = page_text(data, charset)
    as_declared = _as_declared(data, charset)
    if as_declared is None or as_declared == in_browser:
        return [in_browser]
    return [in_browser, as_declared]


def texts(data: bytes, limit: int, charset: str | None = None) -> Iterator[str]:
    """Yields every text that an agent could get from the bytes. `limit` caps what is unpacked."""
    return _Extractor(limit).texts(data, charset, 0)


def decompress(data: bytes, limit: int) -> bytes:
    """Undoes gzip, zstd, xz or bzip2, whichever the first bytes show."""
    return _Extractor(limit).inflated(data)


def _is_tar(data: bytes) -> bool:
    return data[257:262] == b"ustar"


def _as_declared(data: bytes, charset: str | None) -> str | None:
    """Decodes by the first that fits of the byte order mark, the header and the page's own tag."""
    names = [name for bom, name in _BOMS.items() if data.startswith(bom)]
    if charset:
        names.append(charset)
    declared = _DECLARED_CHARSET.search(data, 0, 2048)
    if declared:
        names.append(declared[1].decode())
    for name in names:
        with suppress(LookupError, ValueError):
            if codecs.lookup(name).name not in _NOT_CHARSETS:
                return data.decode(name)
    return None


class _Extractor:
    """Unpacks one input. Everything nested in it shares one limit of bytes and of members."""

    def __init__(self, limit: int) -> None:
        self._bytes_left = limit
        self._member_count = 0

    def texts(self, data: bytes, charset: str | None, depth: int) -> Iterator[str]:
        if is_packed(data):
            if depth == MAX_DEPTH:
                raise TooLargeError
            try:
                yield from self._texts_inside(data, depth)
                return
            except UnreadableError as error:
                # Packages ship damaged archives as test data. The outermost one has to be whole.
                if depth == 0 or isinstance(error, TooLargeError | TooSlowError):
                    raise
        # A terminal drops null bytes, so it does not always show what the charset says.
        plain = data.replace(b"\0", b"")
        if is_binary(data):
            yield plain.decode("ascii", "ignore")
            if not charset:
                return
        readings = charset_readings(data, charset)
        yield from readings
        in_terminal = plain.decode("utf-8-sig", "ignore")
        if in_terminal not in readings:
            yield in_terminal

    def inflated(self, data: bytes) -> bytes:
        opener = compression.decompressor_for(data)
        if opener is None:
            raise UnreadableError("it is not compressed as it says")
        try:
            return self._read(opener(_LimitedSource(data)))
        except UnreadableError:
            raise
        except Exception as error:  # Each library has errors of its own.
            raise UnreadableError("its compression is damaged") from error

    def _read(self, stream: _Stream, chunk_bytes: int = _CHUNK_BYTES) -> bytes:
        """Reads a stream to its end, and counts each chunk against the limits."""
        content = io.BytesIO()
        while chunk := stream.read(chunk_bytes):
            spend()
            self._count(len(chunk))
            content.write(chunk)
        return content.getvalue()

    def _count(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise TooLargeError

    def _texts_inside(self, data: bytes, depth: int) -> Iterator[str]:
        """Yields the texts in a PDF, a compressed stream or an archive, with its members' names."""
        if data.startswith(b"%PDF-"):
            from inspect_proctor.text import pdf

            text = pdf.text_of(data, self._bytes_left)
            self._count(len(text))
            yield text
        elif data.startswith(compression.STREAM_SIGNATURES):
            inner = self.inflated(data)
            # A tar's members are counted as they are read, and should not count twice.
            left_after_inflating = self._bytes_left
            if _is_tar(inner):
                self._bytes_left += len(inner)
            try:
                yield from self.texts(inner, None, depth + 1)
            finally:
                self._bytes_left = min(self._bytes_left, left_after_inflating)
        else:
            for name, member in self._archive_members(data):
                self._member_count += 1
                if self._member_count > MAX_MEMBERS:
                    raise TooLargeError
                yield name
                yield from self.texts(member, None, depth + 1)

    def _archive_members(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        """Yields the name and the content of each member of a zip or tar file."""
        try:
            if data.startswith(compression.ZIP_SIGNATURE):
                yield from self._zip_members(data)
            else:
                yield from self._tar_members(data)
        except UnreadableError:
            raise
        except Exception as error:  # Each library has errors of its own.
            raise UnreadableError("the archive is damaged or locked") from error

    def _zip_members(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        # Count first, since reading the directory takes twenty times its size in memory.
        if data.count(b"PK\1\2") > MAX_MEMBERS:
            raise TooLargeError
        with zipfile.ZipFile(_LimitedSource(data)) as archive:
            for entry in archive.infolist():
                # Python 3.14 undoes all the LZMA that it reads, to 7,000 times its size.
                chunk_bytes = 4096 if entry.compress_type == zipfile.ZIP_LZMA else _CHUNK_BYTES
                stream = compression.open_zip_entry(archive, entry)
                yield entry.filename, self._read(stream, chunk_bytes)

    def _tar_members(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        source = _LimitedSource(data)
        source.at_header = True
        with tarfile.open(fileobj=source, mode="r:") as archive:
            for member in archive:
                source.at_header = False
                file = archive.extractfile(member) if member.isfile() else None
                if file:
                    yield member.name, self._read(file)
                else:
                    yield member.name, b""
                source.at_header = True
