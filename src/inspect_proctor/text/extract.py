"""Gets at the text in bytes: through compression, archives, PDF and any charset."""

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
from inspect_proctor.text.cpu_limit import TooLargeError as TooLargeError
from inspect_proctor.text.cpu_limit import TooSlowError, spend
from inspect_proctor.text.cpu_limit import UnreadableError as UnreadableError

MAX_DEPTH = 4
MAX_MEMBERS = 200_000

_MAX_HEADER = 2**15
_STEP = 2**18
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DECLARED = re.compile(rb"""(?i)<(?:meta|\?xml)[^>]{0,200}?(?:charset|encoding)=["']?([\w-]+)""")
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\v\f\r\x1b\x08\x07"))
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape", "undefined")


_Stream = IO[bytes] | io.BufferedIOBase


class _Source(io.BytesIO):
    """A library can read for minutes and give nothing back, as from a million empty members."""

    at_header = False

    def read(self, size: int | None = -1) -> bytes:
        spend()
        # Some Pythons take quadratic time over a tar's extended header.
        if self.at_header and not 0 <= (size or 0) <= _MAX_HEADER:
            raise TooLargeError
        return super().read(size)


_PACKED = (*compression.STREAM_SIGNATURES, compression.ZIP_SIGNATURE, b"%PDF-")


def is_packed(data: bytes) -> bool:
    return data.startswith(_PACKED) or _is_tar(data)


def is_binary(data: bytes) -> bool:
    if data.startswith(tuple(_BOMS)):
        return False
    head = data[:8192]
    return (len(head) - len(head.translate(None, _CONTROLS))) * 50 > len(head)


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
    return _Unpacking(limit).texts(data, charset, 0)


def inflated(data: bytes, limit: int) -> bytes:
    """Undoes gzip, zstd, xz or bzip2, whichever the first bytes show."""
    return _Unpacking(limit).inflated(data)


def _is_tar(data: bytes) -> bool:
    return data[257:262] == b"ustar"


def _as_declared(data: bytes, charset: str | None) -> str | None:
    """Decodes by the first that fits of the byte order mark, the header and the page's own tag."""
    names = [name for bom, name in _BOMS.items() if data.startswith(bom)]
    if charset:
        names.append(charset)
    if declared := _DECLARED.search(data, 0, 2048):
        names.append(declared[1].decode())
    for name in names:
        with suppress(LookupError, ValueError):
            if codecs.lookup(name).name not in _NOT_CHARSETS:
                return data.decode(name)
    return None


class _Unpacking:
    def __init__(self, limit: int) -> None:
        self._left = limit
        self._members = 0

    def texts(self, data: bytes, charset: str | None, depth: int) -> Iterator[str]:
        if is_packed(data):
            if depth == MAX_DEPTH:
                raise TooLargeError
            try:
                yield from self._inside(data, depth)
                return
            except UnreadableError as error:
                # Packages ship damaged archives as test data. The outermost one has to be whole.
                if depth == 0 or isinstance(error, TooLargeError | TooSlowError):
                    raise
        # What a terminal would show, which is not always what the charset says.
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
            return self._read(opener(_Source(data)))
        except UnreadableError:
            raise
        except Exception as error:  # Each library has errors of its own.
            raise UnreadableError("its compression is damaged") from error

    def _read(self, stream: _Stream, step: int = _STEP) -> bytes:
        whole = io.BytesIO()
        while part := stream.read(step):
            spend()
            self._count(len(part))
            whole.write(part)
        return whole.getvalue()

    def _count(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise TooLargeError

    def _inside(self, data: bytes, depth: int) -> Iterator[str]:
        if data.startswith(b"%PDF-"):
            from inspect_proctor.text import pdf

            text = pdf.text_of(data, self._left)
            self._count(len(text))
            yield text
        elif data.startswith(compression.STREAM_SIGNATURES):
            inner = self.inflated(data)
            # A tar's members are counted as they are read, and should not count twice.
            counted = self._left
            if _is_tar(inner):
                self._left += len(inner)
            try:
                yield from self.texts(inner, None, depth + 1)
            finally:
                self._left = min(self._left, counted)
        else:
            for name, member in self._files(data):
                self._members += 1
                if self._members > MAX_MEMBERS:
                    raise TooLargeError
                yield name
                yield from self.texts(member, None, depth + 1)

    def _files(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        try:
            if data.startswith(compression.ZIP_SIGNATURE):
                # Before the directory is read, which takes twenty times its size in memory.
                if data.count(b"PK\1\2") > MAX_MEMBERS:
                    raise TooLargeError
                with zipfile.ZipFile(_Source(data)) as archive:
                    for entry in archive.infolist():
                        # Python 3.14 undoes all the LZMA that it reads, to 7,000 times its size.
                        step = 4096 if entry.compress_type == zipfile.ZIP_LZMA else _STEP
                        stream = compression.open_zip_entry(archive, entry)
                        yield entry.filename, self._read(stream, step)
            else:
                source = _Source(data)
                source.at_header = True
                with tarfile.open(fileobj=source, mode="r:") as bundle:
                    for each in bundle:
                        source.at_header = False
                        file = bundle.extractfile(each) if each.isfile() else None
                        yield each.name, self._read(file) if file else b""
                        source.at_header = True
        except UnreadableError:
            raise
        except Exception as error:  # Each library has errors of its own.
            raise UnreadableError("the archive is damaged or locked") from error
