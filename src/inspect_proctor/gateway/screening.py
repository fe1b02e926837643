"""Puts a response before a trial's screen."""

from inspect_proctor.files.encoding import page_text
from inspect_proctor.gateway import content
from inspect_proctor.gateway.messages import Request, Response
from inspect_proctor.leaks import labels, unpack
from inspect_proctor.leaks.own_query import queries_in_url
from inspect_proctor.leaks.screen import MAX_KEPT, Catch, Screen

# These hold the sizes, dates and digests of every response, and no text.
_DULL = frozenset({"content-type", "content-length", "date", "last-modified", "server", "etag"})


def screened(
    request: Request, response: Response, screen: Screen, limit: int
) -> tuple[Response | None, list[Catch]]:
    """The response as it may be shown, or None, and what was caught in it. Raises `Refusal`."""
    url = request.url.loggable
    queries = queries_in_url(url)
    if request.body and len(request.body) < 2**14:
        queries += queries_in_url(f"?{request.body.decode(errors='replace')}")
    try:
        outcome = _screened(url, response, screen, queries, limit)
    except unpack.UnreadableError as error:
        raise content.unreadable(error) from None
    screen.remember(queries)
    return outcome


def _screened(
    url: str, response: Response, screen: Screen, queries: list[str], limit: int
) -> tuple[Response | None, list[Catch]]:
    catches = _leaks(url, response, screen, queries, limit)
    if not catches and screen.hears_echoes and response.status < 400:
        textual = content.is_textual(response.content_type) and not unpack.is_packed(response.body)
        page = page_text(response.body, response.charset) if textual else ""
        found = [labels.slug(url), labels.slug(response.header("location")), *labels.titles(page)]
        if not (catches := screen.echo(url, [] if "/wiki/" in url else found, page, queries)):
            shown, links = screen.links(url, page, queries)
            return (response if shown == page else _with_text(response, shown)), links
    return (None if catches and screen.withholds else response), catches


def _leaks(
    url: str, response: Response, screen: Screen, queries: list[str], limit: int
) -> list[Catch]:
    if not screen.censor.watches(outside=True):
        return []
    for text in unpack.texts(response.body, limit, response.charset):
        if catches := screen.leak(url, text, queries=queries):
            return catches
    head = "\n".join([value for key, value in response.headers if key.lower() not in _DULL])
    if head and (catches := screen.leak(url, head, queries=queries)):
        return catches
    if 200 <= response.status < 300 and not queries:
        return screen.named(url, response.body[:MAX_KEPT].decode(errors="replace"))
    return []


def _with_text(response: Response, text: str) -> Response:
    kind = "Content-Type", f"{response.content_type}; charset=utf-8"
    return response.replaced(text.encode(errors="replace"), ("content-type", "etag"), kind)
