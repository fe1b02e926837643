"""Records web responses in a WARC file, and replays them, so that runs can see the same web.

It serves `network.record` and `network.replay`. A response is stored before the censor sees it, so
a replay is censored afresh.
"""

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
from inspect_proctor.files.locks import lock_file
from inspect_proctor.files.privacy import open_for_owner
from inspect_proctor.files.stored import check_format
from inspect_proctor.gateway.credentials import without_credentials
from inspect_proctor.gateway.http_types import HttpRequest, HttpResponse, Refusal, phrase
from inspect_proctor.policy import urls

FORMAT = 1
_FORMAT_FIELD = "Proctor-Format"
_REQUEST_FIELD = "Proctor-Request"
_DROPPED_HEADERS = ("set-cookie", "transfer-encoding")


class Recording:
    """Holds the first response to each request. It can read any tool's WARC of GET requests."""

    def __init__(self, file: Path, *, writing: bool) -> None:
        self._file = file
        self._offsets: dict[tuple[str, str], int] = {}
        self._policy_key = "network.record" if writing else "network.replay"
        try:
            if writing:
                file.parent.mkdir(parents=True, exist_ok=True)
            with open(file, "a+b" if writing else "rb", opener=open_for_owner) as stream:
                lock_file(stream, shared=True)
                stream.seek(0)
                self._index(stream)
        except OSError as error:
            raise InputError(f"{self._policy_key}: {file}: {error.strerror}.") from error

    def find(self, request: HttpRequest, limit: int) -> HttpResponse:
        """Returns the recorded response. Raises `Refusal` if it is missing or over `limit`."""
        signature, url = _request_key(request)
        offset = self._offsets.get((signature, url))
        if offset is None and request.method == "HEAD":
            offset = self._offsets.get(("GET", url))
        if offset is None:
            raise Refusal("it is not in the recording", 404, "missed")
        with self._reporting_damage(offset), self._file.open("rb") as stream:
            stream.seek(offset)
            record = next(WARCIterator(stream))
            http_headers = record.http_headers
            source = record.raw_stream
            if http_headers.get_header("Transfer-Encoding", "").lower() == "chunked":
                source = ChunkedDataReader(source)
            headers = [
                (name, value)
                for name, value in http_headers.headers
                if name.lower() not in _DROPPED_HEADERS
            ]
            response = HttpResponse(
                int(http_headers.get_statuscode()), headers, source.read(limit + 1)
            )
        if len(response.body) > limit:
            raise Refusal("it is larger than network.size")
        return response

    def keep(self, request: HttpRequest, response: HttpResponse) -> None:
        """Appends a response without its credentials, unless the request already has one."""
        key = _request_key(request)
        signature, url = key
        if key in self._offsets or response.status == 429 or response.status >= 500:
            return  # A temporary failure would be replayed in place of the page.
        self._offsets[key] = -1  # While recording, only the key is needed.
        response = without_credentials(request, response)
        headers = [
            (name, value)
            for name, value in response.headers
            if name.isascii() and name.lower() not in _DROPPED_HEADERS
        ]
        status = f"{response.status} {phrase(response.status)}"
        buffer = io.BytesIO()
        writer = WARCWriter(buffer, gzip=self._file.suffix.lower() == ".gz", warc_version="1.1")
        record = writer.create_warc_record(
            url,
            "response",
            payload=io.BytesIO(response.body),
            length=len(response.body),
            http_headers=StatusAndHeaders(status, headers, protocol="HTTP/1.1"),
            warc_headers_dict={_FORMAT_FIELD: str(FORMAT), _REQUEST_FIELD: signature},
        )
        writer.write_record(record)
        append(self._file, buffer.getvalue())

    def _index(self, stream: BinaryIO) -> None:
        """Notes where each response starts. Raises `InputError` if a record is not whole."""
        records = WARCIterator(stream)
        offset = 0
        while True:
            with self._reporting_damage(offset):
                record = next(records, None)
                if record is None:
                    stream.seek(offset)
                    if stream.read(2**16).strip():  # An editor may add blank lines.
                        raise EOFError
                    return
                self._index_record(record, records.get_record_offset())
                if record.raw_stream.limit:  # The file ends before the record does.
                    raise EOFError
                offset = records.get_record_offset() + records.get_record_length()

    def _index_record(self, record: Any, offset: int) -> None:
        field = record.rec_headers.get_header
        check_format(self._file, int(field(_FORMAT_FIELD, 0)), FORMAT)
        if record.rec_type == "response" and record.http_headers:
            with suppress(urls.UrlError):
                url = urls.parse(field("WARC-Target-URI", "")).loggable
                self._offsets.setdefault((field(_REQUEST_FIELD, "GET"), url), offset)

    def _has_lost_line_ends(self) -> bool:
        """Returns whether a tool has changed the CRLF that ends the file's first line."""
        with suppress(OSError), self._file.open("rb") as stream:
            return bool(re.match(rb"WARC/[\d.]+(?!\r\n)[\r\n]", stream.read(16)))
        return False

    @contextmanager
    def _reporting_damage(self, offset: int) -> Iterator[None]:
        """Turns a failure to read the record at `offset` into an `InputError` with advice."""
        try:
            with redirect_stderr(io.StringIO()):  # warcio prints warnings there.
                yield
        except ProctorError:
            raise
        except Exception as error:
            advice = ""
            if offset:
                advice = f" To keep what comes before: truncate -s {offset} FILE"
            elif self._has_lost_line_ends():
                advice = " Its line ends have been changed. Keep it as a binary file."
            raise InputError(
                f"{self._policy_key}: {self._file} has no whole WARC record "
                f"at byte {offset:,}.{advice}"
            ) from error


def append(file: Path, data: bytes) -> None:
    """Appends whole records to a WARC file. On a failure, it leaves the file as it was."""
    try:
        with open(file, "ab", buffering=0, opener=open_for_owner) as stream:
            lock_file(stream)
            size = os.fstat(stream.fileno()).st_size
            try:
                while data:
                    data = data[stream.write(data) :]
            except OSError:
                stream.truncate(size)
                raise
    except OSError as error:
        raise MachineError(f"Cannot record to {file}: {error.strerror}.") from error


def _request_key(request: HttpRequest) -> tuple[str, str]:
    """Returns a request's signature and URL. The signature is its method and its body's digest."""
    signature = request.method
    if request.body:
        signature += f" {hashlib.sha256(request.body).hexdigest()}"
    return signature, request.url.loggable
