"""A frozen web: responses in a WARC file, as they came and before the censor saw them."""

import fcntl
import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, BinaryIO

from warcio.archiveiterator import WARCIterator
from warcio.bufferedreaders import ChunkedDataReader
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from inspect_proctor.errors import InputError, MachineError, ProctorError
from inspect_proctor.files.privacy import open_for_owner
from inspect_proctor.gateway.credentials import without_credentials
from inspect_proctor.gateway.http_types import HttpRequest, HttpResponse, Refusal, phrase
from inspect_proctor.policy import urls

FORMAT = 1
_FORMAT_FIELD, _REQUEST_FIELD = "Proctor-Format", "Proctor-Request"
_NOT_KEPT = ("set-cookie", "transfer-encoding")


class Recording:
    """The first response to each request. Any tool's WARC of GET requests can be read."""

    def __init__(self, file: Path, *, writing: bool) -> None:
        self._file = file
        self._offsets: dict[tuple[str, str], int] = {}
        self._key = "network.record" if writing else "network.replay"
        try:
            if writing:
                file.parent.mkdir(parents=True, exist_ok=True)
            with open(file, "a+b" if writing else "rb", opener=open_for_owner) as stream:
                fcntl.flock(stream, fcntl.LOCK_SH)
                stream.seek(0)
                self._index(stream)
        except OSError as error:
            raise InputError(f"{self._key}: {file}: {error.strerror}.") from error

    def find(self, request: HttpRequest, limit: int) -> HttpResponse:
        """Raises `Refusal` for a miss."""
        asked, url = _key(request)
        offset = self._offsets.get((asked, url))
        if offset is None and request.method == "HEAD":
            offset = self._offsets.get(("GET", url))
        if offset is None:
            raise Refusal("it is not in the recording", 404, "missed")
        with self._reading(offset), self._file.open("rb") as stream:
            stream.seek(offset)
            record = next(WARCIterator(stream))
            head, source = record.http_headers, record.raw_stream
            if head.get_header("Transfer-Encoding", "").lower() == "chunked":
                source = ChunkedDataReader(source)
            headers = [each for each in head.headers if each[0].lower() not in _NOT_KEPT]
            response = HttpResponse(int(head.get_statuscode()), headers, source.read(limit + 1))
        if len(response.body) > limit:
            raise Refusal("it is larger than network.size")
        return response

    def keep(self, request: HttpRequest, response: HttpResponse) -> None:
        asked, url = key = _key(request)
        if key in self._offsets or response.status == 429 or response.status >= 500:
            return  # A passing fault would be frozen in place of the page.
        self._offsets[key] = -1
        response = without_credentials(request, response)
        headers = [x for x in response.headers if x[0].isascii() and x[0].lower() not in _NOT_KEPT]
        status = f"{response.status} {phrase(response.status)}"
        buffer = io.BytesIO()
        writer = WARCWriter(buffer, gzip=self._file.suffix.lower() == ".gz", warc_version="1.1")
        record = writer.create_warc_record(
            url,
            "response",
            payload=io.BytesIO(response.body),
            length=len(response.body),
            http_headers=StatusAndHeaders(status, headers, protocol="HTTP/1.1"),
            warc_headers_dict={_FORMAT_FIELD: str(FORMAT), _REQUEST_FIELD: asked},
        )
        writer.write_record(record)
        append(self._file, buffer.getvalue())

    def _index(self, stream: BinaryIO) -> None:
        records, offset = WARCIterator(stream), 0
        while True:
            with self._reading(offset):
                record = next(records, None)
                if record is None:
                    stream.seek(offset)
                    if stream.read(2**16).strip():  # An editor may add blank lines.
                        raise EOFError
                    return
                self._add(record, records.get_record_offset())
                if record.raw_stream.limit:
                    raise EOFError
                offset = records.get_record_offset() + records.get_record_length()

    def _add(self, record: Any, offset: int) -> None:
        field = record.rec_headers.get_header
        if int(field(_FORMAT_FIELD, 0)) > FORMAT:
            raise InputError(f"{self._file} has format {field(_FORMAT_FIELD)}. Upgrade Proctor.")
        if record.rec_type == "response" and record.http_headers:
            with suppress(urls.UrlError):
                url = urls.parse(field("WARC-Target-URI", "")).loggable
                self._offsets.setdefault((field(_REQUEST_FIELD, "GET"), url), offset)

    def _has_lost_line_ends(self) -> bool:
        with suppress(OSError), self._file.open("rb") as stream:
            return bool(re.match(rb"WARC/[\d.]+(?!\r\n)[\r\n]", stream.read(16)))
        return False

    @contextmanager
    def _reading(self, offset: int) -> Iterator[None]:
        try:
            with redirect_stderr(io.StringIO()):  # warcio prints its doubts.
                yield
        except ProctorError:
            raise
        except Exception as error:
            advice = f" To keep what comes before: truncate -s {offset} FILE" if offset else ""
            if not offset and self._has_lost_line_ends():
                advice = " Its line ends have been changed. Keep it as a binary file."
            raise InputError(
                f"{self._key}: {self._file} has no whole WARC record at byte {offset:,}.{advice}"
            ) from error


def append(file: Path, data: bytes) -> None:
    """Add whole records, or on a failure nothing."""
    try:
        with open(file, "ab", buffering=0, opener=open_for_owner) as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            size = os.fstat(stream.fileno()).st_size
            try:
                while data:
                    data = data[stream.write(data) :]
            except OSError:
                stream.truncate(size)
                raise
    except OSError as error:
        raise MachineError(f"Cannot record to {file}: {error.strerror}.") from error


def _key(request: HttpRequest) -> tuple[str, str]:
    digest = f" {hashlib.sha256(request.body).hexdigest()}" if request.body else ""
    return request.method + digest, request.url.loggable
