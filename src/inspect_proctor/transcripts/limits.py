"""How much a file may ask of a reader."""

from typing import AnyStr

MAX_RECORD = 512 * 2**20
"""One sample, line or array element, which is decoded whole."""
MAX_ARGUMENT_DEPTH = 64
"""Deeper arguments are kept as their JSON text, so that nothing downstream has to recurse."""
MAX_CONTAINERS = 10_000_000
MAX_VALUES = 50_000_000
"""In one record. Decoded, a flood of "{}," would take fifty times its size."""
MAX_MESSAGES = 500_000
"""In a transcript that comes a record at a time, or is rebuilt from model calls."""
MAX_STRANGERS = 1000
"""Records that cannot be read, at the start of a file or in one array, before it is given up."""
MAX_STRANGERS_IN_A_ROW = 100_000
MAX_PIPED = 2**30
"""Bytes from a pipe in which no transcript ends. Unlike a file, it may go on for ever."""

FREE_EXPANSION = 64 * 2**20
"""Up to this size, a file may be compressed by any ratio."""
MAX_STREAM_RATIO = 500
MAX_ARCHIVE_RATIO = 5000

TOO_BIG = f"the record is over the limit of {MAX_RECORD // 2**20}MiB"
TOO_DENSE = f"the record has over {MAX_CONTAINERS:,} objects and lists, or {MAX_VALUES:,} values"
TOO_MANY = f"the transcript has over {MAX_MESSAGES:,} messages"
UNKNOWN = "not a transcript in any format that Proctor reads"
TOO_DEEP = "the record is nested too deeply"


class Unreadable(Exception):
    """The message is the cause, to be reported as damage."""


class Foreign(Unreadable):
    """The file is of another kind altogether."""


class TooDense(Unreadable, ValueError):
    """Also a ValueError, which is what the callers of a decoder expect."""


def check_density(json: AnyStr) -> None:
    """It counts marks inside strings too, since to tell them apart is to decode."""
    if len(json) > MAX_CONTAINERS:
        marks = "{[," if isinstance(json, str) else b"{[,"
        objects, lists, commas = (json.count(marks[n : n + 1]) for n in range(3))
        if objects + lists > MAX_CONTAINERS or commas > MAX_VALUES:
            raise TooDense(TOO_DENSE)
