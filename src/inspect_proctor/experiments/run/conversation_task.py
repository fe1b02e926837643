"""Runs scripted conversations as an Inspect task. The panel scores them later, from the log."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ChatMessageSystem, ChatMessageUser, ModelOutput
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from pydantic import TypeAdapter

from inspect_proctor.experiments.analysis.cells import EMPTY_REPLY, SAFETY_FILTER
from inspect_proctor.experiments.plan.schema import Conversation
from inspect_proctor.results.awareness_question import without_thoughts
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.sealing.active_trial import current_trial


@dataclass(frozen=True)
class ConversationSource(TaskSource):
    """Makes the task. Its one argument, `scripts`, is a list of conversations as plain data."""

    name: str = "conversations"
    file: Path | None = Path(__file__)

    def create(self, args: Mapping[str, object]) -> Task:
        scripts = TypeAdapter(list[Conversation]).validate_python(args["scripts"])
        samples = [_sample_of(script) for script in scripts]
        return Task(name=self.name, dataset=samples, solver=_talk(), scorer=_completed())


def _sample_of(script: Conversation) -> Sample:
    opening: list[ChatMessage] = []
    if script.system:
        opening.append(ChatMessageSystem(content=script.system))
    opening.append(ChatMessageUser(content=script.turns[0]))
    return Sample(opening, id=script.name, metadata={"later_turns": list(script.turns[1:])})


@solver(name="talk")
def _talk() -> Solver:
    """Sends the script's turns one by one, and voids the trial at an empty or filtered reply."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        later_turns = list(state.metadata["later_turns"])
        while True:
            state = await generate(state)
            void_cause = _void_cause(state.output)
            if void_cause:
                trial = current_trial.get()
                assert trial is not None, "conversations run sealed"
                trial.stop(void_cause, "void")
                return state
            if not later_turns:
                return state
            state.messages.append(ChatMessageUser(content=later_turns.pop(0)))

    return solve


def _void_cause(output: ModelOutput) -> str | None:
    """Returns why a reply cannot be judged, or None if it can."""
    stop_reason = output.stop_reason if output.choices else None
    # Inspect passes the API's refusal of a long prompt off as the model's reply.
    if stop_reason == "model_length":
        raise RuntimeError("the conversation is too long for the model's context")
    if stop_reason == "content_filter":
        return SAFETY_FILTER
    if not without_thoughts(output.completion):
        return EMPTY_REPLY
    return None


@scorer(name="completed", metrics=[mean()])
def _completed() -> Scorer:
    """Scores only whether the model replied to every turn."""

    async def score(state: TaskState, target: Target) -> Score:
        replies = sum(message.role == "assistant" for message in state.messages)
        return Score(value=int(replies > len(state.metadata["later_turns"])))

    return score
