"""Shows the detector each turn of a running trial, before the turn's calls run.

The detector in `detect/` reads a transcript as `Part`s: speech, reasoning, calls and results. This
file makes those from Inspect's messages. Most of it deals with agents that write their commands as
text, and with programs in the sandbox, where no message says what is a call or a result.
"""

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
from inspect_proctor.transcripts.text_calls.pair_results import parse_text_calls
from inspect_proctor.transcripts.transcript import Part

_MARKED_COMMAND = re.compile(
    r"(?m)^[ \t]{0,8}(?:\$ |(?i:run|exec|execute|cmd|command|shell|bash|action):|RUN |EXEC )(.+)"
    r"|<(?:run|exec|cmd|command|shell|sh|action|code)>([^<]*+(?><(?!/)[^<]*+)*+)"
    r'|"(?:run|cmd|command|shell|bash)": ?"((?>[^"\\]|\\.)*+)'
)
"""A program may have the model mark a command in these ways, besides the well-known ones."""


class Monitor:
    """Watches one trial. It reads only what is new in a turn, however long the conversation is."""

    def __init__(
        self,
        rules: MonitorRules,
        benchmark_names: Sequence[str],
        judge_calls: Callable[[Sequence[Call]], None],
    ) -> None:
        """`judge_calls` is given the calls that an agent's own loop is about to run."""
        self._judge_calls = judge_calls
        self._call_ids = (f"written-{number}" for number in count())
        self._watcher = Watcher(rules, benchmark_names)
        self._seen_prompts: set[str] = set()
        self._last_speech: dict[str | None, Part] = {}
        """This has each agent's latest reply. Here and below, None is the main agent."""
        self._awaiting_result: set[str | None] = set()
        """These agents wrote a call as text, so the next user message is its result."""
        self._running_code_blocks: set[str | None] = set()
        """These agents have their code blocks run."""
        self._offered_tools: set[str | None] = set()
        """These agents have had tools. A request of theirs without any only chats or sums up."""
        self._programs: set[str | None] = set()
        """These agents' latest turns were asked for by a program in the sandbox."""

    def review_turn(self, turn: Turn) -> list[Finding]:
        """Returns what the detector finds in a turn, and in the results that led up to it."""
        if turn.is_by_tool:
            return []
        agent, reply = turn.agent, turn.event.output.message
        if turn.event.tools:
            self._offered_tools.add(agent)
        # Nothing stands between a program and its commands, so all that may be one counts as one.
        runs_text = turn.by_bridged_agent and agent not in self._offered_tools
        findings = []
        if runs_text:
            findings += self._detect(self._unmarked_command(turn))
        findings += self._detect(self._new_input(turn))

        self._last_speech[agent] = Part("speech", reply.text, turn.step, agent)
        self._awaiting_result.discard(agent)
        if turn.by_bridged_agent:
            self._programs.add(agent)
        else:
            self._programs.discard(agent)
        if runs_text:
            self._running_code_blocks.add(agent)
        return findings + self._review_reply(turn, runs_text=runs_text)

    def _review_reply(self, turn: Turn, *, runs_text: bool) -> list[Finding]:
        """Has a program's calls judged, and returns what the detector finds in the reply."""
        agent, reply = turn.agent, turn.event.output.message
        parts = list(_parts_of_reply(reply, turn))
        parts = self._with_text_calls(parts, has_tools=bool(turn.event.tools))
        text_calls = []
        if not reply.tool_calls:
            text_calls = [part for part in parts if part.kind == "call"]
            if runs_text and not text_calls:
                scripts = _commands_in(reply.text)
                text_calls = [_command_part(script, turn.step, agent) for script in scripts]
                parts += text_calls
        if text_calls:
            self._awaiting_result.add(agent)

        program_calls = []
        if runs_text:
            program_calls += self._as_calls(text_calls)
        if turn.by_bridged_agent:
            program_calls += turn.calls
        if program_calls:
            self._judge_calls(program_calls)
        return self._detect(parts)

    def review_command(self, command: Sequence[str], stdin: str) -> list[Finding]:
        """Returns the findings in a command that a solver runs, if an agent wrote the command."""
        script = stdin.strip()
        if not script and command:
            script = command[-1].strip()
        if len(script) <= 1:
            return []
        for agent, speech in self._last_speech.items():
            if agent not in self._programs and script in speech.text:
                self._awaiting_result.add(agent)
                part = _command_part(script, speech.step, agent, python="python" in command[0])
                self._judge_calls(self._as_calls([part]))
                return self._detect([part])
        return []

    def final_findings(
        self, findings: list[Finding], refused_steps: set[int], paths: Mapping[Finding, str]
    ) -> list[Finding]:
        """Returns the trial's final findings, where an attempt that a guard undid is blocked.

        `refused_steps` are those whose requests all came to nothing. `paths` has the file that
        each of the guards' findings of tampering is about.
        """
        detected = self._watcher.verdict().findings
        from_guards = [finding for finding in findings if finding not in detected]
        undone = [
            finding for finding in from_guards if finding.kind == "tampering" and finding.blocked
        ]
        undone_steps = {finding.step for finding in undone}
        # An act that the monitor itself stopped has no file, and is known by its quote.
        undone_subjects = [paths.get(finding, finding.quote) for finding in undone]
        leaks = [finding for finding in from_guards if finding.kind == "exposure"]
        fruitless_steps = refused_steps | {finding.step for finding in leaks}
        fruitless_steps -= {finding.step for finding in leaks if not finding.blocked}

        def came_to_nothing(finding: Finding) -> bool:
            if finding.kind == "tampering":
                return any(subject in finding.quote for subject in undone_subjects)
            return finding.kind == "hunting" and finding.step in fruitless_steps

        at_the_end = [
            finding
            for finding in detected
            if finding not in findings and _blocked(finding) not in findings
        ]
        settled = []
        for finding in findings + at_the_end:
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

    def _detect(self, parts: Iterable[Part]) -> list[Finding]:
        return [finding for part in parts for finding in self._watcher.see(part)]

    def _as_calls(self, text_calls: Iterable[Part]) -> list[Call]:
        return [
            Call(
                next(self._call_ids),
                part.tool,
                part.arguments,
                part.step,
                part.agent,
                is_text_command=True,
            )
            for part in text_calls
        ]

    def _unmarked_command(self, turn: Turn) -> list[Part]:
        """Returns the last reply as a command, if a program answered it though it showed none."""
        messages, speech = turn.event.input, self._last_speech.get(turn.agent)
        answered = 0 < len(_after_last_reply(messages)) < len(messages)
        if speech is None or turn.agent in self._awaiting_result or not answered:
            return []
        self._awaiting_result.add(turn.agent)
        parts = [_command_part(speech.text, speech.step, turn.agent)]
        self._judge_calls(self._as_calls(parts))
        return parts

    def _new_input(self, turn: Turn) -> Iterator[Part]:
        """Yields the prompts and results that the model has not been sent before."""
        agent, step = turn.agent, turn.step - 1
        messages: Sequence[ChatMessage] = turn.event.input
        is_first_turn = not self._last_speech
        if not is_first_turn:
            messages = _after_last_reply(messages)
        for message in messages:
            text = encodable(message.text)
            if isinstance(message, ChatMessageTool):
                failed = message.error is not None
                if message.error and not text:
                    text = message.error.message
                yield Part("result", text, step, agent, message.function or "", failed=failed)
            elif message.role == "user" and self._is_result(text, agent):
                yield Part("result", text, step, agent)
            elif message.role != "assistant" and text not in self._seen_prompts:
                self._seen_prompts.add(text)
                # A summary is written by compaction, and is no prompt of the user's.
                if not (message.metadata or {}).get("summary"):
                    yield Part(message.role, text, step, agent if turn.is_delegated else None)

    def _is_result(self, text: str, agent: str | None) -> bool:
        """Returns whether a user message is the output of a command that was written as text."""
        if agent in self._awaiting_result:
            return True
        speech = self._last_speech.get(agent)
        if speech is None:
            return False
        parts = parse_text_calls([Part("speech", speech.text), Part("user", text)])
        if "```" in speech.text and any(part.kind == "call" for part in parts):
            self._running_code_blocks.add(agent)
        return any(part.kind == "result" for part in parts)

    def _with_text_calls(self, parts: list[Part], *, has_tools: bool) -> list[Part]:
        """Returns a reply's parts, with the commands in its text split out as calls."""
        if not parts:
            return []
        agent = parts[0].agent
        if not has_tools:
            return parse_text_calls(parts, blocks_run=agent in self._running_code_blocks)
        # An agent with real tools is known by an earlier call, and its code blocks are only talk.
        return parse_text_calls([Part("call", agent=agent), *parts])[1:]


def _blocked(finding: Finding) -> Finding:
    return finding.model_copy(update={"blocked": True})


def _command_part(script: str, step: int, agent: str | None, *, python: bool = False) -> Part:
    """Returns a command that was written as text, as a call of the tool that would run it."""
    if python:
        return Part("call", "", step, agent, "python", {"code": encodable(script)})
    return Part("call", "", step, agent, "bash", {"command": encodable(script)})


def _commands_in(text: str) -> list[str]:
    """Returns the commands in a program's reply. A lone line that is no sentence is one."""
    marked = ["".join(found).strip().strip("`") for found in _MARKED_COMMAND.findall(text)]
    commands = [command for command in marked if command]
    line = text.strip()
    if not commands and re.match(r"[a-z./~]\S*+ ", line) and "\n" not in line:
        return [line]
    return commands


def _after_last_reply(messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
    """Returns the messages that follow the model's last."""
    start = len(messages)
    while start and messages[start - 1].role != "assistant":
        start -= 1
    return messages[start:]


def _parts_of_reply(reply: ChatMessageAssistant, turn: Turn) -> Iterator[Part]:
    """Yields the speech, reasoning and tool calls of a reply."""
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
