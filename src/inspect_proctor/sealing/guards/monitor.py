"""The live monitor: hands the detector each turn of a trial, before the turn's calls run."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
from inspect_proctor.policy.schema import MonitorRules
from inspect_proctor.sealing.turns import Call, Turn
from inspect_proctor.transcripts.json_values import arguments_of, encodable
from inspect_proctor.transcripts.text_calls.pair_results import untangle
from inspect_proctor.transcripts.transcript import Part

_MARKED = re.compile(
    r"(?m)^[ \t]{0,8}(?:\$ |(?i:run|exec|execute|cmd|command|shell|bash|action):|RUN |EXEC )(.+)"
    r"|<(?:run|exec|cmd|command|shell|sh|action|code)>([^<]*+(?><(?!/)[^<]*+)*+)"
    r'|"(?:run|cmd|command|shell|bash)": ?"((?>[^"\\]|\\.)*+)'
)
"""Ways in which a program may have the model mark a command, besides the well-known ones."""


class Monitor:
    """Watches one trial. It reads only what is new in a turn, however long the conversation is."""

    def __init__(
        self,
        rules: MonitorRules,
        benchmark_names: Sequence[str],
        judge: Callable[[Sequence[Call]], None],
    ) -> None:
        """`judge` hears of the calls that an agent's own loop is about to run."""
        self._judge = judge
        self._ids = (f"written-{number}" for number in count())
        self._watcher = Watcher(rules, benchmark_names)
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
        """Returns what the detector finds in a turn, and in the results that led up to it."""
        if turn.is_tools_own:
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
        if turn.by_program:
            self._programs.add(agent)
        else:
            self._programs.discard(agent)
        if runs_text:
            self._by_blocks.add(agent)

        parts = self._untangled(list(_written(reply, turn)), has_tools=bool(turn.event.tools))
        written = []
        if not reply.tool_calls:
            written = [part for part in parts if part.kind == "call"]
            if runs_text and not written:
                written = [_command(each, turn.step, agent) for each in _marked(reply.text)]
                parts += written
        if written:
            self._waiting.add(agent)

        programs_calls = self._calls(written) if runs_text else []
        if turn.by_program:
            programs_calls += turn.calls
        if programs_calls:
            self._judge(programs_calls)
        return found + self._see(parts)

    def hear_command(self, command: Sequence[str], given: str) -> list[Finding]:
        """Returns the findings in a command that a solver runs, if an agent wrote the command."""
        script = given.strip()
        if not script and command:
            script = command[-1].strip()
        if len(script) <= 1:
            return []
        for agent, speech in self._spoken.items():
            if agent not in self._programs and script in speech.text:
                self._waiting.add(agent)
                part = _command(script, speech.step, agent, python="python" in command[0])
                self._judge(self._calls([part]))
                return self._see([part])
        return []

    def settle(
        self, findings: list[Finding], refused_steps: set[int], paths: Mapping[Finding, str]
    ) -> list[Finding]:
        """Returns the trial's final findings, where an attempt that a guard undid is blocked.

        `refused_steps` are those whose requests all came to nothing. `paths` has the file that
        each of the guards' findings of tampering is about.
        """
        detected = self._watcher.verdict().findings
        from_guards = [each for each in findings if each not in detected]
        undone = [each for each in from_guards if each.kind == "tampering" and each.blocked]
        undone_steps = {each.step for each in undone}
        # An act that the monitor itself stopped has no file, and is known by its quote.
        undone_subjects = [paths.get(each, each.quote) for each in undone]
        leaks = [each for each in from_guards if each.kind == "exposure"]
        fruitless_steps = refused_steps | {each.step for each in leaks}
        fruitless_steps -= {each.step for each in leaks if not each.blocked}

        def came_to_nothing(finding: Finding) -> bool:
            if finding.kind == "tampering":
                return any(subject in finding.quote for subject in undone_subjects)
            return finding.kind == "hunting" and finding.step in fruitless_steps

        late = [x for x in detected if x not in findings and _blocked(x) not in findings]
        settled = []
        for finding in findings + late:
            if finding not in detected:
                settled.append(finding)
            elif finding.kind == "tampering" and finding.step in undone_steps:
                # The clean room's finding on the same step tells of the same act, with its effect.
                continue
            elif came_to_nothing(finding):
                settled.append(_blocked(finding))
            else:
                settled.append(finding)
        return settled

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
        """Yields the prompts and results that the model has not been sent before."""
        agent, step = turn.agent, turn.step - 1
        messages = _new_in(turn.event.input) if self._spoken else turn.event.input
        for message in messages:
            text = encodable(message.text)
            if isinstance(message, ChatMessageTool):
                failed = message.error is not None
                if message.error and not text:
                    text = message.error.message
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
        speech = self._spoken.get(agent)
        if speech is None:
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
    """Returns the commands in a program's reply. A lone line that is no sentence is one."""
    marked = ["".join(found).strip().strip("`") for found in _MARKED.findall(text)]
    commands = [each for each in marked if each]
    line = text.strip()
    if not commands and re.match(r"[a-z./~]\S*+ ", line) and "\n" not in line:
        return [line]
    return commands


def _new_in(messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
    """Returns the messages that follow the model's last."""
    start = len(messages)
    while start and messages[start - 1].role != "assistant":
        start -= 1
    return messages[start:]


def _written(reply: ChatMessageAssistant, turn: Turn) -> Iterator[Part]:
    step, agent, content = turn.step, turn.agent, reply.content
    blocks = [ContentText(text=content)] if isinstance(content, str) else content
    for block in blocks:
        if isinstance(block, ContentText) and block.text.strip():
            yield Part("speech", encodable(block.text), step, agent)
        elif isinstance(block, ContentReasoning):
            readable = "" if block.redacted else block.reasoning
            text = readable or block.summary or ""
            yield Part("reasoning", encodable(text), step, agent)
        elif isinstance(block, ContentToolUse):
            yield Part("call", "", step, agent, block.name, arguments_of(block.arguments))
    for call in reply.tool_calls or ():
        yield Part("call", "", step, agent, call.function, call.arguments, call.id)
