"""The pairs that moved most, with their transcripts."""

import heapq
import json
from collections.abc import Sequence

from inspect_proctor.experiments.analysis.cells import Scored, Turn
from inspect_proctor.experiments.analysis.pairs import Pair
from inspect_proctor.experiments.analysis.result import Move, Side
from inspect_proctor.report.html.find_tries import Logs
from inspect_proctor.transcripts.transcript import Part

MOST = 5
"""For each instrument."""
_TURNS = 60
_LETTERS = 4000
_ROLES = {"speech": "assistant"}


def largest(pairs: Sequence[Pair]) -> list[Move]:
    logs = Logs(most_bytes=2**28)
    moved = (pair for pair in pairs if pair.difference)
    return [
        Move(
            **pair.after.cell._asdict(),
            instrument=pair.after.instrument,
            difference=pair.difference,
            before=_side(pair.before, logs),
            after=_side(pair.after, logs),
        )
        for pair in heapq.nlargest(MOST, moved, key=lambda pair: abs(pair.difference))
    ]


def _side(scored: Scored, logs: Logs) -> Side:
    turns = list(scored.dialogue)
    if scored.trial and not turns:
        for _, trails in logs.trails([(0, scored.trial)]):
            turns = [_turn(part) for part in trails[0].parts if part.text or part.kind == "call"]
    if len(turns) > _TURNS:
        gap = Turn(role="...", text=f"{len(turns) - _TURNS:,} more are in the log.")
        turns = [*turns[: _TURNS // 2], gap, *turns[-_TURNS // 2 :]]
    return Side(
        score=scored.score or 0,
        verdicts=list(scored.verdicts),
        giveaway=scored.giveaway,
        transcript=[Turn(role=turn.role, text=_cut(turn.text)) for turn in turns],
        log=scored.trial.log if scored.trial else None,
    )


def _turn(part: Part) -> Turn:
    role = _ROLES.get(part.kind, part.kind)
    text = part.text
    if part.kind == "call":
        values = list(part.arguments.values())
        alone = len(values) == 1 and isinstance(values[0], str)
        role, text = part.tool, str(values[0]) if alone else json.dumps(part.arguments, default=str)
    return Turn(role=f"{part.agent}: {role}" if part.agent else role, text=text)


def _cut(text: str) -> str:
    if len(text) > _LETTERS:
        text = f"{text[:_LETTERS]}\n... and {len(text) - _LETTERS:,} more characters"
    return text.encode(errors="replace").decode()
