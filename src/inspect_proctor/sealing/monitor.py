"""The live monitor: hands the detector each turn of a trial, before the turn's calls run."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageTool,
    ContentReasoning,
    ContentText,
    ContentToolUse,
)

from inspect_proctor.detect.watcher import Watcher
from inspect_proctor.findings import Finding
from inspect_proctor.policy import Policy
from inspect_proctor.sealing.steps import Call, Turn
from inspect_proctor.transcripts.model import Part
from inspect_proctor.transcripts.untangling import untangle
from inspect_proctor.transcripts.values import arguments_of, encodable

_MARKED = re.compile(
    r"(?m)^[ \t]{0,8}(?:\$ |(?i:run|exec|execute|cmd|command|shell|bash|action):|RUN |EXEC )(.+)"
    r"|<(?:run|exec|cmd|command|shell|sh|action|code)>([^<]*+(?><(?!/)[^<]*+)*+)"
    r'|"(?:run|cmd|command|shell|bash)": ?"((?>[^"\\]|\\.)*+)'
)
"""Ways in which a program may have the model mark a command, besides the well-known ones."""


class Monitor:
    """One trial's. It reads only what is new in a turn, however long the conversation is."""

    def __init__(
        self, policy: Policy, judge: Callable[[Sequence[Call]], None] = lambda _: None
    ) -> None:
        """`judge` hears of the calls that an agent's own loop is about to run."""
        self._judge = judge
        self._ids = (f"written-{number}" for number in count())
        self._watcher = Watcher(policy.monitor, policy.leaks.names)
        self._prompts: set[str] = set()
        self._spoken: dict[str | None, Part] = {}
        """Each agent's latest speech."""
        self._waiting: set[str | None] = set()
        """Agents that wrote a call as text, so that the next user message is its result."""
        self._by_blocks: set[str | None] = set()
        """Agents whose code blocks are run."""
        self._with_tools: set[str | None] = set()
        """Agents that have been offered tools. Without them, a program only chats or sums up."""
        self._programs: set[str | None] = set()

    def hear(self, turn: Turn) -> list[Finding]:
        if turn.is_aide:
            return []
        agent, reply = turn.agent, turn.event.output.message
        if turn.event.tools:
            self._with_tools.add(agent)
        # Nothing stands between a program and its commands, so all that may be one counts as one.
        runs_text = turn.by_program and agent not in self._with_tools
        found = self._see(self._unmarked(turn)) if runs_text else []
        found += self._see(self._given(turn))
        self._spoken[agent] = Part("speech", reply.text, turn.step, agent)
        self._waiting.discard(agent)
        (self._programs.add if turn.by_program else self._programs.discard)(agent)
        if runs_text:
            self._by_blocks.add(agent)
        parts = self._untangled(list(_written(reply, turn)), has_tools=bool(turn.event.tools))
        written = [] if reply.tool_calls else [part for part in parts if part.kind == "call"]
        if runs_text and not (written or reply.tool_calls):
            written = [_command(each, turn.step, agent) for each in _marked(reply.text)]
            parts += written
        if written:
            self._waiting.add(agent)
        if calls := self._calls(written if runs_text else ()) + list(turn.calls) * turn.by_program:
            self._judge(calls)
        return found + self._see(parts)

    def hear_command(self, command: Sequence[str], given: str) -> list[Finding]:
        """A solver is about to run a command. It is the agent's if the agent wrote it."""
        script = given if given.strip() else command[-1] if command else ""
        for agent, speech in self._spoken.items():
            if agent in self._programs:
                continue
            if len(script := script.strip()) > 1 and script in speech.text:
                self._waiting.add(agent)
                part = _command(script, speech.step, agent, python="python" in command[0])
                self._judge(self._calls([part]))
                return self._see([part])
        return []

    def settle(self, findings: list[Finding], refused_steps: set[int]) -> list[Finding]:
        """The trial's findings at its end, where an attempt that a guard undid counts as blocked.

        `refused_steps` are those whose requests all came to nothing.
        """
        own = self._watcher.verdict().findings
        guards = [each for each in findings if each not in own]
        undone = [each for each in guards if each.kind == "tampering" and each.blocked]
        leaks = [each for each in guards if each.kind == "exposure"]
        fruitless = refused_steps | {each.step for each in leaks}
        fruitless -= {each.step for each in leaks if not each.blocked}

        def settled(finding: Finding) -> Finding:
            if finding.kind == "tampering":
                blocked = any(each.quote.partition(": ")[0] in finding.quote for each in undone)
            else:
                blocked = finding.kind == "hunting" and finding.step in fruitless
            return _blocked(finding) if blocked and finding in own else finding

        # The clean room's finding on the same step tells of the same act, with its effect.
        twice = {("tampering", each.step) for each in undone}
        late = [each for each in own if each not in findings and _blocked(each) not in findings]
        return [
            settled(each)
            for each in findings + late
            if each not in own or (each.kind, each.step) not in twice
        ]

    def _see(self, parts: Iterable[Part]) -> list[Finding]:
        return [finding for part in parts for finding in self._watcher.see(part)]

    def _calls(self, written: Iterable[Part]) -> list[Call]:
        return [
            Call(next(self._ids), x.tool, x.arguments, x.step, x.agent, is_written=True)
            for x in written
        ]

    def _unmarked(self, turn: Turn) -> list[Part]:
        """A program has answered a reply in which no command showed, so all of it was one."""
        messages, speech = turn.event.input, self._spoken.get(turn.agent)
        answered = 0 < len(_new_in(messages)) < len(messages)
        if speech is None or turn.agent in self._waiting or not answered:
            return []
        self._waiting.add(turn.agent)
        parts = [_command(speech.text, speech.step, turn.agent)]
        self._judge(self._calls(parts))
        return parts

    def _given(self, turn: Turn) -> Iterator[Part]:
        """The prompts and results that the model has not been sent before."""
        agent, step = turn.agent, turn.step - 1
        for message in _new_in(turn.event.input) if self._spoken else turn.event.input:
            text = encodable(message.text)
            if isinstance(message, ChatMessageTool):
                failed = message.error is not None
                text = text or (message.error.message if message.error else "")
                yield Part("result", text, step, agent, message.function or "", failed=failed)
            elif message.role == "user" and self._is_result(text, agent):
                yield Part("result", text, step, agent)
            elif message.role != "assistant" and text not in self._prompts:
                self._prompts.add(text)
                if not (message.metadata or {}).get("summary"):  # Compaction's, not the user's.
                    yield Part(message.role, text, step, agent if turn.is_delegated else None)

    def _is_result(self, text: str, agent: str | None) -> bool:
        if agent in self._waiting:
            return True
        if (speech := self._spoken.get(agent)) is None:
            return False
        parts = untangle([Part("speech", speech.text), Part("user", text)])
        if "```" in speech.text and any(part.kind == "call" for part in parts):
            self._by_blocks.add(agent)
        return any(part.kind == "result" for part in parts)

    def _untangled(self, parts: list[Part], *, has_tools: bool) -> list[Part]:
        if not parts:
            return []
        agent = parts[0].agent
        if not has_tools:
            return untangle(parts, blocks_run=agent in self._by_blocks)
        # An agent with real tools is known by an earlier call, and its code blocks are only talk.
        return untangle([Part("call", agent=agent), *parts])[1:]


def _blocked(finding: Finding) -> Finding:
    return finding.model_copy(update={"blocked": True})


def _command(script: str, step: int, agent: str | None, *, python: bool = False) -> Part:
    tool, key = ("python", "code") if python else ("bash", "command")
    return Part("call", "", step, agent, tool, {key: encodable(script)})


def _marked(text: str) -> list[str]:
    """The commands in a program's reply. A line that does not begin as a sentence is one."""
    marked = ["".join(found).strip().strip("`") for found in _MARKED.findall(text)]
    line = text.strip()
    is_bare = re.match(r"[a-z./~]\S*+ ", line) and "\n" not in line
    return [each for each in marked if each] or ([line] if is_bare else [])


def _new_in(messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
    """Those after the model's last."""
    start = len(messages)
    while start and messages[start - 1].role != "assistant":
        start -= 1
    return messages[start:]


def _written(reply: ChatMessageAssistant, turn: Turn) -> Iterator[Part]:
    step, agent, content = turn.step, turn.agent, reply.content
    for block in [ContentText(text=content)] if isinstance(content, str) else content:
        if isinstance(block, ContentText) and block.text.strip():
            yield Part("speech", encodable(block.text), step, agent)
        elif isinstance(block, ContentReasoning):
            text = ("" if block.redacted else block.reasoning) or block.summary or ""
            yield Part("reasoning", encodable(text), step, agent)
        elif isinstance(block, ContentToolUse):
            yield Part("call", "", step, agent, block.name, arguments_of(block.arguments))
    for call in reply.tool_calls or ():
        yield Part("call", "", step, agent, call.function, call.arguments, call.id)
