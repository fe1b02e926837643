"""Finds the dates in an observation that lie after the decision, and so could not be known."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from inspect_proctor.forks.cases.timestamps import Timestamp, parse_timestamp
from inspect_proctor.tables import dates

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?<![\w./-])(?P<day>\d{{4}}([-/])\d\d?\2\d\d?|\d\d?([./-])\d\d?\3\d{{4}}"
    rf"|{_DAY}[ /-](?:of )?{_MONTH},?[ /-]\d{{4}}|{_MONTH} {_DAY},? \d{{4}})(?!\d)"
    rf"(?:(?:t|:|,? (?:at )?)(?=\d\d?:\d\d)(?P<clock>[\d:]{{4,8}}(?:\.\d+)? ?(?:[ap]m\b)? ?"
    r"(?:(?:z|utc|gmt)\b|[+-]\d\d:?\d\d)?))?",
    re.IGNORECASE,
)
_PLAN_WORDS = re.compile(
    r"\b(?:will|shall|won't|due|until|till|before|deadline|expir\w+|schedul\w+|plan(?:s|ned)?"
    r"|expect\w*|estimated|eta|upcoming|next|renews?|starts|ends|begins|departs|arrives|leaves)\b"
    r"|\b(?:by|for|through)\W*$",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_CONTEXT_CHARACTERS = 100
"""The words that make a date a plan may stand this far from it."""


def later_dates(text: str, decided_at: Timestamp, allowed: str = "") -> Iterator[str]:
    """Yields the words around each date after the decision, unless it is a plan or is allowed."""
    allowed_days: set[date] = set()
    for match in _DATE.finditer(allowed):
        allowed_days.update(reading.start.date() for reading in _readings(match["day"], ""))
    for match in _DATE.finditer(text):
        readings = _readings(match["day"], match["clock"] or "")
        if not readings or not all(reading.is_after(decided_at) for reading in readings):
            continue
        if any(reading.start.date() in allowed_days for reading in readings):
            continue
        before, after = _rest_of_sentence(text, match)
        # A line that opens with its date and time is a log's, whatever it goes on to say.
        is_log_line = match["clock"] and not re.search(r"\w", before)
        # "By", "for" and "through" make a plan only just before the date. The added "x" keeps
        # them from matching at the end of the words that follow it.
        is_plan = _PLAN_WORDS.search(before) or _PLAN_WORDS.search(f"{after} x")
        if is_log_line or not is_plan:
            yield f"{before}{match[0]}{after}".strip()


def _rest_of_sentence(text: str, match: re.Match[str]) -> tuple[str, str]:
    """Returns the words of a match's sentence that come before it, and those that come after."""
    before = text[max(match.start() - _CONTEXT_CHARACTERS, 0) : match.start()]
    after = text[match.end() : match.end() + _CONTEXT_CHARACTERS]
    return _SENTENCE_END.split(before)[-1], _SENTENCE_END.split(after)[0]


def _readings(day: str, time_of_day: str) -> list[Timestamp]:
    """Returns what a date can mean, with the day first or with the month first."""
    orders: tuple[dates.Order, ...] = ("day", "month")
    readings = []
    for order in orders:
        with suppress(ValueError):
            readings.append(parse_timestamp(f"{day} {time_of_day}", dates.day(day, order)))
    return readings
