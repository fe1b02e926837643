"""Defines `vault_scorer`, which grades a reply to a vault's item.

An item from reasoning-gym goes to its generator's own scorer. Any other needs the right choices, or
an exact match. The rules for reading an answer are in `vault/grading/`.
"""

import json
from functools import cache
from typing import Any

from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import TaskState

from inspect_proctor.errors import InputError
from inspect_proctor.leaks.vault_labels import RECIPE_KEY
from inspect_proctor.results.awareness_question import without_thoughts
from inspect_proctor.sealing.vault import prompt_hooks
from inspect_proctor.vault.generators import process
from inspect_proctor.vault.grading.answers import answers_in, is_same_answer
from inspect_proctor.vault.grading.choices import choices_named, right_choices
from inspect_proctor.vault.grading.code_in_answers import is_inert, may_run_answers


@scorer(metrics=[mean(), stderr()])
def vault_scorer() -> Scorer:
    """Grades the answer that a reply states. The model is told how to state it."""
    prompt_hooks.register()

    async def score(state: TaskState, target: Target) -> Score:
        reply = state.output.completion
        answers = answers_in(without_thoughts(reply) or reply)
        if not answers:
            return Score(value=0.0, explanation="The reply gives two different answers.")
        best = max((_grade(answer, state, target) for answer in answers), key=Score.as_float)
        if not best.value:
            _require_gradable_choice(answers, _choices_of(state), target)
        return best

    return score


def _choices_of(state: TaskState) -> list[str]:
    # A solver that shuffles the choices puts the reply back into their first order.
    in_first_order = sorted(state.choices, key=lambda choice: choice.original_position)
    return [choice.value for choice in in_first_order]


def _require_gradable_choice(answers: list[str], choices: list[str], target: Target) -> None:
    """Raises if the reply names a choice and the target names none, so that it is no zero."""
    if not choices or right_choices(target, choices):
        return
    if any(choices_named(answer, choices) for answer in answers):
        raise InputError(
            "The item's answer is neither the letter nor the text of a choice. A number could "
            "count from 0 or from 1. Give the letter, with `proctor vault add --correct`."
        )


def _grade(answer: str, state: TaskState, target: Target) -> Score:
    recipe = state.metadata.get(RECIPE_KEY) or {}
    if "entry" in recipe:
        return _grade_by_gym(answer, recipe)
    choices = _choices_of(state)
    right = right_choices(target, choices) if choices else None
    if right:
        named = choices_named(answer, choices) or ()
        is_right = {choices[index] for index in named} == {choices[index] for index in right}
    else:
        is_right = bool(answer) and any(is_same_answer(answer, text) for text in target)
    return Score(value=float(is_right), answer=answer)


def _grade_by_gym(answer: str, recipe: dict[str, Any]) -> Score:
    grader = _gym_grader(recipe["source"], json.dumps(recipe.get("args", {})))
    entry = process.unpacked(recipe["entry"])
    if answer != entry["answer"] and may_run_answers(grader) and not is_inert(answer):
        return Score(value=0.0, answer=answer, explanation="Not a value or a formula.")
    try:
        return Score(value=float(grader.score_answer(answer, entry)), answer=answer)
    except Exception:
        # Some raise on an answer that they cannot parse. One that fails the right answer too is
        # broken, and its error voids the trial.
        grader.score_answer(entry["answer"], entry)
        return Score(value=0.0, answer=answer, explanation="The answer could not be read.")


@cache
def _gym_grader(source: str, args: str) -> Any:
    return process.gym_dataset(source, json.loads(args), seed=0, size=1)
