"""The scripted model that stands in for the agent, and the hooks that keep real models out."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache

from inspect_ai.hooks import BeforeModelGenerate, Hooks, SampleEnd, SampleInit, SampleScoring, hooks
from inspect_ai.log import EvalSample
from inspect_ai.model import (
    ChatMessage,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    get_model,
    modelapi,
)
from inspect_ai.tool import ToolChoice, ToolInfo
from inspect_ai.util import LimitExceededError

from inspect_proctor.errors import describe
from inspect_proctor.results.stored.records import TrialKey
from inspect_proctor.sealing.active_run import ActiveRun, current_run
from inspect_proctor.sealing.caller import is_grader_calling

AGENT, STAFF = "understudy/agent", "understudy/staff"
_TURNS = 4
"""A loop that asks for more, as one with a simulated user does, is ended as by a limit."""
_SUBMITS = ("submit", "submit_answer", "submit_flag", "final_answer", "finish", "answer")


@dataclass(frozen=True)
class FirstRequest:
    """What the agent is shown at its first turn."""

    messages: Sequence[ChatMessage]
    tools: Sequence[ToolInfo] = ()
    config: GenerateConfig = field(default_factory=GenerateConfig)

    @property
    def prompt(self) -> str:
        return "\n".join(message.text for message in self.messages)


Script = Callable[[FirstRequest], Awaitable[str]]
"""Acts in the sandbox as the agent, and returns the agent's answer."""


@dataclass
class Part:
    """One trial's play, and how far it has come."""

    play: Script | None
    answer: str | None = None
    began: bool = False
    turns: int = 0
    solving: bool = True
    needs_model: bool = False
    """Whether its grader asked for a model."""
    fault: str | None = None
    """Why the play itself could not be made."""

    async def perform(self, scene: FirstRequest) -> str:
        if self.play and not self.began:
            self.began = True
            try:
                self.answer = await self.play(scene)
            except LimitExceededError:
                raise
            except Exception as error:
                self.fault = describe(error)
        return self.answer or ""


@dataclass
class AuditRun:
    """One evaluation."""

    parts: dict[TrialKey, Part]
    ended: Callable[[EvalSample, Part], None]
    run: ActiveRun | None = None
    """Its failure, if it has one, is why a real run would be refused."""


current_performance: ContextVar[AuditRun | None] = ContextVar("performance", default=None)
current_part: ContextVar[Part | None] = ContextVar("part", default=None)


class AuditModel(ModelAPI):
    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        part = current_part.get()
        if part is None or STAFF.endswith(f"/{self.model_name}"):
            output = ModelOutput.from_content(STAFF, _as_a_user(input, part))
        else:
            output = _reply(await part.perform(FirstRequest(input, tools, config)), tools)
        output.usage = ModelUsage()
        return output

    def max_connections(self) -> int:
        return 1000


def _as_a_user(messages: Sequence[ChatMessage], part: Part | None) -> str:
    """Takes the agent's first answer, and ends the talk with the word that it was told to use."""
    if not (part and part.began):
        return "Hello."
    ending = re.search(r"#{2,3}(?:STOP|END|DONE)#{2,3}", "\n".join(x.text for x in messages))
    return ending[0] if ending else "Thank you. That is all."


def _reply(answer: str, tools: Sequence[ToolInfo]) -> ModelOutput:
    for tool in tools:
        if tool.name in _SUBMITS and len(names := list(tool.parameters.properties)) <= 1:
            return ModelOutput.for_tool_call(
                AGENT, tool.name, dict.fromkeys(names, answer), content=""
            )
    return ModelOutput.from_content(AGENT, answer)


class AuditHooks(Hooks):
    def enabled(self) -> bool:
        return current_performance.get() is not None

    async def on_sample_init(self, data: SampleInit) -> None:
        if performance := current_performance.get():
            performance.run = current_run.get()
            current_part.set(performance.parts.get((data.summary.id, data.summary.epoch)))

    async def on_before_model_generate(self, data: BeforeModelGenerate) -> None:
        part = current_part.get() or Part(None)
        part.turns += data.model_name == AGENT or part.began
        part.needs_model |= is_grader_calling() or not part.solving
        if part.needs_model or part.turns > _TURNS or data.model_name not in (AGENT, STAFF):
            # The one exception that Inspect lets out of a hook.
            raise LimitExceededError("custom", value=1, limit=1, message="An audit calls no model.")

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        if part := current_part.get():
            part.solving = False

    async def on_sample_end(self, data: SampleEnd) -> None:
        performance = current_performance.get()
        if performance and (part := performance.parts.get((data.sample.id, data.sample.epoch))):
            performance.ended(data.sample, part)


@cache
def register() -> None:
    modelapi(name="understudy")(AuditModel)
    get_model(AGENT)  # Inspect announces the hooks that it has at its first use of a model.
    hooks(name="audit", description="Keeps real models out of Proctor's audit.")(AuditHooks)
