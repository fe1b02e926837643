"""Gives each URL one spelling, so that the gateway sends just what it judged. It does no I/O."""

import ipaddress
import re
import socket
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote

MAX_URL_CHARACTERS = 16_384
PORTS = {"http": 80, "https": 443}

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_URL = re.compile(r"([a-zA-Z]+)://([^/\\?#]*)([^?#]*)(?:\?([^#]*))?(?:#.*)?", re.DOTALL)
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:]*)(?::([0-9]{0,8}))?")
_HOST_NAME = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
_ENDS_IN_NUMBER = re.compile(r"(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)$")
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})?")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_PLAIN = re.compile(r"[A-Za-z0-9._~/=&+-]*")
_PATH_PARAMETERS = re.compile(r"[;\0][^/]*")
_SLASHES = re.compile(r"/(?:\.?/)+")
_SECRET = re.compile(
    r"(?i)((?:^|[&;])(?:[\w.-]{0,40}[_.-])?(?:(?:api|access|secret|auth|private)?(?:key|token)"
    r"|(?:client)?secret|pass(?:word|wd)?|pwd|auth(?:orization)?|credentials?|sig(?:nature)?"
    r"|session(?:id)?|jwt|appid)=)[^&;]*"
)


class UrlError(ValueError):
    """The URL is invalid, or could be read in two ways. The message never holds the URL."""


@dataclass(frozen=True, slots=True)
class Url:
    """Holds an http or https URL in its normal form. `parse` makes one."""

    scheme: str
    host: str
    """This is a name in lower-case ASCII, or an address in its usual form."""
    port: int
    path: str
    query: str = ""

    @property
    def authority(self) -> str:
        """Returns the host, with the port unless that is the scheme's usual one."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        if self.port == PORTS[self.scheme]:
            return host
        return f"{host}:{self.port}"

    @property
    def target(self) -> str:
        """Returns the path and query, as a request line has them."""
        if self.query:
            return f"{self.path}?{self.query}"
        return self.path

    @property
    def loggable(self) -> str:
        """Returns the URL without the values of parameters that are named like credentials."""
        text = f"{self.scheme}://{self.authority}{self.path}"
        if self.query:
            text += f"?{without_secrets(self.query)}"
        return text

    def at(self, host: str) -> "Url":
        """Returns the same URL at another host."""
        return Url(self.scheme, host, self.port, self.path, self.query)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.target}"


def without_secrets(query: str) -> str:
    """Returns the query with "-" as the value of each parameter that is named like a credential."""
    return _SECRET.sub(r"\1-", query)


def secrets_in(query: str) -> list[str]:
    """Returns the values that `without_secrets` takes out."""
    return [found[0].removeprefix(found[1]) for found in _SECRET.finditer(query)]


def parse(text: str) -> Url:
    """Returns the URL without its user-info and fragment, or raises `UrlError`."""
    if len(text) > MAX_URL_CHARACTERS:
        raise UrlError(f"is over the limit of {MAX_URL_CHARACTERS:,} characters")
    found = _URL.fullmatch(text.strip())
    if not found or found[1].lower() not in PORTS:
        raise UrlError("does not begin with http:// or https://")
    scheme = found[1].lower()
    host, port = split_authority(found[2].rpartition("@")[2])
    path = _without_dot_segments(_escaped(found[3].replace("\\", "/")))
    return Url(scheme, host, port or PORTS[scheme], path, _escaped(found[4] or ""))


def split_authority(text: str) -> tuple[str, int | None]:
    """Returns the host in its normal form, and the port if one is given."""
    found = _AUTHORITY.fullmatch(text)
    if not found or (found[2] and not 0 < int(found[2]) < 2**16):
        raise UrlError("has no valid port")
    if len(found[1]) > 1024:
        raise UrlError("has no valid host")
    port = int(found[2]) if found[2] else None
    return _normal_host(found[1]), port


@lru_cache(maxsize=1024)
def address_of(host: str) -> Address | None:
    """Returns the address that a host is, or None if it is a name."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(maxsize=1024)
def host_of(address: Address) -> str:
    """Returns an address as a URL's host. It is cached, since every request needs it."""
    return str(address)


def loose_path(path: str) -> str:
    """Returns the path as the most forgiving server would read it, short of resolving `..`."""
    for _ in range(8):
        if "%" not in path:
            break
        path = unquote(path)
    return _SLASHES.sub("/", _PATH_PARAMETERS.sub("", path.replace("\\", "/")))


@lru_cache(maxsize=1024)
def _normal_host(text: str) -> str:
    if text.startswith("["):
        address = None
        if ":" in text and "%" not in text:
            address = address_of(text[1:-1])
        if address is None:
            raise UrlError("has no valid host")
        return str(address)
    host = unquote(text)
    if not host.isascii():
        host = _in_punycode(host)
    host = host.lower().rstrip(".")
    if len(host) > 253 or not _HOST_NAME.fullmatch(host):
        raise UrlError("has no valid host")
    if not _ENDS_IN_NUMBER.search(host):
        return host
    try:  # Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses.
        return socket.inet_ntoa(socket.inet_aton(host))
    except OSError as error:
        raise UrlError("has no valid host") from error


def _in_punycode(host: str) -> str:
    import idna  # It is slow to import, and few hosts need it.

    labels = []
    try:
        for label in idna.uts46_remap(host, std3_rules=False).split("."):
            if not label.isascii():
                label = idna.alabel(label).decode()
            labels.append(label)
    except UnicodeError as error:
        raise UrlError("has no valid host") from error
    return ".".join(labels)


def _escaped(text: str) -> str:
    """Returns a path or query with just the percent escapes that it needs, in upper case."""
    if _PLAIN.fullmatch(text):
        return text

    def canonical(escape: re.Match[str]) -> str:
        if not escape[1]:
            return "%25"
        char = chr(int(escape[1], 16))
        if _UNRESERVED.match(char):
            return char
        return escape[0].upper()

    try:
        text = quote(text, safe="%/?:@!$&'()*+,;=[]|", errors="surrogateescape")
    except UnicodeError as error:
        raise UrlError("is not valid text") from error
    return _ESCAPE.sub(canonical, text)


def _without_dot_segments(path: str) -> str:
    """Returns the path with its "." and ".." segments resolved."""
    if "/." not in path:
        return path or "/"
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")  # The path names a folder, so it keeps its last slash.
    return "/" + "/".join(kept)
