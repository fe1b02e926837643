"""Sets how much a file may ask of a reader, and defines the errors that readers raise.

Agents and strangers write these files, so no size in one is trusted. `docs/scanning.md` lists the
limits for users.
"""

from typing import AnyStr

MAX_RECORD_BYTES = 512 * 2**20
"""This bounds one sample, line or array element, which is decoded whole."""
MAX_ARGUMENT_DEPTH = 64
"""Deeper arguments are kept as their JSON text, so that nothing downstream has to recurse."""
MAX_CONTAINERS = 10_000_000
MAX_VALUES = 50_000_000
"""These two bound one record. Decoded, a flood of "{}," would take fifty times its size."""
MAX_MESSAGES = 500_000
"""This bounds a transcript that comes a record at a time, or is rebuilt from model calls."""
MAX_UNREADABLE_RECORDS = 1000
"""A file is given up after this many, at its start or in one array."""
MAX_UNREADABLE_RECORDS_IN_A_ROW = 100_000
MAX_PIPED_BYTES = 2**30
"""A pipe may go on for ever, so it is given up after this much in which no transcript ends."""

FREE_EXPANSION_BYTES = 64 * 2**20
"""Up to this size, a file may be compressed by any ratio."""
MAX_STREAM_RATIO = 500
MAX_ARCHIVE_RATIO = 5000

TOO_BIG = f"the record is over the limit of {MAX_RECORD_BYTES // 2**20}MiB"
TOO_DENSE = f"the record has over {MAX_CONTAINERS:,} objects and lists, or {MAX_VALUES:,} values"
TOO_MANY_MESSAGES = f"the transcript has over {MAX_MESSAGES:,} messages"
TOO_DEEP = "the record is nested too deeply"
UNKNOWN_FORMAT = "not a transcript in any format that Proctor reads"


class UnreadableError(Exception):
    """A file or record cannot be read. The message is the cause, which is reported as damage."""


class NotATranscriptError(UnreadableError):
    """The file is of another kind altogether, and not a transcript that is damaged."""


class TooDenseError(UnreadableError, ValueError):
    """A record has too many values. It is a `ValueError` too, as callers of a decoder expect."""


def check_density(json: AnyStr) -> None:
    """Raises `TooDenseError` if the JSON has too many values to be decoded safely.

    It counts brackets and commas inside strings too, since to tell them apart is to decode.
    """
    if len(json) <= MAX_CONTAINERS:
        return
    if isinstance(json, str):
        containers, commas = json.count("{") + json.count("["), json.count(",")
    else:
        containers, commas = json.count(b"{") + json.count(b"["), json.count(b",")
    if containers > MAX_CONTAINERS or commas > MAX_VALUES:
        raise TooDenseError(TOO_DENSE)
