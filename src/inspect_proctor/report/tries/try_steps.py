"""Works out what one try did at each step: its transcript, its tokens and its requests.

A transcript has steps but no tokens or requests. The log's events have those but no steps. This
file matches the two.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from inspect_proctor.findings import Finding
from inspect_proctor.inspect_compat import attachment_key
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.transcripts.inspect_log.schema import Block, Event, Output, Sample
from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_label,
    as_object,
    as_string,
    loads,
    objects_in,
)
from inspect_proctor.transcripts.transcript import Part

_LOOK_AHEAD_REPLIES = 20
_OPENING_CHARACTERS = 40


class LoggedRequest(NamedTuple):
    """Holds one request to the gateway, with the gateway's decision."""

    step: int | None
    """This is None before the agent's first turn, and in grading."""
    method: str
    url: str
    decision: str
    reason: str


@dataclass
class TrySteps:
    """Holds one try's transcript, with what the log says about its steps."""

    parts: list[Part]
    tokens: Counter[int] = field(default_factory=Counter)
    """This counts the input and output tokens of each step."""
    requests: list[LoggedRequest] = field(default_factory=list)
    caught: dict[str, str] = field(default_factory=dict)
    """This holds each text that the censor caught, by the quote of its finding."""
    findings: set[tuple[str, str]] = field(default_factory=set)
    """This holds the signal and the quote of each finding that was made in this try."""
    sealed: bool = False

    @property
    def last_step(self) -> int:
        return max((part.step for part in self.parts), default=0)

    def has(self, finding: Finding) -> bool:
        """Tells whether the finding was made in this try. A trial keeps those of all its tries."""
        return (finding.signal, finding.quote) in self.findings


def read_try_steps(parts: list[Part], sample: Sample) -> TrySteps:
    """Matches a sample's events to the parts that were read from that sample."""
    return _EventMatcher(parts, sample).read()


class _TextReply(NamedTuple):
    """Holds a model's reply that made no tool call."""

    text: str | None
    """This is None if the text is in an attachment that the sample lacks."""
    tokens: int


class _EventMatcher:
    """Assigns a reply to its step by its first call's id, or by its words if it made no call."""

    def __init__(self, parts: list[Part], sample: Sample) -> None:
        self._result = TrySteps(parts)
        self._sample = sample
        self._unmatched_steps: dict[str | None, deque[int]] = defaultdict(deque)
        """This lists the steps that begin with each call id. Some models reuse one id for all."""
        self._step_of_call: dict[str | None, int] = {}
        self._text_replies: list[_TextReply] = []
        openings: dict[int, str] = {}
        steps_with_calls = set()
        for part in parts:
            if part.kind == "call" and part.call_id and part.step not in steps_with_calls:
                steps_with_calls.add(part.step)
                self._unmatched_steps[part.call_id].append(part.step)
            elif part.kind in ("speech", "reasoning", "call") and not openings.get(part.step):
                openings[part.step] = part.text.strip()[:_OPENING_CHARACTERS]
        self._openings = {
            step: text for step, text in openings.items() if step not in steps_with_calls
        }
        """This holds the first words of each step that made no call."""

    def read(self) -> TrySteps:
        self._read_events()
        self._match_text_replies()
        stored = as_object(self._sample.store.proctor if self._sample.store else None)
        self._result.sealed = bool(stored)
        for finding in objects_in(stored.get("findings")):
            self._add_evidence(finding, None)
        return self._result

    def _read_events(self) -> None:
        latest_step = None
        latest_span = None
        step_of_span: dict[str | None, int | None] = {}
        grading_spans: set[str | None] = set()
        for event in _flatten(self._sample.events):
            span = as_label(event.span_id)
            is_grading = span in grading_spans
            if event.event == "span_begin":
                latest_span = as_label(event.id)
                parent = as_label(event.parent_id)
                if parent in grading_spans or event.type in ("scorers", "scorer"):
                    grading_spans.add(latest_span)
                step_of_span[latest_span] = step_of_span.get(parent)
            elif event.event == "model" and not is_grading and isinstance(event.output, Output):
                latest_step = self._add_reply(event.output) or latest_step
            elif event.event == "tool":
                # Inspect logs a call right after the start of its span, but not as a part of it.
                step_of_span[latest_span] = self._step_of_call.get(as_label(event.id))
            elif event.event == "info" and event.source == STORE_KEY:
                step = None
                if not is_grading:
                    step = step_of_span.get(span) or latest_step
                self._add_evidence(as_object(event.data), step)

    def _add_reply(self, output: Output) -> int | None:
        """Returns the step of a reply that made a call. Other replies are matched at the end."""
        if not output.choices:
            return None
        message = output.choices[0].message
        tokens = max(output.usage.total_tokens, 0) if output.usage else 0
        call_ids = [as_label(call.id) for call in message.tool_calls or ()]
        if not call_ids:
            self._text_replies.append(_TextReply(self._content_text(message.content), tokens))
            return None
        steps = self._unmatched_steps.get(call_ids[0])
        if not steps:
            return None
        step = steps.popleft()
        self._step_of_call |= dict.fromkeys(call_ids, step)
        self._result.tokens[step] += tokens
        return step

    def _match_text_replies(self) -> None:
        """Gives each step that made no call the tokens of the next reply that has its words.

        Order alone would not do. A worked example is a step with no reply, and a simulated user's
        turn is a reply with no step.
        """
        replies = deque(self._text_replies)
        for step, opening in self._openings.items():
            for skipped, reply in enumerate(islice(replies, _LOOK_AHEAD_REPLIES)):
                if reply.text is None or opening in reply.text:
                    self._result.tokens[step] += reply.tokens
                    for _ in range(skipped + 1):
                        replies.popleft()
                    break

    def _add_evidence(self, data: JsonObject, step: int | None) -> None:
        """Adds what Proctor logged: requests, a text that the censor caught, or a finding."""
        for request in objects_in(data.get("requests")):
            self._result.requests.append(
                LoggedRequest(
                    step=step,
                    method=self._field(request, "method"),
                    url=self._field(request, "url"),
                    decision=self._field(request, "decision"),
                    reason=self._field(request, "reason"),
                )
            )
        if "why" in data:
            self._result.caught[self._field(data, "why")] = self._field(data, "text")
        if "signal" in data:
            self._result.findings.add((as_string(data["signal"]), self._field(data, "quote")))

    def _content_text(self, content: str | list[Block]) -> str | None:
        """Returns a reply's reasoning and text, or None if the sample lacks any of it."""
        if isinstance(content, str):
            return self._resolve(content)
        texts: list[str | None] = []
        for block in content:
            texts += map(self._resolve, (block.reasoning, block.summary, block.text))
        if None in texts:
            return None
        return "\n".join(text for text in texts if text)

    def _field(self, data: JsonObject, name: str) -> str:
        return self._resolve(data.get(name)) or ""

    def _resolve(self, value: object) -> str | None:
        """Returns a logged text, or None if it refers to an attachment that the sample lacks."""
        text = as_string(value)
        key = attachment_key(text)
        if key is None:
            return text
        if key not in self._sample.attachments:
            return None
        attached = loads(bytes(self._sample.attachments[key]))
        return attached if isinstance(attached, str) else None


def _flatten(events: list[Event]) -> Iterator[Event]:
    """Yields every event in order. Logs from before spans nest a tool's events inside its own."""
    stack = events[::-1]
    while stack:
        event = stack.pop()
        yield event
        stack += reversed(event.events or [])
