"""Reads, from what a try left behind, signs of trouble that other trials may share."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from inspect_proctor.results.stored.records import Cause, Symptom
from inspect_proctor.transcripts.json_values import Object, string

MAX_SYMPTOMS = 10
_TAIL = 2000
"""Of a tool's result. An error stands at the end. The rest may be a file that was shown."""

_RATE_LIMIT = re.compile(r"rate.?limit|too many requests|\b429\b|throttl|resource.?exhausted", re.I)
_OUTAGE = re.compile(
    r"connect|time.?out|timed out|overloaded|unavailable|server.?error|bad gateway"
    r"|\b(?:50[0234]|529)\b|protocol.?error|read.?error",
    re.I,
)
_OF_A_MODEL = re.compile(
    r"\b(?:RateLimit|APIConnection|APITimeout|InternalServer|Overloaded|ServiceUnavailable)Error"
    r"|ThrottlingException|\bError code: \d{3}|\bmodel (?:server|API)|rate.?limit",
    re.I,
)
_OF_THE_MACHINE: dict[Cause, re.Pattern[str]] = {
    "memory": re.compile(
        r"MemoryError|out of memory|Cannot allocate memory|OOM.?kill|std::bad_alloc", re.I
    ),
    "disk": re.compile(r"No space left on device|Disk quota exceeded|\bENOSPC\b", re.I),
    "processes": re.compile(
        r"can't start new thread|annot fork|fork: (?:retry: )?Resource temporarily unavailable"
        r"|BlockingIOError.{0,20}Resource temporarily unavailable"
    ),
}
_OF_A_SANDBOX = re.compile(
    r"(?:sandbox|container|service)s?\b.{0,40}\b(?:(?:not|failed to) start|stopped answering)"
    r"|(?:cannot|could not|failed to) (?:reach|start|create|prepare|pull)\b.{0,40}"
    r"\b(?:sandbox|container|docker|image)|Docker daemon|No services started",
    re.I,
)
# Whole lines as programs print them, and not source code or prose that only names an error.
_PRINTED = re.compile(
    r"^(?:E +)?((?:[\w.]*MemoryError|ModuleNotFoundError|ImportError|OSError|RuntimeError)(?:: .*)?"
    r"|FATAL ERROR: .*out of memory|[^\s:]{1,200}: (?:.{0,200}: )?(?:"
    r"command not found|error while loading shared libraries: .*|Cannot allocate memory"
    r"|No space left on device|Resource temporarily unavailable))\r?$",
    re.M,
)
_OF_THE_ENVIRONMENT = re.compile(r"ModuleNotFoundError|ImportError|not found|shared libraries")


def of_error(text: str, *, from_model: bool = False) -> Symptom:
    """What an error that ended a try points to. `from_model` says that a model call raised it."""
    for cause, pattern in _OF_THE_MACHINE.items():
        if pattern.search(text):
            return Symptom(cause=cause, text=text)
    if not from_model and _OF_A_SANDBOX.search(text):
        return Symptom(cause="sandbox", text=text)
    if from_model or _OF_A_MODEL.search(text):
        if _RATE_LIMIT.search(text):
            return Symptom(cause="model-rate-limit", text=text)
        if _OUTAGE.search(text):
            return Symptom(cause="model-outage", text=text)
    return Symptom(cause="error", text=text)


def of_output(texts: Iterable[str]) -> list[Symptom]:
    """Errors of the machine or its software, in tools' results and graders' explanations."""
    found: dict[str, Symptom] = {}
    for text in texts:
        for line in _PRINTED.findall(text[-_TAIL:]):
            line = re.sub(r"^\S+: line \d+: ", "", line.strip())[:200]
            cause = of_error(line).cause
            if cause in _OF_THE_MACHINE:
                found.setdefault(cause, Symptom(cause=cause, text=line))
            elif _OF_THE_ENVIRONMENT.search(line) and len(found) < MAX_SYMPTOMS:
                found[line] = Symptom(cause="error", text=line)
    return list(found.values())


def of_requests(requests: Iterable[Object]) -> list[Symptom]:
    """The allowed sites that were still failing when the trial last asked them."""
    last: dict[str, Cause | None] = {}
    for request in requests:
        decision, status = request.get("decision"), request.get("status")
        if decision in ("allowed", "failed"):
            down = decision == "failed" or status in (500, 502, 503, 504)
            limited = status == 429 or "answered 429" in string(request.get("reason"))
            cause: Cause | None = "site-rate-limit" if limited else "site-outage" if down else None
            last[_site(string(request.get("url")))] = cause
    return [Symptom(cause=cause, text=site) for site, cause in last.items() if cause][:MAX_SYMPTOMS]


def _site(url: str) -> str:
    try:
        return urlsplit(url).netloc[:200] or "the search engine"
    except ValueError:
        return url[:200]


def gist(text: str, sample: object) -> str:
    """An error's text without what differs from one trial to the next."""
    text = re.sub(rf"(?<!\w){re.escape(str(sample))}(?!\w)", "#", text) if sample != "" else text
    return re.sub(r"/tmp/\S+|[\w.-]*\d[\w.-]*", "#", text[:500])
