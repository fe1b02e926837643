"""Turns what a task's scorers returned into the one number that a run is about."""

from collections.abc import Mapping

from pydantic import JsonValue

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.results.stored.records import Headline

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_MAX_MAGNITUDE = 1e50
"""Beyond this, sums of powers overflow."""


def score_of(values: Mapping[str, JsonValue], headline: Headline) -> float | str:
    """Returns the score, or a sentence on why there is none. Inspect counts many of those as 0.

    It raises `InputError` if the policy does not say which of several values to take.
    """
    scorer = _scorer_name(values, headline)
    if scorer is None:
        return "the task gave no score"
    if scorer not in values:
        return f"the scorer {scorer} gave no score"
    value = values[scorer]
    if isinstance(value, dict):
        if headline.key is None:
            raise InputError(
                f"The scorer {scorer} gives several values: {', '.join(value)}. "
                "Name the one to report with `key` under [score] in the policy."
            )
        if headline.key not in value:
            advice = suggestion(headline.key, value)
            return f'the scorer {scorer} gave no value for score.key "{headline.key}". {advice}'
        value = value[headline.key]
    number = _number(value)
    if number is None:
        return f"the scorer {scorer} gave {str(value)[:40]!r}, not a number"
    return number


def has_score(values: Mapping[str, JsonValue], headline: Headline) -> bool:
    """Returns whether the headline's scorer returned anything, even if that is no number."""
    return _scorer_name(values, headline) in values


def _scorer_name(values: Mapping[str, JsonValue], headline: Headline) -> str | None:
    return headline.scorer or next(iter(values), None)


def _number(value: JsonValue) -> float | None:
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    if not isinstance(value, str | int | float):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if abs(number) < _MAX_MAGNITUDE else None
