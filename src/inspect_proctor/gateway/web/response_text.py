"""Turns a response into text that a model can read."""

from functools import partial

from inspect_proctor.files.encoding import page_text
from inspect_proctor.gateway.http_types import HttpResponse
from inspect_proctor.gateway.web import html
from inspect_proctor.text import extract, parser_process, pdf
from inspect_proctor.text.cpu_limit import UnreadableError

_PARSER_SECONDS = 20


def text_of(response: HttpResponse, url: str, limit: int) -> str | None:
    """Returns None if it is not text. `limit` caps a PDF's content. Raises `UnreadableError`."""
    body = response.body
    if body.startswith(b"%PDF-"):
        return pdf.text_of(body, limit)
    is_utf16 = (response.charset or "").startswith("utf-16")
    if extract.is_packed(body) or (extract.is_binary(body) and not is_utf16):
        return None
    text = page_text(body, response.charset)
    declared = response.content_type
    is_html = "html" in declared if declared else text.lstrip().startswith("<")
    if not is_html:
        return text
    page = text[: html.MAX_CHARACTERS]
    # Four seconds for each megabyte, where a page of nothing but tags takes under two.
    seconds = min(1 + len(page) / 2**18, _PARSER_SECONDS)
    try:
        return parser_process.run(partial(html.as_markdown, page, url), seconds)
    except UnreadableError:
        return html.without_markup(page)
