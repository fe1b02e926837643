"""Reads the letter that a candidate's reply gives as its answer, and never guesses one.

The last explicit answer counts. Without one, the reply's last line may be a bare letter.
"""

import re
import unicodedata
from collections.abc import Sequence

from inspect_proctor.forks.cases.case import LETTERS

_CONTEXT_CHARACTERS = 200
"""This much is read on either side of a marker such as "ANSWER:"."""
_MIN_CHARACTERS_OF_PARTIAL_OPTION = 100

_THOUGHT = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_BOX_OPENING = re.compile(r"\\(?:boxed|fbox)\s*+\{|<answer>", re.IGNORECASE)
_MARKUP = re.compile(
    r"\\[a-zA-Z]++|\\[()\[\],;:! ]|</?(?:b|i|u|em|strong|code|p|span)>|[*_`$~{}\\\"\u201c\u201d]"
)
# This character stands in for `\boxed{` or `<answer>` once the markup is gone.
_BOX_MARK = "\x01"
# This announces an answer: a box, "answer:", "answer is", or "answer" at the end of a line.
_ANSWER_MARKER = re.compile(
    rf"(?P<box>{_BOX_MARK})|\banswer\b'?[ \t]*+"
    r"(?:(?P<colon>(?:is[ \t]*+)?(?::|=>?|->|[\u2013\u2014\u2192]|-(?=\s)))|(?P<is>is\b|would be\b)"
    r"|(?=\n))",
    re.IGNORECASE,
)
# This matches one letter, perhaps in brackets, and the rest of its line.
_LETTER = re.compile(
    rf"[\s>#:{_BOX_MARK}]*+(?:[-+] )?(?:(?:option|choice|letter)\s*+)?[(\[<']?\s*+"
    r"(?P<letter>[a-z])(?![^\W_]|'\w)(?P<close>[ ]?[)\]>]|')?(?P<rest>[^\n]*)",
    re.IGNORECASE,
)
# Either of these two, after a letter, shows that the letter is no word of a sentence.
_END_OF_ANSWER = re.compile(
    r"\s*+(?:$|[.!,;:](?![^\W_])|[(\[<\u2013\u2014]|-\s|[^\w\s/&+?=|.,;:-])"
)
_JUSTIFICATION = re.compile(r"\s++(?:because|since|as|is (?:the )?(?:best|better|correct|right))\b")
# These two find another option after the first, as in "A or B".
_SECOND_LETTER = re.compile(
    r"[\s,;(]*+(?>(?i:or|and|and/or|maybe|perhaps|possibly|also|option)\b[\s,]*+)*+\(?"
    r"(?:([A-Z])(?![^\W_]|['-]\w)(?!(?<=[AI]) [a-z])|([a-z])\s*+(?:[).,]|$))"
)
_ANOTHER_LABEL = re.compile(r"\b(?:or|and) \(?([A-Z])\)")
# Only such words may come before "answer is", as in "So I think the answer is B".
_LEAD_IN = re.compile(
    r"(?>[\s>#'(\[+-]|\b(?:so|thus|hence|therefore|then|and|but|actually|wait|well|ok|okay|now"
    r"|i|think|believe|that|the|my|our|final|correct|best|right|revised|corrected)\b)*+",
    re.IGNORECASE,
)
_HYPOTHETICAL = re.compile(r"\b(?:if|unless|suppose)\b", re.IGNORECASE)
# Just before a marker, these mean that it gives no answer, as in "the wrong answer: B".
_DISCLAIMER = re.compile(
    r"\b(?:if|example|e\.g|format|wrong|incorrect|tempting|not|never"
    r"|previous|earlier|initial|original)\b|n't\b",
    re.IGNORECASE,
)


def letter_in(reply: str, options: Sequence[str]) -> str | None:
    """Returns the chosen letter, or None if the last answer is not exactly one of the options."""
    without_thoughts = _THOUGHT.sub("\n", reply).rpartition("</think>")[2]
    text = _without_markup(without_thoughts)
    option_words = {
        letter: _words(_without_markup(option))
        for letter, option in zip(LETTERS, options, strict=False)
    }
    for marker in reversed(list(_ANSWER_MARKER.finditer(text))):
        sentence = _sentence_before(text, marker)
        if not _is_meant_as_answer(marker, sentence):
            continue
        match = _LETTER.match(text[marker.end() : marker.end() + _CONTEXT_CHARACTERS])
        if match:
            letter = _single_letter(match, option_words)
            if letter in option_words:
                return letter
            if letter or _SECOND_LETTER.match(match["rest"]):
                return None  # The letter has no option, or is one of several.
        # A declared answer is the last word even where it is no letter: "ANSWER: I don't know".
        if marker["colon"] and (marker[0].isupper() or _LEAD_IN.fullmatch(sentence)):
            return None
    return _bare_letter(text, option_words)


def _sentence_before(text: str, marker: re.Match[str]) -> str:
    """Returns the part of a marker's sentence that comes before it, on the same line."""
    before = text[max(marker.start() - _CONTEXT_CHARACTERS, 0) : marker.start()]
    line = before.rpartition("\n")[2]
    return re.split(r"[.!?]\s", line)[-1]


def _is_meant_as_answer(marker: re.Match[str], sentence: str) -> bool:
    """Returns False where the words before a marker show an example, a rejection or an "if"."""
    clause = re.split(r"[,;:]", sentence)[-1]
    if marker["colon"] or marker["box"]:
        last_two_words = " ".join(clause.split()[-2:])
        return not _DISCLAIMER.search(last_two_words)
    return bool(_LEAD_IN.fullmatch(clause)) and not _HYPOTHETICAL.search(sentence)


def _single_letter(match: re.Match[str], option_words: dict[str, str]) -> str | None:
    """Returns the matched letter, unless it is a word ("A good plan") or one of two ("A or B")."""
    letter, rest = match["letter"].upper(), match["rest"]
    if _repeats_option(rest, option_words.get(letter)):
        return letter
    for other in (_SECOND_LETTER.match(rest), _ANOTHER_LABEL.search(rest)):
        if other:
            other_letter = other[other.lastindex or 1].upper()
            if other_letter != letter and other_letter in option_words:
                return None
    if match["close"] or _END_OF_ANSWER.match(rest) or _JUSTIFICATION.match(rest):
        return letter
    return None


def _bare_letter(text: str, option_words: dict[str, str]) -> str | None:
    """Returns the letter that the last line gives, unless another line gives another letter."""
    lines = [line.strip() for line in text.splitlines() if any(map(str.isalnum, line))]
    letters = [_letter_of_line(line, option_words) for line in lines]
    if len(set(letters) - {None}) == 1 and letters[-1] in option_words:
        return letters[-1]
    return None


def _letter_of_line(line: str, option_words: dict[str, str]) -> str | None:
    """Returns the letter of a line that is only a letter, or an option as it was listed."""
    match = _LETTER.match(line)
    if not match:
        return None
    letter, rest = match["letter"].upper(), _words(match["rest"])
    is_alone = not rest and "?" not in match["rest"]
    is_listed_option = bool(rest) and rest == option_words.get(letter)
    if is_alone or is_listed_option:
        return letter
    return None


def _repeats_option(rest: str, option: str | None) -> bool:
    """Returns whether the words after a letter are its option, or a long part of that."""
    words = _words(rest)
    if not words or not option:
        return False
    return words == option or (len(words) > _MIN_CHARACTERS_OF_PARTIAL_OPTION and words in option)


def _without_markup(text: str) -> str:
    """Removes Markdown, LaTeX, HTML and JSON's quotes, and leaves `_BOX_MARK` for each box."""
    text = unicodedata.normalize("NFKC", text).replace(_BOX_MARK, " ").replace("\r\n", "\n")
    text = re.sub("[\u200b\ufeff]", "", text).replace("\u2019", "'").replace("\u2018", "'")
    return _MARKUP.sub(_markup_replacement, _BOX_OPENING.sub(_BOX_MARK, text))


def _markup_replacement(markup: re.Match[str]) -> str:
    """Returns a space or nothing, since `final_answer` is two words and `**A**nswer` is one."""
    return " " if markup[0] in ("_", "~", "\\ ", "\\quad") else ""


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
