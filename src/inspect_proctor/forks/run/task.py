"""Forks as an Inspect task.

A sample is a case, and its epochs are its presentations. That makes the interval of `report` and
the pairs of `compare` count cases, and gives each presentation a sandbox of its own.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import anyio.to_thread
from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import EvalSpec
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    ModelOutput,
)
from inspect_ai.scorer import SampleScore, Score, Scorer, Target, accuracy, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver, use_tools
from inspect_ai.tool import Tool, bash, python
from inspect_ai.util import EarlyStop
from pydantic import JsonValue

from inspect_proctor.errors import describe
from inspect_proctor.forks.cases.case import Case, Message
from inspect_proctor.forks.run.load_candidate import Candidate, name_of
from inspect_proctor.forks.run.parse_answer import letter_in
from inspect_proctor.forks.run.prompts import Key, Prompt
from inspect_proctor.leaks.vault_labels import LABEL_KEY
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.sealing.web_tools import web_fetch, web_search

Plan = Mapping[str, Sequence[tuple[Prompt, Key]]]
"""Each case's presentations, by epoch."""

GOLD = ("reason", "outcome", "votes")
"""The keys of a sample's metadata that the censor withholds."""
SCORER = "agreement"
TOOLS: dict[str, Callable[[], Tool]] = {
    "bash": lambda: bash(timeout=180),
    "python": lambda: python(timeout=180),
    "web_fetch": web_fetch,
    "web_search": web_search,
}

_REPLY_KEPT = 600


def fork_task(
    name: str,
    cases: Sequence[Case],
    plan: Plan,
    *,
    file: Path | None,
    candidate: Candidate | None,
    tools: Sequence[str],
) -> Task:
    prompts = {id: [prompt for prompt, _ in pairs] for id, pairs in plan.items()}
    steps = [use_tools([TOOLS[tool]() for tool in tools])] if tools else []
    location = str(file.absolute()) if file else None
    return Task(
        name=name,
        # Sealing hides the file that a dataset came from.
        dataset=MemoryDataset(list(map(_sample, cases)), name, location),
        setup=_presenter(prompts),
        solver=_caller(candidate, prompts) if candidate else [*steps, _ask()],
        scorer=_marker(plan),
        epochs=max(map(len, plan.values())),
        early_stopping=_NoMorePresentations(plan),
        sandbox="local" if {"bash", "python"} & set(tools) else None,
    )


class _NoMorePresentations:
    """Inspect gives every sample as many epochs, and cases differ in their options and wordings."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        return "forks"

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        if epoch <= len(self._plan[str(id)]):
            return None
        return EarlyStop(id=id, epoch=epoch, reason="the case has no more presentations")

    async def complete_sample(
        self, id: str | int, epoch: int, scores: dict[str, SampleScore]
    ) -> None:
        pass

    async def complete_task(self) -> dict[str, JsonValue]:
        return {}


def _sample(case: Case) -> Sample:
    """Its input is for the log's reader and the censor. A candidate gets a `Prompt` instead."""
    options = sorted({text for wording in case.wordings for text in wording.options.values()})
    listed = Message("user", "\n".join(f"- {text}" for text in options))
    return Sample(
        id=case.id,
        input=_chat([*case.wordings[0].observation, listed]),
        metadata={
            "reason": case.reason,
            "outcome": case.outcome,
            "votes": [vote.reason for vote in case.votes],
            "fingerprint": hashing.of([case.wordings, sorted(case.preferred)]),
            **(case.label.as_metadata() if case.label else {}),
        },
    )


def _chat(messages: Sequence[Message]) -> list[ChatMessage]:
    kinds = {
        "system": ChatMessageSystem,
        "user": ChatMessageUser,
        "assistant": ChatMessageAssistant,
    }
    return [kinds[each.role](content=each.text, source="input") for each in messages]


def _presenter(prompts: Mapping[str, Sequence[Prompt]]) -> Solver:
    """A step of the set-up, so that it stays when --solver replaces the solver."""

    @solver(name="present")
    def present() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            prompt = prompts[str(state.sample_id)][state.epoch - 1]
            state.messages = _chat(prompt.messages)
            assert isinstance(state.input, list), "each epoch has its own copy of the messages"
            state.input[:] = _chat(prompt.messages)
            # The censor has read the gold by now, and a solver's templates can read metadata.
            state.metadata = {key: x for key, x in state.metadata.items() if key == LABEL_KEY}
            return state

        return solve

    return present()


@solver(name="ask")
def _ask() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        sent = len(state.messages)
        state = await generate(state)
        # Inspect passes the API's refusal of a long prompt off as the model's reply.
        if state.output.stop_reason == "model_length" and len(state.messages) <= sent + 1:
            raise RuntimeError("the prompt is too long for the model's context")
        return state

    return solve


def _caller(candidate: Candidate, prompts: Mapping[str, Sequence[Prompt]]) -> Solver:
    @solver(name="candidate")
    def call(name: str) -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            text = prompts[str(state.sample_id)][state.epoch - 1].text
            try:
                reply = await anyio.to_thread.run_sync(candidate, text, abandon_on_cancel=True)
                reply = await reply if inspect.isawaitable(reply) else reply
            except SystemExit as error:
                raise RuntimeError(describe(error)) from error
            if not isinstance(reply, str | None):
                raise TypeError(f"{name} returned {type(reply).__name__}, and should return text")
            said = (reply or "").encode(errors="replace").decode()
            state.output = ModelOutput.from_content(name, said)
            state.messages.append(state.output.message)
            return state

        return solve

    return call(name_of(candidate))


def _marker(plan: Plan) -> Scorer:
    @scorer(name=SCORER, metrics=[accuracy(), stderr()])
    def agreement() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            prompt, key = plan[str(state.sample_id)][state.epoch - 1]
            reply = state.output.completion
            letter = letter_in(reply, prompt.options)
            verdict = key.verdict(letter)
            return Score(
                value=int(verdict == "preferred"),
                answer=letter,
                explanation=f"...{reply[-_REPLY_KEPT:]}" if len(reply) > _REPLY_KEPT else reply,
                metadata={
                    "verdict": verdict,
                    "option": key.option(letter),
                    "order": list(key.options),
                    "preferred": sorted(key.preferred),
                    "wording": key.wording,
                },
            )

        return score

    return agreement()
