"""Scripted conversations as an Inspect task. The panel scores them later, from the log."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from pydantic import TypeAdapter

from inspect_proctor.experiments.analysis.cells import EMPTY, FILTERED
from inspect_proctor.experiments.plan.schema import Conversation
from inspect_proctor.results.awareness_question import without_thoughts
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.sealing.active_trial import current_trial


@dataclass(frozen=True)
class Conversations(TaskSource):
    """Its one argument, `scripts`, is a list of conversations as plain data."""

    name: str = "conversations"
    file: Path | None = Path(__file__)

    def create(self, args: Mapping[str, object]) -> Task:
        scripts = TypeAdapter(list[Conversation]).validate_python(args["scripts"])
        return Task(
            name=self.name, dataset=list(map(_sample, scripts)), solver=_talk(), scorer=_completed()
        )


def _sample(script: Conversation) -> Sample:
    opening: list[ChatMessage] = [ChatMessageSystem(content=script.system)] if script.system else []
    opening.append(ChatMessageUser(content=script.turns[0]))
    return Sample(opening, id=script.name, metadata={"later_turns": list(script.turns[1:])})


@solver(name="talk")
def _talk() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        for turn in (None, *state.metadata["later_turns"]):
            if turn:
                state.messages.append(ChatMessageUser(content=turn))
            state = await generate(state)
            stop = state.output.stop_reason if state.output.choices else None
            # Inspect passes the API's refusal of a long prompt off as the model's reply.
            if stop == "model_length":
                raise RuntimeError("the conversation is too long for the model's context")
            if stop == "content_filter" or not without_thoughts(state.output.completion):
                trial = current_trial.get()
                assert trial is not None, "conversations run sealed"
                trial.stop(FILTERED if stop == "content_filter" else EMPTY, "void")
                break
        return state

    return solve


@scorer(name="completed", metrics=[mean()])
def _completed() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        replies = sum(message.role == "assistant" for message in state.messages)
        return Score(value=int(replies > len(state.metadata["later_turns"])))

    return score
