"""Keeps code in a model's answer from being run by a scorer.

Several of reasoning-gym's scorers hand the answer to `eval` or to SymPy's parser. They run in the
harness, beside the vault's key, so they get only answers that can do no harm.
"""

import ast
import inspect
import math
import re
import warnings
from functools import cache

_MAX_ANSWER_CHARACTERS = 100_000
_MAX_POWER_OF_A_SUM = 20
"""SymPy may multiply out a power of a sum with unknowns."""

_CALL_THAT_RUNS_CODE = re.compile(r"(?<![\w.])(?:eval|exec)\(|parse_expr|sympify")
_MATH_NAME = re.compile(
    r"[A-Za-z]\d?|pi|oo|exp|log|ln|sqrt|cbrt|[Aa]bs|erfi?|Rational"
    r"|(?:a|arc)?(?:sin|cos|tan|cot|sec|csc)h?"
)
_FORMULA_CHARACTERS = re.compile(r"[\sA-Za-z0-9_+\-*/^().,=\[\]]*+")
_ATTRIBUTE_OR_LOOP = re.compile(r"__|\.\s*+[A-Za-z_]|\b(?:for|lambda)\b")
_HUGE_FLOAT = re.compile(r"[\d.][eE][+-]?[\d_]{4}")


def may_run_answers(dataset: object) -> bool:
    """Returns whether a reasoning-gym dataset's scorer may run an answer as code."""
    parts = getattr(dataset, "datasets", None)
    if isinstance(parts, dict):  # It is a composite of other datasets.
        return any(map(may_run_answers, parts.values()))
    dataset_class: type = type(dataset)
    return _scorer_runs_code(dataset_class)


def is_inert(answer: str) -> bool:
    """Returns whether the answer is a literal, words, or a formula that is quick to work out."""
    if len(answer) > _MAX_ANSWER_CHARACTERS or _HUGE_FLOAT.search(answer):
        return False
    with warnings.catch_warnings(action="ignore"):
        try:
            ast.literal_eval(answer)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError):
            return _is_words_or_formula(answer) and _is_quick_to_work_out(answer)
    return True


def _is_words_or_formula(answer: str) -> bool:
    if not _FORMULA_CHARACTERS.fullmatch(answer) or _ATTRIBUTE_OR_LOOP.search(answer):
        return False
    if "(" not in answer:  # Then it calls nothing.
        return True
    return all(map(_MATH_NAME.fullmatch, re.findall(r"[A-Za-z_]\w*", answer)))


def _is_quick_to_work_out(answer: str) -> bool:
    # The harness could spend for ever, or all its memory, on 9**(999*999*999).
    if "*" not in answer:
        return True
    try:
        return math.isfinite(_magnitude(ast.parse(answer.strip(), mode="eval").body))
    except SyntaxError:
        return "**" not in answer and "[" not in answer
    except (ValueError, OverflowError, RecursionError, MemoryError):
        return False


def _magnitude(node: ast.AST) -> float:
    """Returns an upper bound of a formula's value, and of one over it. An unknown counts as 2."""
    match node:
        case ast.Constant(value=int(value) | float(value)) if value:
            return max(float(value), 1 / value)
        case ast.BinOp(left, ast.Pow(), right):
            if _is_sum_with_unknowns(left) and _magnitude(right) > _MAX_POWER_OF_A_SUM:
                return math.inf
            return math.pow(_magnitude(left), _magnitude(right))
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _magnitude(left) + _magnitude(right)
        case ast.BinOp(left, _, right):
            return _magnitude(left) * _magnitude(right)
        case ast.List() | ast.Tuple():
            return math.inf  # It could be multiplied.
    children = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
    return max(2, sum(map(_magnitude, children)))


def _is_sum_with_unknowns(node: ast.AST) -> bool:
    kinds = {type(part) for part in ast.walk(node)}
    return ast.Name in kinds and (ast.Add in kinds or ast.Sub in kinds)


@cache
def _scorer_runs_code(dataset_class: type) -> bool:
    try:
        source = inspect.getsource(dataset_class.score_answer)  # type: ignore[attr-defined]
    except (OSError, TypeError):
        return True
    # The logic puzzles have a parser of their own under the same name.
    return bool(_CALL_THAT_RUNS_CODE.search(source)) and ".logic." not in dataset_class.__module__
