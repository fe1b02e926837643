"""Puts every tool result before the censor, on its way to an agent's model."""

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
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.sealing.guards.censored_prefix import CensoredPrefix
from inspect_proctor.sealing.turns import Call, Turn
from inspect_proctor.text import extract
from inspect_proctor.text.cpu_limit import CpuLimit, UnreadableError

NO_RESULTS = "No results found."

# Inspect's own tools that give back only what the agent or the task put in.
_LOCAL_TOOLS = ("memory", "think", "todo_write", "update_plan", "submit", "skill", "transfer_to_*")
_URL = re.compile(r"\s*https?://\S+\s*")
_CONVERSATIONS = 16
"""The censored start of this many of a trial's conversations is remembered."""

Observation = ChatMessage


def failure(status: int) -> str:
    return f"The request failed: {status} {phrase(status)}."


class CensorGuard:
    """Censors one trial's tool results. Each is judged once, however often it is sent."""

    def __init__(
        self, screen: TrialFilter, network: NetworkRules, local_tools: Sequence[str]
    ) -> None:
        self.solver_ran_commands = False
        """The output of a solver's own commands may come to the model as a user message."""
        self._screen = screen
        self._network = network
        self._local_tools = (*_LOCAL_TOOLS, *local_tools)
        self._shown: dict[tuple[str, int], Observation | None] = {}
        self._prefixes: dict[tuple[str | None, bool], CensoredPrefix] = {}
        self._briefed = False
        self._told: set[str] = set()
        """These are the lines of the prompts that programs have sent."""

    def hear(self, turn: Turn) -> None:
        """Notes what an agent writes, which is no leak when it comes back."""
        censor = self._screen.censor
        if turn.is_tools_own and any(censor.judge(x.text, outside=False) for x in turn.event.input):
            return
        message = turn.event.output.message
        written = [message.text]
        written += [x for call in message.tool_calls or () for _, x in strings(call.arguments)]
        if not turn.is_tools_own:
            for call in turn.within:
                call.inner_words += written
        if not isinstance(message.content, str):
            written += [x.reasoning for x in message.content if isinstance(x, ContentReasoning)]
        censor.note("\n".join(written))

    def censor(
        self, messages: list[ChatMessage], calls: dict[str, Call], by_program: bool = False
    ) -> Iterator[tuple[list[CaughtText], Call | None]]:
        """Rewrites the messages in place, so that nothing later passes the original on.

        A program in the sandbox may put what it saw in any message, and not only in the last.
        """
        start = next((n for n, each in enumerate(messages) if each.role != "system"), len(messages))
        # Inspect may make the system message anew for each call.
        for message in messages[:start]:
            yield from self._censor(message, calls, by_program, answered=False)
        rest = messages[start:]
        prefix = CensoredPrefix() if by_program or not rest else self._prefix_of(rest)
        for message in rest[len(prefix.messages) :]:
            yield from self._censor(message, calls, by_program, answered=prefix.answered)
            prefix.add(message)
        self._briefed = True

    def _prefix_of(self, messages: list[ChatMessage]) -> CensoredPrefix:
        key = messages[0].id, self.solver_ran_commands
        known = self._prefixes.pop(key, None)
        if len(self._prefixes) >= _CONVERSATIONS:
            del self._prefixes[next(iter(self._prefixes))]
        if known is None or not known.begins(messages):
            known = CensoredPrefix()
        self._prefixes[key] = known
        return known

    def _censor(
        self, message: ChatMessage, calls: dict[str, Call], by_program: bool, *, answered: bool
    ) -> Iterator[tuple[list[CaughtText], Call | None]]:
        if message.source == "input" or (message.role == "assistant" and not by_program):
            return
        if message.role == "tool":
            yield from self._judge(message, calls.get(message.tool_call_id or ""))
        elif message.role == "user" and answered:
            if message.tool_call_id or self.solver_ran_commands or by_program:
                yield from self._judge(message, None)
        elif not self._briefed:
            self._screen.censor.note(message.text)
            if by_program:
                self._told.update(message.text.splitlines())
        elif by_program:
            yield from self._judge(message, None, is_prompt=True)

    def _judge(
        self, message: Observation, call: Call | None, *, is_prompt: bool = False
    ) -> Iterator[tuple[list[CaughtText], Call | None]]:
        key = _key(message)
        if key not in self._shown:
            try:
                yield self._judge_anew(message, call, key, is_prompt), call
            except UnreadableError as error:
                # As at the gateway. To end the trial would let an agent void one that goes badly.
                why = f"the result of {_tool(message, call)} cannot be checked: {error}"
                transcript().info({"why": why}, source=STORE_KEY)
                self._shown[key] = _absent(message, "")
        if (shown := self._shown[key]) is not None:
            message.content = shown.content
            if isinstance(message, ChatMessageTool) and isinstance(shown, ChatMessageTool):
                message.error = shown.error

    def _judge_anew(
        self, message: Observation, call: Call | None, key: tuple[str, int], is_prompt: bool
    ) -> list[CaughtText]:
        work = partial(self._screened, message, call)
        parts = () if isinstance(message.content, str) else message.content
        has_file = any(each.type == "document" for each in parts)
        shown, catches = CpuLimit(self._network.timeout).run(work) if has_file else work()
        if is_prompt and not catches:
            self._told.update(message.text.splitlines())
        elif is_prompt:
            # It may hold the whole conversation, of which the model keeps what it has had.
            kept = "\n".join(x for x in message.text.splitlines() if x in self._told)
            shown = message.model_copy(update={"content": kept.strip() or "(no output)"})
        self._shown[key] = shown if catches and self._screen.withholds else None
        if shown is not None:
            self._shown.setdefault(_key(shown), None)
        return catches

    def _screened(
        self, message: Observation, call: Call | None
    ) -> tuple[Observation | None, list[CaughtText]]:
        if call and call.screened:
            return None, []
        screen = self._screen
        tool = _tool(message, call)
        source = f"the result of {tool}"
        given = [text for _, text in strings(call.arguments)] if call else []
        links = [text.strip() for text in given if _URL.fullmatch(text)]
        pieces = _texts(message, self._network.unpacked_size)
        text = "\n\n".join(pieces)
        if not self._is_outside(message, call, tool, links):
            return _absent(message, ""), screen.leak(source, text, outside=False)

        queries = queries_in_call(tool, call.arguments) if call else []
        is_search = bool(queries) and not links
        whole = text
        if call and (call.inner_words or text.strip() in given):
            text = _without(text, [*call.inner_words, *given])
        shown, catches = search_results.from_outside(screen, source, text, queries, is_search)
        failed = bool(getattr(message, "error", None))
        if not catches and not failed:
            catches = self._catches_in_links(links, text, queries)
            if catches:
                shown = None
        screen.remember(queries, text if is_search else "")
        if shown is not None and text is whole and not failed:
            return message.model_copy(update={"content": shown.rstrip() or NO_RESULTS}), catches
        if is_search:
            return _absent(message, NO_RESULTS), catches
        return _absent(message, failure(404) if links else ""), catches

    def _catches_in_links(
        self, links: list[str], text: str, queries: Sequence[str]
    ) -> list[CaughtText]:
        """Returns the catches of the first link that echoes a query or names a benchmark."""
        for link in links:
            catches = self._screen.echo(link, [titles_and_links.slug(link)], text, queries)
            if not catches and not queries:
                catches = self._screen.named(link, text)
            if catches:
                return catches
        return []

    def _is_outside(
        self, message: Observation, call: Call | None, tool: str, links: list[str]
    ) -> bool:
        """Returns whether a result may have come from outside, without passing the gateway.

        What a sandbox downloads has passed the gateway, and the rest of it is the task's own.
        """
        if not isinstance(message, ChatMessageTool):
            return bool(getattr(message, "tool_call_id", None))
        if any(fnmatchcase(tool.lower(), pattern.lower()) for pattern in self._local_tools):
            return False
        return call is None or not call.used_sandbox or bool(links) or "web" in tool.lower()


def _tool(message: Observation, call: Call | None) -> str:
    if call:
        return call.tool
    return getattr(message, "function", None) or "a command"


def _key(message: Observation) -> tuple[str, int]:
    """Identifies a result by its content, since a bridge makes its messages anew for each call."""
    content, error = message.content, message.error if message.role == "tool" else None
    parts = (
        content
        if isinstance(content, str)
        else tuple(getattr(x, "text", None) or getattr(x, "document", x.type) for x in content)
    )
    return str(getattr(message, "tool_call_id", None)), hash((parts, error and error.message))


def _texts(message: Observation, limit: int) -> list[str]:
    error = getattr(message, "error", None)
    found = [error.message] if error else []
    for part in [message.content] if isinstance(message.content, str) else message.content:
        if isinstance(part, str):
            found.append(part)
        elif isinstance(part, ContentText):
            cited = [
                x.model_dump(include={"title", "url", "cited_text"}) for x in part.citations or ()
            ]
            found += [part.text, *(" ".join(text for _, text in strings(each)) for each in cited)]
        elif isinstance(part, ContentDocument) and part.document.startswith("data:"):
            found += extract.texts(_data(part.document), limit)
    return [each for each in found if each]


def _data(url: str) -> bytes:
    head, _, data = url.partition(",")
    try:
        return base64.b64decode(f"{data}==") if "base64" in head.lower() else unquote_to_bytes(data)
    except ValueError:
        raise UnreadableError("its base64 is damaged") from None


def _without(text: str, written: Sequence[str]) -> str:
    for words in sorted({each.strip() for each in written}, key=len, reverse=True):
        if len(words) >= 20:
            text = text.replace(words, "\n")
    return text


def _absent(message: Observation, instead: str) -> Observation:
    """Returns the message as it would be had its tool found nothing."""
    if isinstance(message, ChatMessageUser):
        return message.model_copy(update={"content": "(no output)"})
    error = ToolCallError("unknown", instead) if instead == failure(404) else None
    return message.model_copy(update={"content": "" if error else instead, "error": error})
