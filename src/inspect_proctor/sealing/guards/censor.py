"""Passes every tool result through the censor, on its way to an agent's model.

This file decides which messages are results, and where each came from. `leaks/` decides whether a
text holds gold, and `result_messages.py` makes what the model is shown in its place.
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial

from inspect_ai.log import transcript
from inspect_ai.model import (
    ChatMessage,
    ChatMessageTool,
    ContentReasoning,
)

from inspect_proctor.leaks import search_results, titles_and_links
from inspect_proctor.leaks.own_query import queries_in_call, strings
from inspect_proctor.leaks.trial_filter import CaughtText, TrialFilter
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.sealing.guards.censored_prefix import CensoredPrefix
from inspect_proctor.sealing.guards.result_messages import (
    NO_RESULTS,
    MessageKey,
    as_empty_result,
    as_missing_page,
    has_document,
    key_of,
    texts_of,
)
from inspect_proctor.sealing.turns import Call, Turn
from inspect_proctor.text.cpu_limit import CpuLimit, UnreadableError

# Inspect's own tools that give back only what the agent or the task put in.
_LOCAL_TOOLS = ("memory", "think", "todo_write", "update_plan", "submit", "skill", "transfer_to_*")
_URL = re.compile(r"\s*https?://\S+\s*")
_MAX_CONVERSATIONS = 16
"""The censored start of this many of a trial's conversations is remembered."""

_MIN_ECHOED_CHARS = 20
"""A shorter text of the agent's is not taken out of a result, since it may be there by chance."""

_Catches = tuple[list[CaughtText], Call | None]
"""This is what the censor caught in one message, and the call that the message is the result of."""


class CensorGuard:
    """Censors one trial's tool results. Each is judged once, however often it is sent."""

    def __init__(
        self,
        trial_filter: TrialFilter,
        *,
        local_tools: Sequence[str],
        max_unpacked_bytes: int,
        max_unpack_seconds: float,
    ) -> None:
        """The two limits bound the reading of a file that a tool returns."""
        self.solver_ran_commands = False
        """The output of a solver's own commands may come to the model as a user message."""
        self._filter = trial_filter
        self._max_unpacked_bytes = max_unpacked_bytes
        self._max_unpack_seconds = max_unpack_seconds
        self._local_tools = (*_LOCAL_TOOLS, *local_tools)
        self._replacements: dict[MessageKey, ChatMessage | None] = {}
        """For each judged message, this has what the model is shown instead. None leaves it."""
        self._prefixes: dict[tuple[str | None, bool], CensoredPrefix] = {}
        self._has_seen_first_request = False
        self._program_prompt_lines: set[str] = set()
        """These are the lines of the prompts that programs have sent."""

    def note_turn(self, turn: Turn) -> None:
        """Notes what an agent writes, which is no leak when it comes back."""
        censor = self._filter.censor
        if turn.is_by_tool:
            # What a tool's model writes about gold is still gold.
            for sent in turn.event.input:
                if censor.judge(sent.text, outside=False):
                    return
        reply = turn.event.output.message
        written = [reply.text]
        for tool_call in reply.tool_calls or ():
            written += [text for _, text in strings(tool_call.arguments)]
        if not turn.is_by_tool:
            for call in turn.enclosing_calls:
                call.subagent_texts += written
        if not isinstance(reply.content, str):
            for part in reply.content:
                if isinstance(part, ContentReasoning):
                    written.append(part.reasoning)
        censor.note("\n".join(written))

    def censor(
        self, messages: list[ChatMessage], calls: dict[str, Call], by_bridged_agent: bool = False
    ) -> Iterator[_Catches]:
        """Yields what it catches, and rewrites those messages in place so that none is passed on.

        A program in the sandbox may put what it saw in any message, and not only in the last.
        """
        start = 0
        while start < len(messages) and messages[start].role == "system":
            start += 1
        # Inspect may make the system message anew for each call.
        for message in messages[:start]:
            yield from self._censor_message(message, calls, by_bridged_agent, answered=False)
        rest = messages[start:]
        can_resume = bool(rest) and not by_bridged_agent
        prefix = self._prefix_of(rest) if can_resume else CensoredPrefix()
        for message in rest[len(prefix.messages) :]:
            yield from self._censor_message(
                message, calls, by_bridged_agent, answered=prefix.answered
            )
            prefix.add(message)
        self._has_seen_first_request = True

    def _prefix_of(self, messages: list[ChatMessage]) -> CensoredPrefix:
        """Returns the start of this conversation that is censored, and has not changed since."""
        key = messages[0].id, self.solver_ran_commands
        known = self._prefixes.pop(key, None)
        if len(self._prefixes) >= _MAX_CONVERSATIONS:
            del self._prefixes[next(iter(self._prefixes))]
        if known is None or not known.is_start_of(messages):
            known = CensoredPrefix()
        self._prefixes[key] = known
        return known

    def _censor_message(
        self,
        message: ChatMessage,
        calls: dict[str, Call],
        by_bridged_agent: bool,
        *,
        answered: bool,
    ) -> Iterator[_Catches]:
        """Judges a message that may be a result, and notes one that is the task's prompt.

        `answered` says whether the model has replied earlier in the conversation.
        """
        if message.source == "input" or (message.role == "assistant" and not by_bridged_agent):
            return
        if message.role == "tool":
            yield from self._replace_if_caught(message, calls.get(message.tool_call_id or ""))
        elif message.role == "user" and answered:
            if message.tool_call_id or self.solver_ran_commands or by_bridged_agent:
                yield from self._replace_if_caught(message, None)
        elif not self._has_seen_first_request:
            self._filter.censor.note(message.text)
            if by_bridged_agent:
                self._program_prompt_lines.update(message.text.splitlines())
        elif by_bridged_agent:
            yield from self._replace_if_caught(message, None, is_prompt=True)

    def _replace_if_caught(
        self, message: ChatMessage, call: Call | None, *, is_prompt: bool = False
    ) -> Iterator[_Catches]:
        """Judges a message unless it has been judged before, and rewrites it if it is withheld."""
        key = key_of(message)
        if key not in self._replacements:
            try:
                yield self._judge_new_message(message, call, key, is_prompt), call
            except UnreadableError as error:
                # It is withheld. To end the trial would let an agent void one that goes badly.
                why = f"the result of {_tool_name(message, call)} cannot be checked: {error}"
                transcript().info({"why": why}, source=STORE_KEY)
                self._replacements[key] = as_empty_result(message, "")
        replacement = self._replacements[key]
        if replacement is not None:
            message.content = replacement.content
            if isinstance(message, ChatMessageTool) and isinstance(replacement, ChatMessageTool):
                message.error = replacement.error

    def _judge_new_message(
        self, message: ChatMessage, call: Call | None, key: MessageKey, is_prompt: bool
    ) -> list[CaughtText]:
        """Returns the catches in a message, and remembers what the model is to be shown for it."""
        if has_document(message):
            censor_copy = partial(self._censored_copy, message, call)
            replacement, catches = CpuLimit(self._max_unpack_seconds).run(censor_copy)
        else:
            replacement, catches = self._censored_copy(message, call)
        if is_prompt and not catches:
            self._program_prompt_lines.update(message.text.splitlines())
        elif is_prompt:
            # It may hold the whole conversation, of which the model keeps what it has had.
            lines = message.text.splitlines()
            kept = "\n".join(line for line in lines if line in self._program_prompt_lines)
            replacement = message.model_copy(update={"content": kept.strip() or "(no output)"})
        is_withheld = bool(catches) and self._filter.withholds
        self._replacements[key] = replacement if is_withheld else None
        # The replacement comes back in later requests, and needs no judging.
        if replacement is not None:
            self._replacements.setdefault(key_of(replacement), None)
        return catches

    def _censored_copy(
        self, message: ChatMessage, call: Call | None
    ) -> tuple[ChatMessage | None, list[CaughtText]]:
        """Returns what would replace the message if it were withheld, and what is caught in it."""
        if call and call.passed_gateway:
            return None, []
        tool = _tool_name(message, call)
        source = f"the result of {tool}"
        arguments = [text for _, text in strings(call.arguments)] if call else []
        links = [text.strip() for text in arguments if _URL.fullmatch(text)]
        text = "\n\n".join(texts_of(message, self._max_unpacked_bytes))
        if not self._is_outside(message, call, tool, links):
            return as_empty_result(message, ""), self._filter.leak(source, text, outside=False)

        # The result came from outside, so it is read as a search's results or as a page.
        queries = queries_in_call(tool, call.arguments) if call else []
        is_search = bool(queries) and not links
        whole_text = text
        if call and (call.subagent_texts or text.strip() in arguments):
            text = _without(text, [*call.subagent_texts, *arguments])
        kept, catches = search_results.from_outside(self._filter, source, text, queries, is_search)
        failed = bool(getattr(message, "error", None))
        if not catches and not failed:
            catches = self._catches_in_links(links, text, queries)
            if catches:
                kept = None
        self._filter.remember(queries, text if is_search else "")

        # A part of the result can be shown only if it was cut from the whole.
        if kept is not None and text is whole_text and not failed:
            replacement = message.model_copy(update={"content": kept.rstrip() or NO_RESULTS})
        elif is_search:
            replacement = as_empty_result(message, NO_RESULTS)
        elif links:
            replacement = as_missing_page(message)
        else:
            replacement = as_empty_result(message, "")
        return replacement, catches

    def _catches_in_links(
        self, links: list[str], text: str, queries: Sequence[str]
    ) -> list[CaughtText]:
        """Returns the catches of the first link that echoes a query or names a benchmark."""
        for link in links:
            catches = self._filter.echo(link, [titles_and_links.slug(link)], text, queries)
            if not catches and not queries:
                catches = self._filter.named(link, text)
            if catches:
                return catches
        return []

    def _is_outside(
        self, message: ChatMessage, call: Call | None, tool: str, links: list[str]
    ) -> bool:
        """Returns whether a result may have come from outside, without passing the gateway.

        What a sandbox downloads has passed the gateway, and the rest of it is the task's own.
        """
        if not isinstance(message, ChatMessageTool):
            return bool(getattr(message, "tool_call_id", None))
        if any(fnmatchcase(tool.lower(), pattern.lower()) for pattern in self._local_tools):
            return False
        return call is None or not call.used_sandbox or bool(links) or "web" in tool.lower()


def _tool_name(message: ChatMessage, call: Call | None) -> str:
    if call:
        return call.tool
    return getattr(message, "function", None) or "a command"


def _without(text: str, written: Sequence[str]) -> str:
    """Returns a result without the agent's own words that it repeats."""
    for words in sorted({piece.strip() for piece in written}, key=len, reverse=True):
        if len(words) >= _MIN_ECHOED_CHARS:
            text = text.replace(words, "\n")
    return text
