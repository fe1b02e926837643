"""Makes text from users, agents and tasks safe to show."""

import unicodedata

_ESCAPED_CATEGORIES = ("Cc", "Cf", "Cs")
"""These are Unicode's control characters, format characters and lone surrogates."""


def printable(text: object, width: int | None = None, *, lines: bool = False) -> str:
    """Returns the text with every character that a terminal would obey written as an escape.

    The text is put on one line unless `lines` is set, and is cut to `width` characters.
    """
    plain = str(text)
    if not lines:
        plain = " ".join(plain.split())
    if width is not None and len(plain) > width:
        plain = f"{plain[: width - 3]}..."
    if plain.isprintable():
        return plain
    return "".join(map(_escape, plain))


def _escape(character: str) -> str:
    if character == "\n" or unicodedata.category(character) not in _ESCAPED_CATEGORIES:
        return character
    return character.encode("unicode_escape").decode()
