"""Puts a count into words, with its noun in the singular or the plural."""


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Returns a number with its noun, such as "1 trial" or "1,200 trials"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"
