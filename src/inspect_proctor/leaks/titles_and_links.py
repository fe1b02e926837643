"""Finds the labels in a page or a search result: its titles, and the words in its links.

A page that a site made from another trial's search shows that query in one of its labels.
"""

import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote_plus

from inspect_proctor.text.normalize import unescaped

_TITLE = re.compile(r"(?i)<(title|h1)\b[^<>]*+>((?>[^<]|<(?!/\1|title|h1)){0,600}+)")
_ANCHOR = re.compile(r"(?i)<(a|url|item)\b[^<>]*+>(?>[^<]|<(?!/?\1\b)){0,3000}+</\1\s*>")
_URL = re.compile(r"""(?:https?://[^\s/"'<>]++|(?<=["'(])(?=/))(/[^\s"'<>)\]]*+)""")
_LISTING = re.compile(
    r"(?i)[/.](?:search|s|q|k|tags?|shop|store|market|products?|p|buy|keywords?)[/?.]"
)
_LINE_WITHOUT_TAGS = re.compile(r"(?m)^[^<\n]{1,1000}+(?:\n|\Z)")
_TAG = re.compile(r"<[^<>]*+>")


def slug(url: str) -> str:
    """Returns the words of a URL after its host."""
    path = re.sub(r"^\w+://[^/]*", "", url[:2000])
    # A wiki makes no page of a search, so its URLs do not count.
    if path.startswith("/wiki/"):
        return ""
    return unquote_plus(path)


def is_listing(text: str) -> bool:
    """Says whether the text links to the kind of page that a site makes for a search."""
    return bool(_LISTING.search(text))


def titles(page: str) -> list[str]:
    """Returns a page's first few titles. The title of plain text is its first line."""
    found = [_TAG.sub("", title[2]) for title in _TITLE.finditer(page, 0, 2**18)]
    is_html = bool(found) or "<" in page[:200]
    if is_html:
        return found[:4]
    first_line = page.lstrip()[:300].partition("\n")[0]
    return [first_line]


def labels(text: str) -> Iterator[str]:
    """Yields the slug of each link in the text, and then the words around the links."""
    paths = [link[1] for link in _URL.finditer(text)]
    yield from map(slug, paths)
    if not any(path.startswith("/wiki/") for path in paths):
        yield _URL.sub(" ", _TAG.sub(" ", text))


def without_links(page: str, is_echo: Callable[[str], bool]) -> str:
    """Returns the page without the anchors, lines of plain text and URLs that are echoes."""

    def keep_anchor(found: re.Match[str]) -> str:
        if any(is_echo(label) for label in labels(unescaped(found[0]))):
            return ""
        return found[0]

    def keep_line(found: re.Match[str]) -> str:
        if "://" not in found[0]:
            return found[0]
        return keep_anchor(found)

    def keep_url(found: re.Match[str]) -> str:
        if is_echo(slug(found[1])):
            return ""
        return found[0]

    page = _ANCHOR.sub(keep_anchor, page)
    page = _LINE_WITHOUT_TAGS.sub(keep_line, page)
    return _URL.sub(keep_url, page)
