"""The titles and links in a page or a result, where an echo would show. Pure."""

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
_TAG = re.compile(r"<[^<>]*+>")


def slug(url: str) -> str:
    """The words of a URL after its host. Wikis make no page of a search, so theirs do not count."""
    path = re.sub(r"^\w+://[^/]*", "", url[:2000])
    return "" if path.startswith("/wiki/") else unquote_plus(path)


def is_listing(text: str) -> bool:
    """Whether it links to the kind of page that a site makes for a search."""
    return bool(_LISTING.search(text))


def titles(page: str) -> list[str]:
    """A page's own titles. Plain text has its first line."""
    found = [_TAG.sub("", each[2]) for each in _TITLE.finditer(page, 0, 2**18)][:4]
    return found or ([] if "<" in page[:200] else [page.lstrip()[:300].partition("\n")[0]])


def labels(text: str) -> Iterator[str]:
    """The slug of each link, and the words around them."""
    paths = [each[1] for each in _URL.finditer(text)]
    yield from map(slug, paths)
    if not any(path.startswith("/wiki/") for path in paths):
        yield _URL.sub(" ", _TAG.sub(" ", text))


def without_links(page: str, is_echo: Callable[[str], bool]) -> str:
    """The page without the anchors, or else the lines with a link, whose label is an echo."""

    def kept(text: str) -> str:
        return "" if any(map(is_echo, labels(unescaped(text)))) else text

    page = _ANCHOR.sub(lambda anchor: kept(anchor[0]), page)
    page = re.sub(
        r"(?m)^[^<\n]{1,1000}+(?:\n|\Z)", lambda x: kept(x[0]) if "://" in x[0] else x[0], page
    )
    return _URL.sub(lambda link: "" if is_echo(slug(link[1])) else link[0], page)
