"""Passes an HTTP response through a trial's censor, which may withhold it or remove its links."""

from inspect_proctor.files.encoding import page_text
from inspect_proctor.gateway import response_body
from inspect_proctor.gateway.http_types import HttpRequest, HttpResponse
from inspect_proctor.leaks import titles_and_links
from inspect_proctor.leaks.own_query import queries_in_url
from inspect_proctor.leaks.trial_filter import MAX_LOGGED_CHARACTERS, CaughtText, TrialFilter
from inspect_proctor.text import extract
from inspect_proctor.text.cpu_limit import UnreadableError

# These hold the sizes, dates and digests of every response, and no text.
_HEADERS_WITHOUT_TEXT = frozenset(
    {"content-type", "content-length", "date", "last-modified", "server", "etag"}
)
_MAX_QUERY_BODY_BYTES = 2**14
"""A request body below this size is read as a form, which may hold search queries."""


def censor_response(
    request: HttpRequest, response: HttpResponse, trial_filter: TrialFilter, limit: int
) -> tuple[HttpResponse | None, list[CaughtText]]:
    """Returns the response as it may be shown, or None if it is withheld, and what was caught.

    Raises `Refusal` if the body cannot be read within `limit` unpacked bytes.
    """
    url = request.url.loggable
    queries = queries_in_url(url)
    if request.body and len(request.body) < _MAX_QUERY_BODY_BYTES:
        queries += queries_in_url(f"?{request.body.decode(errors='replace')}")
    try:
        outcome = _censor(url, response, trial_filter, queries, limit)
    except UnreadableError as error:
        raise response_body.unreadable(error) from None
    trial_filter.remember(queries)
    return outcome


def _censor(
    url: str, response: HttpResponse, trial_filter: TrialFilter, queries: list[str], limit: int
) -> tuple[HttpResponse | None, list[CaughtText]]:
    """Looks for gold first, then for echoes of earlier queries, and last at the page's links."""
    catches = _find_leaks(url, response, trial_filter, queries, limit)
    if not catches and trial_filter.checks_echoes and response.status < 400:
        page = _body_text(response)
        catches = trial_filter.echo(url, _page_labels(url, response, page), page, queries)
        if not catches:
            shown, link_catches = trial_filter.links(url, page, queries)
            if shown != page:
                response = _with_text(response, shown)
            return response, link_catches
    if catches and trial_filter.withholds:
        return None, catches
    return response, catches


def _body_text(response: HttpResponse) -> str:
    """Returns the body as text, or an empty string if it is binary or compressed."""
    if response_body.is_textual(response.content_type) and not extract.is_packed(response.body):
        return page_text(response.body, response.charset)
    return ""


def _page_labels(url: str, response: HttpResponse, page: str) -> list[str]:
    """Returns the slugs and titles that a site may have made from someone's query."""
    if "/wiki/" in url:
        return []
    return [
        titles_and_links.slug(url),
        titles_and_links.slug(response.header("location")),
        *titles_and_links.titles(page),
    ]


def _find_leaks(
    url: str, response: HttpResponse, trial_filter: TrialFilter, queries: list[str], limit: int
) -> list[CaughtText]:
    """Returns the first catches in the body, the headers or the URL, in that order."""
    if not trial_filter.censor.watches(outside=True):
        return []
    for text in extract.texts(response.body, limit, response.charset):
        catches = trial_filter.leak(url, text, queries=queries)
        if catches:
            return catches
    head = "\n".join(
        [value for key, value in response.headers if key.lower() not in _HEADERS_WITHOUT_TEXT]
    )
    if head:
        catches = trial_filter.leak(url, head, queries=queries)
        if catches:
            return catches
    if 200 <= response.status < 300 and not queries:
        return trial_filter.named(
            url, response.body[:MAX_LOGGED_CHARACTERS].decode(errors="replace")
        )
    return []


def _with_text(response: HttpResponse, text: str) -> HttpResponse:
    """Returns the response with the text as its body, in UTF-8."""
    content_type = "Content-Type", f"{response.content_type}; charset=utf-8"
    return response.replaced(text.encode(errors="replace"), ("content-type", "etag"), content_type)
