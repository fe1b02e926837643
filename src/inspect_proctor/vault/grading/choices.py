"""Reads which of a question's choices an answer or a target names. Pure."""

import re
import string
from collections.abc import Iterable, Sequence

_SEPARATOR = re.compile(r"(?:[\s,;&.:*()\[\]\"'\u2013\u2014]|-(?= )|\b(?:and|options?|choices?)\b)")
"""Neither "or" nor a slash is one, so a hedge names nothing."""
_MAX_CHARACTERS = 10_000


def letter_of(place: int) -> str:
    """As in Inspect, numbers follow Z."""
    return string.ascii_uppercase[place] if place < 26 else str(place - 25)


def places_named(answer: str, choices: Sequence[str]) -> set[int] | None:
    """Returns the places of the choices, or None if the answer holds anything else.

    Each may be given by its letter, its text or both. What could be either is a letter.
    """
    if len(answer) > _MAX_CHARACTERS:
        return None
    letters = [letter_of(place) for place in range(len(choices))]
    # Choices may differ by their case alone.
    if answer.strip() in choices and answer.strip().upper() not in letters:
        return {choices.index(answer.strip())}
    forms = [_forms(letter, choice) for letter, choice in zip(letters, choices, strict=True)]
    text, start, places = _plain(answer), 0, set()
    while start < len(text):
        found = [
            (match.end(), is_letter, place)
            for place, patterns in enumerate(forms)
            for pattern, is_letter in patterns
            if (match := pattern.match(text, start))
        ]
        if found:
            start, _, place = max(found)
            places.add(place)
        elif separator := _SEPARATOR.match(text, start):
            start = separator.end()
        else:
            return _letters_in_a_row(answer, letters)
    return places or None


def right_places(targets: Iterable[str], choices: Sequence[str]) -> set[int] | None:
    """Returns None where a target names no choice."""
    places: set[int] = set()
    for target in targets:
        if (named := places_named(target, choices)) is None:
            return None
        places |= named
    return places or None


def _forms(letter: str, choice: str) -> list[tuple[re.Pattern[str], bool]]:
    """Returns each way to name the choice, with whether it begins with the letter."""
    text, end = re.escape(_plain(choice).removesuffix(".")), r"(?!\w|[.,]\d)"
    forms = [(rf"{letter.lower()}{end}", True)]
    if text:
        forms += [(rf"{letter.lower()}[).:] ?{text}{end}", True), (text + end, False)]
    return [(re.compile(form), is_letter) for form, is_letter in forms]


def _letters_in_a_row(answer: str, letters: Sequence[str]) -> set[int] | None:
    row = answer.strip().removesuffix(".")
    return set(map(letters.index, row)) if set(row) <= set(letters) else None


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
