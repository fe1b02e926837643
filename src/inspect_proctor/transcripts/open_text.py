"""Opens a file as text, whatever its compression and encoding."""

import io
import math
from collections.abc import Callable
from typing import IO, Any, cast

from inspect_proctor.files import compression
from inspect_proctor.files.encoding import text_stream
from inspect_proctor.transcripts.limits import (
    FREE_EXPANSION,
    MAX_PIPED,
    MAX_STREAM_RATIO,
    Unreadable,
)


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
        decompressor = compression.decompressor_for(file.peek(compression.SIGNATURE_LENGTH))
        if decompressor:
            self._expand = decompressor(cast(IO[bytes], self._packed)).read1
            self._plain = _Metered(self._expanded)
        self.bytes = io.BufferedReader(self._plain, 2**16)
        self._endless = not file.seekable()
        self.renew()

    @property
    def stored(self) -> int:
        """How much of the file itself has been read."""
        return self._packed.count

    def renew(self) -> None:
        """Allows a pipe as much again. It is called whenever the pipe has given a transcript."""
        if self._endless:
            for meter in (self._packed, self._plain):
                meter.limit = meter.count + MAX_PIPED

    def is_zip(self) -> bool:
        return self.bytes.peek(4).startswith(compression.ZIP_SIGNATURE)

    def text(self) -> IO[str]:
        return text_stream(self.bytes)

    def _expanded(self, size: int) -> bytes:
        if self._plain.count > max(FREE_EXPANSION, MAX_STREAM_RATIO * self._packed.count):
            raise Unreadable(f"it expands to over {MAX_STREAM_RATIO} times its size")
        try:
            return b"" if self.fault else self._expand(size)
        except compression.STREAM_ERRORS as error:
            self.fault = f"the compressed data is cut off or corrupt ({error})"
            return b""
