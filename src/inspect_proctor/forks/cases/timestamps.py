"""Reads the time of a case's decision, or of one of its messages, and compares two such times."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from dateutil import parser

from inspect_proctor.tables import dates

_TIME_OF_DAY = re.compile(
    r"(?<![\d:+-])\d{1,2}:\d\d(?P<seconds>:\d\d)?(?:[.,]\d+)? ?(?:[ap]\.?m\b\.?)? ?"
    r"(?:(?:z|utc|gmt)\b|[+-]\d\d:?\d\d)?",
    re.IGNORECASE,
)
_UNIX_TIME = re.compile(r"\d{10}(?:\d{3})?(?:\.\d+)?")
_ZONES = {"Z": UTC, "UTC": UTC, "GMT": UTC}
_DAY = timedelta(days=1)
_MINUTE = timedelta(minutes=1)
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class Timestamp:
    """Covers a whole day, minute or second, so a rough time is never later than one inside it."""

    start: datetime
    precision: timedelta
    written: str

    @property
    def iso_text(self) -> str:
        """Returns the time in a form that `parse_timestamp` can read in only one way."""
        if self.precision == _DAY:
            return self.start.date().isoformat()
        if self.precision == _MINUTE:
            return self.start.isoformat(" ", "minutes")
        return self.start.isoformat(" ", "seconds")

    def is_after(self, other: "Timestamp") -> bool:
        """Returns whether this begins after `other` ends. A time with no zone takes the other's."""
        own_start = self.start.replace(tzinfo=self.start.tzinfo or other.start.tzinfo)
        other_start = other.start.replace(tzinfo=other.start.tzinfo or self.start.tzinfo)
        return own_start - other_start >= other.precision


def parse_timestamp(value: object, day: date | None = None) -> Timestamp:
    """Reads a date, a date with a time, or a Unix time. `day` is its date, if that is known.

    Raises `ValueError` with words that can follow the value in a sentence.
    """
    written = str(value).strip()[:100]
    if _UNIX_TIME.fullmatch(written):
        return Timestamp(datetime.fromtimestamp(int(written[:10]), UTC), _SECOND, written)
    midnight = datetime.combine(day or dates.day(written), time())
    time_of_day = _TIME_OF_DAY.search(written)
    if not time_of_day:
        return Timestamp(midnight, _DAY, written)
    # dateutil knows "PM" and "UTC", but not "p.m" or "utc".
    normalized = re.sub(r"\.(?!\d)", "", time_of_day[0].upper())
    try:
        start = parser.parse(normalized, default=midnight, tzinfos=_ZONES)
        start.utcoffset()  # This refuses an offset of a day or more.
    except ValueError:
        raise ValueError("has no such time of day") from None
    if time_of_day["seconds"]:
        return Timestamp(start.replace(microsecond=0), _SECOND, written)
    return Timestamp(start.replace(second=0, microsecond=0), _MINUTE, written)
