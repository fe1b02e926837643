"""Turns calls that an agent wrote as text into call parts, and pairs each with its result.

Such an agent gets its results as user messages. Afterwards its transcript is like any other.

A tag such as <tool_call> always marks a call. A label or a code block does so only for an agent
that has no native calls, since in ordinary chat a block of shell is advice to the user.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from inspect_proctor.transcripts.text_calls import markup
from inspect_proctor.transcripts.transcript import Part

_RESULT_START = re.compile(
    r"\s{0,8}(?:<(?:tool_response|tool_result|tool_output|function_results?|observation|returncode"
    r"|output|information)>|\[?observation\]?(?: \d{1,6})?:|execution result|exitcode: "
    r"|(?:api|tool|command|code|execution|new terminal) (?:output|result|response)s?:"
    r"|the output of the os|call id: )",
    re.IGNORECASE,
)
_ASKS_FOR_BLOCKS = re.compile(r"```|code block|triple backticks", re.IGNORECASE)
_FINAL_ANSWER_TOOLS = {"respond", "finish", "final_answer", "final answer", "answer"}
"""These end the agent's turn, so the message that follows is from the user and is no result."""
_MAX_CALLS_CARRIED_OVER = 8


def parse_text_calls(parts: list[Part], *, blocks_run: bool = False) -> list[Part]:
    """Returns the parts with markup split into reasoning, calls and results. It edits some parts.

    `blocks_run` is for a format whose code blocks are known to be commands.
    """
    native_calls = [part for part in parts if part.kind == "call"]
    native_agents = {call.agent for call in native_calls}
    native_steps = {call.step for call in native_calls}
    text_parts = [part for part in parts if part.agent not in native_agents]
    block_agents = _agents_whose_blocks_ran(text_parts)
    unanswered: dict[str | None, list[Part]] = {}
    agents_begun: set[str | None] = set()
    output: list[Part] = []
    for part in parts:
        agent = part.agent
        if part.kind in ("call", "reasoning"):
            output.append(part)
            agents_begun.add(agent)
        elif part.kind == "speech" and agent in native_agents and "<" not in part.text:
            part.text = part.text.strip()
            output.append(part)
            unanswered.pop(agent, None)
        elif part.kind == "speech":
            pieces = _split_speech(
                part.text,
                tags=part.step not in native_steps,
                labels=agent not in native_agents,
                blocks=agent in block_agents or (blocks_run and agent not in native_agents),
            )
            for piece in pieces:
                piece.step, piece.agent = part.step, agent
            unanswered[agent] = _unanswered_calls(unanswered.get(agent, []), part.step, pieces)
            output += pieces
            agents_begun.add(agent)
        elif part.kind == "user" and agent in agents_begun:
            calls = unanswered.pop(agent, [])
            if calls or _RESULT_START.match(part.text):
                output += _results_in(part, calls)
            elif part.text:
                output.append(part)
        elif part.kind == "result" and unanswered.get(agent):
            call = unanswered[agent].pop(0)
            part.step, part.tool = call.step, part.tool or call.tool
            output.append(part)
        elif part.text or part.kind == "result":
            output.append(part)
    return output


def _unanswered_calls(earlier_calls: list[Part], step: int, pieces: list[Part]) -> list[Part]:
    """Returns the calls of this step that still await a result, after these new pieces.

    A result among the pieces answers the latest call, and is given that call's tool.
    """
    calls = [call for call in earlier_calls[-_MAX_CALLS_CARRIED_OVER:] if call.step == step]
    for piece in pieces:
        if piece.kind == "call" and piece.tool.lower() not in _FINAL_ANSWER_TOOLS:
            calls.append(piece)
        elif piece.kind == "result" and calls:
            piece.tool = calls.pop().tool
    return calls


def _split_speech(text: str, *, tags: bool, labels: bool, blocks: bool) -> list[Part]:
    """Splits out the reasoning, and then calls in the first allowed kind of markup that has any."""
    if "<" in text:
        pieces = list(markup.split_reasoning_tags(text))
        if tags:
            pieces = _split_further(pieces, markup.split_call_tags)
    else:
        pieces = [Part("speech", text.strip())]
    if labels and not _has_call(pieces):
        pieces = _split_further(pieces, _split_json_or_labels)
    if blocks and "```" in text and not _has_call(pieces):
        # A block may follow the label "Thought:", but one inside <think> is only a draft.
        kinds = ("speech",) if "<think" in text else ("speech", "reasoning")
        pieces = _split_code_blocks(pieces, kinds)
    return pieces


def _split_further(pieces: list[Part], split: Callable[[str], Iterable[Part]]) -> list[Part]:
    """Replaces each piece of speech with what `split` makes of its text."""
    output: list[Part] = []
    for piece in pieces:
        if piece.kind == "speech":
            output += split(piece.text)
        else:
            output.append(piece)
    return output


def _split_code_blocks(pieces: list[Part], kinds: tuple[str, ...]) -> list[Part]:
    output: list[Part] = []
    for piece in pieces:
        if piece.kind in kinds:
            output += markup.split_code_blocks(piece)
        else:
            output.append(piece)
    return output


def _split_json_or_labels(text: str) -> Iterable[Part]:
    return markup.split_structured_reply(text) or markup.split_labels(text)


def _has_call(pieces: list[Part]) -> bool:
    return any(piece.kind == "call" for piece in pieces)


def _agents_whose_blocks_ran(parts: list[Part]) -> set[str | None]:
    parts_by_agent: dict[str | None, list[Part]] = {}
    for part in parts:
        if part.kind != "reasoning":
            parts_by_agent.setdefault(part.agent, []).append(part)
    return {agent for agent, own_parts in parts_by_agent.items() if _blocks_ran(own_parts)}


def _blocks_ran(parts: list[Part]) -> bool:
    """Returns whether one agent's parts show that a harness ran its code blocks as commands."""
    if any(part.kind == "speech" and "```mswea_bash_command" in part.text for part in parts):
        return True
    turns = [
        (speech, answer)
        for speech, answer in pairwise(parts)
        if speech.kind == "speech" and answer.kind != "speech"
    ]
    block_answers = [answer for speech, answer in turns if "```" in speech.text]
    if any(answer.kind == "result" or _RESULT_START.match(answer.text) for answer in block_answers):
        return True
    if block_answers and parts[0].kind == "system" and _ASKS_FOR_BLOCKS.search(parts[0].text):
        return len(block_answers) > len(turns) / 2
    # A harness stops the model at its command, where an assistant goes on to explain it.
    ending_in_a_block = [speech for speech, _ in turns if speech.text.rstrip().endswith("```")]
    return len(ending_in_a_block) >= max(2, 0.75 * len(turns))


def _results_in(message: Part, calls: list[Part]) -> Iterator[Part]:
    """Yields the results that a user message holds, each with the step and tool of its call."""
    texts = [message.text]
    if message.text.lstrip().startswith("<tool_response>"):
        pieces = message.text.split("<tool_response>")[1:]
        texts = [piece.replace("</tool_response>", "").strip() for piece in pieces]
    for index, text in enumerate(texts):
        call = calls[min(index, len(calls) - 1)] if calls else message
        yield Part("result", text, call.step, message.agent, call.tool)
