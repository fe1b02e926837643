"""Reads a tar as a stream, whatever its compression, and in bounded memory."""

import io
import tarfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple, Self, cast

from inspect_proctor.files import compression

MAX_HEADER = 2**20
"""`tarfile` holds a member's long names, attributes and map of holes in memory."""

DAMAGE = (tarfile.TarError, *compression.STREAM_ERRORS)
"""What reading a member or its content may raise."""

Content = Callable[[tarfile.TarInfo], IO[bytes] | None]


class Member(NamedTuple):
    info: tarfile.TarInfo
    content: Content
    header_size: int


def members(stream: IO[bytes], *, needs_end: bool) -> Iterator[Member]:
    """With `needs_end`, a tar that lacks its closing blocks counts as cut short."""
    metered, kind = _Metered(_plain(stream)), _EndedInfo if needs_end else _Info
    try:
        with tarfile.open(fileobj=cast("IO[bytes]", metered), mode="r|", tarinfo=kind) as tar:
            while info := tar.next():
                # It would keep every member, and the attributes that some give to all later ones.
                tar.members.clear()  # type: ignore[attr-defined]
                tar.pax_headers = {}
                if info.size < 0 or "\0" in info.linkname:
                    raise ValueError(f"the header of {info.name[:200]!r} is damaged")
                size, metered.header_size = metered.header_size or 0, None
                yield Member(info, tar.extractfile, size)
                metered.header_size = 0
    except (ValueError, IndexError, OverflowError, RecursionError) as error:
        raise tarfile.ReadError(str(error)[:300]) from error


class _Metered:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.header_size: int | None = 0
        """None while a member's content is read."""

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if self.header_size is not None:
            self.header_size += len(data)
            if self.header_size > MAX_HEADER:
                raise tarfile.ReadError(f"a header is over {MAX_HEADER >> 20}MiB")
        return data


class _Info(tarfile.TarInfo):
    """`tarfile` takes a damaged header for the archive's end."""

    needs_end = False

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            # These two classes are not in `tarfile.__all__`.
            ends = {"EOFHeaderError"} if cls.needs_end else {"EOFHeaderError", "EmptyHeaderError"}
            if type(error).__name__ not in ends:
                raise tarfile.ReadError(str(error)) from error
            raise


class _EndedInfo(_Info):
    needs_end = True


def _plain(stream: IO[bytes]) -> IO[bytes]:
    start = cast("io.BufferedReader", stream).peek(compression.SIGNATURE_LENGTH)
    decompressor = compression.decompressor_for(start)
    if decompressor is None:
        return stream
    return cast("IO[bytes]", decompressor(stream))
