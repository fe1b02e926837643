"""Finds signs of trouble that other trials may share, in a try's error, output and requests."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from inspect_proctor.results.stored.causes import stored_reason_is_rate_limit
from inspect_proctor.results.stored.records import FailureCause, Symptom
from inspect_proctor.transcripts.json_values import JsonObject, as_string

MAX_SYMPTOMS = 10
_TAIL_CHARACTERS = 2000
"""An error stands at the end of a tool's result. The rest may be a file that was shown."""

_RATE_LIMIT = re.compile(r"rate.?limit|too many requests|\b429\b|throttl|resource.?exhausted", re.I)
_OUTAGE = re.compile(
    r"connect|time.?out|timed out|overloaded|unavailable|server.?error|bad gateway"
    r"|\b(?:50[0234]|529)\b|protocol.?error|read.?error",
    re.I,
)
_MODEL_ERROR = re.compile(
    r"\b(?:RateLimit|APIConnection|APITimeout|InternalServer|Overloaded|ServiceUnavailable)Error"
    r"|ThrottlingException|\bError code: \d{3}|\bmodel (?:server|API)|rate.?limit",
    re.I,
)
_MACHINE_ERRORS: dict[FailureCause, re.Pattern[str]] = {
    "memory": re.compile(
        r"MemoryError|out of memory|Cannot allocate memory|OOM.?kill|std::bad_alloc", re.I
    ),
    "disk": re.compile(r"No space left on device|Disk quota exceeded|\bENOSPC\b", re.I),
    "processes": re.compile(
        r"can't start new thread|annot fork|fork: (?:retry: )?Resource temporarily unavailable"
        r"|BlockingIOError.{0,20}Resource temporarily unavailable"
    ),
}
_SANDBOX_ERROR = re.compile(
    r"(?:sandbox|container|service)s?\b.{0,40}\b(?:(?:not|failed to) start|stopped answering)"
    r"|(?:cannot|could not|failed to) (?:reach|start|create|prepare|pull)\b.{0,40}"
    r"\b(?:sandbox|container|docker|image)|Docker daemon|No services started",
    re.I,
)
# This matches whole lines as programs print them, and not code or prose that only names an error.
_PRINTED_ERROR = re.compile(
    r"^(?:E +)?((?:[\w.]*MemoryError|ModuleNotFoundError|ImportError|OSError|RuntimeError)(?:: .*)?"
    r"|FATAL ERROR: .*out of memory|[^\s:]{1,200}: (?:.{0,200}: )?(?:"
    r"command not found|error while loading shared libraries: .*|Cannot allocate memory"
    r"|No space left on device|Resource temporarily unavailable))\r?$",
    re.M,
)
_MISSING_SOFTWARE = re.compile(r"ModuleNotFoundError|ImportError|not found|shared libraries")


def of_error(text: str, *, from_model: bool = False) -> Symptom:
    """Classifies the error that ended a try. `from_model` says that a model call raised it."""
    for cause, pattern in _MACHINE_ERRORS.items():
        if pattern.search(text):
            return Symptom(cause=cause, text=text)
    if not from_model and _SANDBOX_ERROR.search(text):
        return Symptom(cause="sandbox", text=text)
    if from_model or _MODEL_ERROR.search(text):
        if _RATE_LIMIT.search(text):
            return Symptom(cause="model-rate-limit", text=text)
        if _OUTAGE.search(text):
            return Symptom(cause="model-outage", text=text)
    return Symptom(cause="error", text=text)


def of_output(texts: Iterable[str]) -> list[Symptom]:
    """Returns the errors of the machine or its software that tools and graders printed."""
    found: dict[str, Symptom] = {}
    for text in texts:
        for line in _PRINTED_ERROR.findall(text[-_TAIL_CHARACTERS:]):
            line = re.sub(r"^\S+: line \d+: ", "", line.strip())[:200]
            cause = of_error(line).cause
            if cause in _MACHINE_ERRORS:
                found.setdefault(cause, Symptom(cause=cause, text=line))
            elif _MISSING_SOFTWARE.search(line) and len(found) < MAX_SYMPTOMS:
                found[line] = Symptom(cause="error", text=line)
    return list(found.values())


def of_requests(requests: Iterable[JsonObject]) -> list[Symptom]:
    """Returns a symptom for each allowed site that was still failing when it was last asked."""
    last_trouble: dict[str, FailureCause | None] = {}
    for request in requests:
        if request.get("decision") in ("allowed", "failed"):
            last_trouble[_site(as_string(request.get("url")))] = _trouble_of(request)
    found = [Symptom(cause=cause, text=site) for site, cause in last_trouble.items() if cause]
    return found[:MAX_SYMPTOMS]


def gist(text: str, sample: object) -> str:
    """Returns an error's text without what differs between trials: ids, numbers and temp files."""
    if sample != "":
        text = re.sub(rf"(?<!\w){re.escape(str(sample))}(?!\w)", "#", text)
    return re.sub(r"/tmp/\S+|[\w.-]*\d[\w.-]*", "#", text[:500])


def _trouble_of(request: JsonObject) -> FailureCause | None:
    status = request.get("status")
    if status == 429 or _upstream_limited_rate(request):
        return "site-rate-limit"
    if request.get("decision") == "failed" or status in (500, 502, 503, 504):
        return "site-outage"
    return None


def _upstream_limited_rate(request: JsonObject) -> bool:
    if "upstream_status" in request:
        return bool(request["upstream_status"] == 429)
    return stored_reason_is_rate_limit(as_string(request.get("reason")))


def _site(url: str) -> str:
    try:
        return urlsplit(url).netloc[:200] or "the search engine"
    except ValueError:
        return url[:200]
