"""An OpenTelemetry trace of an agent, as one transcript."""

from collections.abc import Iterator

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.formats.api_calls import Exchanges, ToolRun
from inspect_proctor.transcripts.formats.chat_messages import ChatDialect
from inspect_proctor.transcripts.formats.otel_content import messages_in
from inspect_proctor.transcripts.formats.otel_spans import Span, span_of
from inspect_proctor.transcripts.json_values import Object, first, label, string

_MAX_ANCESTORS = 200
_NAME = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gen_ai.tool.input", "tool_arguments"),
    *("gcp.vertex.agent.tool_call_args", "traceloop.entity.input", "input.value"),
)
_RESULT = (
    *("gen_ai.tool.call.result", "gen_ai.output", "gen_ai.tool.output", "tool_response"),
    *("gcp.vertex.agent.tool_response", "traceloop.entity.output", "output.value"),
)


class Trace:
    """Spans come in any order, so nothing is read until all have."""

    def __init__(self) -> None:
        self._spans: dict[str, Span] = {}

    def add(self, record: Object) -> None:
        span = span_of(record)
        if known := self._spans.get(span.id):
            if not (span.parent or span.attributes):
                known.events += span.events
                return
            span.events = span.events or known.events
        self._spans[span.id] = span

    def is_about_agents(self) -> bool:
        return any(span.attributes or span.events for span in self._spans.values())

    @property
    def talk(self) -> TranscriptBuilder:
        spans = sorted(self._spans.values(), key=lambda span: span.start)
        content = {span.id: messages_in(span) for span in spans if not _is_tool(span)}
        calls = {key for key, (request, reply) in content.items() if request or reply}
        # Each layer of a framework records the same model call. The innermost is the truest.
        for key in list(calls):
            for ancestor in self._ancestors(self._spans[key]):
                if _is_tool(ancestor):
                    break
                calls.discard(ancestor.id)
        talk = TranscriptBuilder("otel")
        exchanges = Exchanges(talk, ChatDialect(talk))
        spoken: set[str] = set()
        for span in spans:
            if span.id in calls:
                talk.agent = self._agent(span, spoken)
                exchanges.add(*content[span.id])
            elif _is_tool(span):
                talk.agent = self._agent(span, spoken)
                exchanges.ran(exchanges.claim(_run(span), first(span.attributes, *_ARGUMENTS)))
        exchanges.settle_all()
        return talk

    def _ancestors(self, span: Span) -> Iterator[Span]:
        for _ in range(_MAX_ANCESTORS):
            if span.parent not in self._spans or span.parent == span.id:
                return
            span = self._spans[span.parent]
            yield span

    def _agent(self, span: Span, spoken: set[str]) -> str | None:
        """The name of the sub-agent that it belongs to: one begun by a tool or by an agent."""
        above = [each for each in self._ancestors(span) if _is_agent(each) or _is_tool(each)]
        if not above:
            return None
        owner, *outer = above
        spoken.add(owner.id)
        if _is_tool(owner) or any(_is_tool(each) or each.id in spoken for each in outer):
            return label(first(owner.attributes, "gen_ai.agent.name", *_NAME)) or "agent"
        return None


def _kind(span: Span) -> str:
    keys = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind")
    return string(first(span.attributes, *keys)).lower()


def _is_agent(span: Span) -> bool:
    return _kind(span) in ("invoke_agent", "agent")


def _is_tool(span: Span) -> bool:
    kind = _kind(span)
    return kind in ("execute_tool", "tool") or (not kind and "gen_ai.tool.name" in span.attributes)


def _run(span: Span) -> ToolRun:
    attributes = span.attributes
    name, call_id = string(first(attributes, *_NAME)), label(attributes.get("gen_ai.tool.call.id"))
    return ToolRun(name, call_id, lambda: first(attributes, *_RESULT), span.failed)
