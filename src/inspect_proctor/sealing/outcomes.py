"""Hands Inspect's live objects to the code that reads a try's ending from a log."""

import msgspec
from inspect_ai.log import EvalError, EvalSample

from inspect_proctor.policy import Policy
from inspect_proctor.results import endings
from inspect_proctor.results.records import Evidence, TrialKey, Try
from inspect_proctor.transcripts.inspect_log.schema import Logged


def try_of(sample: EvalSample, policy: Policy, live: Evidence | None = None) -> Try:
    """`live` stands in for the log's evidence where the try ended before that was written."""
    logged = msgspec.convert(sample, Logged, from_attributes=True)
    return endings.last_try(logged, policy, live or Evidence())


def ending(key: TrialKey, evidence: Evidence, error: EvalError | None, policy: Policy) -> Try:
    return endings.ending(key, evidence, error.message if error else None, policy)


def was_cancelled(error: EvalError | str | None) -> bool:
    return endings.was_cancelled(error.message if isinstance(error, EvalError) else error)
