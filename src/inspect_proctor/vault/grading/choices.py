"""Reads which of a question's choices an answer or a target names."""

import re
import string
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from inspect_proctor.vault.grading.answers import (
    END_OF_ANSWER,
    comparable,
    without_case_and_spacing,
)

_SEPARATOR = re.compile(r"(?:[\s,;&.:*()\[\]\"'\u2013\u2014]|-(?= )|\b(?:and|options?|choices?)\b)")
"""Matches what may stand between choices. "Or" and a slash may not, so a hedge names nothing."""
_MAX_ANSWER_CHARACTERS = 10_000


class _Form(NamedTuple):
    """A form is one way to name a choice: by its letter, its text or both."""

    pattern: re.Pattern[str]
    has_letter: bool
    choice_index: int


class _Mention(NamedTuple):
    """Says where a form was found to end. The greatest wins: the longest, then one by letter."""

    end: int
    has_letter: bool
    choice_index: int


def letter_of(index: int) -> str:
    """Returns the letter of a choice. As in Inspect, numbers follow Z."""
    if index < len(string.ascii_uppercase):
        return string.ascii_uppercase[index]
    return str(index - 25)


def choices_named(answer: str, choices: Sequence[str]) -> set[int] | None:
    """Returns the indexes of the choices, or None if the answer holds anything else.

    Each may be given by its letter, its text or both. What could be either is a letter.
    """
    if len(answer) > _MAX_ANSWER_CHARACTERS:
        return None
    letters = [letter_of(index) for index in range(len(choices))]
    # Choices may differ by their case alone.
    if answer.strip() in choices and answer.strip().upper() not in letters:
        return {choices.index(answer.strip())}
    forms = [form for index, choice in enumerate(choices) for form in _forms(index, choice)]
    text = without_case_and_spacing(answer)
    position = 0
    named = set()
    while position < len(text):
        mention = _mention_at(text, position, forms)
        if mention:
            named.add(mention.choice_index)
            position = mention.end
            continue
        separator = _SEPARATOR.match(text, position)
        if not separator:
            return _letters_in_a_row(answer, letters)
        position = separator.end()
    return named or None


def right_choices(targets: Iterable[str], choices: Sequence[str]) -> set[int] | None:
    """Returns the indexes of the choices that the targets name, or None if one names no choice."""
    right: set[int] = set()
    for target in targets:
        named = choices_named(target, choices)
        if named is None:
            return None
        right |= named
    return right or None


def _forms(index: int, choice: str) -> list[_Form]:
    letter = letter_of(index).lower()
    text = re.escape(comparable(choice))
    forms = [_Form(re.compile(letter + END_OF_ANSWER), True, index)]
    if text:
        forms.append(_Form(re.compile(rf"{letter}[).:] ?{text}{END_OF_ANSWER}"), True, index))
        forms.append(_Form(re.compile(text + END_OF_ANSWER), False, index))
    return forms


def _mention_at(text: str, position: int, forms: Sequence[_Form]) -> _Mention | None:
    mentions = []
    for form in forms:
        match = form.pattern.match(text, position)
        if match:
            mentions.append(_Mention(match.end(), form.has_letter, form.choice_index))
    return max(mentions, default=None)


def _letters_in_a_row(answer: str, letters: Sequence[str]) -> set[int] | None:
    """Reads an answer such as "ACD"."""
    row = answer.strip().removesuffix(".")
    if not set(row) <= set(letters):
        return None
    return set(map(letters.index, row))
