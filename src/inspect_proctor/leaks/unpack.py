"""Gets at the text in bytes: through compression, archives, PDF and any charset."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO

from inspect_proctor.leaks.limits import TooLargeError as TooLargeError
from inspect_proctor.leaks.limits import TooSlowError, spend
from inspect_proctor.leaks.limits import UnreadableError as UnreadableError

MAX_DEPTH = 4
MAX_MEMBERS = 200_000

_MAX_HEADER = 2**15
_STEP = 2**18
_ZIP_ZSTD = 93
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


def _zstd(stream: IO[bytes]) -> IO[bytes]:
    import zstandard

    return zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)


_STREAMS: dict[bytes, Callable[[IO[bytes]], _Stream]] = {
    b"\x1f\x8b\x08": lambda stream: gzip.GzipFile(fileobj=stream),
    b"\xfd7zXZ\0": lzma.LZMAFile,
    b"\x28\xb5\x2f\xfd": _zstd,
    **{b"BZh%d1AY&SY" % level: bz2.BZ2File for level in range(1, 10)},
}
_PACKED = (*_STREAMS, b"PK\3\4", b"%PDF-")


def is_packed(data: bytes) -> bool:
    return data.startswith(_PACKED) or _is_tar(data)


def is_binary(data: bytes) -> bool:
    if data.startswith(tuple(_BOMS)):
        return False
    head = data[:8192]
    return (len(head) - len(head.translate(None, _CONTROLS))) * 50 > len(head)


def decoded(data: bytes, charset: str | None = None) -> str:
    """The text as a browser would show it."""
    return _decoded(data, charset)[0]


def texts(data: bytes, limit: int, charset: str | None = None) -> Iterator[str]:
    """Every text that an agent could get from the bytes. `limit` caps all that is unpacked."""
    return _Unpacking(limit).texts(data, charset, 0)


def inflated(data: bytes, limit: int) -> bytes:
    """gzip, zstd, xz or bzip2, known by its first bytes."""
    return _Unpacking(limit).inflated(data)


def _is_tar(data: bytes) -> bool:
    return data[257:262] == b"ustar"


def _decoded(data: bytes, charset: str | None) -> tuple[str, bool]:
    """The text, and whether it is the bytes read as UTF-8."""
    marked = next((name for bom, name in _BOMS.items() if data.startswith(bom)), None)
    declared = _DECLARED.search(data, 0, 2048)
    for name in (marked, charset, declared and declared[1].decode(), "utf-8"):
        try:
            if name and (codec := codecs.lookup(name).name) not in _NOT_CHARSETS:
                return data.decode(name), codec == "utf-8"
        except (LookupError, ValueError):
            continue
    mostly = data.decode(errors="replace")
    if mostly.count("\ufffd") * 2 < len(data) - len(mostly):
        return mostly, False
    from charset_normalizer import from_bytes

    guess = from_bytes(data[: 2**16].rpartition(b"\n")[0] or data[: 2**16]).best()
    return data.decode(guess.encoding if guess else "cp1252", "replace"), False


def _member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, data: bytes) -> _Stream:
    # Inspect's logs are zips of zstd, which Python reads only from 3.14. And `zipfile` would undo
    # bzip2 with no limit on what comes out.
    if entry.compress_type not in (_ZIP_ZSTD, zipfile.ZIP_BZIP2) or entry.flag_bits & 1:
        return archive.open(entry)
    head = data[entry.header_offset + 26 : entry.header_offset + 30]
    start = (
        entry.header_offset + 30 + sum(int.from_bytes(x, "little") for x in (head[:2], head[2:]))
    )
    source = _Source(data[start : start + entry.compress_size])
    return _zstd(source) if entry.compress_type == _ZIP_ZSTD else bz2.BZ2File(source)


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
        text, is_utf8 = _decoded(data, charset)
        yield text
        if is_utf8 and len(plain) == len(data):
            return
        if (shown := plain.decode(errors="ignore")) != text:
            yield shown

    def inflated(self, data: bytes) -> bytes:
        opener = next((each for magic, each in _STREAMS.items() if data.startswith(magic)), None)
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
            self._count(len(part))
            whole.write(part)
        return whole.getvalue()

    def _count(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise TooLargeError

    def _inside(self, data: bytes, depth: int) -> Iterator[str]:
        if data.startswith(b"%PDF-"):
            from inspect_proctor.leaks import pdfs

            text = pdfs.text_of(data, self._left)
            self._count(len(text))
            yield text
        elif data.startswith(tuple(_STREAMS)):
            inner = self.inflated(data)
            # A tar's members are counted as they are read, and should not count twice.
            counted, self._left = self._left, self._left + len(inner) * _is_tar(inner)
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
            if data.startswith(b"PK\3\4"):
                # Before the directory is read, which takes twenty times its size in memory.
                if data.count(b"PK\1\2") > MAX_MEMBERS:
                    raise TooLargeError
                with zipfile.ZipFile(_Source(data)) as archive:
                    for entry in archive.infolist():
                        # `zipfile` undoes all the LZMA that it reads, to 7,000 times its size.
                        step = 4096 if entry.compress_type == zipfile.ZIP_LZMA else _STEP
                        yield entry.filename, self._read(_member(archive, entry, data), step)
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
