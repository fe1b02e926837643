"""Rebuilds a conversation from a log of model calls, each of which repeats the history so far.

What is new in a request is what follows the model's last message. That holds through compaction
and rewritten history, and means that the repeated part is never decoded. The readers of Inspect
logs, OpenTelemetry traces and recorded API calls all use it.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from inspect_proctor.transcripts.builder import TranscriptBuilder
from inspect_proctor.transcripts.limits import MAX_MESSAGES, TOO_MANY_MESSAGES, UnreadableError
from inspect_proctor.transcripts.transcript import Part

_MAX_NEW_MESSAGES = 1000
_PROMPT_ROLES = ("system", "user")

_Message = TypeVar("_Message")
_Message_contra = TypeVar("_Message_contra", contravariant=True)


class MessageReader(Protocol[_Message_contra]):
    """Reads single messages, in the form that one kind of log has them."""

    def role(self, message: _Message_contra) -> str | None: ...

    def add(self, message: _Message_contra, *, same_turn: bool = False) -> None:
        """Adds the message's parts to the transcript."""


class ToolRun(Struct, frozen=True):
    """Holds what the log says of a tool's run, apart from what the model was shown of it."""

    tool: str
    call_id: str | None
    read_result: Callable[[], object]
    """This is called only if the result is needed, since one can be costly to decode."""
    failed: bool


class _AgentState(Struct):
    """Remembers one agent's last model call, and the tools that have run since."""

    request_length: int = 0
    request_tail: object = None
    was_answered: bool = False
    tool_runs: list[ToolRun] = []
    unclaimed_parts: list[Part] = []
    """These are the parts of the last reply to which no tool run has been tied."""


class ModelCallReader(Generic[_Message]):
    """Adds what is new in each model call to a transcript, as the builder's current agent."""

    def __init__(self, builder: TranscriptBuilder, messages: MessageReader[_Message]) -> None:
        self._builder = builder
        self._messages = messages
        self._agents: defaultdict[str | None, _AgentState] = defaultdict(_AgentState)
        self._prompts_seen: set[tuple[str | None, str]] = set()
        self._sub_agent_results: set[str] = set()
        self._message_count = 0

    def add_model_call(self, request: Sequence[_Message], reply: list[_Message]) -> None:
        builder, messages, length = self._builder, self._messages, len(request)
        is_first_call = not self._agents
        state = self._agents[builder.agent]
        tail, is_whole_request = self._tail_of(request, length)
        if is_first_call or (not state.was_answered and 0 < state.request_length < length):
            new_messages = [request[index] for index in range(state.request_length, length)]
        elif not state.request_length and not is_whole_request:
            # An agent that is handed a conversation starts from another's calls and results.
            ends = (request[0], *tail)
            new_messages = [message for message in ends if messages.role(message) in _PROMPT_ROLES]
        elif length == state.request_length and tail == state.request_tail:
            new_messages = []
        else:
            new_messages = tail
        self._message_count += max(len(new_messages), len(tail))
        if self._message_count > MAX_MESSAGES:
            raise UnreadableError(TOO_MANY_MESSAGES)

        request_start = len(builder.parts)
        for message in new_messages:
            messages.add(message)
        may_repeat = not is_first_call and (is_whole_request or not state.request_length)
        self._reconcile(state, request_start, may_repeat_prompts=may_repeat)
        builder.end_turn()

        reply_start = len(builder.parts)
        for message in reply:
            messages.add(message, same_turn=True)
        builder.end_turn()
        state.request_length, state.request_tail, state.was_answered = length, tail, bool(reply)
        state.unclaimed_parts = builder.parts[reply_start : reply_start + _MAX_NEW_MESSAGES]

    def add_tool_run(self, run: ToolRun) -> None:
        """Notes a run, whose result counts unless the next request shows what the model got."""
        self._agents[self._builder.agent].tool_runs.append(run)

    def tie_to_call(self, run: ToolRun, arguments: object) -> ToolRun:
        """Returns the run with the id of the call that asked for it, which is added if missing."""
        if self._builder.has_call(run.call_id):
            return run
        unclaimed = self._agents[self._builder.agent].unclaimed_parts
        for index, part in enumerate(unclaimed):
            if part.kind == "call" and part.tool == run.tool:
                return replace(run, call_id=unclaimed.pop(index).call_id)
        self.flush_results()
        self._builder.add_call(run.tool, arguments, run.call_id)
        return run

    def flush_results(self) -> None:
        """Adds the results that the current agent's next request would have shown."""
        state = self._agents.get(self._builder.agent)
        if state:
            self._reconcile(state, len(self._builder.parts), may_repeat_prompts=False)

    def flush_all_results(self) -> None:
        """Does what `flush_results` does for every agent, at the end of the log."""
        for agent in reversed(self._agents):
            self._builder.agent = agent
            self.flush_results()

    def _tail_of(self, request: Sequence[_Message], length: int) -> tuple[list[_Message], bool]:
        """Returns the messages after the model's last, and whether those are all that there are."""
        tail: list[_Message] = []
        role_of, index = self._messages.role, length - 1
        while index >= 0 and length - index < _MAX_NEW_MESSAGES:
            message = request[index]
            if role_of(message) != "assistant":
                tail.append(message)
            elif tail:
                return tail[::-1], False
            index -= 1
        return tail[::-1], True

    def _reconcile(self, state: _AgentState, start: int, *, may_repeat_prompts: bool) -> None:
        """Corrects the parts that a request added, which begin at `start`.

        It drops repeated prompts, and adds the results of tool runs that the request did not show.
        """
        builder = self._builder
        kept, shown_ids = [], set()
        for part in builder.parts[start:]:
            if part.kind == "result":
                shown_ids.add(part.call_id)
                if part.agent:
                    self._sub_agent_results.add(part.text)
            elif part.kind == "user" and part.text in self._sub_agent_results:
                # After a handoff, a sub-agent's results come back in the user's role.
                continue
            elif part.kind in _PROMPT_ROLES:
                if may_repeat_prompts and self._has_seen_prompt(part.text):
                    continue
                self._prompts_seen.add((builder.agent, part.text))
            kept.append(part)
        del builder.parts[start:]
        for run in state.tool_runs:
            # Without ids on both sides, any result in the request is taken to be this one.
            lacks_ids = None in shown_ids or (shown_ids and not run.call_id)
            if run.call_id not in shown_ids and not lacks_ids:
                builder.add_result(run.read_result(), run.call_id, failed=run.failed, tool=run.tool)
        builder.parts += kept
        state.tool_runs.clear()

    def _has_seen_prompt(self, text: str) -> bool:
        """Returns whether the current agent or the main agent was given this prompt before."""
        seen = self._prompts_seen
        return (self._builder.agent, text) in seen or (None, text) in seen
