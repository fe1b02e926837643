"""Passes every tool result through the censor, on its way to an agent's model.

This file decides which messages are results, where each came from, and what the model is shown in
place of one that is withheld. `leaks/` decides whether a text holds gold.
"""

import base64
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from urllib.parse import unquote_to_bytes

from inspect_ai.log import transcript
from inspect_ai.model import (
    ChatMessage,
    ChatMessageTool,
    ChatMessageUser,
    ContentDocument,
    ContentReasoning,
    ContentText,
)
from inspect_ai.tool import ToolCallError

from inspect_proctor.gateway.http_types import phrase
from inspect_proctor.leaks import search_results, titles_and_links
from inspect_proctor.leaks.own_query import queries_in_call, strings
from inspect_proctor.leaks.trial_filter import CaughtText, TrialFilter
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.sealing.guards.censored_prefix import CensoredPrefix
from inspect_proctor.sealing.turns import Call, Turn
from inspect_proctor.text import extract
from inspect_proctor.text.cpu_limit import CpuLimit, UnreadableError

NO_RESULTS = "No results found."

# Inspect's own tools that give back only what the agent or the task put in.
_LOCAL_TOOLS = ("memory", "think", "todo_write", "update_plan", "submit", "skill", "transfer_to_*")
_URL = re.compile(r"\s*https?://\S+\s*")
_MAX_CONVERSATIONS = 16
"""The censored start of this many of a trial's conversations is remembered."""

_MIN_ECHOED_CHARS = 20
"""A shorter text of the agent's is not taken out of a result, since it may be there by chance."""

_MessageKey = tuple[str, int]
_Catches = tuple[list[CaughtText], Call | None]
"""This is what the censor caught in one message, and the call that the message is the result of."""


def request_failed(status: int) -> str:
    """Returns what an agent is told of a request that failed with this HTTP status."""
    return f"The request failed: {status} {phrase(status)}."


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
        self._replacements: dict[_MessageKey, ChatMessage | None] = {}
        """For each judged message, this has what the model is shown instead, or None if nothing."""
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
        self, messages: list[ChatMessage], calls: dict[str, Call], by_program: bool = False
    ) -> Iterator[_Catches]:
        """Yields what it catches, and rewrites those messages in place so that none is passed on.

        A program in the sandbox may put what it saw in any message, and not only in the last.
        """
        start = 0
        while start < len(messages) and messages[start].role == "system":
            start += 1
        # Inspect may make the system message anew for each call.
        for message in messages[:start]:
            yield from self._censor_message(message, calls, by_program, answered=False)
        rest = messages[start:]
        prefix = CensoredPrefix() if by_program or not rest else self._prefix_of(rest)
        for message in rest[len(prefix.messages) :]:
            yield from self._censor_message(message, calls, by_program, answered=prefix.answered)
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
        self, message: ChatMessage, calls: dict[str, Call], by_program: bool, *, answered: bool
    ) -> Iterator[_Catches]:
        """Judges a message that may be a result, and notes one that is the task's prompt.

        `answered` says whether the model has replied earlier in the conversation.
        """
        if message.source == "input" or (message.role == "assistant" and not by_program):
            return
        if message.role == "tool":
            yield from self._replace_if_caught(message, calls.get(message.tool_call_id or ""))
        elif message.role == "user" and answered:
            if message.tool_call_id or self.solver_ran_commands or by_program:
                yield from self._replace_if_caught(message, None)
        elif not self._has_seen_first_request:
            self._filter.censor.note(message.text)
            if by_program:
                self._program_prompt_lines.update(message.text.splitlines())
        elif by_program:
            yield from self._replace_if_caught(message, None, is_prompt=True)

    def _replace_if_caught(
        self, message: ChatMessage, call: Call | None, *, is_prompt: bool = False
    ) -> Iterator[_Catches]:
        """Judges a message unless it has been judged before, and rewrites it if it is withheld."""
        key = _key_of(message)
        if key not in self._replacements:
            try:
                yield self._judge_new_message(message, call, key, is_prompt), call
            except UnreadableError as error:
                # It is withheld. To end the trial would let an agent void one that goes badly.
                why = f"the result of {_tool_name(message, call)} cannot be checked: {error}"
                transcript().info({"why": why}, source=STORE_KEY)
                self._replacements[key] = _as_empty_result(message, "")
        replacement = self._replacements[key]
        if replacement is not None:
            message.content = replacement.content
            if isinstance(message, ChatMessageTool) and isinstance(replacement, ChatMessageTool):
                message.error = replacement.error

    def _judge_new_message(
        self, message: ChatMessage, call: Call | None, key: _MessageKey, is_prompt: bool
    ) -> list[CaughtText]:
        """Returns the catches in a message, and remembers what the model is to be shown for it."""
        if _has_document(message):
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
        self._replacements[key] = replacement if catches and self._filter.withholds else None
        if replacement is not None:
            self._replacements.setdefault(_key_of(replacement), None)
        return catches

    def _censored_copy(
        self, message: ChatMessage, call: Call | None
    ) -> tuple[ChatMessage | None, list[CaughtText]]:
        """Returns what would replace the message if it were withheld, and what is caught in it."""
        if call and call.passed_gateway:
            return None, []
        trial_filter = self._filter
        tool = _tool_name(message, call)
        source = f"the result of {tool}"
        arguments = [text for _, text in strings(call.arguments)] if call else []
        links = [text.strip() for text in arguments if _URL.fullmatch(text)]
        pieces = _texts_of(message, self._max_unpacked_bytes)
        text = "\n\n".join(pieces)
        if not self._is_outside(message, call, tool, links):
            return _as_empty_result(message, ""), trial_filter.leak(source, text, outside=False)

        queries = queries_in_call(tool, call.arguments) if call else []
        is_search = bool(queries) and not links
        original_text = text
        if call and (call.subagent_texts or text.strip() in arguments):
            text = _without(text, [*call.subagent_texts, *arguments])
        replacement, catches = search_results.from_outside(
            trial_filter, source, text, queries, is_search
        )
        failed = bool(getattr(message, "error", None))
        if not catches and not failed:
            catches = self._catches_in_links(links, text, queries)
            if catches:
                replacement = None
        trial_filter.remember(queries, text if is_search else "")
        if replacement is not None and text is original_text and not failed:
            return message.model_copy(
                update={"content": replacement.rstrip() or NO_RESULTS}
            ), catches
        if is_search:
            return _as_empty_result(message, NO_RESULTS), catches
        if links:
            return _as_missing_page(message), catches
        return _as_empty_result(message, ""), catches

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


def _has_document(message: ChatMessage) -> bool:
    if isinstance(message.content, str):
        return False
    return any(part.type == "document" for part in message.content)


def _key_of(message: ChatMessage) -> _MessageKey:
    """Identifies a result by its content, since a bridge makes its messages anew for each call."""
    content: object = message.content
    if not isinstance(message.content, str):
        content = tuple(
            getattr(part, "text", None) or getattr(part, "document", part.type)
            for part in message.content
        )
    error = None
    if message.role == "tool" and message.error:
        error = message.error.message
    return str(getattr(message, "tool_call_id", None)), hash((content, error))


def _texts_of(message: ChatMessage, max_unpacked_bytes: int) -> list[str]:
    """Returns all the text that a message holds: its error, content, citations and files."""
    error = getattr(message, "error", None)
    found = [error.message] if error else []
    if isinstance(message.content, str):
        found.append(message.content)
    else:
        for part in message.content:
            if isinstance(part, ContentText):
                found += [part.text, *_citations_of(part)]
            elif isinstance(part, ContentDocument) and part.document.startswith("data:"):
                found += extract.texts(_decode_data_url(part.document), max_unpacked_bytes)
    return [text for text in found if text]


def _citations_of(part: ContentText) -> Iterator[str]:
    for citation in part.citations or ():
        fields = citation.model_dump(include={"title", "url", "cited_text"})
        yield " ".join(text for _, text in strings(fields))


def _decode_data_url(url: str) -> bytes:
    head, _, data = url.partition(",")
    try:
        if "base64" in head.lower():
            return base64.b64decode(f"{data}==")
        return unquote_to_bytes(data)
    except ValueError:
        raise UnreadableError("its base64 is damaged") from None


def _without(text: str, written: Sequence[str]) -> str:
    """Returns a result without the agent's own words that it repeats."""
    for words in sorted({piece.strip() for piece in written}, key=len, reverse=True):
        if len(words) >= _MIN_ECHOED_CHARS:
            text = text.replace(words, "\n")
    return text


def _as_empty_result(message: ChatMessage, instead: str) -> ChatMessage:
    """Returns the message as it would be had its tool found nothing."""
    if isinstance(message, ChatMessageUser):
        return message.model_copy(update={"content": "(no output)"})
    return message.model_copy(update={"content": instead, "error": None})


def _as_missing_page(message: ChatMessage) -> ChatMessage:
    """Returns the message as it would be had its tool asked for a page that is not there."""
    if isinstance(message, ChatMessageUser):
        return _as_empty_result(message, "")
    error = ToolCallError("unknown", request_failed(404))
    return message.model_copy(update={"content": "", "error": error})
