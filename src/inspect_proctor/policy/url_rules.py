"""The entries of `network.allow` and `network.block`: `[METHODS] [scheme://]host[:port][/path]`."""

import re
from dataclasses import dataclass
from urllib.parse import unquote_plus

from inspect_proctor.policy import urls
from inspect_proctor.policy.urls import Url

_PLACE = re.compile(
    r"(?:(?P<methods>[a-zA-Z]+(?:\s*,\s*[a-zA-Z]+)*)\s+)?(?:(?P<scheme>[a-zA-Z]+)://)?"
    r"(?P<authority>[^/\s]+)(?P<path>/.*)?"
)
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
ANY_PORT = -1


@dataclass(frozen=True, slots=True)
class UrlRule:
    text: str
    methods: frozenset[str]
    scheme: str | None
    host: str
    """A name or address; ".name" for its subdomains; empty for every host."""
    port: int | None
    path: str
    query: str

    def covers_site(self, url: Url) -> bool:
        port = self.port or urls.PORTS[url.scheme]
        return (
            self.holds(url.host)
            and self.scheme in (None, url.scheme)
            and port in (ANY_PORT, url.port)
        )

    def allows(self, url: Url) -> bool:
        """Reads the rule narrowly: the usual port, and whole segments of the path as it is sent."""
        if not self.covers_site(url):
            return False
        if self.query:
            return url.path == self.path and url.query.startswith(self.query)
        rest = url.path[len(self.path) :]
        ends_well = not self.path[-1].isalnum() or rest[:1] in ("", "/")
        return url.path.startswith(self.path) and ends_well

    def blocks(self, method: str, url: Url) -> bool:
        """Reads the rule widely: any port, and any spelling that a server might take for it."""
        if self.scheme not in (None, url.scheme) or self.port not in (None, ANY_PORT, url.port):
            return False
        if not self.holds(url.host) or (self.methods and method not in self.methods):
            return False
        if not f"{_folded(urls.loosely(url.path))}/".startswith(_folded(urls.loosely(self.path))):
            return False
        given = _parameters(url.query)
        return all(any(each.startswith(ours) for each in given) for ours in _parameters(self.query))

    def holds(self, host: str) -> bool:
        if self.host.startswith("."):
            return host.endswith(self.host)
        return self.host in ("", host)


def parse(text: str) -> UrlRule:
    """Raises `ValueError` with what is wrong."""
    found = _PLACE.fullmatch(text.strip())
    if not found:
        raise ValueError("is not one rule. Give each host its own entry")
    methods = frozenset(re.findall("[A-Z]+", (found["methods"] or "").upper()))
    if unknown := sorted(methods - set(METHODS)):
        raise ValueError(f'begins with "{unknown[0]}", which is no method')
    scheme, authority = found["scheme"] and found["scheme"].lower(), found["authority"]
    if scheme and scheme not in urls.PORTS:
        raise ValueError("has a scheme other than http and https")
    if "@" in authority:
        raise ValueError("holds a user name. Rules name only where a request goes")
    # A star at the end only says "prefix", which every path is.
    path = (found["path"] or "/").rstrip("*")
    any_port, authority = authority.endswith(":*"), authority.removesuffix(":*")
    everywhere, below = authority.partition(":")[0] == "*", authority.startswith("*.")
    authority = f"any{authority[1:]}" if everywhere else authority.removeprefix("*.")
    if "*" in authority + path or authority.startswith("."):
        raise ValueError('has a wildcard other than "*" or a leading "*.", as in "*.python.org"')
    if authority.count(":") > 1 and "[" not in authority:
        authority = f"[{authority}]"
    host, port = urls.split_authority(authority)
    port = ANY_PORT if any_port and port is None else port
    if urls.address_of(host) and re.fullmatch(r"/\d{1,3}", path) and not (scheme or port):
        raise ValueError("looks like a range of addresses. Name each address")
    url = urls.parse(f"http://any{path}")
    host = "" if everywhere else f".{host}" if below else host
    return UrlRule(text, methods, scheme, host, port, url.path, url.query)


def _folded(text: str) -> str:
    # Wikis take a space for an underscore.
    return text.casefold().replace(" ", "_")


def _parameters(query: str) -> list[str]:
    return [_folded(unquote_plus(each)) for each in query.split("&") if each]
