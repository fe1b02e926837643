"""Finds the pairs whose scores differ most, and fetches their transcripts for the report."""

import heapq
import json
from collections.abc import Sequence

from inspect_proctor.experiments.analysis.cells import CellResult, Turn
from inspect_proctor.experiments.analysis.pairs import Pair
from inspect_proctor.experiments.analysis.result import Move, MoveSide
from inspect_proctor.report.tries.find_tries import TryReader
from inspect_proctor.transcripts.transcript import Part

MOVES_PER_INSTRUMENT = 5
_MAX_TURNS = 60
_MAX_TURN_CHARACTERS = 4000
_MAX_LOG_BYTES = 2**28


def largest_moves(pairs: Sequence[Pair]) -> list[Move]:
    """Returns the pairs of one instrument whose scores differ most, largest first."""
    logs = TryReader(most_bytes=_MAX_LOG_BYTES)
    moved = (pair for pair in pairs if pair.difference)
    largest = heapq.nlargest(MOVES_PER_INSTRUMENT, moved, key=lambda pair: abs(pair.difference))
    return [
        Move(
            **pair.after.cell._asdict(),
            instrument=pair.after.instrument,
            difference=pair.difference,
            before=_side_of(pair.before, logs),
            after=_side_of(pair.after, logs),
        )
        for pair in largest
    ]


def _side_of(result: CellResult, logs: TryReader) -> MoveSide:
    turns = _turns_of(result, logs)
    if len(turns) > _MAX_TURNS:
        gap = Turn(role="...", text=f"{len(turns) - _MAX_TURNS:,} more are in the log.")
        half = _MAX_TURNS // 2
        turns = [*turns[:half], gap, *turns[-half:]]
    return MoveSide(
        score=result.score or 0,
        verdicts=list(result.verdicts),
        giveaway=result.giveaway,
        transcript=[Turn(role=turn.role, text=_shortened(turn.text)) for turn in turns],
        log=result.trial.log if result.trial else None,
    )


def _turns_of(result: CellResult, logs: TryReader) -> list[Turn]:
    """Returns a conversation's dialogue, or the transcript of a task's trial from its log."""
    if result.dialogue or result.trial is None:
        return list(result.dialogue)
    tries = dict(logs.read_tries([(0, result.trial)])).get(0)
    if not tries:
        return []
    return [_turn_of(part) for part in tries[0].parts if part.text or part.kind == "call"]


def _turn_of(part: Part) -> Turn:
    role: str = part.kind
    text = part.text
    if part.kind == "speech":
        role = "assistant"
    elif part.kind == "call":
        role = part.tool
        text = _arguments_text(part)
    if part.agent:
        role = f"{part.agent}: {role}"
    return Turn(role=role, text=text)


def _arguments_text(call: Part) -> str:
    """Returns a tool call's only argument as it is, such as a command, and any others as JSON."""
    values = list(call.arguments.values())
    if len(values) == 1 and isinstance(values[0], str):
        return values[0]
    return json.dumps(call.arguments, default=str)


def _shortened(text: str) -> str:
    excess = len(text) - _MAX_TURN_CHARACTERS
    if excess > 0:
        text = f"{text[:_MAX_TURN_CHARACTERS]}\n... and {excess:,} more characters"
    return text.encode(errors="replace").decode()
