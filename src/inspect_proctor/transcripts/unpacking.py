"""Opens a file as text, whatever its compression and encoding."""

import codecs
import gzip
import io
import json
import math
import zlib
from collections.abc import Callable
from typing import IO, Any, cast

import zstandard

from inspect_proctor.transcripts.limits import (
    FREE_EXPANSION,
    MAX_PIPED,
    MAX_STREAM_RATIO,
    Unreadable,
)

_WINDOWS = "proctor-windows-1252"


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS, _as_windows_text)


class _Metered(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self.count = 0
        self.limit = math.inf

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.count > self.limit:
            raise Unreadable(f"no transcript ends in {MAX_PIPED // 2**20:,}MiB. Save it to a file")
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)


class Unpacked:
    """A file's content. A stream that breaks off ends there, and `fault` says why."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.fault: str | None = None
        self._packed = _Metered(file.read1)
        self._plain = self._packed
        source = cast(IO[bytes], self._packed)
        if file.peek(2).startswith(b"\x1f\x8b"):
            self._expand = gzip.GzipFile(fileobj=source).read1
            self._plain = _Metered(self._expanded)
        elif file.peek(4).startswith(zstandard.FRAME_HEADER):
            reader = zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True)
            self._expand = reader.read1
            self._plain = _Metered(self._expanded)
        self.bytes = io.BufferedReader(self._plain, 2**16)
        self._endless = not file.seekable()
        self.renew()

    @property
    def stored(self) -> int:
        """How much of the file itself has been read."""
        return self._packed.count

    def renew(self) -> None:
        """Allows a pipe as much again. For whenever it has given something."""
        for meter in (self._packed, self._plain) if self._endless else ():
            meter.limit = meter.count + MAX_PIPED

    def is_zip(self) -> bool:
        return self.bytes.peek(4).startswith(b"PK\x03\x04")

    def text(self) -> IO[str]:
        encoding = json.detect_encoding(self.bytes.peek(4)[:4])
        errors = _WINDOWS if encoding.startswith("utf-8") else "replace"
        return io.TextIOWrapper(self.bytes, encoding, errors)

    def _expanded(self, size: int) -> bytes:
        if self._plain.count > max(FREE_EXPANSION, MAX_STREAM_RATIO * self._packed.count):
            raise Unreadable(f"it expands to over {MAX_STREAM_RATIO} times its size")
        try:
            return b"" if self.fault else self._expand(size)
        except (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
            self.fault = f"the compressed data is cut off or corrupt ({error})"
            return b""
