"""Remembers the start of a conversation that is censored, so that it is not read again."""

from collections import defaultdict
from operator import attrgetter

from inspect_ai.model import ChatMessage


class CensoredPrefix:
    """Remembers the messages that have been censored, and notices when one of them changes.

    A solver may edit an old message in place. So each is checked, but with no loop in Python.
    """

    def __init__(self) -> None:
        self.messages: list[ChatMessage] = []
        self.answered = False
        """This is true once the model has replied in these messages."""
        self._watched: dict[str, tuple[list[object], list[object]]] = defaultdict(lambda: ([], []))
        """For an attribute's name, this has the watched objects and the values that they had."""

    def add(self, message: ChatMessage) -> None:
        self.messages.append(message)
        if message.role == "assistant":
            if message.source != "input":
                self.answered = True
            return
        self._watch(message, "content")
        if not isinstance(message.content, str):
            for part in message.content:
                if part.type in ("text", "document"):
                    self._watch(part, part.type)
        if message.role == "tool":
            self._watch(message, "error")
            if message.error:
                self._watch(message.error, "message")

    def is_start_of(self, messages: list[ChatMessage]) -> bool:
        """Returns whether the messages start with these, unchanged."""
        if messages[: len(self.messages)] != self.messages:
            return False
        return all(
            list(map(attrgetter(name), owners)) == values
            for name, (owners, values) in self._watched.items()
        )

    def _watch(self, owner: object, name: str) -> None:
        owners, values = self._watched[name]
        value = getattr(owner, name)
        owners.append(owner)
        values.append(value.copy() if isinstance(value, list) else value)
