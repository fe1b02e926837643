"""A response as text that a model can read."""

from functools import partial

from inspect_proctor.gateway import pages
from inspect_proctor.gateway.messages import Response
from inspect_proctor.leaks import apart, pdfs, unpack
from inspect_proctor.leaks.limits import UnreadableError

_PARSER_SECONDS = 20


def text_of(response: Response, url: str, limit: int) -> str | None:
    """None where it is not text. `limit` caps what a PDF unpacks to. Raises `UnreadableError`."""
    body = response.body
    if body.startswith(b"%PDF-"):
        return pdfs.text_of(body, limit)
    wide = (response.charset or "").startswith(("utf-16", "utf-32"))
    if unpack.is_packed(body) or (unpack.is_binary(body) and not wide):
        return None
    text = unpack.decoded(body, response.charset)
    declared = response.content_type
    if "html" not in declared and (declared or not text.lstrip().startswith("<")):
        return text
    page = text[: pages.MAX_CHARACTERS]
    # Four seconds for each megabyte, where a page of nothing but tags takes under two.
    seconds = min(1 + len(page) / 2**18, _PARSER_SECONDS)
    try:
        return apart.run(partial(pages.as_markdown, page, url), seconds)
    except UnreadableError:
        return pages.without_markup(page)
