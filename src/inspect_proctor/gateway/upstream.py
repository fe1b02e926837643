"""Sends a request that has been allowed, and reads its response whole."""

import asyncio
import io
import os
import socket
import ssl
import time
import urllib.request
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import aiohttp
import certifi
from yarl import URL

from inspect_proctor.errors import InputError
from inspect_proctor.gateway.content import ENCODINGS
from inspect_proctor.gateway.messages import Headers, Refusal, Request, Response, header
from inspect_proctor.gateway.rules import literal_addresses
from inspect_proctor.gateway.slots import Slot
from inspect_proctor.inputs import read_bytes
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.policy.urls import Address, Url, address_of, host_of

_LARGE = 4 * 2**20
_LOOKUP_SECONDS = 60
_CONNECT_SECONDS = 10
_ONE_HOP = """connection keep-alive proxy-authenticate proxy-authorization proxy-connection te
trailer transfer-encoding upgrade content-length"""
# A range would let a page through in pieces too small to recognise. The others make some servers
# act on another method, host or path than was judged.
_NOT_SENT = frozenset(
    f"""{_ONE_HOP} host expect accept-encoding range if-range request-range if-none-match
    if-modified-since x-http-method x-http-method-override x-method-override x-forwarded-host
    x-forwarded-server x-forwarded-prefix x-host x-original-host x-original-url x-rewrite-url
    forwarded""".split()
)
_NOT_RETURNED = frozenset(f"{_ONE_HOP} accept-ranges alt-svc".split())


class Upstream:
    def __init__(self, network: NetworkRules) -> None:
        self._network = network
        self._trust = _trust(network)
        self._session: aiohttp.ClientSession | None = None
        self._lookups: dict[str, tuple[float, list[Address]]] = {}
        self._proxies = urllib.request.getproxies() if network.proxy == "env" else {}
        if network.proxy == "env" and not {"http", "https"} & set(self._proxies):
            raise InputError(
                'network.proxy is "env", but neither HTTPS_PROXY nor HTTP_PROXY is set.'
            )

    async def send(
        self,
        request: Request,
        slot: Slot,
        count: Callable[[int], None],
        vet: Callable[[list[Address]], list[Address]] = list,
        admit: Callable[[Response], None] = lambda _: None,
    ) -> Response:
        """Raises `Refusal`, and so may each of the functions.

        `vet` gives those of the host's addresses that may be used, `admit` sees the response's
        head, and `count` the size of each piece of its body.
        """
        try:
            async with asyncio.timeout(self._network.timeout) as deadline:
                if addresses := await self._addresses(request.url):
                    addresses = vet(addresses)
                async with await self._reply(request, addresses) as reply:
                    response = _head(reply)
                    if request.method != "HEAD":
                        admit(response)
                        response.body = await self._body(reply, count, slot, deadline)
                    return response
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if deadline.expired():
                raise Refusal("it took longer than network.timeout", 504, "failed") from None
            raise Refusal(_cause(error), decision="failed") from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _addresses(self, url: Url) -> list[Address]:
        """Empty where only the proxy can look the name up."""
        if literal := literal_addresses(url):
            return literal
        until, addresses = self._lookups.get(url.host, (0, []))
        if until < time.monotonic():
            addresses = await _look_up(url.host)
            if not addresses and not self._proxy(url):
                raise Refusal(f"{url.host} has no address", decision="failed")
            if len(self._lookups) >= 4096:
                self._lookups.clear()
            self._lookups[url.host] = time.monotonic() + _LOOKUP_SECONDS, addresses
        return addresses

    async def _reply(
        self, request: Request, addresses: Sequence[Address]
    ) -> aiohttp.ClientResponse:
        """From the first address that can be connected to."""
        url, proxy = request.url, self._proxy(request.url)
        session = self._session = self._session or self._open()

        def ask(host: str) -> Awaitable[aiohttp.ClientResponse]:
            return session.request(
                request.method,
                URL(str(url.at(host)), encoded=True),
                headers=_outgoing(request),
                data=request.body or None,
                allow_redirects=False,
                proxy=proxy,
                server_hostname=url.host if url.scheme == "https" else None,
            )

        *others, last = [url.host] if proxy else map(host_of, addresses[:4])
        for host in others:
            with suppress(aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
                return await ask(host)
        return await ask(last)

    async def _body(
        self,
        reply: aiohttp.ClientResponse,
        count: Callable[[int], None],
        slot: Slot,
        deadline: asyncio.Timeout,
    ) -> bytes:
        body, stated = io.BytesIO(), reply.content_length or 0
        while max(stated, body.tell()) <= self._network.size:
            if not (part := await reply.content.readany()):
                return body.getvalue()
            count(body.write(part))
            if body.tell() > _LARGE:
                await slot.take(deadline)
        raise Refusal("it is larger than network.size")

    def _open(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._trust, limit=0),
            # Cookies would carry one trial's doings to the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            max_line_size=2**16,
            max_field_size=2**16,
        )

    def _proxy(self, url: Url) -> str | None:
        if self._network.proxy != "env":
            return self._network.proxy
        proxy = self._proxies.get(url.scheme)
        if not proxy or urllib.request.proxy_bypass(url.authority):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


async def _look_up(host: str) -> list[Address]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    addresses = {address_of(str(place[0])): None for *_, place in found}
    # Many machines have an IPv6 address for a site, and no route to it.
    return sorted((each for each in addresses if each), key=lambda each: each.version)


def _head(reply: aiohttp.ClientResponse) -> Response:
    raw = [(key.decode("latin-1"), value.decode("latin-1")) for key, value in reply.raw_headers]
    headers = _without(raw, _NOT_RETURNED)
    if reply.method == "HEAD" and (size := header(raw, "content-length")).isdecimal():
        headers.append(("Content-Length", size))
    return Response(reply.status, headers, b"")


def _outgoing(request: Request) -> Headers:
    # pip asks for a .tar.gz unencoded, and checks its hash.
    plain = header(request.headers, "accept-encoding") == "identity"
    return [
        ("Host", request.url.authority),
        *_without(request.headers, _NOT_SENT),
        ("Accept-Encoding", "identity" if plain else ENCODINGS),
    ]


def _without(headers: Headers, names: frozenset[str]) -> Headers:
    return [(key, value) for key, value in headers if key.lower().replace("_", "-") not in names]


def _trust(network: NetworkRules) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if not context.cert_store_stats()["x509_ca"] and not os.environ.get("SSL_CERT_DIR"):
        context.load_verify_locations(certifi.where())
    if file := network.ca_file:
        try:
            data = read_bytes(file, 16 * 2**20)
            text = data.replace(b"\0", b"").decode("ascii", "ignore")  # It may be in UTF-16.
            context.load_verify_locations(cadata=text if "-----BEGIN" in text else data)
        except (ssl.SSLError, ValueError):
            raise InputError(f"network.ca_file: {file} holds no certificate.") from None
        except InputError as error:
            raise InputError(f"network.ca_file: {error}") from error
    return context


def _cause(error: Exception) -> str:
    """Not the error's own text, which can hold the URL or the proxy's password."""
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
