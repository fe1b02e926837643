"""Defines the errors that a user is shown.

A `ProctorError` is a message for the user: what is wrong, where, and what to do. The command line
prints it without a traceback and exits with its `status`. Any other exception is a bug.
"""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_WORDS = 20


class ProctorError(Exception):
    """Reports a problem that the user can fix."""

    status = 3


class InputError(ProctorError):
    """Reports bad usage or input, or a task that cannot run under its policy."""

    status = 2


class MachineError(ProctorError):
    """The machine kept the work from finishing."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known word, or else lists the known words."""
    words = sorted(known)
    nearest = get_close_matches(word, words, n=1)
    if nearest:
        return f'Did you mean "{nearest[0]}"?'
    listed = ", ".join(words[:_MAX_LISTED_WORDS])
    if len(words) > _MAX_LISTED_WORDS:
        return f"Choose from: {listed}, ..."
    return f"Choose from: {listed}."


def describe(error: BaseException) -> str:
    """Returns one line about an exception, which may come from code that is not ours."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ProctorError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        if error.filename:
            return f"{error.filename}: {error.strerror}"
        return error.strerror
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
