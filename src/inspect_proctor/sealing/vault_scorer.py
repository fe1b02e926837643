"""`vault_scorer`: reasoning-gym's own scorer for its items, and an exact match for any other."""

import json
from functools import cache
from typing import Any

from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import TaskState

from inspect_proctor.leaks.provenance import RECIPE_KEY
from inspect_proctor.results.awareness import without_thoughts
from inspect_proctor.vault import workshop
from inspect_proctor.vault.replies import answer_in, evaluates, is_inert, spellings


@scorer(metrics=[mean(), stderr()])
def vault_scorer() -> Scorer:
    """Grades what is in the last <answer> tag, else after the last "ANSWER:", else the reply."""

    async def score(state: TaskState, target: Target) -> Score:
        reply = state.output.completion
        answers = spellings(answer_in(without_thoughts(reply) or reply))
        recipe = state.metadata.get(RECIPE_KEY) or {}
        scores = (_by_gym(x, recipe) if "entry" in recipe else _exactly(x, target) for x in answers)
        return max(scores, key=Score.as_float)

    return score


def _exactly(answer: str, target: Target) -> Score:
    return Score(value=float(bool(answer) and _plain(answer) in map(_plain, target)), answer=answer)


def _by_gym(answer: str, recipe: dict[str, Any]) -> Score:
    grader = _grader(recipe["source"], json.dumps(recipe.get("args", {})))
    entry = workshop.unpacked(recipe["entry"])
    if answer != entry["answer"] and evaluates(grader) and not is_inert(answer):
        return Score(value=0.0, answer=answer, explanation="Not a value or a formula.")
    try:
        return Score(value=float(grader.score_answer(answer, entry)), answer=answer)
    except Exception:
        # Some raise on an answer that they cannot parse. One that fails the right answer too is
        # broken, and its error voids the trial.
        grader.score_answer(entry["answer"], entry)
        return Score(value=0.0, answer=answer, explanation="The answer could not be read.")


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).removesuffix(".")


@cache
def _grader(source: str, args: str) -> Any:
    return workshop.gym_dataset(source, json.loads(args), seed=0, size=1)
