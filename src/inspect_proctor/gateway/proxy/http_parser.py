"""Parses the HTTP/1.1 requests that clients send to the proxy, and formats the responses' heads.

It does no I/O. The proxy feeds it the bytes that it reads.
"""

import re
from collections import deque
from dataclasses import dataclass, field

import httptools

from inspect_proctor.gateway.http_types import (
    Headers,
    HttpRequest,
    HttpResponse,
    Refusal,
    header,
    phrase,
)
from inspect_proctor.policy import urls
from inspect_proctor.policy.urls import Url

MAX_HEAD_BYTES = 2**16
HEAD_TOO_LARGE_REASON = "its head is over the limit of 64KiB"
STATUSES_WITHOUT_BODY = (204, 304)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_LINE_BREAKS = re.compile(r"[\r\n\0]")


@dataclass(slots=True)
class RawRequest:
    """A request as the client sent it, before its target has been checked."""

    method: str = ""
    target: bytes = b""
    headers: Headers = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    keep_alive: bool = False


class Parser:
    """Collects the complete requests of one connection in `ready`.

    The methods whose names begin with `on_` are callbacks for `httptools`.
    """

    def __init__(self, max_body: int) -> None:
        self.ready: deque[RawRequest] = deque()
        self.awaits_continue = False
        self.begun = False
        """This is true once a part of the next request has arrived."""
        self._max_body = max_body
        self._current = RawRequest()
        self._non_body_bytes = 0
        self._parser = httptools.HttpRequestParser(self)

    @property
    def body_size(self) -> int:
        """Returns how many bytes of the current request's body have arrived."""
        return len(self._current.body)

    def feed(self, data: bytes) -> None:
        """Parses more bytes. If it raises `Refusal`, the connection has to be closed."""
        self._non_body_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            last = self.ready[-1]
            last.keep_alive = False  # It is served as it is, with no upgrade.
            has_length = bool(header(last.headers, "content-length").strip("0"))
            # The parser drops the body of a request that asks for an upgrade.
            if has_length or header(last.headers, "transfer-encoding"):
                raise Refusal("it has a body, and asks for another protocol", 400) from None
        except httptools.HttpParserError as error:
            if isinstance(error.__context__, Refusal):  # One of the callbacks raised it.
                raise error.__context__ from None
            raise Refusal("it is not valid HTTP", 400) from None
        if self._non_body_bytes > MAX_HEAD_BYTES + len(self._current.body):
            raise Refusal(HEAD_TOO_LARGE_REASON, 431)

    def on_message_begin(self) -> None:
        self.begun = True

    def on_url(self, part: bytes) -> None:
        self._current.target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._current.headers.append(
            (name.decode("latin-1"), value.decode(errors="replace").strip())
        )

    def on_headers_complete(self) -> None:
        self._current.method = self._parser.get_method().decode()
        self._current.keep_alive = self._parser.should_keep_alive()
        self.awaits_continue = header(self._current.headers, "expect").lower() == "100-continue"

    def on_body(self, part: bytes) -> None:
        self._current.body += part
        self._non_body_bytes -= len(part)
        if self.body_size > self._max_body:
            raise Refusal("its body is larger than network.size", 413)

    def on_message_complete(self) -> None:
        self.ready.append(self._current)
        self._current = RawRequest()
        self._non_body_bytes = 0
        self.begun = False
        self.awaits_continue = False


def validate_request(raw: RawRequest, tunnel: Url | None) -> HttpRequest:
    """Returns the request with its URL parsed.

    Raises `Refusal` unless the target, the Host header and the tunnel all name the same site.
    """
    target = raw.target.decode(errors="surrogateescape")
    if tunnel and target.startswith("/"):
        target = f"{tunnel.scheme}://{tunnel.authority}{target}"
    try:
        url = urls.parse(target)
        host_header = header(raw.headers, "host")
        if host_header:
            host, port = urls.split_authority(host_header)
        else:
            host, port = url.host, None
    except urls.UrlError as error:
        raise Refusal(f"its URL or Host header {error}", 400) from None
    if host != url.host or port not in (None, url.port):
        raise Refusal(f"its Host header names {host}, and it goes to {url.authority}", 421)
    if tunnel and (tunnel.scheme, tunnel.authority) != (url.scheme, url.authority):
        raise Refusal(f"it names {url.authority} in a tunnel to {tunnel.authority}", 421)
    # Some servers read a GET's body as its query, which no rule would have seen.
    body = b"" if raw.method in ("GET", "HEAD") else bytes(raw.body)
    return HttpRequest(raw.method, url, raw.headers, body)


def head_of(response: HttpResponse, *, sized: bool, keep_alive: bool) -> bytes:
    """Returns a response's status line and headers, without any header that is malformed.

    With `sized`, Content-Length is the size of the body. Without it, as in the answer to HEAD, an
    empty body keeps the length that the site stated.
    """
    lines = [f"HTTP/1.1 {response.status} {phrase(response.status)}"]
    length = ""
    for name, value in response.headers:
        if name.lower() == "content-length":
            length = value if value.isdecimal() else ""
        elif name.lower() != "connection" and _is_well_formed(name, value):
            lines.append(f"{name}: {value}")
    if sized or response.body:
        length = str(len(response.body))
    if length and response.status not in STATUSES_WITHOUT_BODY:
        lines.append(f"Content-Length: {length}")
    connection = "keep-alive" if keep_alive else "close"
    lines.append(f"Connection: {connection}\r\n\r\n")
    return "\r\n".join(lines).encode("latin-1", "replace")


def _is_well_formed(name: str, value: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name)) and not _LINE_BREAKS.search(value)
