"""HTTP/1.1 as clients speak it to a proxy. Pure."""

import re
from collections import deque
from dataclasses import dataclass, field

import httptools

from inspect_proctor.gateway.messages import Headers, Refusal, Request, Response, header, phrase
from inspect_proctor.policy import urls
from inspect_proctor.policy.urls import Url

MAX_HEAD = 2**16
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_BREAKS = re.compile(r"[\r\n\0]")


@dataclass(slots=True)
class Incoming:
    method: str = ""
    target: bytes = b""
    headers: Headers = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    keep_alive: bool = False


class Parser:
    """Collects the requests of one connection in `ready`."""

    def __init__(self, max_body: int) -> None:
        self.ready: deque[Incoming] = deque()
        self.awaits_continue = False
        self.begun = False
        """Whether a part of the next request has come."""
        self._max_body = max_body
        self._current = Incoming()
        self._overhead = 0
        self._parser = httptools.HttpRequestParser(self)

    @property
    def body_size(self) -> int:
        """Of the request that has begun, so far."""
        return len(self._current.body)

    def feed(self, data: bytes) -> None:
        """Raises `Refusal`, after which the connection is of no use."""
        self._overhead += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            last = self.ready[-1]
            last.keep_alive = False  # It is served as it is, with no upgrade.
            stated = header(last.headers, "content-length").strip("0")
            if stated or header(last.headers, "transfer-encoding"):  # The parser drops its body.
                raise Refusal("it has a body, and asks for another protocol", 400) from None
        except httptools.HttpParserError as error:
            own = error.__context__
            raise (
                own if isinstance(own, Refusal) else Refusal("it is not valid HTTP", 400)
            ) from None
        if self._overhead > MAX_HEAD + len(self._current.body):
            raise Refusal("its head is over the limit of 64KiB", 431)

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
        self._overhead -= len(part)
        if self.body_size > self._max_body:
            raise Refusal("its body is larger than network.size", 413)

    def on_message_complete(self) -> None:
        self.ready.append(self._current)
        self._current, self._overhead = Incoming(), 0
        self.begun = self.awaits_continue = False


def request_of(incoming: Incoming, tunnel: Url | None) -> Request:
    """Raises `Refusal` where the target, the Host header and the tunnel do not name one site."""
    target = incoming.target.decode(errors="surrogateescape")
    if tunnel and target.startswith("/"):
        target = f"{tunnel.scheme}://{tunnel.authority}{target}"
    try:
        url = urls.parse(target)
        named = header(incoming.headers, "host")
        host, port = urls.split_authority(named) if named else (url.host, None)
    except urls.UrlError as error:
        raise Refusal(f"its URL or Host header {error}", 400) from None
    if host != url.host or port not in (None, url.port):
        raise Refusal(f"its Host header names {host}, and it goes to {url.authority}", 421)
    if tunnel and (tunnel.scheme, tunnel.authority) != (url.scheme, url.authority):
        raise Refusal(f"it names {url.authority} in a tunnel to {tunnel.authority}", 421)
    # Some servers read a GET's body as its query, which no rule would have seen.
    body = b"" if incoming.method in ("GET", "HEAD") else bytes(incoming.body)
    return Request(incoming.method, url, incoming.headers, body)


def head_of(response: Response, *, sized: bool, keep_alive: bool) -> bytes:
    """Without `sized`, as for HEAD, a length that the site gave stands."""
    lines = [f"HTTP/1.1 {response.status} {phrase(response.status)}"]
    given = ""
    for key, value in response.headers:
        if key.lower() == "content-length":
            given = value if value.isdecimal() else ""
        elif key.lower() != "connection" and _TOKEN.fullmatch(key) and not _BREAKS.search(value):
            lines.append(f"{key}: {value}")
    size = len(response.body) if sized or response.body else given
    if size != "" and response.status not in (204, 304):
        lines.append(f"Content-Length: {size}")
    lines.append(f"Connection: {'keep-alive' if keep_alive else 'close'}\r\n\r\n")
    return "\r\n".join(lines).encode("latin-1", "replace")
