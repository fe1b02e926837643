"""Tells the model what `vault_scorer` needs it to know, where the task's own prompt does not."""

from contextvars import ContextVar
from functools import cache

from inspect_ai.hooks import (
    BeforeModelGenerate,
    Hooks,
    SampleAttemptStart,
    SampleScoring,
    TaskStart,
    hooks,
)
from inspect_ai.model import ContentText

from inspect_proctor.vault.grading.instructions import missing_from

# Inspect gives one hooks object the events of all tasks and samples that run at once, and its
# request for a model carries neither the choices nor the sample id that its other events have.
_is_vault_scored: ContextVar[bool] = ContextVar("is_vault_scored", default=False)
_choices: ContextVar[list[str] | None] = ContextVar("choices", default=None)
"""This is None unless a sample that `vault_scorer` will grade is being solved."""


@cache
def register() -> None:
    description = "Shows a question's choices, and how to answer it."
    hooks(name="vault_prompt", description=description)(PromptCompleter)


class PromptCompleter(Hooks):
    """Adds to each request what is missing from it.

    Only the request shows what the solvers have left out, so the samples stay as they are.
    """

    async def on_task_start(self, data: TaskStart) -> None:
        names = (scorer.name.rpartition("/")[2] for scorer in data.spec.scorers or ())
        _is_vault_scored.set("vault_scorer" in names)

    async def on_sample_attempt_start(self, data: SampleAttemptStart) -> None:
        if _is_vault_scored.get():
            _choices.set(list(data.summary.choices or ()))
        else:
            _choices.set(None)

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        _choices.set(None)

    async def on_before_model_generate(self, data: BeforeModelGenerate) -> None:
        choices = _choices.get()
        questions = [
            message
            for message in data.input
            if message.role == "user" and message.source == "input"
        ]
        if choices is None or not questions:
            return
        prompt = "\n".join(
            message.text for message in data.input if message.role in ("system", "user")
        )
        missing = missing_from(prompt, choices)
        if missing:
            question = questions[-1]
            if isinstance(question.content, str):
                question.content += f"\n\n{missing}"
            else:
                question.content.append(ContentText(text=missing))
