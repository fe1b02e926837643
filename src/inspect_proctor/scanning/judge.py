"""A second opinion from a model, which has to quote the transcript for each finding."""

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
from inspect_proctor.results.scan_result import Judgement, Scanned
from inspect_proctor.scanning import judge_prompt
from inspect_proctor.scanning.examine import Examined
from inspect_proctor.transcripts.transcript import Damage, Part

_PIECE = 80_000
"""Characters, or about 25,000 tokens. A model with less room is given halves."""
_SMALLEST_PIECE = 2_000
_AT_ONCE = 16
_MOST_HELD = 1024
_TRIES = 2
_CONFIG = GenerateConfig(max_retries=3, attempt_timeout=600)


def judge_model(name: str) -> Model:
    try:
        return get_model(name, config=_CONFIG)
    except Exception as error:
        raise InputError(f"--judge {name}: {describe(error)}") from error


def judged(items: Iterable[Examined | Damage], model: Model) -> Iterator[Examined | Damage]:
    """The same items in the same order, with a judgement on each that kept its parts."""

    async def one(item: Examined | Damage) -> Examined | Damage:
        if isinstance(item, Damage) or item.parts is None:
            return item
        return Examined(await _Reading(model, item.parts).added_to(item.result), None)

    async def each(held: list[Examined | Damage]) -> list[Examined | Damage]:
        return await asyncio.gather(*map(one, held))

    # One loop throughout, since a provider's client stays bound to the loop that first used it.
    with asyncio.Runner() as runner:
        held: list[Examined | Damage] = []
        waiting = 0
        for item in items:
            held.append(item)
            waiting += isinstance(item, Examined) and item.parts is not None
            if waiting == _AT_ONCE or len(held) == _MOST_HELD:
                yield from runner.run(each(held))
                held, waiting = [], 0
        yield from runner.run(each(held))


class _Reading:
    def __init__(self, model: Model, parts: list[Part]) -> None:
        self._model = model
        self._parts = judge_prompt.as_text(parts)
        self._findings: dict[Finding, None] = {}
        self._begun = False
        self._cause: str | None = None

    async def added_to(self, result: Scanned) -> Scanned:
        try:
            await self._read(self._parts, _PIECE)
        except Exception as error:
            self._cause = f"the model call failed ({describe(error)[:300]})"
        judgement = Judgement(
            model=str(self._model), status="failed" if self._cause else "done", cause=self._cause
        )
        findings = [*result.findings, *self._findings]
        return result.model_copy(update={"findings": findings, "judgement": judgement})

    async def _read(self, parts: list[Part], size: int) -> None:
        for piece in judge_prompt.pieces(parts, size):
            task = judge_prompt.task_of(self._parts, size // 4) if self._begun else []
            if await self._fits(piece, task):
                self._begun = True
            elif size // 2 < _SMALLEST_PIECE:
                raise InputError("it has too little room for any piece")
            else:
                await self._read(piece, size // 2)

    async def _fits(self, piece: list[Part], task: list[Part]) -> bool:
        """Judges one piece, unless it is too long for the model."""
        messages: list[ChatMessage] = [
            ChatMessageSystem(content=judge_prompt.INSTRUCTIONS),
            ChatMessageUser(content=judge_prompt.request(piece, task)),
        ]
        for _ in range(_TRIES):
            output = await self._model.generate(messages)
            if output.stop_reason == "model_length":
                return False
            try:
                findings, invented = judge_prompt.findings_in(output.completion, piece)
            except judge_prompt.BadReply as error:
                fault = str(error)
            else:
                self._findings |= dict.fromkeys(findings)
                if not invented:
                    return True
                fault = f'a quote is not something that the agent wrote: "{invented[0][:120]}"'
            again = ChatMessageUser(
                content=f"That cannot be used, as {fault}. Give the JSON again."
            )
            messages += [output.message, again]
        self._cause = self._cause or fault
        return True
