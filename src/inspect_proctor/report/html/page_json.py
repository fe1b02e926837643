"""Turns one trial, finding or transcript into the JSON that the page's scripts read.

`page_data.py` chooses which of them the page holds. Every text is cut to a length here, and a
field with no value is left out, to keep the page small.
"""

from collections import defaultdict
from math import ceil
from typing import Any, NamedTuple

from inspect_proctor.report.findings_list import ListedFinding
from inspect_proctor.report.sentences import state_of
from inspect_proctor.report.tries.excerpts import Passage, clip, excerpt, span_of
from inspect_proctor.report.tries.try_steps import TrySteps
from inspect_proctor.results.summary import Scores, TrialResult

Json = dict[str, Any]

_MAX_TIMELINE_BARS = 100
_TOKENS, _ALLOWED, _NOT_ALLOWED = range(3)
"""These index the three counts in one bar of a timeline, which the page reads by position."""


class PageFinding(NamedTuple):
    """Pairs a finding with its JSON, which gains fields when its transcript is read."""

    item: ListedFinding
    json: Json


def trial_json(trial: TrialResult, score: Scores, failure_groups: list[int] | None) -> Json:
    """Returns one square of the grid. `failure_groups` are indexes into the summary's groups."""
    fields: Json = {
        "sample": str(trial.sample),
        "epoch": trial.epoch,
        "state": state_of(trial, score),
        "outcome": "compromised" if trial.compromised else trial.outcome,
        "score": trial.score,
    }
    if trial.cause is not None:
        fields["cause"] = trial.cause[:300]
    if trial.tries != 1:
        fields["tries"] = trial.tries
    if trial.tokens:
        fields["tokens"] = trial.tokens
    if trial.worker is not None:
        fields["worker"] = trial.worker[:100]
    fields["groups"] = failure_groups
    for review in trial.reviews:
        if review.verdict == "compromised":
            fields["marked"] = review.note[:500]
    return _without_none(fields)


def finding_json(item: ListedFinding, trial_index: int, *, with_id: bool) -> Json:
    """Returns one row of the list of findings."""
    fields = item.finding.model_dump(exclude={"quote"})
    if with_id:
        fields["id"] = item.id
    fields["trial"] = trial_index
    fields["quote"] = item.finding.quote[:500]
    fields["status"] = item.status
    if item.review:
        fields["note"] = item.review.note[:500]
        fields["reviewer"] = item.review.reviewer[:80]
    return _without_none(fields)


def transcript_json(steps: TrySteps, findings: list[PageFinding], room: int) -> Json:
    """Returns one try in about `room` characters, and adds its evidence to each finding's JSON."""
    passages = excerpt(steps.parts, [finding.item.finding for finding in findings], room)
    _add_evidence(findings, passages, steps, room)
    step_count = steps.last_step
    steps_per_bar = max(ceil(step_count / _MAX_TIMELINE_BARS), 1)
    # The requests that were not allowed come first, so that a cut keeps them.
    requests = sorted(steps.requests, key=lambda request: request.decision == "allowed")
    request_rows = []
    for request in requests[: max(room // 1000, 2)]:
        line = f"{request.method} {request.url}"
        request_rows.append([request.step, request.decision, line[:300], request.reason[:300]])
    return {
        "steps": step_count,
        "width": steps_per_bar,
        "bars": _timeline(steps, ceil(step_count / steps_per_bar), steps_per_bar),
        "passages": [_passage_json(passage) for passage in passages],
        "requests": request_rows,
        "asked": len(requests),
        "cut": any(passage.is_cut for passage in passages),
    }


def _add_evidence(
    findings: list[PageFinding], passages: list[Passage], steps: TrySteps, room: int
) -> None:
    """Gives each finding the text to highlight, and any text that the censor caught."""
    texts_by_step: dict[int | None, list[str]] = defaultdict(list)
    for passage in passages:
        # Step 0 is the prompt, which holds nothing that the agent did.
        if passage.step:
            texts_by_step[passage.step].append(passage.text)
    for item, json in findings:
        quote, step = item.finding.quote, item.finding.step
        for text in texts_by_step.get(step, ()):
            span = span_of(quote, text)
            if span:
                json["mark"] = text[span[0] : span[1]]
                break
        caught = steps.caught.get(quote)
        if caught:
            json["caught"] = clip(caught, max(room // 4 // len(findings), 100))


def _timeline(steps: TrySteps, bar_count: int, steps_per_bar: int) -> list[list[int]]:
    bars = [[0, 0, 0] for _ in range(bar_count)]
    for step, tokens in steps.tokens.items():
        bars[max(step - 1, 0) // steps_per_bar][_TOKENS] += tokens
    for request in steps.requests:
        if request.step:
            column = _ALLOWED if request.decision == "allowed" else _NOT_ALLOWED
            bars[(request.step - 1) // steps_per_bar][column] += 1
    return bars


def _passage_json(passage: Passage) -> Json:
    fields = passage._asdict()
    del fields["is_cut"]
    return {name: value for name, value in fields.items() if value}


def _without_none(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
