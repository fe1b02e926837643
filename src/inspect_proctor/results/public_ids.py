"""The ids that a public view gives to samples whose own ids may not be shown.

A vault's item gets a pseudonym, which is the same in every run. Any other sample has no secret to
make one from, so it is called by its place in the run, and is never paired.
"""

import hmac
import re
from collections import Counter
from collections.abc import Mapping

from inspect_proctor.leaks.vault_labels import STEM, VaultLabel
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.tables import id_text

_PSEUDONYM = re.compile(r"hidden-[0-9a-f]{20}")
_PLACE = re.compile(r"sample [1-9]\d*")
_LEAST_TELLING_ANSWER = 4
"""A word with this many letters is not in an id by chance."""
_LEAST_QUESTION_START = 12
_LEAST_QUESTION_PASSAGE = 20


def pseudonym(sample: SampleId, label: VaultLabel) -> str:
    """Returns a keyed hash of the id. The key is the item's own part of its canary.

    The part that a vault's items share is left out. A revealed seed gives away the own parts of a
    run's generated items, and the shared part is short enough to be searched for from there.
    """
    key = label.canary.replace("-", "")[STEM:].encode()
    message = f"public id\n{label.id}\n{id_text(sample)}".encode(errors="backslashreplace")
    return f"hidden-{hmac.new(key, message, 'sha256').hexdigest()[:20]}"


def is_pseudonym(sample: SampleId) -> bool:
    return bool(_PSEUDONYM.fullmatch(str(sample)))


def place_name(number: int) -> str:
    return f"sample {number}"


def is_place_name(sample: SampleId) -> bool:
    return bool(_PLACE.fullmatch(str(sample)))


def revealing_ids(marks: Mapping[SampleId, str]) -> set[SampleId]:
    """Returns the ids that hold their own sample's question or target.

    `marks` are what `Brief.mark` gives. A short target, such as 7 or B, is in some ids by chance,
    and to hide only those would give it away. So it counts where half of the ids of one form have
    theirs.
    """
    found: set[SampleId] = set()
    short: set[SampleId] = set()
    for place, (sample, mark) in enumerate(marks.items(), 1):
        question, *targets = mark.split("\n")
        text = str(sample)
        if _holds_question(text, question) or any(_holds_words(text, x) for x in targets):
            found.add(sample)
        # Inspect numbers the samples that have no id.
        elif sample != place and any(_holds_token(text, x) for x in targets):
            short.add(sample)
    forms = Counter(map(_form, marks))
    matching = Counter(map(_form, short))
    return found | {x for x in short if 2 * matching[_form(x)] >= forms[_form(x)]}


def _holds_question(sample: str, question: str) -> bool:
    ours, asked = _letters(sample), _letters(question)
    if len(asked) >= _LEAST_TELLING_ANSWER and asked in ours:
        return True
    if len(ours) >= _LEAST_QUESTION_START and asked.startswith(ours):
        return True
    starts = range(len(ours) - _LEAST_QUESTION_PASSAGE + 1)
    return any(ours[at : at + _LEAST_QUESTION_PASSAGE] in asked for at in starts)


def _holds_words(sample: str, target: str) -> bool:
    answer = _letters(target)
    is_telling = len(answer) >= _LEAST_TELLING_ANSWER and not answer.isdigit()
    return is_telling and answer in _letters(sample)


def _holds_token(sample: str, target: str) -> bool:
    ours, answer = _tokens(sample), _tokens(target)
    return bool(answer) and f" {answer} " in f" {ours} "


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _tokens(text: str) -> str:
    return " ".join(re.findall(r"\d+|[^\W\d_]+", text.casefold()))


def _form(sample: SampleId) -> str:
    return re.sub(r"\d+", "#", str(sample))
