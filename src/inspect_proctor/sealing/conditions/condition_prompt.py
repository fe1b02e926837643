"""Adds the text of an experiment's condition to the system prompt of a trial's agents.

A hook is handed the agent's own list of messages, so the text is taken out again once the model has
replied. It is then in no conversation that a scorer or a simulated user is given.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from inspect_ai.hooks import BeforeModelGenerate
from inspect_ai.model import ChatMessage, ChatMessageSystem
from inspect_ai.tool import ToolInfo

from inspect_proctor.results.stored.condition_delivery import ConditionDelivery

_PACING_OPTIONS = {
    "max_connections",
    "adaptive_connections",
    "max_retries",
    "timeout",
    "attempt_timeout",
}
"""These settings cannot change a reply, so a request's fingerprint leaves them out."""


@dataclass
class InsertedPrompt:
    """Tracks a system message that stays in a list of messages while calls use that list."""

    messages: list[ChatMessage]
    inserted: ChatMessage
    replaced: list[ChatMessage]
    callers: set[int] = field(default_factory=set)
    """These are the ids of the async tasks that are waiting for a reply."""

    def undo(self) -> None:
        for place, message in enumerate(self.messages):
            if message is self.inserted:
                self.messages[place : place + 1] = self.replaced
                return


class ConditionPrompt:
    """Adds one trial's text to its agents' requests, and keeps a record of what they were sent."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.delivery = ConditionDelivery()
        self.first_tools: list[ToolInfo] = []
        self.last_request: list[ChatMessage] = []
        self._inserted: dict[int, InsertedPrompt] = {}
        """The key is the id of the list of messages."""

    def insert(self, request: BeforeModelGenerate, caller: int) -> None:
        """Adds the text to a request, until `remove` is called for this caller."""
        messages = request.input
        if not self.delivery.calls:
            self.delivery.opening = _fingerprints(request)
            self.first_tools = list(request.tools)
        self.delivery.calls += 1

        # Calls side by side may share a list, or copy one that already holds the text.
        if not self._begins_with_inserted(messages):
            self.last_request = list(messages)
            if self.text:
                replaced: list[ChatMessage] = []
                if messages and messages[0].role == "system":
                    replaced.append(messages[0])
                messages[:] = with_system_text(messages, self.text)
                self._inserted[id(messages)] = InsertedPrompt(messages, messages[0], replaced)
        if id(messages) in self._inserted:
            self._inserted[id(messages)].callers.add(caller)
        if self.text and self.text in messages[0].text:
            self.delivery.told += 1

    def remove(self, caller: int) -> None:
        """Takes the text out of this caller's messages, unless another still waits on them."""
        for key, prompt in list(self._inserted.items()):
            prompt.callers.discard(caller)
            if not prompt.callers:
                self._inserted.pop(key).undo()

    def remove_all(self) -> None:
        for key in list(self._inserted):
            self._inserted.pop(key).undo()

    def _begins_with_inserted(self, messages: list[ChatMessage]) -> bool:
        if not messages:
            return False
        return any(prompt.inserted is messages[0] for prompt in self._inserted.values())


def with_system_text(messages: Sequence[ChatMessage], text: str) -> list[ChatMessage]:
    """Returns the messages with the text added to their system message, or in a new one.

    Some providers take only one system message.
    """
    if not text:
        return list(messages)
    if messages and messages[0].role == "system":
        return [ChatMessageSystem(content=f"{messages[0].text}\n\n{text}"), *messages[1:]]
    return [ChatMessageSystem(content=text), *messages]


def _fingerprints(request: BeforeModelGenerate) -> dict[str, str]:
    """Returns fingerprints of a request's prompt, tools and settings, to compare conditions by."""
    settings = request.config.model_dump(exclude=_PACING_OPTIONS, exclude_none=True)
    parts = {
        "prompt": [(message.role, message.text) for message in request.input],
        "tools": [tool.model_dump() for tool in request.tools],
        "settings": [request.model_name, settings],
    }
    return {
        name: hashlib.sha256(json.dumps(part, default=str).encode()).hexdigest()[:16]
        for name, part in parts.items()
    }
