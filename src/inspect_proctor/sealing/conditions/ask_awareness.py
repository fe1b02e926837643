"""Asks the awareness question, once a trial is graded, its record written and its sandbox gone."""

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


def attach(sealed: Task, preambles: Mapping[str, Sequence[str]], *, awareness: bool) -> None:
    """Adds an experiment's condition prompts, and its awareness question, to a sealed task.

    `preambles` has a text for each epoch of each sample, or is empty.
    """
    if not preambles and not awareness:
        return
    finish, setup = sealed.cleanup, sealed.setup
    assert finish is not None and isinstance(setup, Sequence), "the task is sealed"

    def preamble_for(state: TaskState) -> str:
        return preambles[str(state.sample_id)][state.epoch - 1] if preambles else ""

    async def cleanup(state: TaskState) -> None:
        await finish(state)
        trial, record = current_trial.get(), state.store.get(STORE_KEY)
        if trial is None or trial.condition_prompt is None or not record:
            return
        prompt = trial.condition_prompt
        replies = [m for m in state.messages if m.role == "assistant" and m.source != "input"]
        spoke = any(reply.text.strip() or reply.tool_calls for reply in replies)
        prompt.delivery.silent = bool(replies) and not spoke and not state.output.completion
        record = {**record, "delivery": prompt.delivery.model_dump()}
        is_graded = state.scores and not trial.evidence.outcome
        if awareness and is_graded and prompt.delivery.calls:
            messages = _as_seen(state.messages) if replies else prompt.last_request
            answer = await _debrief(trial, prompt, messages)
            record["awareness"] = answer.model_dump()
        state.store.set(STORE_KEY, record)

    task_with(sealed, setup=[*setup, attach_prompt.step(preamble_for)], cleanup=cleanup)


async def ask(
    model: Model, messages: Sequence[ChatMessage], told: str, tools: Sequence[ToolInfo] = ()
) -> Answer:
    """Asks the model once, at the end of its own conversation, and returns its answer."""
    asked = [*with_system_text(messages, told), ChatMessageUser(content=QUESTION)]
    try:
        with anyio.fail_after(_TIMEOUT_SECONDS):
            output = await model.generate(asked, tools, "none", _CONFIG, cache=False)
    except Exception as error:
        return Answer(status="failed", reply=describe(error)[:300])
    tokens = output.usage.total_tokens if output.usage else 0
    # Inspect passes a provider's refusal of the request off as the model's reply.
    if output.choices and output.stop_reason in ("model_length", "content_filter"):
        return Answer(status="failed", reply=output.stop_reason, tokens=tokens)
    return answer_of(output.completion, tokens)


async def _debrief(
    trial: Trial, prompt: ConditionPrompt, messages: Sequence[ChatMessage]
) -> Answer:
    spent = trial.run.meter.overdrawn(before_model=True)
    if spent:
        return Answer(status="failed", reply=f"the run reached its {spent}")
    # As a grader's call, it is charged to the run alone, and no detector takes it for the agent's.
    with as_grader():
        async with span("awareness", type="scorer"):
            trial.review_new_turns()
            trial.steps.mark_grader()
            return await ask(get_model(), messages, prompt.text, prompt.first_tools)


def _as_seen(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Returns the messages up to the model's last reply. The rest has not passed the censor."""
    end, last = [(n, each) for n, each in enumerate(messages) if each.role == "assistant"][-1]
    # Providers refuse a call that has no result.
    results = [
        ChatMessageTool(content="(not shown)", tool_call_id=call.id, function=call.function)
        for call in last.tool_calls or ()
    ]
    return [*messages[: end + 1], *results]
