"""Gives spans one shape for `otel.py`, whether they are OTLP's, Jaeger's, Zipkin's or an SDK's."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from inspect_proctor.transcripts.json_values import (
    JsonObject,
    as_list,
    as_object,
    as_string,
    first_set,
    objects_in,
    parse_if_json,
)

_SPAN_ID_KEYS = ("spanId", "spanID", "span_id", "id")
_GENAI_PREFIXES = ("gen_ai.", "llm.", "gcp.vertex.", "openinference.", "tool.", "traceloop.")
_OTHER_GENAI_KEYS = ("events", "input.value", "output.value", "tool_arguments", "tool_response")
_OTLP_ERROR_CODE = "2"


class SpanEvent(NamedTuple):
    """Holds an event that was logged during a span."""

    name: str
    fields: JsonObject


class Span(Struct):
    """Holds a span, with only those attributes and events that are about models and tools."""

    id: str
    parent: str = ""
    start: float = 0
    """The unit is the exporter's own, so this serves only to put spans in order."""
    attributes: JsonObject = {}
    events: list[SpanEvent] = []
    failed: bool = False


def trace_id_of(record: JsonObject) -> str | None:
    """Returns the id of the trace, or None if the record is neither a span nor logged in one."""
    ids = as_object(record.get("context")) or record
    trace_id = first_set(ids, "traceId", "traceID", "trace_id")
    if trace_id is None or ids.keys().isdisjoint(_SPAN_ID_KEYS) or "messages" in record:
        return None
    if record.keys().isdisjoint(("attributes", "tags", "name", "operationName", "body")):
        return None
    return str(trace_id)


def span_of(record: JsonObject) -> Span:
    """Converts a record to a span. A log record gives a span that has it as its only event."""
    span_id = str(first_set(as_object(record.get("context")) or record, *_SPAN_ID_KEYS))
    attributes = _attributes_of(first_set(record, "attributes", "tags"))
    start = _time_of(first_set(record, "startTimeUnixNano", "startTime", "start_time", "timestamp"))
    if "body" in record or "eventName" in record or "timeUnixNano" in record:
        name = as_string(
            first_set(record, "eventName", "event_name") or attributes.get("event.name")
        )
        fields = attributes | as_object(parse_if_json(_plain_value(record.get("body"))))
        start = start or _time_of(first_set(record, "timeUnixNano", "observedTimeUnixNano"))
        return Span(span_id, start=start, events=[SpanEvent(name, fields)])
    status = str(first_set(as_object(record.get("status")), "code", "status_code"))
    return Span(
        span_id,
        parent=_parent_id_of(record),
        start=start,
        attributes={key: value for key, value in attributes.items() if _is_genai_key(key)},
        events=_genai_events_of(record),
        failed=status == _OTLP_ERROR_CODE
        or "error" in status.lower()
        or "error.type" in attributes,
    )


def _is_genai_key(key: str) -> bool:
    return key.startswith(_GENAI_PREFIXES) or key in _OTHER_GENAI_KEYS


def _parent_id_of(record: JsonObject) -> str:
    parent_id = first_set(record, "parentSpanId", "parent_span_id", "parent_id", "parentId")
    if not parent_id:
        references = objects_in(record.get("references")) or [as_object(record.get("parent"))]
        parent_id = first_set(references[0], "spanID", "span_id")
    return str(parent_id or "")


def _genai_events_of(record: JsonObject) -> list[SpanEvent]:
    events = []
    for event in objects_in(first_set(record, "events", "logs")):
        fields = _attributes_of(first_set(event, "attributes", "fields"))
        name = as_string(event.get("name") or fields.get("event"))
        if name.startswith("gen_ai."):
            events.append(SpanEvent(name, fields))
    return events


def _attributes_of(value: object) -> JsonObject:
    """Returns attributes as an object. Some exporters give a list of keys and values."""
    if isinstance(value, dict):
        return value
    return {
        as_string(pair.get("key")): _plain_value(pair.get("value")) for pair in objects_in(value)
    }


def _plain_value(value: object) -> object:
    """Returns the value without OTLP's wrapper that names its type, such as "stringValue"."""
    if not isinstance(value, dict) or len(value) != 1:
        return value
    kind, inner = next(iter(value.items()))
    if kind == "arrayValue":
        return [_plain_value(item) for item in as_list(as_object(inner).get("values"))]
    if kind == "kvlistValue":
        return _attributes_of(as_object(inner).get("values"))
    if kind.endswith("Value"):
        return inner
    return value


def _time_of(value: object) -> float:
    """Returns a number, its digits or an ISO date as a number, and anything else as 0."""
    if isinstance(value, int | float):
        return value
    text = as_string(value)
    try:
        if text.isdigit():
            return int(text)
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        return 0
