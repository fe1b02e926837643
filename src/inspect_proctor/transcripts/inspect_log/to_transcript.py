"""A sample of an Inspect log.

Its events are read, and not only its final messages, which leave out sub-agents and whatever was
compacted away.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, partial

from msgspec import Struct
from msgspec.structs import replace

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.api_calls import Exchanges, ToolRun
from inspect_proctor.transcripts.inspect_log.attachments import InspectMessages, Undecoded
from inspect_proctor.transcripts.inspect_log.schema import Event, Message, Output, Sample
from inspect_proctor.transcripts.json_values import Object, label, mapping, string

_SpanId = str | int | None

_HARNESS_SPANS = ("scorers", "scorer", "init", "sentinel")
_HARNESS_ROLES = ("grader", "judge", "scorer", "user", "auditor", "monitor")


def is_sample(value: Object) -> bool:
    return "epoch" in value and bool(value.keys() & {"events", "attachments", "transcript"})


def read_sample(sample: Sample) -> TranscriptBuilder:
    talk = _Reader(sample).read()
    for earlier in sample.error_retries or ():
        events = earlier.events or []
        as_sample = replace(sample, events=events, messages=[], message_refs=[], transcript=None)
        talk.earlier_tries.append(_Reader(as_sample).read())
    return talk


class _Scope(Struct, frozen=True, gc=False):
    agent: str | None = None
    agent_span: _SpanId = None
    tool: str | None = None
    """The tool that is running, if no agent has begun inside it."""
    harness: bool = False
    is_loop: bool = False
    """Whether it is one of `collect`'s, in which no agent has begun."""


class _Reader:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._talk = TranscriptBuilder("inspect", sample.id, sample.epoch)
        self._messages = InspectMessages(sample, self._talk)
        self._exchanges = Exchanges(self._talk, self._messages)
        self._scopes: dict[_SpanId, _Scope] = {}
        self._spoken: set[_SpanId] = set()
        self._names: Counter[str] = Counter()
        self._replies: set[str | None] = set()

    def read(self) -> TranscriptBuilder:
        sample = self._sample
        self._walk(sample.transcript.events if sample.transcript else sample.events, _Scope())
        self._exchanges.settle_all()
        self._talk.agent = None
        final = Undecoded(sample.messages) or self._messages.pooled(sample.message_refs)
        if self._spoken:
            self._add_closing(final)
        else:
            for message in final or self._messages.inline(sample.input):
                self._messages.add(message)
        return self._talk

    def _walk(self, events: list[Event], outer: _Scope) -> None:
        scopes = self._scopes
        for event in events:
            kind = event.event
            if kind == "span_begin":
                self._begin(event, scopes.get(event.parent_id, outer))
            elif kind == "span_end":
                ended = scopes.get(event.id, outer)
                if ended.agent and ended.agent_span == event.id:
                    self._talk.agent = ended.agent
                    self._exchanges.settle()
            elif kind == "step" and event.type == "scorer":
                # Logs from before spans mark scoring with a pair of steps.
                outer = replace(outer, harness=event.action == "begin")
            elif (scope := scopes.get(event.span_id, outer)).harness:
                continue
            elif kind == "model":
                self._add_model_call(event, scope)
            elif kind == "tool":
                self._add_tool_run(event, scope)
            elif event.events:
                self._walk(event.events, scope)

    def _begin(self, span: Event, scope: _Scope) -> None:
        kind, name = span.type, string(span.name)
        if kind in ("tool", "handoff"):
            scope = _Scope(scope.agent, scope.agent_span, name, scope.harness)
        elif (kind or name) in _HARNESS_SPANS:
            scope = replace(scope, harness=True)
        elif kind == "agent":
            scope = _Scope(self._agent(span, scope), span.id, None, scope.harness)
        elif kind == "task" and not (scope.agent or scope.tool or scope.harness):
            # Loops side by side, from `collect`, have no other name.
            scope = _Scope(self._begun(name, scope), span.id, is_loop=True)
        if span.id is not None:
            self._scopes[span.id] = scope

    def _agent(self, span: Event, scope: _Scope) -> str | None:
        name = string(span.name)
        if scope.is_loop and not scope.tool and scope.agent_span not in self._spoken:
            return self._named(name, peer=scope.agent in self._talk.peers)
        if self._is_delegated(scope) or span.id in self._side_by_side:
            return self._begun(name, scope)
        return scope.agent

    def _is_delegated(self, scope: _Scope) -> bool:
        """An agent that only wraps another has delegated nothing."""
        return bool(scope.tool or (scope.agent_span and scope.agent_span in self._spoken))

    def _begun(self, name: str, scope: _Scope) -> str:
        by_the_user = scope.agent is None or scope.agent in self._talk.peers
        return self._named(name, peer=by_the_user and not self._is_delegated(scope))

    @cached_property
    def _side_by_side(self) -> set[_SpanId]:
        """The spans of agents that were at work at the same time as another of their parent's."""
        found: set[_SpanId] = set()
        parents: dict[_SpanId, _SpanId] = {}
        at_work: defaultdict[_SpanId, set[_SpanId]] = defaultdict(set)
        for event in self._sample.events:
            if event.event == "span_begin" and event.type == "agent":
                if siblings := at_work[event.parent_id]:
                    # If there are several, they have been found already.
                    found.update((event.id, next(iter(siblings))))
                siblings.add(event.id)
                parents[event.id] = event.parent_id
            elif event.event == "span_end" and event.id in parents:
                at_work[parents.pop(event.id)].discard(event.id)
        return found

    def _named(self, name: str, *, peer: bool) -> str:
        self._names[name] += 1
        name = (name or "agent") + (f" {self._names[name]}" if self._names[name] > 1 else "")
        if peer:
            self._talk.peers.add(name)
        return name

    def _add_model_call(self, event: Event, scope: _Scope) -> None:
        if event.origin not in ("agent", None, "tool") or event.role in _HARNESS_ROLES:
            return
        output = event.output if isinstance(event.output, Output) else Output()
        reply = output.choices[0].message if output.choices else None
        # A tool's own model is a sub-agent once it acts. Until then it may be a simulated user.
        aside = event.utility or (scope.tool and scope.tool not in self._spoken)
        if aside and not (reply and reply.tool_calls):
            return
        self._spoken.add(scope.tool or scope.agent_span)
        self._talk.agent = scope.tool or scope.agent
        request = self._messages.pooled(event.input_refs) if event.input_refs else ()
        request = request or self._messages.inline(event.input)
        if not request and not self._talk.parts:
            request = self._messages.inline(self._sample.input)
        if reply:
            self._replies.add(reply.id)
            if output.usage and output.usage.reasoning_tokens and not _shows_reasoning(reply):
                reply.reasoning = ""
        self._exchanges.add(request, [reply] if reply else [])

    def _add_tool_run(self, event: Event, scope: _Scope) -> None:
        tool = string(event.function)
        if event.events:
            self._walk(event.events, _Scope(scope.agent, tool=tool))
        self._talk.agent = scope.agent
        if self._talk.has_call(event.id):
            result = partial(self._result, event)
            self._exchanges.ran(ToolRun(tool, str(event.id), result, bool(event.error)))

    def _result(self, run: Event) -> object:
        return self._messages.resolved(run.result) or mapping(run.error).get("message")

    def _add_closing(self, messages: Sequence[Message]) -> None:
        """What a solver or a bridged agent added after the last model call."""
        closing = []
        for message in reversed(messages):
            generated = message.source == "generate" or message.model or message.id in self._replies
            if message.role == "assistant" and generated:
                break
            closing.append(message)
        else:
            return
        if not closing:
            return
        parts = self._talk.parts
        known = {part.call_id for part in parts if part.kind == "result"} - {None}
        said = [part.text for part in parts[-8:] if part.text and part.kind != "result"]
        for message in reversed(closing):
            # A handoff leaves edited copies of its sub-agent's messages.
            if self._names.total() > len(self._talk.peers) and message.role != "tool":
                continue
            if label(message.tool_call_id) not in known and message.content not in said:
                self._messages.add(message)


def _shows_reasoning(message: Message) -> bool:
    if message.reasoning or isinstance(message.content, str):
        return bool(message.reasoning)
    return any(block.type == "reasoning" for block in message.content)
