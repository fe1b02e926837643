import asyncio
import base64
import http.client
import socket
import ssl
import threading
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest

from inspect_proctor import Policy
from inspect_proctor.gateway import client as upstream
from inspect_proctor.gateway.proxy.standalone import StandaloneProxy
from inspect_proctor.policy.urls import address_of


@dataclass
class Reply:
    status: int
    headers: object
    body: bytes


class Running:
    """A gateway in a thread, and a client of it."""

    def __init__(self, policy):
        self.log = []
        self.server = StandaloneProxy(policy, 0, self.log.append)
        self.trust = ssl.create_default_context(cadata=self.server.gateway.authority.certificate)
        self.trust.verify_flags |= ssl.VERIFY_X509_STRICT
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.run)
        self.thread.start()

    def run(self):
        try:
            self.loop.run_until_complete(self.server.serve())
        except Exception as error:
            self.failure = error

    def __call__(self, url, method="GET", headers=None, body=None, trial=None):
        headers, parts = dict(headers or {}), urlsplit(url)
        user = {"Proxy-Authorization": f"Basic {_base64(f'{trial}:secret')}"} if trial else {}
        if parts.scheme == "https":
            client = http.client.HTTPSConnection("127.0.0.1", self.server.port, context=self.trust)
            client.set_tunnel(parts.hostname, parts.port or 443, user)
            url = url[url.index("/", 8) :]
        else:
            client = http.client.HTTPConnection("127.0.0.1", self.server.port)
            headers |= user
        try:
            client.request(method, url, body, headers)
            reply = client.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            client.close()

    def raw(self, data):
        with socket.create_connection(("127.0.0.1", self.server.port), timeout=10) as client:
            client.sendall(data)
            return b"".join(iter(lambda: client.recv(65536), b""))

    @property
    def last(self):
        return self.log[-1]["decision"], self.log[-1]["reason"]

    @property
    def findings(self):
        return [line["finding"] for line in self.log if "finding" in line]

    def close(self):
        self.loop.call_soon_threadsafe(self.server.ended.set)
        self.thread.join()
        self.loop.close()


def _base64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Stands in for DNS, so that no test asks a real server. Maps a name to addresses."""
    known = {}

    async def look_up(host):
        found = known.get(host, [])
        return [address_of(each) for each in (found() if callable(found) else found)]

    monkeypatch.setattr(upstream, "_look_up", look_up)
    return known


@pytest.fixture
def gateway(serve):
    started = []

    def gateway(*allow, leaks=None, budget=None, **network):
        network.setdefault("ca_file", serve.ca_file)
        sections = {"leaks": leaks or {}, "budget": budget or {}}
        started.append(Running(Policy(network={"allow": allow, **network}, **sections)))
        return started[-1]

    yield gateway
    for each in started:
        each.close()
