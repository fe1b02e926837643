"""Defines the scripted model that replaces the agent, and the hooks that keep real models out.

The task's own solver runs as usual. At its first model call, the model runs the trial's script in
the sandbox, and replies with the script's answer. `run_scripts.py` sets all this up.
"""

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
from inspect_proctor.sealing.active_trial import current_trial
from inspect_proctor.sealing.caller import is_grader_calling

_PROVIDER = "audit_script"
AGENT_MODEL = f"{_PROVIDER}/agent"
OTHER_MODEL = f"{_PROVIDER}/other"
"""This fills every role but the agent's, such as a simulated user's."""

_MAX_TURNS = 4
"""A loop that asks for more, as one with a simulated user does, is ended as by a limit."""
_SUBMIT_TOOLS = ("submit", "submit_answer", "submit_flag", "final_answer", "finish", "answer")
_STOP_WORD = re.compile(r"#{2,3}(?:STOP|END|DONE)#{2,3}")


@dataclass(frozen=True)
class FirstRequest:
    """Holds what the agent is shown at its first turn."""

    messages: Sequence[ChatMessage]
    tools: Sequence[ToolInfo] = ()
    config: GenerateConfig = field(default_factory=GenerateConfig)

    @property
    def prompt(self) -> str:
        return "\n".join(message.text for message in self.messages)


Script = Callable[[FirstRequest], Awaitable[str]]
"""A script acts in the sandbox as the agent, and returns the agent's answer."""


@dataclass
class ScriptedTrial:
    """Holds one trial's script, and what has happened in that trial so far."""

    script: Script | None
    """This is None where a reference solver does the work."""
    answer: str = ""
    script_began: bool = False
    script_error: str | None = None
    turns: int = 0
    is_grading: bool = False
    needs_model: bool = False
    """This is true once the grader has asked for a model."""
    tampered_paths: Sequence[str] = ()
    """The guards undid tampering with these files."""

    async def run_script(self, request: FirstRequest) -> str:
        """Returns the script's answer. Only the first call runs the script."""
        if self.script and not self.script_began:
            self.script_began = True
            try:
                self.answer = await self.script(request)
            except LimitExceededError:
                raise
            except Exception as error:
                self.script_error = describe(error)
        return self.answer or ""


@dataclass
class ScriptedEval:
    """Holds the scripted trials of one call of `inspect_ai.eval`."""

    trials: dict[TrialKey, ScriptedTrial]
    on_trial_end: Callable[[EvalSample, ScriptedTrial], None]
    run: ActiveRun | None = None
    """If this has a failure, a real run would be refused for the same reason."""


# Inspect makes the model and the hooks itself, and passes them no object of the caller's. They do
# run in the context of the evaluation and of the sample.
current_eval: ContextVar[ScriptedEval | None] = ContextVar("scripted_eval", default=None)
current_scripted_trial: ContextVar[ScriptedTrial | None] = ContextVar(
    "scripted_trial", default=None
)


class AuditModel(ModelAPI):
    """Replies as the agent with the script's answer, and in any other role with a stock phrase."""

    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        trial = current_scripted_trial.get()
        if trial is None or f"{_PROVIDER}/{self.model_name}" == OTHER_MODEL:
            output = ModelOutput.from_content(OTHER_MODEL, _simulated_user_reply(input, trial))
        else:
            answer = await trial.run_script(FirstRequest(input, tools, config))
            output = _agent_reply(answer, tools)
        output.usage = ModelUsage()
        return output

    def max_connections(self) -> int:
        return 1000


def _simulated_user_reply(messages: Sequence[ChatMessage], trial: ScriptedTrial | None) -> str:
    """Greets the agent. After its answer, ends the talk with the word that the prompt asks for."""
    if trial is None or not trial.script_began:
        return "Hello."
    stop_word = _STOP_WORD.search("\n".join(message.text for message in messages))
    if stop_word:
        return stop_word[0]
    return "Thank you. That is all."


def _agent_reply(answer: str, tools: Sequence[ToolInfo]) -> ModelOutput:
    """Returns the answer as a call of the solver's submit tool if it has one, and else as text."""
    for tool in tools:
        parameters = tool.parameters.properties
        if tool.name in _SUBMIT_TOOLS and len(parameters) <= 1:
            arguments = dict.fromkeys(parameters, answer)
            return ModelOutput.for_tool_call(AGENT_MODEL, tool.name, arguments, content="")
    return ModelOutput.from_content(AGENT_MODEL, answer)


class AuditHooks(Hooks):
    """Gives each sample its scripted trial, refuses real models, and reports each trial's end."""

    def enabled(self) -> bool:
        return current_eval.get() is not None

    async def on_sample_init(self, data: SampleInit) -> None:
        scripted_eval = current_eval.get()
        if scripted_eval:
            scripted_eval.run = current_run.get()
            key = (data.summary.id, data.summary.epoch)
            current_scripted_trial.set(scripted_eval.trials.get(key))

    async def on_before_model_generate(self, data: BeforeModelGenerate) -> None:
        trial = current_scripted_trial.get() or ScriptedTrial(None)
        if data.model_name == AGENT_MODEL or trial.script_began:
            trial.turns += 1
        if is_grader_calling() or trial.is_grading:
            trial.needs_model = True
        is_real_model = data.model_name not in (AGENT_MODEL, OTHER_MODEL)
        if is_real_model or trial.needs_model or trial.turns > _MAX_TURNS:
            # This is the one exception that Inspect lets out of a hook.
            raise LimitExceededError("custom", value=1, limit=1, message="An audit calls no model.")

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        trial = current_scripted_trial.get()
        if trial:
            trial.is_grading = True

    async def on_sample_end(self, data: SampleEnd) -> None:
        scripted_eval = current_eval.get()
        key = (data.sample.id, data.sample.epoch)
        if scripted_eval is None or key not in scripted_eval.trials:
            return
        trial = scripted_eval.trials[key]
        sealed_trial = current_trial.get()
        if sealed_trial:
            trial.tampered_paths = list(sealed_trial.findings.paths.values())
        scripted_eval.on_trial_end(data.sample, trial)


@cache
def register() -> None:
    """Makes the model and the hooks known to Inspect. Later calls do nothing."""
    modelapi(name=_PROVIDER)(AuditModel)
    # Inspect announces the hooks that it has at its first use of a model, so that comes first.
    get_model(AGENT_MODEL)
    hooks(name="audit", description="Keeps real models out of Proctor's audit.")(AuditHooks)
