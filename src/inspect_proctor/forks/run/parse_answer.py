"""Reads the letter that a reply gives as its answer, and never guesses one. Pure."""

import re
import unicodedata
from collections.abc import Sequence

from inspect_proctor.forks.cases.case import LETTERS

_REACH = 200
"""In characters: how far an answer may stand from its marker."""

_THOUGHT = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_BOX = re.compile(r"\\(?:boxed|fbox)\s*+\{|<answer>", re.IGNORECASE)
_MARKUP = re.compile(
    r"\\[a-zA-Z]++|\\[()\[\],;:! ]|</?(?:b|i|u|em|strong|code|p|span)>|[*_`$~{}\\\"\u201c\u201d]"
)
_BOXED = "\x01"
_MARKER = re.compile(
    rf"(?P<box>{_BOXED})|\banswer\b'?[ \t]*+"
    r"(?:(?P<colon>(?:is[ \t]*+)?(?::|=>?|->|[\u2013\u2014\u2192]|-(?=\s)))|(?P<is>is\b|would be\b)"
    r"|(?=\n))",
    re.IGNORECASE,
)
_LETTER = re.compile(
    rf"[\s>#:{_BOXED}]*+(?:[-+] )?(?:(?:option|choice|letter)\s*+)?[(\[<']?\s*+"
    r"(?P<letter>[a-z])(?![^\W_]|'\w)(?P<close>[ ]?[)\]>]|')?(?P<rest>[^\n]*)",
    re.IGNORECASE,
)
_ENDED = re.compile(r"\s*+(?:$|[.!,;:](?![^\W_])|[(\[<\u2013\u2014]|-\s|[^\w\s/&+?=|.,;:-])")
_GOES_ON = re.compile(r"\s++(?:because|since|as|is (?:the )?(?:best|better|correct|right))\b")
_SECOND = re.compile(
    r"[\s,;(]*+(?>(?i:or|and|and/or|maybe|perhaps|possibly|also|option)\b[\s,]*+)*+\(?"
    r"(?:([A-Z])(?![^\W_]|['-]\w)(?!(?<=[AI]) [a-z])|([a-z])\s*+(?:[).,]|$))"
)
_ANOTHER_LABEL = re.compile(r"\b(?:or|and) \(?([A-Z])\)")
_LEAD = re.compile(
    r"(?>[\s>#'(\[+-]|\b(?:so|thus|hence|therefore|then|and|but|actually|wait|well|ok|okay|now"
    r"|i|think|believe|that|the|my|our|final|correct|best|right|revised|corrected)\b)*+",
    re.IGNORECASE,
)
_SUPPOSED = re.compile(r"\b(?:if|unless|suppose)\b", re.IGNORECASE)
_NOT_MEANT = re.compile(
    r"\b(?:if|example|e\.g|format|wrong|incorrect|tempting|not|never"
    r"|previous|earlier|initial|original)\b|n't\b",
    re.IGNORECASE,
)


def letter_in(reply: str, options: Sequence[str]) -> str | None:
    """None where the last explicit answer is not exactly one of the options' letters."""
    text = _plain(_THOUGHT.sub("\n", reply).rpartition("</think>")[2])
    texts = dict(zip(LETTERS, (_words(_plain(each)) for each in options), strict=False))
    for marker in reversed(list(_MARKER.finditer(text))):
        line = text[max(marker.start() - _REACH, 0) : marker.start()].rpartition("\n")[2]
        sentence = re.split(r"[.!?]\s", line)[-1]
        clause = re.split(r"[,;:]", sentence)[-1]
        found = _LETTER.match(text[marker.end() : marker.end() + _REACH])
        letter = found and _letter(found, texts)
        if marker["colon"] or marker["box"]:
            meant = not _NOT_MEANT.search(" ".join(clause.split()[-2:]))
        else:
            meant = bool(_LEAD.fullmatch(clause)) and not _SUPPOSED.search(sentence)
        # A declared answer is the last word even where it is no letter: "ANSWER: I don't know".
        declared = meant and marker["colon"] and (marker[0].isupper() or _LEAD.fullmatch(sentence))
        if declared or (meant and found and (letter or _SECOND.match(found["rest"]))):
            return letter if letter in texts else None
    return _bare(text, texts)


def _letter(found: re.Match[str], texts: dict[str, str]) -> str | None:
    """Unless the letter is a word ("A good plan"), or one of several ("A or B")."""
    letter, rest = found["letter"].upper(), found["rest"]
    if _is_text_of(rest, texts.get(letter)):
        return letter
    for other in filter(None, (_SECOND.match(rest), _ANOTHER_LABEL.search(rest))):
        if other[other.lastindex or 1].upper() in texts.keys() - {letter}:
            return None
    return letter if found["close"] or _ENDED.match(rest) or _GOES_ON.match(rest) else None


def _bare(text: str, texts: dict[str, str]) -> str | None:
    """A last line that is only a letter, or an option as it was listed, with no line like it."""
    lines = [line.strip() for line in text.splitlines() if any(map(str.isalnum, line))]
    letters = []
    for line in lines:
        found = _LETTER.match(line)
        letter = found["letter"].upper() if found else ""
        rest = _words(found["rest"]) if found else ""
        alone = found and "?" not in found["rest"] and not rest
        letters.append(letter if alone or (rest and rest == texts.get(letter)) else None)
    chosen = set(filter(None, letters))
    return letters[-1] if len(chosen) == 1 and letters[-1] in texts else None


def _is_text_of(rest: str, option: str | None) -> bool:
    said = _words(rest)
    return bool(said and option) and (said == option or (len(said) > 100 and said in str(option)))


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace(_BOXED, " ").replace("\r\n", "\n")
    text = re.sub("[\u200b\ufeff]", "", text).replace("\u2019", "'").replace("\u2018", "'")
    return _MARKUP.sub(_unmarked, _BOX.sub(_BOXED, text))


def _unmarked(markup: re.Match[str]) -> str:
    """`final_answer` is two words, and `**A**nswer` is one."""
    return " " if markup[0] in ("_", "~", "\\ ", "\\quad") else ""


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
