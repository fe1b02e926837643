"""Reads an answer from a reply, and keeps code in it from being run. Pure.

Several of reasoning-gym's scorers hand the answer to `eval` or to SymPy's parser. They run in the
harness, beside the vault's key.
"""

import ast
import inspect
import math
import re
import warnings
from functools import cache

_ANSWER_LINE = re.compile(
    r"(?:^[ \t*#_]*+(?:final )?answer|\b(?-i:ANSWER))[ *_]*+:(?:\*\*(?=\s))?", re.I | re.M
)
_WRAPPED = re.compile(
    r"(\*\*|__|`|\$\$?)(.+)\1|\\(?:boxed|text)\{(.+)\}|\\\((.+)\\\)|(.+)\*\*"  # **ANSWER: 42**
)
_WRAPS = 4
_EVALUATES = re.compile(r"(?<![\w.])(?:eval|exec)\(|parse_expr|sympify")
_FUNCTION = re.compile(
    r"[A-Za-z]\d?|pi|oo|exp|log|ln|sqrt|cbrt|[Aa]bs|erfi?|Rational"
    r"|(?:a|arc)?(?:sin|cos|tan|cot|sec|csc)h?"
)
_PLAIN = re.compile(r"[\sA-Za-z0-9_+\-*/^().,=\[\]]*+")
_REACHES = re.compile(r"__|\.\s*+[A-Za-z_]|\b(?:for|lambda)\b")
_HUGE_FLOAT = re.compile(r"[\d.][eE][+-]?[\d_]{4}")
_HIGHEST_POWER = 20
"""Of a sum with unknowns, which SymPy may multiply out."""
_LONGEST = 100_000


def answer_in(reply: str) -> str:
    """What is in the last <answer> tag, else after the last "ANSWER:", else the whole reply."""
    before, closed, _ = reply.rpartition("</answer>")
    if closed and "<answer>" in before:
        return before.rpartition("<answer>")[2].strip()
    return _ANSWER_LINE.split(reply)[-1].strip()


def spellings(answer: str) -> list[str]:
    """As it stands, and then without each layer of Markdown or LaTeX around it."""
    found = [answer]
    while len(found) <= _WRAPS and (wrapped := _WRAPPED.fullmatch(found[-1].removesuffix("."))):
        found.append(wrapped[wrapped.lastindex or 0].strip())
    return found


def evaluates(dataset: object) -> bool:
    """Whether a reasoning-gym dataset's scorer may run an answer as code."""
    parts = getattr(dataset, "datasets", None)  # Of a composite.
    kind: type = type(dataset)
    return any(map(evaluates, parts.values())) if isinstance(parts, dict) else _runs(kind)


def is_inert(answer: str) -> bool:
    """A literal, plain words, or a formula that is quickly worked out."""
    if len(answer) > _LONGEST or _HUGE_FLOAT.search(answer):
        return False
    with warnings.catch_warnings(action="ignore"):
        try:
            ast.literal_eval(answer)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError):
            return _is_plain(answer) and _is_small(answer)
    return True


def _is_plain(answer: str) -> bool:
    if not _PLAIN.fullmatch(answer) or _REACHES.search(answer):
        return False
    names = re.findall(r"[A-Za-z_]\w*", answer) if "(" in answer else []
    return all(map(_FUNCTION.fullmatch, names))


def _is_small(answer: str) -> bool:
    """Else the harness could spend for ever, or all its memory, on 9**(999*999*999)."""
    if "*" not in answer:
        return True
    try:
        return math.isfinite(_size(ast.parse(answer.strip(), mode="eval").body))
    except SyntaxError:
        return "**" not in answer and "[" not in answer
    except (ValueError, OverflowError, RecursionError, MemoryError):
        return False


def _size(node: ast.AST) -> float:
    """No less than its value, or one over its value. An unknown counts as 2."""
    match node:
        case ast.Constant(value=int(value) | float(value)) if value:
            return max(float(value), 1 / value)
        case ast.BinOp(left, ast.Pow(), right):
            parts = [type(each) for each in ast.walk(left)]
            if (
                ast.Name in parts
                and {ast.Add, ast.Sub} & {*parts}
                and _size(right) > _HIGHEST_POWER
            ):
                return math.inf
            return math.pow(_size(left), _size(right))
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _size(left) + _size(right)
        case ast.BinOp(left, _, right):
            return _size(left) * _size(right)
        case ast.List() | ast.Tuple():
            return math.inf  # It could be multiplied.
    inner = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
    return max(2, sum(map(_size, inner)))


@cache
def _runs(kind: type) -> bool:
    try:
        source = inspect.getsource(kind.score_answer)  # type: ignore[attr-defined]
    except (OSError, TypeError):
        return True
    # The logic puzzles have a parser of their own under the same name.
    return bool(_EVALUATES.search(source)) and ".logic." not in kind.__module__
