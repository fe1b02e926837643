"""A request, a response, and the record of what became of one."""

from collections.abc import Container
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Literal

from pydantic import JsonValue

from inspect_proctor.policy.urls import Url

Headers = list[tuple[str, str]]
Decision = Literal["allowed", "refused", "withheld", "failed", "missed"]

_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass(slots=True)
class Request:
    method: str
    url: Url
    headers: Headers = field(default_factory=list)
    body: bytes = b""


@dataclass(slots=True)
class Response:
    status: int
    headers: Headers
    body: bytes
    content_type: str = field(init=False)
    charset: str | None = field(init=False)

    def __post_init__(self) -> None:
        kind, _, rest = self.header("content-type").lower().partition(";")
        self.content_type = kind.strip()
        self.charset = rest.partition("charset=")[2].partition(";")[0].strip("\"' ") or None

    def header(self, name: str) -> str:
        return header(self.headers, name)

    def replaced(self, body: bytes, dropped: Container[str], *added: tuple[str, str]) -> "Response":
        """With another body. `dropped` are the names of headers, in lower case."""
        kept = [each for each in self.headers if each[0].lower() not in dropped]
        return Response(self.status, [*kept, *added], body)


class Refusal(Exception):
    """Why a request has no response of its own. The reason is for the log alone."""

    def __init__(self, reason: str, status: int = 502, decision: Decision = "refused") -> None:
        super().__init__(reason)
        self.reason = reason
        self.status = status
        self.decision: Decision = decision


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of the log. It holds no header and no credential."""

    trial: str
    method: str
    url: str
    decision: Decision
    reason: str
    status: int
    """What the client was told."""
    bytes: int

    def as_json(self) -> dict[str, JsonValue]:
        return {name: getattr(self, name) for name in self.__slots__}


def header(headers: Headers, name: str) -> str:
    """`name` is in lower case."""
    return ", ".join([value for key, value in headers if key.lower() == name])


def phrase(status: int) -> str:
    return _PHRASES.get(status, "Unknown")


def ordinary_failure(status: int) -> Response:
    """The same page for a refusal as for a site that is down or a page that is gone."""
    title = f"{status} {phrase(status)}"
    page = f"<html>\n<head><title>{title}</title></head>\n<body><h1>{title}</h1></body>\n</html>\n"
    return Response(status, [("Content-Type", "text/html")], page.encode())
