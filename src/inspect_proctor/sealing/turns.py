"""Follows the running sample's transcript, to tell which agent took each turn and made each call.

Inspect nests a transcript's events in spans, with one for each solver, agent and tool call. The
guards use this index to attribute a finding or a request to a step and an agent. Each event is read
once, so the cost of a step does not grow with the transcript.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from inspect_ai.event import ModelEvent, SpanBeginEvent, SpanEndEvent, ToolEvent
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, ContentReasoning, ModelOutput
from inspect_ai.tool import ToolCall
from inspect_ai.util import current_span_id

from inspect_proctor.sealing.caller import is_program_calling, is_task_role


@dataclass
class Call:
    """Describes one tool call, or one command that a model wrote as text."""

    id: str
    tool: str
    arguments: Mapping[str, object]
    step: int | None
    agent: str | None
    message_id: str | None = None
    used_sandbox: bool = False
    passed_gateway: bool = False
    """This is true if the gateway has already censored its result."""
    subagent_texts: list[str] = field(default_factory=list)
    """Sub-agents wrote these texts while it ran."""
    by_bridged_agent: bool = False
    """This is true if a command-line agent in the sandbox runs it, and not Inspect."""
    is_text_command: bool = False
    """This is true if it was a command in the model's text."""


@dataclass(frozen=True)
class Turn:
    """Describes one reply of an agent's model."""

    event: ModelEvent
    step: int
    agent: str | None
    """This is the sub-agent's name, or None for the main agent."""
    enclosing_calls: tuple[Call, ...]
    """The turn happened inside these tool calls."""
    is_by_tool: bool
    """This is true if a tool used the model for its own work, as to sum up a page."""
    is_delegated: bool = False
    """This is true if its prompts are another agent's words, and not the task's."""
    by_bridged_agent: bool = False
    """This is true if a command-line agent in the sandbox asked for it, through the bridge."""
    calls: tuple[Call, ...] = ()


@dataclass
class _Span:
    """Says whose work the events in one of the transcript's spans are."""

    agent: str | None = None
    in_agent: bool = False
    delegated: bool = False
    """This is true if the span's agent was started by another agent, or inside a tool call."""
    has_spoken: bool = False
    """This is true once a model has replied in the span."""
    grader: bool = False
    call: Call | None = None
    """This is the tool call that the span runs, if it runs one."""
    enclosing_calls: tuple[Call, ...] = ()


class TurnTracker:
    """Indexes one trial's turns and tool calls. It knows what `advance` has read so far."""

    def __init__(self) -> None:
        self.calls: dict[str, Call] = {}
        self.last_sandbox_call: Call | None = None
        """The sandbox's requests are attributed to this, the latest call to use it."""
        self.reasoning_visible = False
        self._events_read = 0
        self._turn_count = 0
        self._acting_agents: set[str | None] = set()
        self._spans: dict[str | None, _Span] = {None: _Span()}
        self._pending_replies: list[ModelEvent] = []
        self._new_tool_span: _Span | None = None
        self._first_agents: dict[str | None, SpanBeginEvent] = {}
        """For each span, this has the first agent that began in it."""
        self._open_agents: dict[str, str | None] = {}
        """For each open span that began an agent, this has the agent's name."""
        self._program_request_ids: set[str | None] = set()
        """These are the ids of the last message of each request that a program made."""
        self._last_text_command: dict[str | None, Call] = {}

    def advance(self) -> Iterator[Turn]:
        """Indexes the transcript's new events, and yields each agent's turn as it comes to it."""
        waiting, self._pending_replies = self._pending_replies, []
        new = list(transcript().history.events_from(self._events_read))
        self._events_read += len(new)
        for event in (*waiting, *new):
            if isinstance(event, SpanBeginEvent):
                self._begin_span(event)
            elif isinstance(event, SpanEndEvent):
                self._open_agents.pop(event.id, None)
            elif isinstance(event, ToolEvent):
                self._begin_call(event)
            elif isinstance(event, ModelEvent):
                if event.pending:
                    self._pending_replies.append(event)
                elif self._is_agents_reply(event):
                    yield self._add_turn(event)

    def note_request(self, messages: Sequence[ChatMessage]) -> None:
        """Notes whether a program is asking. Call it inside the hook, as the event does not say."""
        if messages and is_program_calling():
            self._program_request_ids.add(messages[-1].id)

    def add_text_command(self, call: Call) -> None:
        """Adds a command that the model wrote as text."""
        self.calls[call.id] = call
        self._last_text_command[call.agent] = call

    def alias(self, call: ToolCall) -> None:
        """Indexes a call under the new id that the bridge gives it when a model repeats an id."""
        if call.id not in self.calls:
            for known in reversed(self.calls.values()):
                if known.by_bridged_agent and known.arguments == call.arguments:
                    self.calls[call.id] = replace(known, id=call.id)
                    return

    def mark_grader(self) -> None:
        """Counts all that happens in the current span as a grader's doing."""
        span = current_span_id()
        self._spans[span] = replace(self._span(span), grader=True)

    def last_text_command(self) -> Call | None:
        """Returns the current agent's latest command in text, whose output is a user message."""
        return self._last_text_command.get(self._span(current_span_id()).agent)

    def running_call(self) -> Call | None:
        """Returns the tool call that the current code is part of."""
        return self._span(current_span_id()).call

    def last_mention(self, name: str) -> Call | None:
        """Returns the last tool call that names a file."""
        for call in reversed(self.calls.values()):
            if call.step and name in str(call.arguments):
                return call
        return None

    def _span(self, id: str | None) -> _Span:
        return self._spans.get(id) or self._spans[None]

    def _begin_span(self, event: SpanBeginEvent) -> None:
        parent = self._span(event.parent_id)
        span = _child_span(parent, event)
        self._spans[event.id] = span
        if event.type == "tool":
            self._new_tool_span = span
        elif event.type == "agent":
            self._name_agent(span, parent, event)

    def _name_agent(self, span: _Span, parent: _Span, event: SpanBeginEvent) -> None:
        """Gives a new agent's span the name that its findings will carry."""
        # The main agent has no name. It is the first agent of a solver that has not itself called a
        # model. If a second begins while that one still works, as with `collect(planner, coder)`,
        # neither is the main one, and the first gets its name back.
        if not (span.delegated or parent.agent or parent.has_spoken):
            first = self._first_agents.setdefault(event.parent_id, event)
            if first is event:
                span.agent = None
            elif first.id in self._open_agents:
                self._spans[first.id].agent = first.name
                self._open_agents[first.id] = first.name
        # Agents of one name that work at the same time are numbered.
        taken = set(self._open_agents.values())
        if span.agent is not None and span.agent in taken:
            numbered = (f"{span.agent} {number}" for number in count(2))
            span.agent = next(name for name in numbered if name not in taken)
        self._open_agents[event.id] = span.agent

    def _is_agents_reply(self, event: ModelEvent) -> bool:
        if event.error or not event.output.choices:
            return False
        return not (self._span(event.span_id).grader or is_task_role(event.role))

    def _add_turn(self, event: ModelEvent) -> Turn:
        span = self._span(event.span_id)
        span.has_spoken = event.span_id is not None
        if _shows_reasoning(event.output):
            self.reasoning_visible = True
        # A loop written by hand inside a tool is a sub-agent too, named for the tool.
        agent = span.call.tool if span.call else span.agent
        in_tool = span.call is not None
        message = event.output.message
        by_bridged_agent = bool(event.input) and event.input[-1].id in self._program_request_ids

        # Turns are numbered as the reader of logs numbers them, which counts worked examples too.
        if not self._turn_count:
            self._turn_count = len(
                [earlier for earlier in event.input if earlier.role == "assistant"]
            )
        # A tool that only asks a model for text, as to sum up a page, takes no step.
        acts = by_bridged_agent or bool(message.tool_calls) or agent in self._acting_agents
        if acts or not in_tool:
            self._turn_count += 1
            self._acting_agents.add(agent)

        calls = []
        for tool_call in message.tool_calls or ():
            call = Call(
                tool_call.id,
                tool_call.function,
                tool_call.arguments,
                self._turn_count,
                agent,
                message.id,
            )
            call.by_bridged_agent = by_bridged_agent
            call.used_sandbox = by_bridged_agent
            self.calls.pop(call.id, None)  # Some models give every call the same id.
            self.calls[call.id] = call
            calls.append(call)
        return Turn(
            event,
            step=self._turn_count,
            agent=agent,
            enclosing_calls=span.enclosing_calls,
            is_by_tool=in_tool and not (event.tools or by_bridged_agent),
            is_delegated=span.delegated or in_tool,
            by_bridged_agent=by_bridged_agent,
            calls=tuple(calls),
        )

    def _begin_call(self, event: ToolEvent) -> None:
        # Inspect logs a call right after the start of its span, but not as a part of it.
        span, self._new_tool_span = self._new_tool_span, None
        if span and not span.grader:
            new_call = Call(event.id, event.function, event.arguments, None, span.agent)
            call = self.calls.setdefault(event.id, new_call)
            call.message_id = event.call_message_id
            call.used_sandbox = False  # Even where a program asked for it, this tool is the host's.
            span.call = call
            span.enclosing_calls = (*span.enclosing_calls, call)


def _child_span(parent: _Span, event: SpanBeginEvent) -> _Span:
    """Returns a span that has just begun, with what it inherits from its parent."""
    if event.type == "agent":
        delegated = parent.in_agent or bool(parent.enclosing_calls)
        return replace(parent, agent=event.name, in_agent=True, delegated=delegated, call=None)
    if event.type == "task" and not (parent.agent or parent.call):
        # Loops side by side, from `collect`, have no other name.
        return replace(parent, agent=event.name)
    if event.type == "tool" and parent.call:
        return replace(parent, agent=parent.call.tool, delegated=True, call=None)
    if event.type in ("tool", "solver"):
        return replace(parent, call=None)
    return replace(parent)


def _shows_reasoning(output: ModelOutput) -> bool:
    """Returns whether a reply has reasoning, or a summary of it, that can be read."""
    content = output.message.content
    if isinstance(content, str):
        return bool(re.match(r"\s*<think(?:ing)?>\s*[^<\s]", content))
    for part in content:
        if isinstance(part, ContentReasoning):
            readable = "" if part.redacted else part.reasoning
            if (part.summary or readable).strip():
                return True
    return False
