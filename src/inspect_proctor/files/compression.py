"""Undoes compression: of a stream, of bytes in memory, and of a zip archive's entries.

Nothing here unpacks more than it is asked for, so each caller can hold its own size limit.
"""

import bz2
import copy
import gzip
import io
import lzma
import struct
import sys
import zlib
from collections.abc import Callable
from typing import IO, cast

if sys.version_info >= (3, 14):
    import zipfile as zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile as zipfile

Decompressor = Callable[[IO[bytes]], io.BufferedIOBase]

ZIP_SIGNATURE = b"PK\x03\x04"
SIGNATURE_LENGTH = 10
"""This many of a stream's first bytes are enough for `decompressor_for`."""

STREAM_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zstd.ZstdError)
"""A damaged stream raises one of these, or a plain `OSError` if it is bzip2."""
ZIP_ERRORS = (
    *STREAM_ERRORS,
    zipfile.BadZipFile,
    struct.error,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)
"""A zip archive that is damaged or has a password raises one of these."""

_DECOMPRESSORS: dict[bytes, Decompressor] = {
    b"\x1f\x8b\x08": lambda stream: gzip.GzipFile(fileobj=stream),
    b"\xfd7zXZ\0": lzma.LZMAFile,
    b"\x28\xb5\x2f\xfd": zstd.ZstdFile,
    **{b"BZh%d1AY&SY" % level: bz2.BZ2File for level in range(1, 10)},
}
STREAM_SIGNATURES = tuple(_DECOMPRESSORS)

_INSPECT_FRAME_BYTES = 200 * 2**20
_ZIPFILE_LIMITS_OUTPUT = sys.version_info[:2] != (3, 14)


class DamagedError(ValueError):
    """The compressed data is cut off or corrupt."""


def decompressor_for(start: bytes) -> Decompressor | None:
    """Returns what opens a stream of gzip, zstd, xz or bzip2 that begins with these bytes."""
    for signature, decompressor in _DECOMPRESSORS.items():
        if start.startswith(signature):
            return decompressor
    return None


def open_zip_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    """Opens an entry as `archive.open` does, and covers the two cases that `zipfile` gets wrong.

    It stops after an entry's first zstd frame, and Inspect writes a large sample as several.
    On Python 3.14 it may also unpack zstd and bzip2 whole, however little is asked for.
    """
    stream = archive.open(entry)
    is_zstd = entry.compress_type == zipfile.ZIP_ZSTANDARD
    is_bzip2 = entry.compress_type == zipfile.ZIP_BZIP2
    has_several_frames = is_zstd and entry.file_size > _INSPECT_FRAME_BYTES
    is_unlimited = (is_zstd or is_bzip2) and not _ZIPFILE_LIMITS_OUTPUT
    if not (has_several_frames or is_unlimited):
        return stream
    # Opening the entry has checked its header, and has left the file where its data begins.
    with stream:
        assert archive.fp is not None
        packed = io.BytesIO(archive.fp.read(entry.compress_size))
    content = zstd.ZstdFile(packed) if is_zstd else bz2.BZ2File(packed)
    # Given the content as an uncompressed entry, `zipfile` still checks its size and checksum.
    uncompressed = copy.copy(entry)
    uncompressed.compress_type = zipfile.ZIP_STORED
    uncompressed.compress_size = entry.file_size
    return cast(IO[bytes], zipfile.ZipExtFile(content, "r", uncompressed))


def read_gzip(data: bytes, size: int) -> bytes:
    """Returns the content, or its first `size` bytes. Raises `DamagedError`."""
    return _inflate(data, zlib.MAX_WBITS | 16, size)


def read_deflate(data: bytes, size: int) -> bytes:
    """Does as `read_gzip` does for HTTP's deflate, which comes with or without a zlib header."""
    # A zlib header names method 8, and its two bytes are a multiple of 31 (RFC 1950).
    has_header = data[0] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0
    return _inflate(data, zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS, size)


def read_brotli(data: bytes, size: int) -> bytes:
    """Does as `read_gzip` does for Brotli. It may return a little more than `size` bytes."""
    import brotli

    decompressor = brotli.Decompressor()
    try:
        content = bytes(decompressor.process(data, output_buffer_limit=size))
    except brotli.error as error:
        raise DamagedError from error
    if len(content) < size and not decompressor.is_finished():
        raise DamagedError
    return content


def _inflate(data: bytes, window_bits: int, size: int) -> bytes:
    decompressor = zlib.decompressobj(window_bits)
    try:
        content = decompressor.decompress(data, size)
    except zlib.error as error:
        raise DamagedError from error
    if len(content) < size and not decompressor.eof:
        raise DamagedError
    return content
