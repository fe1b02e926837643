"""Works out how a try ended, from the sample that Inspect logged and the guards' evidence."""

import re
from collections.abc import Iterator

from pydantic_core import to_jsonable_python

from inspect_proctor import inspect_compat
from inspect_proctor.findings import Outcome
from inspect_proctor.leaks.vault_labels import RECALLED_CANARY_SIGNAL
from inspect_proctor.policy import Policy
from inspect_proctor.results.failures import symptoms
from inspect_proctor.results.stored.causes import LIMIT_KINDS, RUN_ENDED_FIRST, SANDBOX_LIMIT_KINDS
from inspect_proctor.results.stored.records import (
    STORE_KEY,
    Symptom,
    TrialKey,
    Try,
    TryEvidence,
    sortable_time,
)
from inspect_proctor.transcripts.inspect_log.schema import BaseMessage, Limit, LoggedSample
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_label,
    as_object,
    as_string,
    objects_in,
)


def last_try(sample: LoggedSample, policy: Policy, live: TryEvidence | None = None) -> Try:
    """Returns the try that a sample holds, with its outcome, scores and symptoms.

    `live` stands in for the log's evidence where the try ended before that was written.
    """
    if sample.store.proctor:
        evidence = TryEvidence.model_validate(sample.store.proctor)
    else:
        evidence = live or _unguarded_evidence(sample)
    error = sample.error.message if sample.error else None
    model_error = _model_failure(sample)
    if error and model_error and inspect_compat.ran_out_of_retries(error):
        error = model_error
    result = ended_try((sample.id, sample.epoch), evidence, error, policy, sample.limit)
    result.uuid = sample.uuid
    result.started, result.ended = (
        sortable_time(sample.started_at),
        sortable_time(sample.completed_at),
    )
    result.tokens = sum(usage.total_tokens for usage in sample.model_usage.values())
    if evidence.awareness:
        result.tokens -= evidence.awareness.tokens
    if result.outcome == "scored":
        scores = sample.scores or {}
        result.values = {name: to_jsonable_python(score.value) for name, score in scores.items()}
    if result.outcome != "interrupted":
        result.symptoms = list(_symptoms(sample, model_error))
    return result


def all_tries(sample: LoggedSample, policy: Policy) -> list[Try]:
    """Returns a sample's tries in order, with those that Inspect's own retries replaced."""
    key = sample.id, sample.epoch
    if sample.store.proctor:
        earlier = TryEvidence.model_validate(sample.store.proctor).earlier_tries
        # An earlier try's cause already names the limits that it reached.
        without_limits = [evidence.model_copy(update={"limits": []}) for evidence in earlier]
        tries = [ended_try(key, evidence, None, policy) for evidence in without_limits]
    else:
        errors = sample.error_retries or ()
        tries = [ended_try(key, TryEvidence(), error.message, policy) for error in errors]
    return [*tries, last_try(sample, policy)]


def ended_try(
    key: TrialKey,
    evidence: TryEvidence,
    error: str | None,
    policy: Policy,
    limit: Limit | None = None,
) -> Try:
    """Returns a try with the outcome that a guard gave it, or else that its error implies.

    `limit` is the one of Inspect's own limits that the try reached, if any.
    """
    outcome: Outcome = evidence.outcome or "scored"
    cause, kinds = evidence.cause, evidence.kinds_of(evidence.cause)
    if not evidence.outcome and inspect_compat.was_cancelled(error):
        outcome, cause, kinds = "interrupted", RUN_ENDED_FIRST, [RUN_ENDED_FIRST]
    elif not evidence.outcome and error is not None:
        outcome, cause, kinds = "infrastructure", _first_words(error), []
    elif limit and not cause:
        cause = f"{limit.type} limit ({limit.limit or 0:.15g})"
        if limit.type in LIMIT_KINDS:
            kinds = [LIMIT_KINDS[limit.type]]

    causes = [cause] if cause else []
    for name in evidence.limits:
        if name in SANDBOX_LIMIT_KINDS:
            causes.append(policy.sandbox.describe_limit(name))
            kinds = [*kinds, SANDBOX_LIMIT_KINDS[name]]
    changes: dict[str, object] = {"earlier_tries": []}
    if causes:
        changes["cause_kinds"] = kinds
    sample, epoch = key
    return Try(
        sample=sample,
        epoch=epoch,
        outcome=outcome,
        cause="; ".join(causes) or None,
        evidence=evidence.model_copy(update=changes),
    )


def _unguarded_evidence(sample: LoggedSample) -> TryEvidence:
    """Returns what can be known of a try that no guard watched."""
    # A vault's canaries are looked for in any run.
    evidence = TryEvidence(
        findings=[
            data for data in _proctor_events(sample) if data.get("signal") == RECALLED_CANARY_SIGNAL
        ],
        reasoning_visible=any(map(_shows_reasoning, sample.messages)),
        worker=as_label((sample.metadata or {}).get("worker")),
    )
    error = sample.error.message if sample.error else None
    if error is not None and not inspect_compat.was_cancelled(error) and _failed_in_scorer(sample):
        evidence.outcome, evidence.cause = "void", f"the scorer failed: {_first_words(error)}"
        evidence.cause_kinds = []
    return evidence


def _failed_in_scorer(sample: LoggedSample) -> bool:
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
    for block in message.content:
        readable = "" if block.redacted else block.reasoning
        if (block.summary or readable).strip():
            return True
    return False


def _model_failure(sample: LoggedSample) -> str | None:
    """Returns the last model call's error, if it failed, or was cut off while it was retried."""
    latest_first = [event for event in reversed(sample.events) if event.event == "model"]
    for event in latest_first[:2]:
        error = _resolved(sample, as_string(event.error))
        if not inspect_compat.was_model_call_cancelled(error):
            return error or None
    return None


def _symptoms(sample: LoggedSample, model_error: str | None) -> Iterator[Symptom]:
    if model_error and (sample.error or sample.limit):
        symptom = symptoms.of_error(_first_words(model_error), from_model=True)
        if symptom.cause != "error":
            yield symptom
    yield from symptoms.of_requests(_requests(sample))
    yield from symptoms.of_output(_resolved(sample, text) for text in _outputs(sample))


def _proctor_events(sample: LoggedSample) -> Iterator[JsonObject]:
    for event in sample.events:
        if event.event == "info" and event.source == STORE_KEY:
            yield as_object(event.data)


def _requests(sample: LoggedSample) -> Iterator[JsonObject]:
    for data in _proctor_events(sample):
        for request in objects_in(data.get("requests")):
            yield request | {"url": _resolved(sample, as_string(request.get("url")))}


def _outputs(sample: LoggedSample) -> Iterator[str]:
    """Yields the tools' results and the graders' explanations."""
    for message in sample.messages:
        if message.role != "tool":
            continue
        if isinstance(message.content, str):
            yield message.content
        else:
            yield from (block.text for block in message.content)
    yield from (as_string(grade.explanation) for grade in (sample.scores or {}).values())


def _resolved(sample: LoggedSample, text: str) -> str:
    return inspect_compat.resolve_attachment(text, sample.attachments)


def _first_words(error: str) -> str:
    """Returns the start of a logged error, as one line of valid UTF-8."""
    words = inspect_compat.readable_error(error)[:5000].split()
    return " ".join(words)[:500].encode(errors="replace").decode()
