"""Sends a request that the rules have allowed to its site, and reads the whole response.

This is the only part of the gateway that connects to anything. It connects to an address that was
checked, so a second lookup cannot lead it elsewhere. With `network.proxy`, that proxy is given the
host's name and chooses the address.
"""

import asyncio
import io
import os
import socket
import ssl
import time
import urllib.request
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import aiohttp
import certifi
from yarl import URL

from inspect_proctor.errors import InputError
from inspect_proctor.files.read import read_bytes
from inspect_proctor.gateway.body_limits import Slot
from inspect_proctor.gateway.http_types import Headers, HttpRequest, HttpResponse, Refusal, header
from inspect_proctor.gateway.response_body import ENCODINGS
from inspect_proctor.gateway.rules import literal_addresses
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.policy.urls import Address, Url, address_of, host_of

_LARGE_BODY_BYTES = 4 * 2**20
_LOOKUP_CACHE_SECONDS = 60
_MAX_CACHED_LOOKUPS = 4096
_MAX_ADDRESSES_TRIED = 4
_CONNECT_SECONDS = 10
_HOP_BY_HOP_HEADERS = """connection keep-alive proxy-authenticate proxy-authorization
proxy-connection te trailer transfer-encoding upgrade content-length"""
# A range would let a page through in pieces too small to recognise. The others make some servers
# act on another method, host or path than was judged.
_HEADERS_NOT_SENT = frozenset(
    f"""{_HOP_BY_HOP_HEADERS} host expect accept-encoding range if-range request-range if-none-match
    if-modified-since x-http-method x-http-method-override x-method-override x-forwarded-host
    x-forwarded-server x-forwarded-prefix x-host x-original-host x-original-url x-rewrite-url
    forwarded""".split()
)
_HEADERS_NOT_RETURNED = frozenset(f"{_HOP_BY_HOP_HEADERS} accept-ranges alt-svc".split())


class _Lookup(NamedTuple):
    """The cached addresses of a host."""

    expires_at: float
    addresses: list[Address]


class UpstreamClient:
    """The HTTP client that all the trials of a run share."""

    def __init__(self, network: NetworkRules) -> None:
        self._network = network
        self._tls_context = _tls_context(network)
        self._session: aiohttp.ClientSession | None = None
        self._lookups: dict[str, _Lookup] = {}
        self._proxies: dict[str, str] = {}
        if network.proxy == "env":
            self._proxies = urllib.request.getproxies()
            if "http" not in self._proxies and "https" not in self._proxies:
                raise InputError(
                    'network.proxy is "env", but neither HTTPS_PROXY nor HTTP_PROXY is set.'
                )

    async def send(
        self,
        request: HttpRequest,
        slot: Slot,
        count_bytes: Callable[[int], None],
        filter_addresses: Callable[[list[Address]], list[Address]] = lambda every: every,
        check_head: Callable[[HttpResponse], None] = lambda _: None,
    ) -> HttpResponse:
        """Returns the site's response, or raises `Refusal`.

        `slot` is the request's turn at holding a large body (see `body_limits.py`).

        `filter_addresses` returns those of the host's addresses that may be used. `check_head` sees
        the response before its body is read, and `count_bytes` gets the size of each piece of the
        body. Each of the three may raise `Refusal`.
        """
        try:
            async with asyncio.timeout(self._network.timeout) as deadline:
                addresses = await self._addresses(request.url)
                if addresses:
                    addresses = filter_addresses(addresses)
                async with await self._request(request, addresses) as reply:
                    response = _response_head(reply)
                    if request.method != "HEAD":
                        check_head(response)
                        response.body = await self._read_body(reply, count_bytes, slot, deadline)
                    return response
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if deadline.expired():
                raise Refusal("it took longer than network.timeout", 504, "failed") from None
            raise Refusal(
                _failure_reason(error), decision="failed", upstream_status=_proxy_status(error)
            ) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _addresses(self, url: Url) -> list[Address]:
        """Returns the host's addresses, or an empty list if only the proxy can look them up."""
        literal = literal_addresses(url)
        if literal:
            return literal
        cached = self._lookups.get(url.host)
        if cached and cached.expires_at >= time.monotonic():
            return cached.addresses
        addresses = await _look_up(url.host)
        if not addresses and not self._proxy_for(url):
            raise Refusal(f"{url.host} has no address", decision="failed")
        if len(self._lookups) >= _MAX_CACHED_LOOKUPS:
            self._lookups.clear()
        self._lookups[url.host] = _Lookup(time.monotonic() + _LOOKUP_CACHE_SECONDS, addresses)
        return addresses

    async def _request(
        self, request: HttpRequest, addresses: Sequence[Address]
    ) -> aiohttp.ClientResponse:
        """Sends the request to the proxy, or else to the first address that can be reached."""
        url = request.url
        proxy = self._proxy_for(url)
        if self._session is None:
            self._session = self._new_session()
        session = self._session

        def request_at(host: str) -> Awaitable[aiohttp.ClientResponse]:
            return session.request(
                request.method,
                URL(str(url.at(host)), encoded=True),
                headers=_outgoing_headers(request),
                data=request.body or None,
                allow_redirects=False,
                proxy=proxy,
                server_hostname=url.host if url.scheme == "https" else None,
            )

        if proxy:
            return await request_at(url.host)
        *others, last = map(host_of, addresses[:_MAX_ADDRESSES_TRIED])
        for host in others:
            with suppress(aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
                return await request_at(host)
        return await request_at(last)

    async def _read_body(
        self,
        reply: aiohttp.ClientResponse,
        count_bytes: Callable[[int], None],
        slot: Slot,
        deadline: asyncio.Timeout,
    ) -> bytes:
        """Reads the body up to `network.size`, and takes a slot once it proves large."""
        body = io.BytesIO()
        stated_size = reply.content_length or 0
        while max(stated_size, body.tell()) <= self._network.size:
            part = await reply.content.readany()
            if not part:
                return body.getvalue()
            count_bytes(body.write(part))
            if body.tell() > _LARGE_BODY_BYTES:
                await slot.take(deadline)
        raise Refusal("it is larger than network.size")

    def _new_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls_context, limit=0),
            # Cookies would carry state from one trial to the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            max_line_size=2**16,
            max_field_size=2**16,
        )

    def _proxy_for(self, url: Url) -> str | None:
        """Returns the URL of the upstream proxy to use for a URL, or None to connect directly."""
        if self._network.proxy != "env":
            return self._network.proxy
        proxy = self._proxies.get(url.scheme)
        if not proxy or urllib.request.proxy_bypass(url.authority):
            return None
        if "://" not in proxy:
            return f"http://{proxy}"
        return proxy


async def _look_up(host: str) -> list[Address]:
    """Returns a host's addresses from DNS, with IPv4 first, or an empty list if it has none."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    addresses = []
    for *_, socket_address in found:
        address = address_of(str(socket_address[0]))
        if address and address not in addresses:
            addresses.append(address)
    # Many machines have an IPv6 address for a site, and no route to it.
    return sorted(addresses, key=lambda address: address.version)


def _response_head(reply: aiohttp.ClientResponse) -> HttpResponse:
    """Returns the status and the headers that the client may see, with an empty body."""
    raw = [(key.decode("latin-1"), value.decode("latin-1")) for key, value in reply.raw_headers]
    headers = _without_headers(raw, _HEADERS_NOT_RETURNED)
    if reply.method == "HEAD":
        size = header(raw, "content-length")
        if size.isdecimal():
            headers.append(("Content-Length", size))
    return HttpResponse(reply.status, headers, b"")


def _outgoing_headers(request: HttpRequest) -> Headers:
    # pip asks for a .tar.gz unencoded, and checks its hash.
    wants_unencoded = header(request.headers, "accept-encoding") == "identity"
    return [
        ("Host", request.url.authority),
        *_without_headers(request.headers, _HEADERS_NOT_SENT),
        ("Accept-Encoding", "identity" if wants_unencoded else ENCODINGS),
    ]


def _without_headers(headers: Headers, names: frozenset[str]) -> Headers:
    """Drops the named headers. An underscore counts as a dash, as it does for some servers."""
    return [(key, value) for key, value in headers if key.lower().replace("_", "-") not in names]


def _tls_context(network: NetworkRules) -> ssl.SSLContext:
    """Returns a context that trusts the system's authorities and those in `network.ca_file`."""
    context = ssl.create_default_context()
    if not context.cert_store_stats()["x509_ca"] and not os.environ.get("SSL_CERT_DIR"):
        context.load_verify_locations(certifi.where())
    file = network.ca_file
    if file:
        try:
            data = read_bytes(file, 16 * 2**20)
            text = data.replace(b"\0", b"").decode("ascii", "ignore")  # It may be in UTF-16.
            is_pem = "-----BEGIN" in text
            context.load_verify_locations(cadata=text if is_pem else data)
        except (ssl.SSLError, ValueError):
            raise InputError(f"network.ca_file: {file} holds no certificate.") from None
        except InputError as error:
            raise InputError(f"network.ca_file: {error}") from error
    return context


def _proxy_status(error: Exception) -> int | None:
    """Returns the status with which a proxy refused to connect, if that is what went wrong."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return error.status
    return None


def _failure_reason(error: Exception) -> str:
    """Returns the log's reason for a failed request.

    It never uses the error's own text, which can hold the URL or the proxy's password.
    """
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "")
        return f"its certificate is not trusted ({why}). See network.ca_file"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return "cannot connect to the proxy"
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return "cannot connect"
    return f"the exchange broke off ({type(error).__name__})"
