"""The kinds of cause that end a try, for code that must tell them apart.

A try's `cause` is a sentence for people, and may quote the run. Its kinds are fixed words.
The two functions here are the only code that reads the wording of what was stored.
"""

import re
from typing import Final, Literal, get_args

LimitKind = Literal[
    "token limit",
    "time limit",
    "working limit",
    "message limit",
    "turn limit",
    "cost limit",
    "context limit",
    "operator limit",
    "request limit",
    "download limit",
    "tool call limit",
    "memory limit",
    "disk limit",
    "process limit",
]
CauseKind = (
    LimitKind | Literal["not started", "the run ended first", "its worker was lost", "no score"]
)

NOT_STARTED: Final = "not started"
RUN_ENDED_FIRST: Final = "the run ended first"
WORKER_LOST: Final = "its worker was lost"
NO_SCORE: Final = "no score"

LIMIT_KINDS: dict[str, LimitKind] = {
    kind.removesuffix(" limit"): kind for kind in get_args(LimitKind)
}
"""Each kind of limit is here under its short name, such as "token"."""

SANDBOX_LIMIT_KINDS: dict[str, LimitKind] = {
    "memory": "memory limit",
    "disk": "disk limit",
    "processes": "process limit",
}
"""Each of a sandbox's limits is here under its key in the policy."""

_STORED_LIMIT = re.compile(rf"(?:^|; )({'|'.join(LIMIT_KINDS)}) limit\b")


def kinds_in_stored_sentence(cause: str) -> list[CauseKind]:
    """Reads the kinds of a cause that was stored without them, as the first release stored all."""
    if cause == NOT_STARTED:
        return [NOT_STARTED]
    if cause == RUN_ENDED_FIRST:
        return [RUN_ENDED_FIRST]
    if cause.startswith(WORKER_LOST):
        return [WORKER_LOST]
    return [LIMIT_KINDS[name] for name in _STORED_LIMIT.findall(cause)]


def stored_reason_is_rate_limit(reason: str) -> bool:
    """Reads a rate limit in a request that the first release logged, with no `upstream_status`."""
    return "answered 429" in reason
