"""Reads an OpenTelemetry trace of an agent as one transcript.

`otel_spans.py` gives every exporter's spans one shape, and `otel_content.py` finds the messages in
a span. This file decides which spans are model calls and tool runs, and whose they are.
"""

from collections.abc import Iterator

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.api_calls import ModelCallReader, ToolRun
from inspect_proctor.transcripts.formats.chat_messages import ChatMessageReader
from inspect_proctor.transcripts.formats.otel_content import ModelCall, model_call_in
from inspect_proctor.transcripts.formats.otel_spans import Span, span_of
from inspect_proctor.transcripts.json_values import JsonObject, as_label, as_string, first_set

_MAX_ANCESTORS = 200
_OPERATION_KEYS = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind")
_TOOL_NAME_KEYS = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
_ARGUMENT_KEYS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "gen_ai.tool.input",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "traceloop.entity.input",
    "input.value",
)
_RESULT_KEYS = (
    "gen_ai.tool.call.result",
    "gen_ai.output",
    "gen_ai.tool.output",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "traceloop.entity.output",
    "output.value",
)


class Trace:
    """Collects the spans of one trace. They come in any order, so none is read until all have."""

    def __init__(self) -> None:
        self._spans: dict[str, Span] = {}

    def add(self, record: JsonObject) -> None:
        """Keeps a span. A log record, which comes before or after its span, joins its events."""
        span = span_of(record)
        earlier = self._spans.get(span.id)
        if earlier:
            if not (span.parent or span.attributes):
                earlier.events += span.events
                return
            span.events = span.events or earlier.events
        self._spans[span.id] = span

    def is_about_agents(self) -> bool:
        """Returns whether any span has GenAI data. A file may hold other programs' traces too."""
        return any(span.attributes or span.events for span in self._spans.values())

    def read(self) -> TranscriptBuilder:
        spans = sorted(self._spans.values(), key=lambda span: span.start)
        calls = self._innermost_model_calls(spans)
        builder = TranscriptBuilder("otel")
        reader = ModelCallReader(builder, ChatMessageReader(builder))
        active_owners: set[str] = set()
        for span in spans:
            if span.id in calls:
                builder.agent = self._sub_agent_of(span, active_owners)
                reader.add_model_call(calls[span.id].request, calls[span.id].reply)
            elif _is_tool(span):
                builder.agent = self._sub_agent_of(span, active_owners)
                arguments = first_set(span.attributes, *_ARGUMENT_KEYS)
                reader.add_tool_run(reader.tie_to_call(_tool_run(span), arguments))
        reader.flush_all_results()
        return builder

    def _innermost_model_calls(self, spans: list[Span]) -> dict[str, ModelCall]:
        """Returns the model calls by span id.

        Each layer of a framework records the same call, and the innermost is the truest.
        """
        calls = {}
        for span in spans:
            if not _is_tool(span):
                call = model_call_in(span)
                if call.request or call.reply:
                    calls[span.id] = call
        for span_id in list(calls):
            for ancestor in self._ancestors(self._spans[span_id]):
                if _is_tool(ancestor):
                    break
                calls.pop(ancestor.id, None)
        return calls

    def _ancestors(self, span: Span) -> Iterator[Span]:
        """Yields the spans around this one, nearest first, and not for ever if they form a loop."""
        for _ in range(_MAX_ANCESTORS):
            if span.parent not in self._spans or span.parent == span.id:
                return
            span = self._spans[span.parent]
            yield span

    def _sub_agent_of(self, span: Span, active_owners: set[str]) -> str | None:
        """Returns the name of the span's sub-agent, and adds its owner to `active_owners`.

        A span's owner is the nearest agent or tool around it. That is a sub-agent if it is a tool,
        or is inside one, or is inside an agent that has acted itself.
        """
        owners = [above for above in self._ancestors(span) if _is_agent(above) or _is_tool(above)]
        if not owners:
            return None
        owner, *outer_owners = owners
        active_owners.add(owner.id)
        is_delegated = any(_is_tool(outer) or outer.id in active_owners for outer in outer_owners)
        if not (_is_tool(owner) or is_delegated):
            return None
        return (
            as_label(first_set(owner.attributes, "gen_ai.agent.name", *_TOOL_NAME_KEYS)) or "agent"
        )


def _operation_of(span: Span) -> str:
    return as_string(first_set(span.attributes, *_OPERATION_KEYS)).lower()


def _is_agent(span: Span) -> bool:
    return _operation_of(span) in ("invoke_agent", "agent")


def _is_tool(span: Span) -> bool:
    operation = _operation_of(span)
    if operation:
        return operation in ("execute_tool", "tool")
    return "gen_ai.tool.name" in span.attributes


def _tool_run(span: Span) -> ToolRun:
    return ToolRun(
        tool=as_string(first_set(span.attributes, *_TOOL_NAME_KEYS)),
        call_id=as_label(span.attributes.get("gen_ai.tool.call.id")),
        read_result=lambda: first_set(span.attributes, *_RESULT_KEYS),
        failed=span.failed,
    )
