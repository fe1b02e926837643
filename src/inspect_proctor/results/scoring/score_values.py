"""Turns what scorers returned into the one number that a run is about."""

from collections.abc import Mapping

from pydantic import JsonValue

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.results.stored.records import Headline

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_LARGEST = 1e50
"""Beyond this, sums of powers overflow."""


def score_of(values: Mapping[str, JsonValue], headline: Headline) -> float | str:
    """The score, or why the grader gave none. Inspect would count many of those as 0.

    Raises `InputError` where the policy does not say which value to take.
    """
    scorer = headline.scorer or next(iter(values), None)
    if scorer is None or scorer not in values:
        return f"the scorer {scorer} gave no score" if scorer else "the task gave no score"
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
    return (
        f"the scorer {scorer} gave {str(value)[:40]!r}, not a number" if number is None else number
    )


def _number(value: JsonValue) -> float | None:
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    if not isinstance(value, str | int | float):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if abs(number) < _LARGEST else None
