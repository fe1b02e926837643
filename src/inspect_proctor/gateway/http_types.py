"""Defines the gateway's requests, responses, refusals and log entries, which all its parts use."""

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
class HttpRequest:
    """An HTTP request whose URL has been parsed and normalised."""

    method: str
    url: Url
    headers: Headers = field(default_factory=list)
    body: bytes = b""


@dataclass(slots=True)
class HttpResponse:
    """An HTTP response with its whole body in memory."""

    status: int
    headers: Headers
    body: bytes
    content_type: str = field(init=False)
    charset: str | None = field(init=False)

    def __post_init__(self) -> None:
        media_type, _, parameters = self.header("content-type").lower().partition(";")
        self.content_type = media_type.strip()
        charset = parameters.partition("charset=")[2].partition(";")[0]
        self.charset = charset.strip("\"' ") or None

    def header(self, name: str) -> str:
        """Returns the value of a header, or an empty string. `name` must be in lower case."""
        return header(self.headers, name)

    def replaced(
        self, body: bytes, dropped: Container[str], *added: tuple[str, str]
    ) -> "HttpResponse":
        """Returns a copy with another body and changed headers.

        `dropped` are the names to remove, in lower case. `added` are the headers to append.
        """
        kept = [(name, value) for name, value in self.headers if name.lower() not in dropped]
        return HttpResponse(self.status, [*kept, *added], body)


class Refusal(Exception):
    """Says why a request gets an error page in place of the site's response.

    The reason is only for the log. The client sees nothing but the status.
    """

    def __init__(
        self,
        reason: str,
        status: int = 502,
        decision: Decision = "refused",
        *,
        upstream_status: int | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.status = status
        self.decision: Decision = decision
        self.upstream_status = upstream_status


@dataclass(frozen=True, slots=True)
class RequestLogEntry:
    """One line of the request log, which never holds a header or a credential."""

    trial: str
    method: str
    url: str
    decision: Decision
    reason: str
    status: int
    """This is the status that the client received."""
    bytes: int
    upstream_status: int | None = None
    """A search engine or a proxy made the request fail with this status."""

    def as_json(self) -> dict[str, JsonValue]:
        return {name: getattr(self, name) for name in self.__slots__}


def header(headers: Headers, name: str) -> str:
    """Returns all the values of a header, joined by commas. `name` must be in lower case."""
    return ", ".join([value for key, value in headers if key.lower() == name])


def phrase(status: int) -> str:
    """Returns the standard reason phrase for a status, such as "Not Found" for 404."""
    return _PHRASES.get(status, "Unknown")


def ordinary_failure(status: int) -> HttpResponse:
    """Returns a plain error page, so that a refusal looks like a site's own failure."""
    title = f"{status} {phrase(status)}"
    page = f"<html>\n<head><title>{title}</title></head>\n<body><h1>{title}</h1></body>\n</html>\n"
    return HttpResponse(status, [("Content-Type", "text/html")], page.encode())
