"""Reads a tar archive as a stream, whatever its compression, and in bounded memory."""

import io
import tarfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple, Self, cast

from inspect_proctor.files import compression

MAX_HEADER_BYTES = 2**20
"""`tarfile` holds a member's long names, attributes and map of holes in memory."""

DAMAGE_ERRORS = (tarfile.TarError, *compression.STREAM_ERRORS)
"""Reading a damaged member, or its content, raises one of these."""

Content = Callable[[tarfile.TarInfo], IO[bytes] | None]
"""This opens a member's content, which can be read only until the next member is taken."""


class Member(NamedTuple):
    """One file, folder or link in the archive."""

    info: tarfile.TarInfo
    content: Content
    header_size: int


def members(stream: IO[bytes], *, needs_end: bool) -> Iterator[Member]:
    """Yields each member. With `needs_end`, a tar that lacks its closing blocks is cut short."""
    meter = _HeaderMeter(_decompressed(stream))
    info_class = _InfoThatNeedsEnd if needs_end else _StrictInfo
    try:
        with tarfile.open(fileobj=cast("IO[bytes]", meter), mode="r|", tarinfo=info_class) as tar:
            while info := tar.next():
                # It would keep every member, and the attributes that some give to all later ones.
                tar.members.clear()  # type: ignore[attr-defined]
                tar.pax_headers = {}
                if info.size < 0 or "\0" in info.linkname:
                    raise ValueError(f"the header of {info.name[:200]!r} is damaged")
                meter.is_in_header = False
                yield Member(info, tar.extractfile, meter.header_size)
                meter.is_in_header = True
                meter.header_size = 0
    except (ValueError, IndexError, OverflowError, RecursionError) as error:
        raise tarfile.ReadError(str(error)[:300]) from error


class _HeaderMeter:
    """Wraps a stream to count the bytes of each header, and refuses a header that is too large."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.is_in_header = True
        self.header_size = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if self.is_in_header:
            self.header_size += len(data)
            if self.header_size > MAX_HEADER_BYTES:
                raise tarfile.ReadError(f"a header is over {MAX_HEADER_BYTES >> 20}MiB")
        return data


class _StrictInfo(tarfile.TarInfo):
    """Reports a damaged header, which `tarfile` would take for the archive's end."""

    # These classes are not in `tarfile.__all__`, so they are known by their names.
    errors_that_mean_end: tuple[str, ...] = ("EOFHeaderError", "EmptyHeaderError")

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if type(error).__name__ not in cls.errors_that_mean_end:
                raise tarfile.ReadError(str(error)) from error
            raise


class _InfoThatNeedsEnd(_StrictInfo):
    """Also reports an archive that stops without its closing blocks."""

    errors_that_mean_end = ("EOFHeaderError",)


def _decompressed(stream: IO[bytes]) -> IO[bytes]:
    start = cast("io.BufferedReader", stream).peek(compression.SIGNATURE_LENGTH)
    decompressor = compression.decompressor_for(start)
    if decompressor is None:
        return stream
    return cast("IO[bytes]", decompressor(stream))
