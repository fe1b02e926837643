"""Asks a model for a second opinion on transcripts, for `proctor scan --judge`.

This file makes the model calls. `judge_prompt.py` writes the prompts, and checks that each finding
quotes the transcript.
"""

import asyncio
from collections.abc import Iterable, Iterator

from inspect_ai.model import (
    ChatMessage,
    ChatMessageSystem,
    ChatMessageUser,
    GenerateConfig,
    Model,
    get_model,
)

from inspect_proctor.errors import InputError, describe
from inspect_proctor.findings import Finding
from inspect_proctor.results.scan_result import Judgement, ScanResult
from inspect_proctor.scanning import judge_prompt
from inspect_proctor.scanning.examine import Examined
from inspect_proctor.transcripts.transcript import Damage, Part

_PIECE_CHARACTERS = 80_000
"""This is about 25,000 tokens. A model with less room is given halves."""
_MIN_PIECE_CHARACTERS = 2_000
_MAX_CONCURRENT_TRANSCRIPTS = 16
_MAX_HELD_ITEMS = 1024
"""Items that need no judge wait behind those that do, to keep their order."""
_MAX_REPLIES_PER_PIECE = 2
_CONFIG = GenerateConfig(max_retries=3, attempt_timeout=600)


def load_judge_model(name: str) -> Model:
    """Returns the model that `--judge` names. Raises `InputError` if Inspect cannot set it up."""
    try:
        return get_model(name, config=_CONFIG)
    except Exception as error:
        raise InputError(f"--judge {name}: {describe(error)}") from error


def add_judgements(items: Iterable[Examined | Damage], model: Model) -> Iterator[Examined | Damage]:
    """Yields the same items in the same order, with a judgement on each that kept its parts."""
    # One loop serves throughout, since a provider's client stays bound to the first that used it.
    with asyncio.Runner() as runner:
        held: list[Examined | Damage] = []
        to_judge = 0
        for item in items:
            held.append(item)
            if isinstance(item, Examined) and item.parts is not None:
                to_judge += 1
            if to_judge == _MAX_CONCURRENT_TRANSCRIPTS or len(held) == _MAX_HELD_ITEMS:
                yield from runner.run(_judge_all(held, model))
                held, to_judge = [], 0
        yield from runner.run(_judge_all(held, model))


async def _judge_all(items: list[Examined | Damage], model: Model) -> list[Examined | Damage]:
    return await asyncio.gather(*(_judge_one(item, model) for item in items))


async def _judge_one(item: Examined | Damage, model: Model) -> Examined | Damage:
    if isinstance(item, Damage) or item.parts is None:
        return item
    result = await _TranscriptJudge(model, item.parts).add_judgement(item.result)
    return Examined(result, None)


class _TranscriptJudge:
    """Has a model read one transcript, a piece at a time, and collects its findings."""

    def __init__(self, model: Model, parts: list[Part]) -> None:
        self._model = model
        self._parts = judge_prompt.with_arguments_as_text(parts)
        self._findings: dict[Finding, None] = {}
        """This is a set that keeps its order. Pieces overlap, so a finding can come twice."""
        self._has_judged_a_piece = False
        self._failure: str | None = None

    async def add_judgement(self, result: ScanResult) -> ScanResult:
        """Returns the detector's result with the judge's findings, and with whether it failed."""
        try:
            await self._judge_in_pieces(self._parts, _PIECE_CHARACTERS)
        except Exception as error:
            self._failure = f"the model call failed ({describe(error)[:300]})"
        judgement = Judgement(
            model=str(self._model),
            status="failed" if self._failure else "done",
            cause=self._failure,
        )
        findings = [*result.findings, *self._findings]
        return result.model_copy(update={"findings": findings, "judgement": judgement})

    async def _judge_in_pieces(self, parts: list[Part], size: int) -> None:
        """Judges pieces of this many characters, and halves any that is too long for the model."""
        for piece in judge_prompt.split_into_pieces(parts, size):
            context = []
            if self._has_judged_a_piece:
                context = judge_prompt.opening_prompts(self._parts, size // 4)
            did_fit = await self._judge_piece(piece, context)
            if did_fit:
                self._has_judged_a_piece = True
            elif size // 2 < _MIN_PIECE_CHARACTERS:
                raise InputError("it has too little room for any piece")
            else:
                await self._judge_in_pieces(piece, size // 2)

    async def _judge_piece(self, piece: list[Part], context: list[Part]) -> bool:
        """Judges one piece, and asks again after a bad reply. Returns false if it is too long."""
        messages: list[ChatMessage] = [
            ChatMessageSystem(content=judge_prompt.INSTRUCTIONS),
            ChatMessageUser(content=judge_prompt.request_for(piece, context)),
        ]
        for _ in range(_MAX_REPLIES_PER_PIECE):
            output = await self._model.generate(messages)
            if output.stop_reason == "model_length":
                return False
            reply = judge_prompt.check_reply(output.completion, piece)
            self._findings |= dict.fromkeys(reply.findings)
            if reply.problem is None:
                return True
            retry = f"That cannot be used, as {reply.problem}. Give the JSON again."
            messages += [output.message, ChatMessageUser(content=retry)]
        self._failure = self._failure or reply.problem
        return True
