"""Reads a cell as a date, and refuses one that could mean two days.

A function that cannot raises `ValueError`, with words to follow the cell's value in a message.
"""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal

from inspect_proctor.tables.parse_cell import trimmed

Order = Literal["day", "month"]
"""Which of the two comes first in a date such as 01/02/2024."""

_MAX_LENGTH = 100
_TIME_OF_DAY = re.compile(r"(?:[ ,]+|(?<=\d)t)\d{1,2}:\d\d.*")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SPREADSHEET_DAYS = re.compile(r"[0-9]{5}(?: [0-9]+)?")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_WHOLE_DATE = re.compile(r"[0-9]{8}|\w{1,4} \w{1,4} \w{1,4}")
_YEAR_LAST = re.compile(r"([0-9]{1,2}) ([0-9]{1,2}) [0-9]+")


def date_order(cells: Iterable[object]) -> Order | None:
    """Returns which of day and month comes first, if a column's dates show it."""
    orders: set[Order] = set()
    for cell in cells:
        numbers = _YEAR_LAST.fullmatch(_date_words(cell))
        if numbers is None:
            continue
        if int(numbers[1]) > 12:
            orders.add("day")
        elif int(numbers[2]) > 12:
            orders.add("month")
    return orders.pop() if len(orders) == 1 else None


def day(cell: object, order: Order | None = None) -> date:
    """`order` settles a value such as 01/02/2024."""
    if isinstance(cell, datetime):
        return cell.date()
    if isinstance(cell, date):
        return cell
    words = _date_words(cell)
    if _SPREADSHEET_DAYS.fullmatch(words):
        return _SPREADSHEET_EPOCH + timedelta(int(words[:5]))
    # dateutil would fill in a missing part from today's date.
    if not _WHOLE_DATE.fullmatch(words):
        raise ValueError("is not a date. Write it as 2024-12-31")
    if not _YEAR_LAST.fullmatch(words):
        return _parsed(words, day_first=False)
    if order:
        return _parsed(words, day_first=order == "day")
    day_first = _parsed(words, day_first=True)
    # Everyone who writes a date with dots puts the day first.
    if "." not in str(cell)[:3] and day_first != _parsed(words, day_first=False):
        raise ValueError("could have its day or its month first. Write it as 2024-12-31")
    return day_first


def _date_words(cell: object) -> str:
    """Returns a date's numbers and month, without its weekday, time of day and punctuation."""
    text = _TIME_OF_DAY.sub("", trimmed(str(cell))[:_MAX_LENGTH].lower())
    words = []
    for word in re.findall(r"[0-9]+|[a-z]{3,}", text):
        if word.isdigit():
            words.append(word)
        elif word[:3] in _MONTHS:
            words.append(word[:3])
    return " ".join(words)


@lru_cache(maxsize=4096)
def _parsed(words: str, *, day_first: bool) -> date:
    from dateutil.parser import parse

    try:
        return parse(words, dayfirst=day_first).date()
    except (ValueError, ArithmeticError):
        raise ValueError("is not a date in the calendar") from None
