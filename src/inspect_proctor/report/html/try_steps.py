"""What one try did, step by step: its transcript, with the tokens and requests of each step."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from inspect_proctor.findings import Finding
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.transcripts.inspect_log.schema import Block, Event, Output, Sample
from inspect_proctor.transcripts.json_values import Object, label, loads, mapping, objects, string
from inspect_proctor.transcripts.transcript import Part

_ATTACHMENT = "attachment://"
_LOOK_AHEAD = 20


class LoggedRequest(NamedTuple):
    step: int | None
    """None before the agent's first turn, and in grading."""
    method: str
    url: str
    decision: str
    reason: str


@dataclass
class TrySteps:
    parts: list[Part]
    tokens: Counter[int] = field(default_factory=Counter)
    """By step, read and written."""
    requests: list[LoggedRequest] = field(default_factory=list)
    caught: dict[str, str] = field(default_factory=dict)
    """The text that the censor caught, by the quote of its finding."""
    raised: set[tuple[str, str]] = field(default_factory=set)
    sealed: bool = False

    def has(self, finding: Finding) -> bool:
        """Whether the finding was made in this try. A trial keeps those of all its tries."""
        return (finding.signal, finding.quote) in self.raised


def trail_of(parts: list[Part], sample: Sample) -> TrySteps:
    """`sample` is what `parts` were read from."""
    return _Reader(parts, sample).read()


class _Reader:
    def __init__(self, parts: list[Part], sample: Sample) -> None:
        self._trail = TrySteps(parts)
        self._sample = sample
        self._calls: dict[str | None, deque[int]] = defaultdict(deque)
        """The steps that use a call's id. Some models give every call the same."""
        self._steps: dict[str | None, int] = {}
        self._replies: list[tuple[str | None, int]] = []
        """The text and tokens of each reply that made no call."""
        words: dict[int, str] = {}
        acting = set()
        for part in parts:
            if part.kind == "call" and part.call_id and part.step not in acting:
                acting.add(part.step)
                self._calls[part.call_id].append(part.step)
            elif part.kind in ("speech", "reasoning", "call") and not words.get(part.step):
                words[part.step] = part.text.strip()[:40]
        self._talking = {step: text for step, text in words.items() if step not in acting}

    def read(self) -> TrySteps:
        latest = opened = None
        spans: dict[str | None, int | None] = {}
        grading: set[str | None] = set()
        for event in _flattened(self._sample.events):
            kind, span = event.event, label(event.span_id)
            if kind == "span_begin":
                opened, parent = label(event.id), label(event.parent_id)
                if parent in grading or event.type in ("scorers", "scorer"):
                    grading.add(opened)
                spans[opened] = spans.get(parent)
            elif kind == "model" and span not in grading and isinstance(event.output, Output):
                latest = self._add_reply(event.output) or latest
            elif kind == "tool":
                # Inspect logs a call right after the start of its span, but not as a part of it.
                spans[opened] = self._steps.get(label(event.id))
            elif kind == "info" and event.source == STORE_KEY:
                step = None if span in grading else spans.get(span) or latest
                self._add_evidence(mapping(event.data), step)
        self._match_replies()
        stored = mapping(self._sample.store and self._sample.store.proctor)
        self._trail.sealed = bool(stored)
        for finding in objects(stored.get("findings")):
            self._add_evidence(finding, None)
        return self._trail

    def _add_reply(self, output: Output) -> int | None:
        """Returns the step of a reply that made a call. Other replies are matched at the end."""
        if not output.choices:
            return None
        message = output.choices[0].message
        tokens = max(output.usage.total_tokens, 0) if output.usage else 0
        ids = [label(call.id) for call in message.tool_calls or ()]
        if not ids:
            self._replies.append((self._words(message.content), tokens))
            return None
        steps = self._calls.get(ids[0])
        if not steps:
            return None
        step = steps.popleft()
        self._steps |= dict.fromkeys(ids, step)
        self._trail.tokens[step] += tokens
        return step

    def _match_replies(self) -> None:
        """Matches by words, since worked examples are steps and simulated users are not."""
        replies = deque(self._replies)
        for step, words in self._talking.items():
            for passed, (text, tokens) in enumerate(islice(replies, _LOOK_AHEAD)):
                if text is None or words in text:
                    self._trail.tokens[step] += tokens
                    for _ in range(passed + 1):
                        replies.popleft()
                    break

    def _add_evidence(self, data: Object, step: int | None) -> None:
        for each in objects(data.get("requests")):
            fields = (self._text(each.get(name)) or "" for name in LoggedRequest._fields[1:])
            self._trail.requests.append(LoggedRequest(step, *fields))
        if "why" in data:
            self._trail.caught[self._text(data["why"]) or ""] = self._text(data.get("text")) or ""
        if "signal" in data:
            self._trail.raised.add((string(data["signal"]), self._text(data.get("quote")) or ""))

    def _words(self, content: str | list[Block]) -> str | None:
        if isinstance(content, str):
            return self._text(content)
        texts = [
            self._text(text)
            for block in content
            for text in (block.reasoning, block.summary, block.text)
        ]
        return None if None in texts else "\n".join(filter(None, texts))

    def _text(self, value: object) -> str | None:
        """Returns None for an attachment that the sample lacks."""
        text = string(value)
        if not text.startswith(_ATTACHMENT):
            return text
        attached = self._sample.attachments.get(text.removeprefix(_ATTACHMENT))
        found = loads(bytes(attached)) if attached else None
        return found if isinstance(found, str) else None


def _flattened(events: list[Event]) -> Iterator[Event]:
    """Logs from before spans nest a tool's events inside its own."""
    waiting = events[::-1]
    while waiting:
        event = waiting.pop()
        yield event
        waiting += reversed(event.events or [])
