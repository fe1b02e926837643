"""Makes text from users, agents and tasks safe to show."""

import unicodedata


def printable(text: object, width: int | None = None, *, lines: bool = False) -> str:
    """Text with nothing that a terminal would obey, on one line unless `lines` is set."""
    plain = str(text) if lines else " ".join(str(text).split())
    if width is not None and len(plain) > width:
        plain = f"{plain[: width - 3]}..."
    if plain.isprintable():
        return plain
    return "".join(
        char
        if char == "\n" or unicodedata.category(char) not in ("Cc", "Cf", "Cs")
        else char.encode("unicode_escape").decode()
        for char in plain
    )


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
