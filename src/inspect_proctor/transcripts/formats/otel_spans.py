"""One shape for a span, from OTLP's JSON, Jaeger's, Zipkin's or an SDK's own."""

from dataclasses import dataclass, field
from datetime import datetime

from inspect_proctor.transcripts.json_values import (
    Object,
    decoded,
    first,
    listed,
    mapping,
    objects,
    string,
)

_WANTED = ("gen_ai.", "llm.", "gcp.vertex.", "openinference.", "tool.", "traceloop.")
_ALSO_WANTED = ("events", "input.value", "output.value", "tool_arguments", "tool_response")


@dataclass(slots=True)
class Span:
    id: str
    parent: str = ""
    start: float = 0
    attributes: Object = field(default_factory=dict)
    events: list[tuple[str, Object]] = field(default_factory=list)
    failed: bool = False


def trace_id(record: Object) -> str | None:
    """None for what is not a span or a log record in one."""
    ids = mapping(record.get("context")) or record
    trace = first(ids, "traceId", "traceID", "trace_id")
    if trace is None or not ids.keys() & {"spanId", "spanID", "span_id", "id"}:
        return None
    described = record.keys() & {"attributes", "tags", "name", "operationName", "body"}
    return str(trace) if described and "messages" not in record else None


def span_of(record: Object) -> Span:
    """A log record gives a span that holds it as its one event."""
    key = str(first(mapping(record.get("context")) or record, "spanId", "spanID", "span_id", "id"))
    attributes = _attributes(first(record, "attributes", "tags"))
    start = _time(first(record, "startTimeUnixNano", "startTime", "start_time", "timestamp"))
    if "body" in record or "eventName" in record or "timeUnixNano" in record:
        name = string(first(record, "eventName", "event_name") or attributes.get("event.name"))
        fields = attributes | mapping(decoded(_value(record.get("body"))))
        start = start or _time(first(record, "timeUnixNano", "observedTimeUnixNano"))
        return Span(key, start=start, events=[(name, fields)])
    events = []
    for event in objects(first(record, "events", "logs")):
        fields = _attributes(first(event, "attributes", "fields"))
        events.append((string(event.get("name") or fields.get("event")), fields))
    references = [*objects(record.get("references")), mapping(record.get("parent"))]
    parent = first(record, "parentSpanId", "parent_span_id", "parent_id", "parentId")
    status = str(first(mapping(record.get("status")), "code", "status_code"))
    return Span(
        key,
        str(parent or first(references[0], "spanID", "span_id") or ""),
        start,
        {k: v for k, v in attributes.items() if k.startswith(_WANTED) or k in _ALSO_WANTED},
        [event for event in events if event[0].startswith("gen_ai.")],
        status == "2" or "error" in status.lower() or "error.type" in attributes,
    )


def _attributes(given: object) -> Object:
    if isinstance(given, dict):
        return given
    return {string(pair.get("key")): _value(pair.get("value")) for pair in objects(given)}


def _value(value: object) -> object:
    """Without OTLP's wrapper that names its type."""
    if not isinstance(value, dict) or len(value) != 1:
        return value
    ((kind, inner),) = value.items()
    if kind == "arrayValue":
        return [_value(item) for item in listed(mapping(inner).get("values"))]
    if kind == "kvlistValue":
        return _attributes(mapping(inner).get("values"))
    return inner if kind.endswith("Value") else value


def _time(value: object) -> float:
    if isinstance(value, int | float):
        return value
    text = string(value)
    try:
        return int(text) if text.isdigit() else datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        return 0
