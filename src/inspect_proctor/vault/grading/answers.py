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
from itertools import islice

_ANSWER_LINE = re.compile(
    r"(?:^[ \t*#_]*+(?:final )?answer|\b(?-i:ANSWER))[ *_]*+:(?:\*\*(?=\s))?", re.I | re.M
)
_ANSWER_PHRASE = re.compile(r"\b(?:answer|(?:correct|right) (?:choice|option)) is\b:?", re.I)
_BOXED = re.compile(r"(?=\\boxed\{)")
_BREAK = re.compile(
    r"\n|(?<=[.!])\ (?=[A-Z(])|(?<=[.!]\*\*)\ |,?\ \(?(?=(?:because|since)\ )"
    r"|(?:,|\ [-\u2013\u2014])\ (?=(?i:(?:i\ )?hope\ |thank|let\ me\ know))"
)
"""Where an answer may end."""
_SENTENCE = re.compile(
    r"[*_(\-\s]{0,9}(?:(?i:(?:i )?hope |thank|let me know|cheers|good luck|because |since )"
    r"|(?:[^\W\d_]{2}|I[ '\u2019])[^\n]{0,500}? [^\n]{0,500}?[.!?:](?!\w))"
)
_HEDGE = re.compile(
    r"(?:^|[.!?(] ?)[*_]*+(?:or|alternatively|maybe|perhaps|possibly|actually|wait|no,"
    r"|otherwise|correction)(?!\w)"
    r"|\b(?:could|might|may) (?:also |well |equally )?be\b(?! (?:help|use))|\bI meant?\b"
    r"|\b(?:also|equally) (?:be )?(?:right|correct|possible|valid|acceptable|works)\b"
    r"|\bor,? (?:maybe|perhaps|possibly|else|-?\d|(?-i:[A-HJ-Z])\b)",
    re.I | re.M,
)
_RESTATED = re.compile(r"\banswer is\b:?|\bit(?:'s| is) (?=-?\d)", re.I)
_JOINING_END = re.compile(
    r"(?:[\s,;.]|(?<=\s)(?:\$|\\[(\[])|\b(?:or|and|alternatively|maybe|perhaps|possibly|else|the)\b)++\Z",
    re.I,
)
_LONGEST_ALTERNATIVE = 1000
_MOST_BREAKS, _MOST_CLOSINGS = 1000, 8
_WRAPPED = re.compile(
    r"(\*\*|__|`|\$\$?)(.+)\1|\\(?:boxed|text)\{(.+)\}|\\\((.+)\\\)|(.+)\*\*"  # **ANSWER: 42**
    r"|(\\boxed\{.+\})\s*+(?:\$\$?|\\[)\]])"  # From the box to the end of its formula.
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


def answers_in(reply: str) -> list[str]:
    """Returns each reading of a reply's one answer: whole, and without its closing sentences.

    A reply that sets two different answers side by side has none.
    """
    *earlier, last = _stated_answers(reply)
    readings = [each for answer in _without_closing(last) for each in spellings(answer)]
    if earlier and _is_an_alternative(earlier[-1], readings):
        return []
    if not _ANSWER_LINE.search(reply) and "</answer>" not in reply:
        readings += spellings(reply.strip())  # The words "answer is" may be part of the answer.
    return list(dict.fromkeys(readings))


def _stated_answers(reply: str) -> list[str]:
    """Returns what follows each mark of an answer, for the plainest kind of mark that is there."""
    before, closed, _ = reply.rpartition("</answer>")
    if closed and "<answer>" in before:
        parts = before.split("<answer>")[1:]
        return [*(x.replace("</answer>", "\n") for x in parts[:-1]), parts[-1].strip()]
    for mark in (_ANSWER_LINE, _ANSWER_PHRASE, _BOXED):
        if parts := mark.split(reply)[1:]:
            return [part.strip() for part in parts]
    return [reply.strip()]


def _is_an_alternative(earlier: str, readings: list[str]) -> bool:
    """An earlier answer that more working follows is a draft, and the last one replaces it."""
    first, *rest = _BREAK.split(earlier.strip(), maxsplit=1)
    answer = _JOINING_END.sub("", first[:_LONGEST_ALTERNATIVE])
    if not answer or any(_JOINING_END.sub("", x[:_LONGEST_ALTERNATIVE]).strip() for x in rest):
        return False
    return not {*map(plain, spellings(answer))} & {*map(plain, readings)}


def _without_closing(answer: str) -> list[str]:
    breaks = islice(_BREAK.finditer(answer), _MOST_BREAKS)
    before_prose = (cut for cut in breaks if _SENTENCE.match(answer, cut.end()))
    found = [answer]
    for cut in islice(before_prose, _MOST_CLOSINGS):
        head, tail = answer[: cut.start()].strip(), answer[cut.end() :].strip()
        if head and _is_closing(tail, head):
            found.append(head)
    return found


def _is_closing(tail: str, answer: str) -> bool:
    """Whether the sentences after an answer neither take it back nor offer another."""
    if _HEDGE.search(tail):
        return False
    same = tuple(map(plain, spellings(answer)))
    restated = (plain(x).lstrip("*`$") for x in _RESTATED.split(tail)[1:])
    return all(any(re.match(rf"{re.escape(x)}(?!\w|[.,]\d)", y) for x in same) for y in restated)


def plain(text: str) -> str:
    """Returns the text without its case, its spacing and a full stop at its end."""
    return " ".join(text.casefold().split()).removesuffix(".")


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
