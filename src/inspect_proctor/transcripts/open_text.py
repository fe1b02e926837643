"""Opens a file or pipe as text, whatever its compression and encoding, within the size limits."""

import io
import math
from collections.abc import Callable
from typing import IO, Any, cast

from inspect_proctor.files import compression
from inspect_proctor.files.encoding import text_stream
from inspect_proctor.transcripts.limits import (
    FREE_EXPANSION_BYTES,
    MAX_PIPED_BYTES,
    MAX_STREAM_RATIO,
    UnreadableError,
)

_BUFFER_BYTES = 2**16


class _CountingReader(io.RawIOBase):
    """Counts the bytes that are read through it, and refuses to go on past its limit."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self.count = 0
        self.limit = math.inf

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.count > self.limit:
            mebibytes = MAX_PIPED_BYTES // 2**20
            raise UnreadableError(f"no transcript ends in {mebibytes:,}MiB. Save it to a file")
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)


class DecompressedFile:
    """Gives a file's content, decompressed if need be.

    A compressed stream that breaks off ends there, so that what came before can still be read.
    `stream_error` then says why.
    """

    def __init__(self, file: io.BufferedReader) -> None:
        self.stream_error: str | None = None
        self._stored = _CountingReader(file.read1)
        self._content = self._stored
        decompressor = compression.decompressor_for(file.peek(compression.SIGNATURE_LENGTH))
        if decompressor:
            self._decompress = decompressor(cast(IO[bytes], self._stored)).read1
            self._content = _CountingReader(self._read_decompressed)
        self.bytes = io.BufferedReader(self._content, _BUFFER_BYTES)
        self._is_pipe = not file.seekable()
        self.renew_pipe_limit()

    @property
    def stored_bytes_read(self) -> int:
        """Returns how much of the file itself has been read, before decompression."""
        return self._stored.count

    def renew_pipe_limit(self) -> None:
        """Allows a pipe as much again. It is called whenever the pipe has given a transcript."""
        if self._is_pipe:
            for reader in (self._stored, self._content):
                reader.limit = reader.count + MAX_PIPED_BYTES

    def is_zip(self) -> bool:
        return self.bytes.peek(4).startswith(compression.ZIP_SIGNATURE)

    def text(self) -> IO[str]:
        return text_stream(self.bytes)

    def _read_decompressed(self, size: int) -> bytes:
        if self._content.count > max(FREE_EXPANSION_BYTES, MAX_STREAM_RATIO * self._stored.count):
            raise UnreadableError(f"it expands to over {MAX_STREAM_RATIO} times its size")
        if self.stream_error:
            return b""
        try:
            return self._decompress(size)
        except compression.STREAM_ERRORS as error:
            self.stream_error = f"the compressed data is cut off or corrupt ({error})"
            return b""
