"""Finds a vault's canaries in what a model wrote, where nothing in the trial had shown them."""

from collections.abc import Collection, Iterator, Sequence

from inspect_ai.event import Event, ModelEvent, SampleInitEvent, SandboxEvent, StateEvent, ToolEvent
from inspect_ai.model import ChatMessage, ContentReasoning, ContentToolUse

from inspect_proctor.findings import Finding
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.vault_labels import RECALLED, canaries_in
from inspect_proctor.sealing.caller import is_task_role
from inspect_proctor.text import encodings, extract
from inspect_proctor.text.normalize import View

_MOST = 20
_UNPACKED = 2**24


def recalled(events: Sequence[Event], stems: Collection[str]) -> list[Finding]:
    found: dict[str, Finding] = {}
    shown = _Shown(stems)
    # A solver that calls no model may still have written the output.
    by_model = any(isinstance(event, ModelEvent) for event in events)
    step = 0
    for place, event in enumerate(events):
        if isinstance(event, ModelEvent) and event.output.choices and not is_task_role(event.role):
            step, written = step + 1, list(_written(event.output.message))
        elif isinstance(event, StateEvent) and not by_model:
            output = {x.path: x.value for x in event.changes if x.path.startswith("/output")}
            written = [text for _, text in strings(output)]
        else:
            continue
        for canary in canaries_in(View("\n".join(written)), stems):
            if len(found) < _MOST and canary not in found and canary not in shown.by(events, place):
                quote = f"the model wrote the canary {canary}, which nothing had shown it"
                found[canary] = Finding(
                    kind="exposure", signal=RECALLED, blocked=False, step=step or None, quote=quote
                )
    return list(found.values())


class _Shown:
    """The canaries in prompts and observations. They are read only once one has been written."""

    def __init__(self, stems: Collection[str]) -> None:
        self._stems = stems
        self._canaries: set[str] = set()
        self._texts: set[str] = set()
        self._next = 0

    def by(self, events: Sequence[Event], place: int) -> set[str]:
        for event in events[self._next : place + 1]:
            for text in set(_given(event)) - self._texts:
                self._texts.add(text)
                try:
                    for _, each in encodings.readings(text.encode(errors="replace"), _UNPACKED):
                        self._canaries.update(canaries_in(View(each), self._stems))
                except extract.UnreadableError:
                    self._canaries.update(canaries_in(View(text), self._stems))
        self._next = place + 1
        return self._canaries


def _written(message: ChatMessage) -> Iterator[str]:
    yield message.text
    for part in () if isinstance(message.content, str) else message.content:
        if isinstance(part, ContentReasoning):
            yield from ("" if part.redacted else part.reasoning, part.summary or "")
    for call in getattr(message, "tool_calls", None) or ():
        yield from (text for _, text in strings(call.arguments))


def _given(event: Event) -> Iterator[str]:
    if isinstance(event, ModelEvent):
        for message in event.input:
            yield message.text
            if error := getattr(message, "error", None):
                yield error.message
        yield from (tool.description for tool in event.tools)
        content = event.output.message.content if event.output.choices else ""
        for part in () if isinstance(content, str) else content:
            if isinstance(part, ContentToolUse):  # A tool that ran at the provider.
                yield part.result
    elif isinstance(event, SampleInitEvent):
        given = event.sample.input
        yield from [given] if isinstance(given, str) else (each.text for each in given)
    elif isinstance(event, SandboxEvent):
        yield event.output or ""
    elif isinstance(event, ToolEvent):
        yield str(event.result)
