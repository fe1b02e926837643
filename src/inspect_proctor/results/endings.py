"""Reads how a try ended from what Inspect logged."""

import ast
import re
from collections.abc import Iterator

from pydantic_core import to_jsonable_python

from inspect_proctor.findings import Outcome
from inspect_proctor.leaks.provenance import RECALLED
from inspect_proctor.policy import Policy
from inspect_proctor.results import symptoms
from inspect_proctor.results.records import STORE_KEY, Evidence, Symptom, TrialKey, Try, moment
from inspect_proctor.transcripts.inspect_log.schema import BaseMessage, Logged
from inspect_proctor.transcripts.values import Object, label, mapping, objects, string

WORKER_LOST = "its worker was lost"
"""How the cause of such a try begins."""

_ATTACHED = "attachment://"


def last_try(sample: Logged, policy: Policy, live: Evidence | None = None) -> Try:
    """`live` stands in for the log's evidence where the try ended before that was written."""
    stored = sample.store.proctor
    evidence = Evidence.model_validate(stored) if stored else live or _unguarded(sample)
    limit = f"{sample.limit.type} limit ({sample.limit.limit or 0:.15g})" if sample.limit else None
    error = sample.error.message if sample.error else None
    from_model = _model_failure(sample)
    if error and from_model and "RetryError" in error:  # Which says only that retries ran out.
        error = from_model
    result = ending((sample.id, sample.epoch), evidence, error, policy, limit)
    result.uuid = sample.uuid
    result.started, result.ended = moment(sample.started_at), moment(sample.completed_at)
    result.tokens = sum(usage.total_tokens for usage in sample.model_usage.values())
    result.tokens -= evidence.awareness.tokens if evidence.awareness else 0
    if result.outcome == "scored":
        scores = sample.scores or {}
        result.values = {name: to_jsonable_python(each.value) for name, each in scores.items()}
    if result.outcome != "interrupted":
        result.symptoms = list(_symptoms(sample, from_model))
    return result


def all_tries(sample: Logged, policy: Policy) -> list[Try]:
    """With those that Inspect's own retries replaced."""
    key = sample.id, sample.epoch
    if sample.store.proctor:
        earlier = Evidence.model_validate(sample.store.proctor).earlier_tries
        tries = [
            ending(key, each.model_copy(update={"limits": []}), None, policy) for each in earlier
        ]
    else:
        errors = sample.error_retries or ()
        tries = [ending(key, Evidence(), error.message, policy) for error in errors]
    return [*tries, last_try(sample, policy)]


def ending(
    key: TrialKey, evidence: Evidence, error: str | None, policy: Policy, limit: str | None = None
) -> Try:
    outcome: Outcome = "scored"
    cause = evidence.cause or limit
    if evidence.outcome:
        outcome = evidence.outcome
    elif was_cancelled(error):
        outcome, cause = "interrupted", "the run ended first"
    elif error is not None:
        outcome, cause = "infrastructure", _first_words(error)
    limits = [each for each in evidence.limits if each in ("memory", "disk", "processes")]
    causes = [*([cause] if cause else []), *map(policy.sandbox.limit, limits)]
    return Try(
        sample=key[0],
        epoch=key[1],
        outcome=outcome,
        cause="; ".join(causes) or None,
        evidence=evidence.model_copy(update={"earlier_tries": []}),
    )


def was_cancelled(error: str | None) -> bool:
    return (error or "").startswith(("Cancelled", "KeyboardInterrupt"))


def _unguarded(sample: Logged) -> Evidence:
    """What can be known of a try that no guard watched."""
    # A vault's canaries are looked for in any run.
    ours = (x.data for x in sample.events if x.event == "info" and x.source == STORE_KEY)
    evidence = Evidence(
        findings=[each for each in ours if mapping(each).get("signal") == RECALLED],
        reasoning_visible=any(map(_shows_reasoning, sample.messages)),
        worker=label((sample.metadata or {}).get("worker")),
    )
    error = sample.error.message if sample.error else None
    if error is not None and not was_cancelled(error) and _failed_in_scorer(sample):
        evidence.outcome, evidence.cause = "void", f"the scorer failed: {_first_words(error)}"
    return evidence


def _failed_in_scorer(sample: Logged) -> bool:
    for event in sample.events:
        if event.event == "error":
            break
        if event.event in ("span_begin", "step") and event.type in ("scorers", "scorer"):
            return True
    return False


def _shows_reasoning(message: BaseMessage) -> bool:
    if message.role != "assistant":
        return False
    if isinstance(message.content, str):
        return bool(re.match(r"\s*<think(?:ing)?>\s*[^<\s]", message.content))
    return any((b.summary or ("" if b.redacted else b.reasoning)).strip() for b in message.content)


def _model_failure(sample: Logged) -> str | None:
    """The error of the last model call, if that failed, or was cut off while it was retried."""
    for event in [event for event in reversed(sample.events) if event.event == "model"][:2]:
        error = _resolved(sample, string(event.error))
        if "cancel" not in error[:80].lower():
            return error or None
    return None


def _symptoms(sample: Logged, from_model: str | None) -> Iterator[Symptom]:
    if from_model and (sample.error or sample.limit):
        symptom = symptoms.of_error(_first_words(from_model), from_model=True)
        if symptom.cause != "error":
            yield symptom
    yield from symptoms.of_requests(_requests(sample))
    yield from symptoms.of_output(_resolved(sample, text) for text in _outputs(sample))


def _requests(sample: Logged) -> Iterator[Object]:
    for event in sample.events:
        if event.event == "info" and event.source == STORE_KEY:
            for request in objects(mapping(event.data).get("requests")):
                yield request | {"url": _resolved(sample, string(request.get("url")))}


def _outputs(sample: Logged) -> Iterator[str]:
    for message in sample.messages:
        if message.role == "tool":
            content = message.content
            yield from [content] if isinstance(content, str) else (b.text for b in content)
    yield from (string(grade.explanation) for grade in (sample.scores or {}).values())


def _resolved(sample: Logged, text: str) -> str:
    attached = text.startswith(_ATTACHED)
    return sample.attachments.get(text.removeprefix(_ATTACHED), text) if attached else text


def _first_words(message: str) -> str:
    """Inspect logs an exception's repr, and puts a failed model request in front of the cause."""
    if found := re.fullmatch(r"(\w+)\((['\"].*['\"])\)", message, re.DOTALL):
        try:
            text = str(ast.literal_eval(found[2])).strip()
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            text = found[2]
        message = f"{found[1]}: {text.splitlines()[-1] if text.startswith('Request:') else text}"
    return " ".join(message[:5000].split())[:500].encode(errors="replace").decode()
