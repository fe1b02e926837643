"""Brings every spelling of a text to one form, so that the censor can match it.

It undoes differences of escapes, markup, case, Unicode and white space.
"""

import html
import re
import unicodedata
from functools import cached_property
from urllib.parse import unquote

_ROUNDS = 4
"""Escapes inside escapes, as where JSON holds HTML that holds a URL."""

_CODE_POINT = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U(000[0-9a-fA-F]{5}))|\\\\+")
_LONG_NUMBER = re.compile(r"&#0*([0-9]{1,8})[0-9]*+")
_PERCENT = re.compile(r"%[0-9a-fA-F]{2}")
_INLINE_TAG = re.compile(
    r"</?(?:a|abbr|b|bdi|code|em|font|i|kbd|mark|s|small|span|strong|sub|sup|tt|u|var|wbr)\b[^<>]*+>"
    r"|<!--[^<>]*+>",
    re.IGNORECASE,
)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*+>")
_LINE_PREFIX = re.compile(r"\n[ \t]*+(?:[\w./-]{1,200}+:(?:\d++[:-])?|[\w./-]{0,200}?\d++(?!\w))")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_LOOK_ALIKES = dict(
    zip(
        "\u0430\u0432\u0435\u043a\u043c\u043d\u043e\u0440\u0441\u0442\u0443\u0445\u0456\u0458\u0455"
        "\u03b1\u03b2\u03b5\u03b9\u03ba\u03bd\u03bf\u03c1\u03c4\u03c7\u0131",
        "abekmhopctyxijsabeikvoptxi",
        strict=True,
    )
)
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_WORD_BYTES = bytes(
    byte if byte > 127 else ord(chr(byte).lower()) if chr(byte).isalnum() else 32
    for byte in range(256)
)


class _Plain(dict[int, str]):
    """What each character stands for. One from a script without spaces is a word by itself."""

    def __missing__(self, point: int) -> str:
        parts = []
        for char in unicodedata.normalize("NFKD", chr(point)):
            category = unicodedata.category(char)
            if char.isascii():
                parts.append(char)
            elif category[0] == "M" or category == "Cf":
                continue
            elif not char.isalnum():
                parts.append(" ")
            elif unicodedata.name(char, "").startswith(_UNSPACED):
                parts.append(f" {char} ")
            else:
                parts += [_LOOK_ALIKES.get(letter, letter) for letter in char.casefold()]
        self[point] = "".join(parts)
        return self[point]


_PLAIN = _Plain()


class View:
    """One reading of a text."""

    def __init__(self, text: str) -> None:
        self.folded = folded(text)
        """With its ASCII letters' case and its punctuation."""
        self.spaced = self.folded.encode().translate(_WORD_BYTES)
        """Its words, with one or more spaces between them."""

    @cached_property
    def words(self) -> list[bytes]:
        return self.spaced.split()

    @cached_property
    def line(self) -> bytes:
        """Each word between single spaces."""
        return b" %b " % b" ".join(self.words)

    @cached_property
    def squashed(self) -> bytes:
        return self.spaced.translate(None, b" ")


def views(text: str) -> list[View]:
    """The text as it is and, where that differs, without its tags and line numbers.

    Both are needed: code holds angle brackets, and attributes hold data.
    """
    text = _without_backslashes(text)
    bare = _TAG.sub("\n", _INLINE_TAG.sub("", text)) if "<" in text else text
    bare = _LINE_PREFIX.sub("\n", bare)
    return [View(text)] if len(bare) == len(text) else [View(text), View(bare)]


def folded(text: str) -> str:
    for _ in range(_ROUNDS):
        before = len(text)
        text = unescaped(_without_backslashes(text))
        if "%" in text and _PERCENT.search(text):
            text = unquote(text)
        if len(text) == before:
            break
    return text if text.isascii() else _NOT_ASCII.sub(lambda run: run[0].translate(_PLAIN), text)


def unescaped(text: str) -> str:
    """Without HTML's entities."""
    try:
        return html.unescape(text)
    except ValueError:  # Python refuses a number of thousands of digits.
        return html.unescape(_LONG_NUMBER.sub(r"&#\1", text))


def length(words: list[bytes]) -> float:
    """In words, where a character of a script without spaces is half of one."""
    return sum(0.5 if len(word) == 3 and word[0] >= 0xE0 else 1 for word in words)


def _without_backslashes(text: str) -> str:
    if "\\" not in text:
        return text
    if "\\u" in text or "\\x" in text or "\\U" in text:
        text = _CODE_POINT.sub(_character, text)
        # JSON writes a character beyond the first plane as two halves.
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r")


def _character(escape: re.Match[str]) -> str:
    digits = escape[1] or escape[2] or escape[3]
    return chr(int(digits, 16)) if digits else "\\"
