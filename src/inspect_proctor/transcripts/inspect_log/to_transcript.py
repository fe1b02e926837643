"""Reads a sample of an Inspect log as a transcript, and works out which agent did each thing.

It reads the sample's events, and not only its final messages, which leave out sub-agents and
whatever was compacted away. Events lie in nested spans, which say whose they are: an agent's, a
tool's, or the harness's own, such as a scorer's.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, partial

from msgspec import Struct
from msgspec.structs import replace

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.api_calls import ModelCallReader, ToolRun
from inspect_proctor.transcripts.inspect_log.messages import (
    InspectMessageReader,
    LazyMessages,
    input_messages,
)
from inspect_proctor.transcripts.inspect_log.schema import Event, Message, Output, Sample
from inspect_proctor.transcripts.json_values import as_label, as_object, as_string

_SpanId = str | int | None

_HARNESS_SPANS = ("scorers", "scorer", "init", "sentinel")
_HARNESS_ROLES = ("grader", "judge", "scorer", "user", "auditor", "monitor")
_AGENT_ORIGINS = ("agent", None, "tool")
_RECENT_PARTS = 8


def read_sample(sample: Sample) -> TranscriptBuilder:
    """Reads the sample's last try, and what the log kept of each earlier one."""
    builder = _SampleReader(sample).read()
    for earlier in sample.error_retries or ():
        events = earlier.events or []
        as_sample = replace(sample, events=events, messages=[], message_refs=[], transcript=None)
        builder.earlier_tries.append(_SampleReader(as_sample).read())
    return builder


class _Scope(Struct, frozen=True, gc=False):
    """Says who is at work inside a span."""

    agent: str | None = None
    agent_span: _SpanId = None
    tool: str | None = None
    """This names the tool that is running, if no agent has begun inside it."""
    is_harness: bool = False
    is_collect_task: bool = False
    """This is true in a task of Inspect's `collect`, until an agent begins in it."""


class _SampleReader:
    """Reads one try of a sample, once."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._builder = TranscriptBuilder("inspect", sample.id, sample.epoch)
        self._messages = InspectMessageReader(sample, self._builder)
        self._model_calls = ModelCallReader(self._builder, self._messages)
        self._scopes: dict[_SpanId, _Scope] = {}
        self._model_callers: set[_SpanId] = set()
        """These have called a model so far: agents by their span's id, and tools by name."""
        self._name_counts: Counter[str] = Counter()
        self._reply_ids: set[str | None] = set()

    def read(self) -> TranscriptBuilder:
        sample = self._sample
        events = sample.transcript.events if sample.transcript else sample.events
        self._add_events(events, _Scope())
        self._model_calls.flush_all_results()
        self._builder.agent = None
        final_messages = LazyMessages(sample.messages) or self._messages.pooled(sample.message_refs)
        if self._model_callers:
            self._add_closing_messages(final_messages)
        else:
            for message in final_messages or input_messages(sample.input):
                self._messages.add(message)
        return self._builder

    def _add_events(self, events: list[Event], outer: _Scope) -> None:
        """Adds the agents' events. `outer` is the scope of those that are in no known span."""
        scopes = self._scopes
        for event in events:
            kind = event.event
            if kind == "span_begin":
                self._begin_span(event, scopes.get(event.parent_id, outer))
            elif kind == "span_end":
                scope = scopes.get(event.id, outer)
                if scope.agent and scope.agent_span == event.id:
                    self._builder.agent = scope.agent
                    self._model_calls.flush_results()
            elif kind == "step" and event.type == "scorer":
                # Logs from before spans mark scoring with a pair of steps.
                outer = replace(outer, is_harness=event.action == "begin")
            elif kind in ("model", "tool") or event.events:
                scope = scopes.get(event.span_id, outer)
                if scope.is_harness:
                    continue
                if kind == "model":
                    self._add_model_call(event, scope)
                elif kind == "tool":
                    self._add_tool_run(event, scope)
                elif event.events:
                    self._add_events(event.events, scope)

    def _begin_span(self, span: Event, outer: _Scope) -> None:
        """Works out the scope inside a span from the one around it."""
        kind, name = span.type, as_string(span.name)
        if kind in ("tool", "handoff"):
            scope = _Scope(outer.agent, outer.agent_span, name, outer.is_harness)
        elif (kind or name) in _HARNESS_SPANS:
            scope = replace(outer, is_harness=True)
        elif kind == "agent":
            scope = _Scope(self._name_for_agent_span(span, outer), span.id, None, outer.is_harness)
        elif kind == "task" and not (outer.agent or outer.tool or outer.is_harness):
            # Loops that `collect` runs side by side have no other name.
            scope = _Scope(self._name_sub_agent(name, outer), span.id, is_collect_task=True)
        else:
            scope = outer
        if span.id is not None:
            self._scopes[span.id] = scope

    def _name_for_agent_span(self, span: Event, outer: _Scope) -> str | None:
        """Returns a new name if the span begins another agent, and otherwise the outer one's."""
        name = as_string(span.name)
        if outer.is_collect_task and not outer.tool and outer.agent_span not in self._model_callers:
            return self._take_unique_name(name, is_peer=outer.agent in self._builder.peers)
        if self._is_delegated(outer) or span.id in self._concurrent_agent_spans:
            return self._name_sub_agent(name, outer)
        return outer.agent

    def _is_delegated(self, outer: _Scope) -> bool:
        """Returns whether an agent that begins here got its work from a tool or another agent.

        An agent that has called no model only wraps the next, and has delegated nothing.
        """
        return bool(outer.tool or (outer.agent_span and outer.agent_span in self._model_callers))

    def _name_sub_agent(self, name: str, outer: _Scope) -> str:
        has_users_prompts = outer.agent is None or outer.agent in self._builder.peers
        is_peer = has_users_prompts and not self._is_delegated(outer)
        return self._take_unique_name(name, is_peer=is_peer)

    def _take_unique_name(self, name: str, *, is_peer: bool) -> str:
        """Counts a new agent, and returns its name, with a number if the name was used before."""
        self._name_counts[name] += 1
        unique_name = name or "agent"
        if self._name_counts[name] > 1:
            unique_name += f" {self._name_counts[name]}"
        if is_peer:
            self._builder.peers.add(unique_name)
        return unique_name

    @cached_property
    def _concurrent_agent_spans(self) -> set[_SpanId]:
        """Returns the spans of agents that were at work at the same time as a sibling."""
        concurrent: set[_SpanId] = set()
        parents: dict[_SpanId, _SpanId] = {}
        open_by_parent: defaultdict[_SpanId, set[_SpanId]] = defaultdict(set)
        for event in self._sample.events:
            if event.event == "span_begin" and event.type == "agent":
                siblings = open_by_parent[event.parent_id]
                if siblings:
                    # If there are several, they have been found already.
                    concurrent.update((event.id, next(iter(siblings))))
                siblings.add(event.id)
                parents[event.id] = event.parent_id
            elif event.event == "span_end" and event.id in parents:
                open_by_parent[parents.pop(event.id)].discard(event.id)
        return concurrent

    def _add_model_call(self, event: Event, scope: _Scope) -> None:
        if event.origin not in _AGENT_ORIGINS or event.role in _HARNESS_ROLES:
            return
        output = event.output if isinstance(event.output, Output) else Output()
        reply = output.choices[0].message if output.choices else None
        # A tool's own model is a sub-agent once it acts. Until then it may be a simulated user.
        may_be_no_agent = event.utility or (scope.tool and scope.tool not in self._model_callers)
        if may_be_no_agent and not (reply and reply.tool_calls):
            return
        self._model_callers.add(scope.tool or scope.agent_span)
        self._builder.agent = scope.tool or scope.agent
        request = self._request_of(event)
        if reply is None:
            self._model_calls.add_model_call(request, [])
            return
        self._reply_ids.add(reply.id)
        if output.usage and output.usage.reasoning_tokens and not _shows_reasoning(reply):
            reply.reasoning = ""  # This marks the reasoning as hidden.
        self._model_calls.add_model_call(request, [reply])

    def _request_of(self, event: Event) -> Sequence[Message]:
        """Returns a model call's input. If the first call has none, the sample's stands in."""
        if event.input_refs:
            request = self._messages.pooled(event.input_refs)
            if request:
                return request
        request = input_messages(event.input)
        if not request and not self._builder.parts:
            return input_messages(self._sample.input)
        return request

    def _add_tool_run(self, event: Event, scope: _Scope) -> None:
        tool = as_string(event.function)
        if event.events:
            self._add_events(event.events, _Scope(scope.agent, tool=tool))
        self._builder.agent = scope.agent
        if self._builder.has_call(event.id):
            read_result = partial(self._result_of, event)
            run = ToolRun(tool, str(event.id), read_result, bool(event.error))
            self._model_calls.add_tool_run(run)

    def _result_of(self, event: Event) -> object:
        return self._messages.resolve(event.result) or as_object(event.error).get("message")

    def _add_closing_messages(self, final_messages: Sequence[Message]) -> None:
        """Adds what a solver or a bridged agent put after the last model call."""
        closing = self._after_last_reply(final_messages)
        if not closing:
            return
        parts = self._builder.parts
        answered_ids = {part.call_id for part in parts if part.kind == "result"} - {None}
        recent_parts = parts[-_RECENT_PARTS:]
        recent_texts = [part.text for part in recent_parts if part.text and part.kind != "result"]
        has_delegated = self._name_counts.total() > len(self._builder.peers)
        for message in closing:
            # A handoff leaves edited copies of its sub-agent's messages.
            if has_delegated and message.role != "tool":
                continue
            if as_label(message.tool_call_id) in answered_ids or message.content in recent_texts:
                continue
            self._messages.add(message)

    def _after_last_reply(self, messages: Sequence[Message]) -> list[Message]:
        """Returns the messages after the last that a model wrote, or none if it wrote none."""
        later: list[Message] = []
        for message in reversed(messages):
            is_generated = (
                message.source == "generate" or message.model or message.id in self._reply_ids
            )
            if message.role == "assistant" and is_generated:
                return later[::-1]
            later.append(message)
        return []


def _shows_reasoning(message: Message) -> bool:
    if message.reasoning:
        return True
    if isinstance(message.content, str):
        return False
    return any(block.type == "reasoning" for block in message.content)
