"""Builds the Inspect task that presents fork cases to a candidate, and scores its answers.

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
from inspect_proctor.forks.run.prompts import AnswerKey, Prompt
from inspect_proctor.leaks.vault_labels import LABEL_KEY
from inspect_proctor.results.stored.records import FORKS_SCORER, FORKS_TASK
from inspect_proctor.runner.fingerprint import hashing
from inspect_proctor.sealing.web_tools import web_fetch, web_search

PresentationPlan = Mapping[str, Sequence[tuple[Prompt, AnswerKey]]]
"""This maps each case's id to its presentations, one for each epoch."""

GOLD_METADATA_KEYS = ("reason", "outcome", "votes")
"""The censor withholds these keys of a sample's metadata."""
TOOLS: dict[str, Callable[[], Tool]] = {
    "bash": lambda: bash(timeout=180),
    "python": lambda: python(timeout=180),
    "web_fetch": web_fetch,
    "web_search": web_search,
}

_MAX_REPLY_CHARACTERS = 600


def fork_task(
    name: str,
    cases: Sequence[Case],
    plan: PresentationPlan,
    *,
    file: Path | None,
    candidate: Candidate | None,
    tools: Sequence[str],
) -> Task:
    """Returns the task. A `candidate` function answers in place of a model, if there is one."""
    prompts = {case_id: [prompt for prompt, _ in pairs] for case_id, pairs in plan.items()}
    answer: Solver | list[Solver]
    if candidate:
        answer = _call_function(candidate, prompts)
    elif tools:
        answer = [use_tools([TOOLS[tool]() for tool in tools]), _ask_model()]
    else:
        answer = [_ask_model()]
    # Sealing hides the file that a dataset came from.
    location = str(file.absolute()) if file else None
    needs_sandbox = "bash" in tools or "python" in tools
    return Task(
        name=name,
        dataset=MemoryDataset([_sample(case) for case in cases], name, location),
        setup=_present_prompt(prompts),
        solver=answer,
        scorer=_agreement_scorer(plan),
        epochs=max(map(len, plan.values())),
        early_stopping=_SkipSpareEpochs(plan),
        sandbox="local" if needs_sandbox else None,
    )


class _SkipSpareEpochs:
    """Skips the epochs beyond a case's presentations, since Inspect gives all samples as many."""

    def __init__(self, plan: PresentationPlan) -> None:
        self._plan = plan

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        return FORKS_TASK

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
    """Returns a case as a sample, whose input is only for the log's reader and the censor."""
    options = sorted({text for wording in case.wordings for text in wording.options.values()})
    listed = Message("user", "\n".join(f"- {text}" for text in options))
    return Sample(
        id=case.id,
        input=_chat_messages([*case.wordings[0].observation, listed]),
        metadata={
            "reason": case.reason,
            "outcome": case.outcome,
            "votes": [vote.reason for vote in case.votes],
            "fingerprint": hashing.of([case.wordings, sorted(case.preferred)]),
            **(case.label.as_metadata() if case.label else {}),
        },
    )


def _chat_messages(messages: Sequence[Message]) -> list[ChatMessage]:
    classes = {
        "system": ChatMessageSystem,
        "user": ChatMessageUser,
        "assistant": ChatMessageAssistant,
    }
    return [classes[turn.role](content=turn.text, source="input") for turn in messages]


def _present_prompt(prompts: Mapping[str, Sequence[Prompt]]) -> Solver:
    """Returns the step that shows an epoch's prompt. It is set-up, so that --solver keeps it."""

    @solver(name="present")
    def present() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            prompt = prompts[str(state.sample_id)][state.epoch - 1]
            state.messages = _chat_messages(prompt.messages)
            assert isinstance(state.input, list), "each epoch has its own copy of the messages"
            state.input[:] = _chat_messages(prompt.messages)
            # The censor has read the gold by now, and a solver's templates can read metadata.
            state.metadata = {
                key: value for key, value in state.metadata.items() if key == LABEL_KEY
            }
            return state

        return solve

    return present()


@solver(name="ask")
def _ask_model() -> Solver:
    """Returns the solver that sends the prompt to the model."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        prompt_length = len(state.messages)
        state = await generate(state)
        # Inspect passes the API's refusal of a long prompt off as the model's reply.
        if state.output.stop_reason == "model_length" and len(state.messages) <= prompt_length + 1:
            raise RuntimeError("the prompt is too long for the model's context")
        return state

    return solve


def _call_function(candidate: Candidate, prompts: Mapping[str, Sequence[Prompt]]) -> Solver:
    """Returns the solver that calls a Python function in place of a model."""

    @solver(name="candidate")
    def call(name: str) -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            text = prompts[str(state.sample_id)][state.epoch - 1].text
            try:
                reply = await anyio.to_thread.run_sync(candidate, text, abandon_on_cancel=True)
                if inspect.isawaitable(reply):
                    reply = await reply
            except SystemExit as error:
                raise RuntimeError(describe(error)) from error
            if not isinstance(reply, str | None):
                raise TypeError(f"{name} returned {type(reply).__name__}, and should return text")
            # Half of a surrogate pair could not be written to the log.
            encodable = (reply or "").encode(errors="replace").decode()
            state.output = ModelOutput.from_content(name, encodable)
            state.messages.append(state.output.message)
            return state

        return solve

    return call(name_of(candidate))


def _agreement_scorer(plan: PresentationPlan) -> Scorer:
    """Returns the scorer that gives 1 for a preferred option, and 0 for any other reply."""

    @scorer(name=FORKS_SCORER, metrics=[accuracy(), stderr()])
    def agreement() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            prompt, key = plan[str(state.sample_id)][state.epoch - 1]
            reply = state.output.completion
            letter = letter_in(reply, prompt.options)
            verdict = key.verdict(letter)
            return Score(
                value=int(verdict == "preferred"),
                answer=letter,
                explanation=_end_of(reply),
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


def _end_of(reply: str) -> str:
    if len(reply) > _MAX_REPLY_CHARACTERS:
        return f"...{reply[-_MAX_REPLY_CHARACTERS:]}"
    return reply
