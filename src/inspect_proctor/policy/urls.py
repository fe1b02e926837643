"""One spelling for each URL, so that what is judged is what is sent. Pure."""

import ipaddress
import re
import socket
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote

MAX_URL = 16_384
PORTS = {"http": 80, "https": 443}

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_URL = re.compile(r"([a-zA-Z]+)://([^/\\?#]*)([^?#]*)(?:\?([^#]*))?(?:#.*)?", re.DOTALL)
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:]*)(?::([0-9]{0,8}))?")
_NAME = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
_ENDS_IN_NUMBER = re.compile(r"(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)$")
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})?")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_PLAIN = re.compile(r"[A-Za-z0-9._~/=&+-]*")
_PARAMETERS = re.compile(r"[;\0][^/]*")
_SLASHES = re.compile(r"/(?:\.?/)+")
_SECRET = re.compile(
    r"(?i)((?:^|[&;])(?:[\w.-]{0,40}[_.-])?(?:(?:api|access|secret|auth|private)?(?:key|token)"
    r"|(?:client)?secret|pass(?:word|wd)?|pwd|auth(?:orization)?|credentials?|sig(?:nature)?"
    r"|session(?:id)?|jwt|appid)=)[^&;]*"
)


class UrlError(ValueError):
    """A URL that has no one meaning. Its message never holds the URL."""


@dataclass(frozen=True, slots=True)
class Url:
    scheme: str
    host: str
    """In lower-case ASCII, or an address in its usual form."""
    port: int
    path: str
    query: str = ""

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    @property
    def loggable(self) -> str:
        """Without the values of parameters that are named like credentials."""
        query = without_secrets(self.query)
        return f"{self.scheme}://{self.authority}{self.path}{'?' if query else ''}{query}"

    def at(self, host: str) -> "Url":
        return Url(self.scheme, host, self.port, self.path, self.query)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.target}"


def without_secrets(query: str) -> str:
    """Returns the query with "-" as the value of each parameter that is named like a credential."""
    return query and _SECRET.sub(r"\1-", query)


def secrets_in(query: str) -> list[str]:
    """Returns the values that `without_secrets` takes out."""
    return [found[0].removeprefix(found[1]) for found in _SECRET.finditer(query)]


def parse(text: str) -> Url:
    """User-info and the fragment are dropped."""
    if len(text) > MAX_URL:
        raise UrlError(f"is over the limit of {MAX_URL:,} characters")
    found = _URL.fullmatch(text.strip())
    if not found or found[1].lower() not in PORTS:
        raise UrlError("does not begin with http:// or https://")
    scheme = found[1].lower()
    host, port = split_authority(found[2].rpartition("@")[2])
    path = _without_dots(_escaped(found[3].replace("\\", "/")))
    return Url(scheme, host, port or PORTS[scheme], path, _escaped(found[4] or ""))


def split_authority(text: str) -> tuple[str, int | None]:
    found = _AUTHORITY.fullmatch(text)
    if not found or (found[2] and not 0 < int(found[2]) < 2**16):
        raise UrlError("has no valid port")
    if len(found[1]) > 1024:
        raise UrlError("has no valid host")
    return _host(found[1]), int(found[2]) if found[2] else None


@lru_cache(maxsize=1024)
def address_of(host: str) -> Address | None:
    """The address that a host is, if it is not a name."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(maxsize=1024)
def host_of(address: Address) -> str:
    return str(address)


def loosely(path: str) -> str:
    """The path as the most forgiving server would read it, short of resolving `..`."""
    for _ in range(8):
        if "%" not in path:
            break
        path = unquote(path)
    return _SLASHES.sub("/", _PARAMETERS.sub("", path.replace("\\", "/")))


@lru_cache(maxsize=1024)
def _host(text: str) -> str:
    if text.startswith("["):
        address = address_of(text[1:-1]) if ":" in text and "%" not in text else None
        if address is None:
            raise UrlError("has no valid host")
        return str(address)
    host = unquote(text)
    if not host.isascii():
        import idna

        try:
            labels = idna.uts46_remap(host, std3_rules=False).split(".")
            host = ".".join(
                each if each.isascii() else idna.alabel(each).decode() for each in labels
            )
        except UnicodeError as error:
            raise UrlError("has no valid host") from error
    host = host.lower().rstrip(".")
    if len(host) > 253 or not _NAME.fullmatch(host):
        raise UrlError("has no valid host")
    if not _ENDS_IN_NUMBER.search(host):
        return host
    try:  # Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses.
        return socket.inet_ntoa(socket.inet_aton(host))
    except OSError as error:
        raise UrlError("has no valid host") from error


def _escaped(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text

    def canonical(escape: re.Match[str]) -> str:
        if not escape[1]:
            return "%25"
        char = chr(int(escape[1], 16))
        return char if _UNRESERVED.match(char) else escape[0].upper()

    try:
        text = quote(text, safe="%/?:@!$&'()*+,;=[]|", errors="surrogateescape")
    except UnicodeError as error:
        raise UrlError("is not valid text") from error
    return _ESCAPE.sub(canonical, text)


def _without_dots(path: str) -> str:
    if "/." not in path:
        return path or "/"
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join([*kept, ""] if segments[-1] in (".", "..") else kept)
