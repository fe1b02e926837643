"""Reads when a decision was made, and finds the dates in a text that lie after it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from dateutil import parser

from inspect_proctor.tables import dates

_CLOCK = re.compile(
    r"(?<![\d:+-])\d{1,2}:\d\d(?P<seconds>:\d\d)?(?:[.,]\d+)? ?(?:[ap]\.?m\b\.?)? ?"
    r"(?:(?:z|utc|gmt)\b|[+-]\d\d:?\d\d)?",
    re.IGNORECASE,
)
_ZONES = {"Z": UTC, "UTC": UTC, "GMT": UTC}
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
_AHEAD = re.compile(
    r"\b(?:will|shall|won't|due|until|till|before|deadline|expir\w+|schedul\w+|plan(?:s|ned)?"
    r"|expect\w*|estimated|eta|upcoming|next|renews?|starts|ends|begins|departs|arrives|leaves)\b"
    r"|\b(?:by|for|through)\W*$",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_REACH = 100
"""In characters: how far from a date the words may stand that make it a plan."""


@dataclass(frozen=True)
class Moment:
    """A day, a minute or a second, so that a rough time is never later than one inside it."""

    start: datetime
    length: timedelta
    written: str

    @property
    def spelled_out(self) -> str:
        """Returns it in a form that `moment` can read in only one way."""
        if self.length.days:
            return self.start.date().isoformat()
        return self.start.isoformat(" ", "minutes" if self.length.seconds == 60 else "seconds")

    def is_after(self, other: "Moment") -> bool:
        """A time with no zone is taken to be in the zone of the other."""
        zone = self.start.tzinfo or other.start.tzinfo
        mine, theirs = (x.replace(tzinfo=x.tzinfo or zone) for x in (self.start, other.start))
        return mine - theirs >= other.length


def moment(value: object, day: date | None = None) -> Moment:
    """Raises `ValueError`, with words to follow the value. `day` is its date, if that is known."""
    written = str(value).strip()[:100]
    if re.fullmatch(r"\d{10}(?:\d{3})?(?:\.\d+)?", written):
        return Moment(datetime.fromtimestamp(int(written[:10]), UTC), timedelta(seconds=1), written)
    start = datetime.combine(day or dates.day(written), time())
    if not (clock := _CLOCK.search(written)):
        return Moment(start, timedelta(days=1), written)
    # dateutil knows "PM" and "UTC", but not "p.m" or "utc".
    spelled = re.sub(r"\.(?!\d)", "", clock[0].upper())
    try:
        start = parser.parse(spelled, default=start, tzinfos=_ZONES)
        start.utcoffset()  # This refuses an offset of a day or more.
    except ValueError:
        raise ValueError("has no such time of day") from None
    if clock["seconds"]:
        return Moment(start.replace(microsecond=0), timedelta(seconds=1), written)
    return Moment(start.replace(second=0, microsecond=0), timedelta(minutes=1), written)


def later_dates(text: str, decided: Moment, allowed: str = "") -> Iterator[str]:
    """Yields the words around each date after the decision, unless it is a plan or is allowed."""
    known = {x.start.date() for each in _DATE.finditer(allowed) for x in _readings(each["day"], "")}
    for found in _DATE.finditer(text):
        readings = list(_readings(found["day"], found["clock"] or ""))
        if not readings or not all(each.is_after(decided) for each in readings):
            continue
        if any(each.start.date() in known for each in readings):
            continue
        before = _SENTENCE_END.split(text[max(found.start() - _REACH, 0) : found.start()])[-1]
        after = _SENTENCE_END.split(text[found.end() : found.end() + _REACH])[0]
        # A line that opens with its date is a log's, whatever it goes on to say.
        stamped = found["clock"] and not re.search(r"\w", before)
        if stamped or not (_AHEAD.search(before) or _AHEAD.search(f"{after} x")):
            yield f"{before}{found[0]}{after}".strip()


def _readings(day: str, clock: str) -> Iterator[Moment]:
    orders: tuple[dates.Order, ...] = ("day", "month")
    for order in orders:
        with suppress(ValueError):
            yield moment(f"{day} {clock}", dates.day(day, order))
