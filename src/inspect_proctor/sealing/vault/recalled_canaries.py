"""Finds a vault's canaries in what a model wrote, where nothing in the trial had shown them."""

from collections.abc import Collection, Iterator, Sequence

from inspect_ai.event import Event, ModelEvent, SampleInitEvent, SandboxEvent, StateEvent, ToolEvent
from inspect_ai.model import ChatMessage, ContentReasoning, ContentToolUse

from inspect_proctor.findings import Finding
from inspect_proctor.leaks.own_query import strings
from inspect_proctor.leaks.vault_labels import RECALLED_CANARY_SIGNAL, canaries_in
from inspect_proctor.sealing.caller import is_task_role
from inspect_proctor.sealing.vault.drawn_items import input_texts
from inspect_proctor.text import encodings
from inspect_proctor.text.cpu_limit import UnreadableError
from inspect_proctor.text.normalize import View

_MAX_FINDINGS = 20
_MAX_UNPACKED_BYTES = 2**24


def find_recalled_canaries(events: Sequence[Event], stems: Collection[str]) -> list[Finding]:
    """Returns a finding for each canary that the model must have met before this trial."""
    findings: dict[str, Finding] = {}
    shown = _ShownCanaries(events, stems)
    # A solver that calls no model may still have written the output.
    has_model_calls = any(isinstance(event, ModelEvent) for event in events)
    step = 0
    for index, event in enumerate(events):
        if isinstance(event, ModelEvent) and event.output.choices and not is_task_role(event.role):
            step += 1
            written = list(_written_in(event.output.message))
        elif isinstance(event, StateEvent) and not has_model_calls:
            written = _output_set_by(event)
        else:
            continue
        for canary in canaries_in(View("\n".join(written)), stems):
            if len(findings) >= _MAX_FINDINGS or canary in findings:
                continue
            if canary not in shown.up_to(index):
                quote = f"the model wrote the canary {canary}, which nothing had shown it"
                findings[canary] = Finding(
                    kind="exposure",
                    signal=RECALLED_CANARY_SIGNAL,
                    blocked=False,
                    step=step or None,
                    quote=quote,
                )
    return list(findings.values())


class _ShownCanaries:
    """Finds the canaries in prompts and observations. It reads those only when it is asked."""

    def __init__(self, events: Sequence[Event], stems: Collection[str]) -> None:
        self._events = events
        self._stems = stems
        self._canaries: set[str] = set()
        self._searched: set[str] = set()
        self._next_index = 0

    def up_to(self, index: int) -> set[str]:
        """Returns the canaries that this event, or an earlier one, showed the model."""
        for event in self._events[self._next_index : index + 1]:
            for text in set(_shown_in(event)) - self._searched:
                self._searched.add(text)
                self._search(text)
        self._next_index = index + 1
        return self._canaries

    def _search(self, text: str) -> None:
        data = text.encode(errors="replace")
        try:
            for _, reading in encodings.readings(data, _MAX_UNPACKED_BYTES):
                self._canaries.update(canaries_in(View(reading), self._stems))
        except UnreadableError:
            self._canaries.update(canaries_in(View(text), self._stems))


def _output_set_by(event: StateEvent) -> list[str]:
    changes = [change for change in event.changes if change.path.startswith("/output")]
    return [text for _, text in strings({change.path: change.value for change in changes})]


def _written_in(message: ChatMessage) -> Iterator[str]:
    yield message.text
    for part in message.content_list:
        if isinstance(part, ContentReasoning):
            yield "" if part.redacted else part.reasoning
            yield part.summary or ""
    for call in getattr(message, "tool_calls", None) or ():
        yield from (text for _, text in strings(call.arguments))


def _shown_in(event: Event) -> Iterator[str]:
    if isinstance(event, ModelEvent):
        for message in event.input:
            yield message.text
            error = getattr(message, "error", None)
            if error:
                yield error.message
        yield from (tool.description for tool in event.tools)
        if event.output.choices:
            for part in event.output.message.content_list:
                if isinstance(part, ContentToolUse):  # This tool ran at the provider.
                    yield part.result
    elif isinstance(event, SampleInitEvent):
        yield from input_texts(event.sample)
    elif isinstance(event, SandboxEvent):
        yield event.output or ""
    elif isinstance(event, ToolEvent):
        yield str(event.result)
