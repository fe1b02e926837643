"""Turns a response into text that a model can read, for the web tools.

HTML becomes Markdown, and a PDF becomes its text. Both are parsed in a separate process.
"""

from functools import partial

from inspect_proctor.files.encoding import page_text
from inspect_proctor.gateway.http_types import HttpResponse
from inspect_proctor.gateway.web import html
from inspect_proctor.text import extract, parser_process, pdf
from inspect_proctor.text.cpu_limit import UnreadableError

_MAX_PARSER_SECONDS = 20


def text_of(response: HttpResponse, url: str, limit: int) -> str | None:
    """Returns a response's text, or None if it has none.

    `limit` caps what a PDF unpacks to. Raises `UnreadableError`.
    """
    body = response.body
    if body.startswith(b"%PDF-"):
        return pdf.text_of(body, limit)
    is_utf16 = (response.charset or "").startswith("utf-16")
    if extract.is_packed(body) or (extract.is_binary(body) and not is_utf16):
        return None
    text = page_text(body, response.charset)
    if not _is_html(text, response.content_type):
        return text
    page = text[: html.MAX_CHARACTERS]
    # This allows four seconds for each megabyte. A page of nothing but tags takes under two.
    seconds = min(1 + len(page) / 2**18, _MAX_PARSER_SECONDS)
    try:
        return parser_process.run(partial(html.as_markdown, page, url), seconds)
    except UnreadableError:
        return html.without_markup(page)


def _is_html(text: str, declared_type: str) -> bool:
    if declared_type:
        return "html" in declared_type
    return text.lstrip().startswith("<")
