"""Reads the entries of `network.allow` and `network.block`, and matches URLs against them.

An entry has the form `[METHODS] [scheme://]host[:port][/path]`.
"""

import re
from dataclasses import dataclass
from urllib.parse import unquote_plus

from inspect_proctor.policy import urls
from inspect_proctor.policy.urls import Url

_RULE = re.compile(
    r"(?:(?P<methods>[a-zA-Z]+(?:\s*,\s*[a-zA-Z]+)*)\s+)?(?:(?P<scheme>[a-zA-Z]+)://)?"
    r"(?P<authority>[^/\s]+)(?P<path>/.*)?"
)
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
ANY_PORT = -1
_PLACEHOLDER_HOST = "any"
"""The parser of URLs needs a host, even where only a port or a path is to be read."""
_BAD_WILDCARD = 'has a wildcard other than "*" or a leading "*.", as in "*.python.org"'


@dataclass(frozen=True, slots=True)
class UrlRule:
    """Holds one entry. It is read narrowly where it allows, and widely where it blocks."""

    text: str
    methods: frozenset[str]
    scheme: str | None
    host: str
    """This is a name or an address, ".name" for a name's subdomains, or empty for every host."""
    port: int | None
    path: str
    query: str

    def covers_site(self, url: Url) -> bool:
        """Returns whether the rule has the URL's scheme, host and port, whatever its path."""
        port = self.port or urls.PORTS[url.scheme]
        return (
            self.covers_host(url.host)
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
        ends_at_boundary = not self.path[-1].isalnum() or rest[:1] in ("", "/")
        return url.path.startswith(self.path) and ends_at_boundary

    def blocks(self, method: str, url: Url) -> bool:
        """Reads the rule widely: any port, and any spelling that a server might take for it."""
        if self.scheme not in (None, url.scheme) or self.port not in (None, ANY_PORT, url.port):
            return False
        if not self.covers_host(url.host) or (self.methods and method not in self.methods):
            return False
        path = _folded(urls.loose_path(url.path))
        if not f"{path}/".startswith(_folded(urls.loose_path(self.path))):
            return False
        parameters = _parameters(url.query)
        for required in _parameters(self.query):
            if not any(parameter.startswith(required) for parameter in parameters):
                return False
        return True

    def covers_host(self, host: str) -> bool:
        """Returns whether the rule's host, which may be a wildcard, covers this one."""
        if self.host.startswith("."):
            return host.endswith(self.host)
        return self.host in ("", host)


def parse(text: str) -> UrlRule:
    """Returns the rule, or raises `ValueError` with a clause that says what is wrong with it."""
    match = _RULE.fullmatch(text.strip())
    if not match:
        raise ValueError("is not one rule. Give each host its own entry")
    methods = frozenset(re.findall("[A-Z]+", (match["methods"] or "").upper()))
    unknown = methods - set(METHODS)
    if unknown:
        raise ValueError(f'begins with "{min(unknown)}", which is no method')
    scheme = (match["scheme"] or "").lower() or None
    if scheme and scheme not in urls.PORTS:
        raise ValueError("has a scheme other than http and https")
    if "@" in match["authority"]:
        raise ValueError("holds a user name. Rules name only where a request goes")
    # A star at the end only says "prefix", which every path is.
    path = (match["path"] or "/").rstrip("*")
    if "*" in path:
        raise ValueError(_BAD_WILDCARD)
    host, port = _host_and_port(match["authority"])
    is_address = urls.address_of(host.removeprefix(".")) is not None
    if is_address and re.fullmatch(r"/\d{1,3}", path) and not (scheme or port):
        raise ValueError("looks like a range of addresses. Name each address")
    url = urls.parse(f"http://{_PLACEHOLDER_HOST}{path}")
    return UrlRule(text, methods, scheme, host, port, url.path, url.query)


def _host_and_port(authority: str) -> tuple[str, int | None]:
    """Reads a rule's host and port, either of which may be a wildcard, as `UrlRule` holds them."""
    is_any_port = authority.endswith(":*")
    authority = authority.removesuffix(":*")
    is_any_host = authority.partition(":")[0] == "*"
    is_subdomains = authority.startswith("*.")
    if is_any_host:
        authority = _PLACEHOLDER_HOST + authority.removeprefix("*")
    authority = authority.removeprefix("*.")
    if "*" in authority or authority.startswith("."):
        raise ValueError(_BAD_WILDCARD)
    if authority.count(":") > 1 and "[" not in authority:
        authority = f"[{authority}]"  # It is an IPv6 address without its brackets.
    host, port = urls.split_authority(authority)
    if is_any_port and port is None:
        port = ANY_PORT
    if is_any_host:
        return "", port
    if is_subdomains:
        return f".{host}", port
    return host, port


def _folded(text: str) -> str:
    # Wikis take a space for an underscore.
    return text.casefold().replace(" ", "_")


def _parameters(query: str) -> list[str]:
    return [_folded(unquote_plus(parameter)) for parameter in query.split("&") if parameter]
