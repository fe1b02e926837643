"""Rebuilds a conversation from a log of model calls, each of which repeats the history so far.

What is new in a request is what follows the model's last message. That holds through compaction
and rewritten history, and means that the repeated part is never decoded.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.limits import MAX_MESSAGES, TOO_MANY, Unreadable
from inspect_proctor.transcripts.transcript import Part

_MAX_NEW_MESSAGES = 1000

_Message = TypeVar("_Message")
_Given = TypeVar("_Given", contravariant=True)


class Dialect(Protocol[_Given]):
    def role(self, message: _Given) -> str | None: ...

    def add(self, message: _Given, *, same_turn: bool = False) -> None: ...


class ToolRun(Struct, frozen=True):
    """A tool's own record of a call."""

    tool: str
    call_id: str | None
    result: Callable[[], object]
    """Called only if it is needed, since a result can be costly to decode."""
    failed: bool


class _Thread(Struct):
    length: int = 0
    tail: object = None
    answered: bool = False
    runs: list[ToolRun] = []
    unclaimed: list[Part] = []
    """Of the last reply."""


class Exchanges(Generic[_Message]):
    def __init__(self, talk: TranscriptBuilder, dialect: Dialect[_Message]) -> None:
        self._talk = talk
        self._dialect = dialect
        self._threads: defaultdict[str | None, _Thread] = defaultdict(_Thread)
        self._prompts: set[tuple[str | None, str]] = set()
        self._delegated_results: set[str] = set()
        self._taken = 0

    def add(self, request: Sequence[_Message], reply: list[_Message]) -> None:
        talk, dialect, length = self._talk, self._dialect, len(request)
        first = not self._threads
        thread = self._threads[talk.agent]
        tail, opening = self._tail(request, length)
        if first or (not thread.answered and 0 < thread.length < length):
            new = [request[index] for index in range(thread.length, length)]
        elif not thread.length and not opening:
            # An agent that is handed a conversation starts from another's calls and results.
            new = [m for m in (request[0], *tail) if dialect.role(m) in ("system", "user")]
        else:
            new = [] if length == thread.length and tail == thread.tail else tail
        self._taken += max(len(new), len(tail))
        if self._taken > MAX_MESSAGES:
            raise Unreadable(TOO_MANY)
        start = len(talk.parts)
        for message in new:
            dialect.add(message)
        self._settle(thread, start, repeats=not first and (opening or not thread.length))
        talk.end_turn()
        start = len(talk.parts)
        for message in reply:
            dialect.add(message, same_turn=True)
        talk.end_turn()
        thread.length, thread.tail, thread.answered = length, tail, bool(reply)
        thread.unclaimed = talk.parts[start : start + _MAX_NEW_MESSAGES]

    def ran(self, run: ToolRun) -> None:
        """Its result counts unless the next request shows what the model was given."""
        self._threads[self._talk.agent].runs.append(run)

    def claim(self, run: ToolRun, arguments: object) -> ToolRun:
        """Ties a run to the call that asked for it, which is added if no reply had it."""
        if self._talk.has_call(run.call_id):
            return run
        unclaimed = self._threads[self._talk.agent].unclaimed
        for index, part in enumerate(unclaimed):
            if part.kind == "call" and part.tool == run.tool:
                return replace(run, call_id=unclaimed.pop(index).call_id)
        self.settle()
        self._talk.call(run.tool, arguments, run.call_id)
        return run

    def settle(self) -> None:
        """Adds the results that the current agent's next request would have shown."""
        if thread := self._threads.get(self._talk.agent):
            self._settle(thread, len(self._talk.parts), repeats=False)

    def settle_all(self) -> None:
        for agent in reversed(self._threads):
            self._talk.agent = agent
            self.settle()

    def _tail(self, request: Sequence[_Message], length: int) -> tuple[list[_Message], bool]:
        """The messages after the model's last, and whether those are all that there are."""
        tail: list[_Message] = []
        role, index = self._dialect.role, length - 1
        while index >= 0 and length - index < _MAX_NEW_MESSAGES:
            if role(message := request[index]) != "assistant":
                tail.append(message)
            elif tail:
                return tail[::-1], False
            index -= 1
        return tail[::-1], True

    def _settle(self, thread: _Thread, start: int, *, repeats: bool) -> None:
        talk = self._talk
        kept, shown = [], set()
        for part in talk.parts[start:]:
            if part.kind == "result":
                shown.add(part.call_id)
                if part.agent:
                    self._delegated_results.add(part.text)
            elif part.kind == "user" and part.text in self._delegated_results:
                # After a handoff, a sub-agent's results come back in the user's role.
                continue
            elif part.kind in ("system", "user"):
                key = (talk.agent, part.text)
                if repeats and (key in self._prompts or (None, part.text) in self._prompts):
                    continue
                self._prompts.add(key)
            kept.append(part)
        del talk.parts[start:]
        for run in thread.runs:
            # Without ids on both sides, any result in the request is taken to be this one.
            if not (run.call_id in shown or None in shown or (shown and not run.call_id)):
                talk.result(run.result(), run.call_id, failed=run.failed, tool=run.tool)
        talk.parts += kept
        thread.runs.clear()
