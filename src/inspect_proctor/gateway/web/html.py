"""Converts HTML to Markdown or to plain text, for the `web_fetch` tool. It does no I/O."""

import re
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from inspect_proctor.text.normalize import unescaped

MAX_CHARACTERS = 8 * 2**20

_INVISIBLE_TAGS = frozenset(
    ["script", "style", "template", "noscript", "svg", "head", "iframe", "select", "-comment"]
)
_BLOCK_TAGS = """address article aside blockquote caption dd details div dl dt fieldset figcaption
figure footer form header hr main nav ol p section summary table ul"""
# Each tag has the Markdown that goes before and after its content.
_DELIMITERS = {
    **dict.fromkeys(_BLOCK_TAGS.split(), ("\n", "\n")),
    **{f"h{level}": (f"\n\n{'#' * level} ", "\n\n") for level in range(1, 7)},
    **dict.fromkeys(("tr", "br"), ("\n", "")),
    **dict.fromkeys(("td", "th"), ("| ", " ")),
    "li": ("\n- ", ""),
}
_SPACE = re.compile(r"\s+")
_MARKUP = re.compile(r"(?is)<(script|style)\b.*?(?:</\1[^<>]*+>|\Z)|<[^<>]*+>")


def as_markdown(page: str, url: str) -> str:
    """Returns a page as Markdown, with its headings, lists, tables, code and links.

    Some pages cost the parser quadratic time or memory, so the caller has to limit both.
    """
    try:
        tree = LexborHTMLParser(page)
    except SelectolaxError as error:  # Any text is valid HTML, so only memory makes it fail.
        raise MemoryError from error
    parts: list[str] = []
    title = tree.css_first("title")
    if title:
        parts.append(f"{' '.join(title.text().split())}\n\n")
    if tree.body:
        _append_markdown(tree.body, url, parts)
    text = "\n".join(line.rstrip() for line in "".join(parts).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", text).strip()[:MAX_CHARACTERS]


def _append_markdown(body: LexborNode, url: str, parts: list[str]) -> None:
    """Appends the Markdown for an element and everything in it to `parts`."""
    # This is a stack and not recursion, since a page can nest to any depth. A string on it is the
    # closing delimiter of an element.
    pending: list[LexborNode | str] = [body]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            parts.append(node)
        elif node.tag == "-text":
            words = _SPACE.sub(" ", node.text_content or "")
            if not parts or parts[-1].endswith(("\n", " ")):
                words = words.lstrip()
            if words:
                parts.append(words)
        elif node.tag == "pre":
            code = node.text().strip("\n")
            parts.append(f"\n```\n{code}\n```\n")
        elif node.tag not in _INVISIBLE_TAGS and "hidden" not in node.attributes:
            before, after = _delimiters(node, url)
            if before:
                parts.append(before)
            if after:
                pending.append(after)
            pending += reversed(list(node.iter(include_text=True)))


def without_markup(page: str) -> str:
    """Returns only the words of a page. It takes linear time, whatever the page holds."""
    return " ".join(unescaped(_MARKUP.sub(" ", page)).split())


def _delimiters(node: LexborNode, url: str) -> tuple[str, str]:
    """Returns the Markdown that goes before and after an element's content."""
    tag = node.tag or ""
    if tag == "a":
        address = _link_address(node, url)
        if address.startswith("http"):
            return "[", f"]({address})"
    if tag == "img":
        return node.attributes.get("alt") or "", ""
    return _DELIMITERS.get(tag, ("", ""))


def _link_address(link: LexborNode, url: str) -> str:
    """Returns a link's absolute URL, or an empty string if it is invalid or stays on the page."""
    href = (link.attributes.get("href") or "#").strip()
    if href.startswith("#"):
        return ""
    try:
        return urljoin(url, href)
    except ValueError:
        return ""
