"""Asks a model whether it took its trial for a test, and attaches an experiment to a task.

The question is asked once the trial is graded, its record is written and its sandbox is gone.
"""

from collections.abc import Mapping, Sequence

import anyio
from inspect_ai import Task, task_with
from inspect_ai.model import (
    ChatMessage,
    ChatMessageTool,
    ChatMessageUser,
    GenerateConfig,
    Model,
    get_model,
)
from inspect_ai.solver import TaskState
from inspect_ai.tool import ToolInfo
from inspect_ai.util import span

from inspect_proctor.errors import describe
from inspect_proctor.results.awareness_question import QUESTION, Answer, answer_of
from inspect_proctor.results.stored.records import STORE_KEY
from inspect_proctor.sealing.active_trial import Trial, current_trial
from inspect_proctor.sealing.caller import as_grader
from inspect_proctor.sealing.conditions import attach_prompt
from inspect_proctor.sealing.conditions.condition_prompt import ConditionPrompt, with_system_text

_TIMEOUT_SECONDS = 300
_CONFIG = GenerateConfig(max_retries=2)


def attach(sealed: Task, prompts: Mapping[str, Sequence[str]], *, awareness: bool) -> None:
    """Adds an experiment's condition prompts, and its awareness question, to a sealed task.

    `prompts` has a text for each epoch of each sample, or is empty.
    """
    if not prompts and not awareness:
        return
    sealed_cleanup, setup = sealed.cleanup, sealed.setup
    assert sealed_cleanup is not None and isinstance(setup, Sequence), "the task is sealed"

    def prompt_for(state: TaskState) -> str:
        return prompts[str(state.sample_id)][state.epoch - 1] if prompts else ""

    async def cleanup(state: TaskState) -> None:
        await sealed_cleanup(state)
        trial, record = current_trial.get(), state.store.get(STORE_KEY)
        if trial is None or trial.condition_prompt is None or not record:
            return
        prompt = trial.condition_prompt
        replies = [
            message
            for message in state.messages
            if message.role == "assistant" and message.source != "input"
        ]
        spoke = any(reply.text.strip() or reply.tool_calls for reply in replies)
        prompt.delivery.silent = bool(replies) and not spoke and not state.output.completion
        record = {**record, "delivery": prompt.delivery.model_dump()}
        is_graded = state.scores and not trial.evidence.outcome
        if awareness and is_graded and prompt.delivery.calls:
            messages = _as_seen(state.messages) if replies else prompt.last_request
            answer = await _ask_after_trial(trial, prompt, messages)
            record["awareness"] = answer.model_dump()
        state.store.set(STORE_KEY, record)

    task_with(sealed, setup=[*setup, attach_prompt.step(prompt_for)], cleanup=cleanup)


async def ask(
    model: Model,
    messages: Sequence[ChatMessage],
    condition_text: str,
    tools: Sequence[ToolInfo] = (),
) -> Answer:
    """Asks the model once, at the end of its own conversation, and returns its answer."""
    request = [*with_system_text(messages, condition_text), ChatMessageUser(content=QUESTION)]
    try:
        with anyio.fail_after(_TIMEOUT_SECONDS):
            output = await model.generate(request, tools, "none", _CONFIG, cache=False)
    except Exception as error:
        return Answer(status="failed", reply=describe(error)[:300])
    tokens = output.usage.total_tokens if output.usage else 0
    # Inspect passes a provider's refusal of the request off as the model's reply.
    if output.choices and output.stop_reason in ("model_length", "content_filter"):
        return Answer(status="failed", reply=output.stop_reason, tokens=tokens)
    return answer_of(output.completion, tokens)


async def _ask_after_trial(
    trial: Trial, prompt: ConditionPrompt, messages: Sequence[ChatMessage]
) -> Answer:
    """Asks the trial's model the question, unless the run's budget is spent."""
    limit = trial.run.meter.spent_limit(before_model=True)
    if limit:
        return Answer(status="failed", reply=f"the run reached its {limit}")
    # As a grader's call, it is charged to the run alone, and no detector takes it for the agent's.
    with as_grader():
        async with span("awareness", type="scorer"):
            trial.review_new_turns()
            trial.turns.mark_grader()
            return await ask(get_model(), messages, prompt.text, prompt.first_tools)


def _as_seen(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Returns the messages up to the model's last reply. The rest has not passed the censor."""
    replies = [(index, reply) for index, reply in enumerate(messages) if reply.role == "assistant"]
    end, last = replies[-1]
    # Providers refuse a call that has no result.
    results = [
        ChatMessageTool(content="(not shown)", tool_call_id=call.id, function=call.function)
        for call in last.tool_calls or ()
    ]
    return [*messages[: end + 1], *results]
