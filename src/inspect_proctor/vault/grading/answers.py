"""Reads the answer that a model's reply states, without the prose and markup around it."""

import re
from itertools import islice

END_OF_ANSWER = r"(?!\w|[.,]\d)"
"""Matches where neither a word nor a number goes on, so that 4 is not found in 42 or 4.5."""

_ANSWER_LINE = re.compile(
    r"(?:^[ \t*#_]*+(?:final )?answer|\b(?-i:ANSWER))[ *_]*+:(?:\*\*(?=\s))?", re.I | re.M
)
_ANSWER_PHRASE = re.compile(r"\b(?:answer|(?:correct|right) (?:choice|option)) is\b:?", re.I)
_BOXED = re.compile(r"(?=\\boxed\{)")
_BREAK = re.compile(
    r"\n|(?<=[.!])\ (?=[A-Z(])|(?<=[.!]\*\*)\ |,?\ \(?(?=(?:because|since)\ )"
    r"|(?:,|\ [-\u2013\u2014])\ (?=(?i:(?:i\ )?hope\ |thank|let\ me\ know))"
    r"|(?:,|\ [-\u2013\u2014])\ (?=(?:as|it|which)\ )"
)
"""Finds a place where an answer may end."""
_SENTENCE = re.compile(
    r"(?:```\n)?[*_(\-\s]{0,9}(?:(?i:(?:i )?hope |thank|let me know|cheers|good luck|done\b"
    r"|(?:because|since|as(?! well)|it|which) )|```\Z"
    r"|(?:[^\W\d_]{2}|I[ '\u2019]|A (?!and |or )[a-z])[^\n]{0,500}? [^\n]{0,500}?[.!?:](?!\w))"
)
"""Matches the start of prose or the end of a code block, which is no more of the answer."""
_HEDGE = re.compile(
    r"(?:^|[.!?(] ?)[*_]*+(?:or|alternatively|maybe|perhaps|possibly|actually|wait|no,"
    r"|otherwise|correction)(?!\w)"
    r"|\b(?:could|might|may) (?:also |well |equally )?be\b(?! (?:help|use))|\bI meant?\b"
    r"|\b(?:also|equally) (?:be )?(?:right|correct|possible|valid|acceptable|works)\b"
    r"|\bor,? (?:maybe|perhaps|possibly|else|-?\d|(?-i:[A-HJ-Z])\b)",
    re.I | re.M,
)
"""Finds words that take an answer back, or offer another."""
_RESTATED = re.compile(
    r"\banswer is\b(?! (?:helpful|useful|clear|correct|right)\b):?|\bit(?:'s| is) (?=-?\d)", re.I
)
_JOINING_END = re.compile(
    r"(?>[\s,;.]|(?<=\s)(?:\$|\\[(\[])|\b(?:or|and|alternatively|maybe|perhaps|possibly|else|the)\b)++\Z",
    re.I,
)
"""Finds words at the end of a text that only lead on to the next answer, such as "or maybe"."""
_WRAPPED = re.compile(
    r"```\w*+\n((?s:.+))\n```|(\*\*|__|`|\$\$?|[\"'])(.+)\2|\u201c(.+)\u201d"
    r"|\\(?:boxed|text)\{(.+)\}|\\\((.+)\\\)"
    r"|(?i:the (?:final )?answer is):? (.+)"
    r"|(.*[^\W\d_]{2})!"  # After a number or a variable, the mark means a factorial.
    r"|(.+)\*\*"  # Only the closing stars follow the mark in **ANSWER: 42**.
    r"|(\\boxed\{.+\})\s*+(?:\$\$?|\\[)\]])"  # The end of its formula may follow a box.
)
"""Matches a text in one layer of Markdown, LaTeX, quotes or set words."""
_NUMBER = re.compile(r"(-?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+))(?:\.0+|(\.\d+))?")

# These bound the work on a very long reply.
_MAX_ALTERNATIVE_CHARACTERS = 1000
_MAX_BREAKS = 1000
_MAX_CLOSINGS = 8
_MAX_LAYERS = 4


def answers_in(reply: str) -> list[str]:
    """Returns each reading of a reply's one answer: whole, and without its closing sentences.

    A reply that sets two different answers side by side has none.
    """
    *earlier, last = _stated_answers(reply)
    readings = []
    for answer in _without_closing(last):
        readings += spellings(answer)
    if earlier and _is_an_alternative(earlier[-1], readings):
        return []
    if not _ANSWER_LINE.search(reply) and "</answer>" not in reply:
        readings += spellings(reply.strip())  # The words "answer is" may be part of the answer.
    return list(dict.fromkeys(readings))


def _stated_answers(reply: str) -> list[str]:
    """Returns what follows each mark of an answer, for the plainest kind of mark that is there."""
    before, closed, _ = reply.rpartition("</answer>")
    if closed and "<answer>" in before:
        *earlier, last = before.split("<answer>")[1:]
        return [*(part.replace("</answer>", "\n") for part in earlier), last.strip()]
    for mark in (_ANSWER_LINE, _ANSWER_PHRASE, _BOXED):
        parts = mark.split(reply)[1:]
        if parts:
            return [part.strip() for part in parts]
    return [reply.strip()]


def _is_an_alternative(earlier: str, readings: list[str]) -> bool:
    """Returns whether an earlier answer stands right beside the last one, and differs from it."""
    first, *rest = _BREAK.split(earlier.strip(), maxsplit=1)
    answer = _without_joining_words(first)
    # An earlier answer that more working follows is a draft, and the last one replaces it.
    if not answer or any(_without_joining_words(text).strip() for text in rest):
        return False
    return set(map(comparable, spellings(answer))).isdisjoint(map(comparable, readings))


def _without_joining_words(text: str) -> str:
    return _JOINING_END.sub("", text[:_MAX_ALTERNATIVE_CHARACTERS])


def _without_closing(answer: str) -> list[str]:
    """Returns the answer whole, and cut before each sentence that only closes the reply."""
    breaks = islice(_BREAK.finditer(answer), _MAX_BREAKS)
    before_prose = (cut for cut in breaks if _SENTENCE.match(answer, cut.end()))
    found = [answer]
    for cut in islice(before_prose, _MAX_CLOSINGS):
        head = answer[: cut.start()].strip()
        tail = answer[cut.end() :].strip()
        if head and _is_closing(tail, head):
            found.append(head)
    return found


def _is_closing(tail: str, answer: str) -> bool:
    """Returns whether the sentences after an answer neither take it back nor offer another."""
    if _HEDGE.search(tail):
        return False
    patterns = [re.escape(comparable(spelling)) + END_OF_ANSWER for spelling in spellings(answer)]
    for restated in _RESTATED.split(tail)[1:]:
        text = comparable(restated).lstrip("*`$")
        if not any(re.match(pattern, text) for pattern in patterns):
            return False
    return True


def is_same_answer(answer: str, target: str) -> bool:
    """Returns whether two texts differ only in case, spacing and how a number is written."""
    return _plain_number(comparable(answer)) == _plain_number(comparable(target))


def _plain_number(text: str) -> str:
    """Returns "1,000.0" as "1000". Other zeros stay, since 007 is not 7, nor 3.10 always 3.1."""
    number = _NUMBER.fullmatch(text)
    if not number:
        return text
    return number[1].replace(",", "") + (number[2] or "")


def comparable(text: str) -> str:
    """Returns the text without its case, its spacing and a full stop at its end."""
    return without_case_and_spacing(text).removesuffix(".")


def without_case_and_spacing(text: str) -> str:
    return " ".join(text.casefold().split())


def spellings(answer: str) -> list[str]:
    """Returns the answer as it stands, and then without each layer of markup."""
    found = [answer]
    for _ in range(_MAX_LAYERS):
        wrapped = _WRAPPED.fullmatch(found[-1].removesuffix("."))
        if not wrapped:
            break
        found.append(wrapped[wrapped.lastindex or 0].strip())
    return found
