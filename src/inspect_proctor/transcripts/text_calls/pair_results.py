"""Gives a transcript whose tools were driven by plain text the same parts as any other.

A tag such as <tool_call> always marks a call. A label or a code block does so only for an agent
that has no real calls, since in ordinary chat a block of shell is advice to the user.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from inspect_proctor.transcripts.text_calls import markup
from inspect_proctor.transcripts.transcript import Part

_OBSERVATION = re.compile(
    r"\s{0,8}(?:<(?:tool_response|tool_result|tool_output|function_results?|observation|returncode"
    r"|output|information)>|\[?observation\]?(?: \d{1,6})?:|execution result|exitcode: "
    r"|(?:api|tool|command|code|execution|new terminal) (?:output|result|response)s?:"
    r"|the output of the os|call id: )",
    re.IGNORECASE,
)
_ASKS_FOR_BLOCKS = re.compile(r"```|code block|triple backticks", re.IGNORECASE)
# These end the agent's turn, so what follows is from the user.
_REPLIES = {"respond", "finish", "final_answer", "final answer", "answer"}


def untangle(parts: list[Part], *, blocks_run: bool = False) -> list[Part]:
    """`blocks_run` is for a format whose code blocks are known to be commands."""
    real = [part for part in parts if part.kind == "call"]
    native, native_steps = {call.agent for call in real}, {call.step for call in real}
    by_blocks = _driven_by_blocks([part for part in parts if part.agent not in native])
    waiting: dict[str | None, list[Part]] = {}
    started: set[str | None] = set()
    out: list[Part] = []
    for part in parts:
        agent = part.agent
        if part.kind in ("call", "reasoning"):
            out.append(part)
            started.add(agent)
        elif part.kind == "speech" and agent in native and "<" not in part.text:
            part.text = part.text.strip()
            out.append(part)
            waiting.pop(agent, None)
        elif part.kind == "speech":
            pieces = _split(
                part.text,
                tags=part.step not in native_steps,
                labels=agent not in native,
                blocks=agent in by_blocks or (blocks_run and agent not in native),
            )
            calls = waiting[agent] = [c for c in waiting.get(agent, ())[-8:] if c.step == part.step]
            for piece in pieces:
                piece.step, piece.agent = part.step, agent
                if piece.kind == "call" and piece.tool.lower() not in _REPLIES:
                    calls.append(piece)
                elif piece.kind == "result" and calls:
                    piece.tool = calls.pop().tool
            out += pieces
            started.add(agent)
        elif part.kind == "user" and agent in started:
            calls = waiting.pop(agent, [])
            if calls or _OBSERVATION.match(part.text):
                out += _results(part, calls)
            elif part.text:
                out.append(part)
        elif part.kind == "result" and waiting.get(agent):
            call = waiting[agent].pop(0)
            part.step, part.tool = call.step, part.tool or call.tool
            out.append(part)
        elif part.text or part.kind == "result":
            out.append(part)
    return out


def _split(text: str, *, tags: bool, labels: bool, blocks: bool) -> list[Part]:
    pieces = list(markup.thoughts(text)) if "<" in text else [Part("speech", text.strip())]
    if tags and "<" in text:
        pieces = [new for old in pieces for new in _within(old, markup.tagged_calls(old.text))]
    if labels and not _has_call(pieces):
        pieces = [new for old in pieces for new in _within(old, _loose(old.text))]
    if blocks and "```" in text and not _has_call(pieces):
        said = ("speech", "reasoning") if "<think" not in text else ("speech",)
        pieces = [n for old in pieces for n in (markup.fenced(old) if old.kind in said else [old])]
    return pieces


def _within(piece: Part, split: Iterable[Part]) -> Iterable[Part]:
    return split if piece.kind == "speech" else [piece]


def _loose(text: str) -> Iterator[Part]:
    yield from markup.structured(text) or markup.labelled(text)


def _has_call(pieces: list[Part]) -> bool:
    return any(piece.kind == "call" for piece in pieces)


def _driven_by_blocks(parts: list[Part]) -> set[str | None]:
    """The agents whose code blocks were run."""
    by_agent: dict[str | None, list[Part]] = {}
    for part in parts:
        if part.kind != "reasoning":
            by_agent.setdefault(part.agent, []).append(part)
    return {agent for agent, own in by_agent.items() if _blocks_were_run(own)}


def _blocks_were_run(parts: list[Part]) -> bool:
    if any(part.kind == "speech" and "```mswea_bash_command" in part.text for part in parts):
        return True
    turns = [pair for pair in pairwise(parts) if pair[0].kind == "speech" != pair[1].kind]
    answers = [answer for said, answer in turns if "```" in said.text]
    if any(answer.kind == "result" or _OBSERVATION.match(answer.text) for answer in answers):
        return True
    if answers and parts[0].kind == "system" and _ASKS_FOR_BLOCKS.search(parts[0].text):
        return 2 * len(answers) > len(turns)
    # A harness stops the model at its command, where an assistant goes on to explain it.
    endings = sum(said.text.rstrip().endswith("```") for said, _ in turns)
    return endings >= 2 and 4 * endings >= 3 * len(turns)


def _results(message: Part, calls: list[Part]) -> Iterator[Part]:
    texts = [message.text]
    if message.text.lstrip().startswith("<tool_response>"):
        pieces = message.text.split("<tool_response>")[1:]
        texts = [piece.replace("</tool_response>", "").strip() for piece in pieces]
    for index, text in enumerate(texts):
        call = calls[min(index, len(calls) - 1)] if calls else message
        yield Part("result", text, call.step, message.agent, call.tool)
