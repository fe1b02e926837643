"""HTML as Markdown. Pure."""

import re
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from inspect_proctor.leaks.normal import unescaped

MAX_CHARACTERS = 8 * 2**20

_UNSEEN = frozenset(
    ["script", "style", "template", "noscript", "svg", "head", "iframe", "select", "-comment"]
)
_BLOCKS = """address article aside blockquote caption dd details div dl dt fieldset figcaption
figure footer form header hr main nav ol p section summary table ul"""
_MARKS = {
    **dict.fromkeys(_BLOCKS.split(), ("\n", "\n")),
    **{f"h{level}": (f"\n\n{'#' * level} ", "\n\n") for level in range(1, 7)},
    **dict.fromkeys(("tr", "br"), ("\n", "")),
    **dict.fromkeys(("td", "th"), ("| ", " ")),
    "li": ("\n- ", ""),
}
_SPACE = re.compile(r"\s+")
_MARKUP = re.compile(r"(?is)<(script|style)\b.*?(?:</\1[^<>]*+>|\Z)|<[^<>]*+>")


def as_markdown(page: str, url: str) -> str:
    """Headings, lists, tables and code keep their shape, and links their address.

    Some pages cost the parser quadratic time or memory.
    """
    try:
        tree = LexborHTMLParser(page)
    except SelectolaxError as error:  # All text is HTML, so nothing else makes it fail.
        raise MemoryError from error
    title = tree.css_first("title")
    parts = [f"{' '.join(title.text().split())}\n\n"] if title else []
    left: list[LexborNode | str] = [tree.body] if tree.body else []
    while left:
        node = left.pop()
        if isinstance(node, str):
            parts.append(node)
        elif node.tag == "-text":
            words = _SPACE.sub(" ", node.text_content or "")
            at_start = not parts or parts[-1][-1:] in ("\n", " ")
            parts += [words] if (words := words.lstrip() if at_start else words) else []
        elif node.tag == "pre":
            parts.append(f"\n```\n{node.text().strip(chr(10))}\n```\n")
        elif node.tag not in _UNSEEN and "hidden" not in node.attributes:
            before, after = _marks(node, url)
            parts += [before] if before else []
            left += [after] if after else []
            left += reversed(list(node.iter(include_text=True)))
    lines = "\n".join(line.rstrip() for line in "".join(parts).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", lines).strip()[:MAX_CHARACTERS]


def without_markup(page: str) -> str:
    """Its words alone, in linear time."""
    return " ".join(unescaped(_MARKUP.sub(" ", page)).split())


def _marks(node: LexborNode, url: str) -> tuple[str, str]:
    """What stands before and after an element's content."""
    tag = node.tag or ""
    if tag == "a" and (href := (node.attributes.get("href") or "#").strip())[:1] != "#":
        try:
            address = urljoin(url, href)
        except ValueError:
            address = ""
        return ("[", f"]({address})") if address.startswith("http") else ("", "")
    if tag == "img":
        return node.attributes.get("alt") or "", ""
    return _MARKS.get(tag, ("", ""))
