"""Decides which samples' ids a public view may not show, and makes the ids that replace them.

A vault's item gets a pseudonym, which is the same in every run. Any other sample has no secret to
make one from, so it is called by its place in the run, and is never paired.
"""

import hmac
import re
from collections import Counter
from collections.abc import Mapping

from inspect_proctor.leaks.vault_labels import CANARY_STEM_DIGITS, VaultLabel
from inspect_proctor.public_fields import letters_of
from inspect_proctor.results.stored.records import SampleId
from inspect_proctor.tables import id_text

_PSEUDONYM = re.compile(r"hidden-[0-9a-f]{20}")
_PLACE = re.compile(r"sample [1-9]\d*")
_MIN_TELLING_LETTERS = 4
"""A word with this many letters is not in an id by chance."""
_MIN_START_LETTERS = 12
_MIN_PASSAGE_LETTERS = 20


def pseudonym(sample: SampleId, label: VaultLabel) -> str:
    """Returns a keyed hash of the id. The key is the item's own part of its canary.

    The part that a vault's items share is left out. A revealed seed gives away the own parts of a
    run's generated items, and the shared part is short enough to be searched for from there.
    """
    key = label.canary.replace("-", "")[CANARY_STEM_DIGITS:].encode()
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

    `marks` are what `SampleIndex.mark` gives. A short target, such as 7 or B, is in some ids by
    chance, and to hide only those would give it away. So it counts only if half of the ids of one
    form have theirs.
    """
    revealing: set[SampleId] = set()
    with_short_target: set[SampleId] = set()
    for place, (sample, mark) in enumerate(marks.items(), 1):
        question, *targets = mark.split("\n")
        text = str(sample)
        if _holds_question(text, question) or any(_holds_words(text, target) for target in targets):
            revealing.add(sample)
        # Inspect numbers the samples that have no id.
        elif sample != place and any(_holds_token(text, target) for target in targets):
            with_short_target.add(sample)
    ids_by_form = Counter(map(_form, marks))
    matches_by_form = Counter(map(_form, with_short_target))
    for sample in with_short_target:
        form = _form(sample)
        if 2 * matches_by_form[form] >= ids_by_form[form]:
            revealing.add(sample)
    return revealing


def _holds_question(sample: str, question: str) -> bool:
    """Returns whether an id is the whole question, its start, or a long passage from it."""
    id_letters, question_letters = letters_of(sample), letters_of(question)
    if len(question_letters) >= _MIN_TELLING_LETTERS and question_letters in id_letters:
        return True
    if len(id_letters) >= _MIN_START_LETTERS and question_letters.startswith(id_letters):
        return True
    starts = range(len(id_letters) - _MIN_PASSAGE_LETTERS + 1)
    passages = (id_letters[start : start + _MIN_PASSAGE_LETTERS] for start in starts)
    return any(passage in question_letters for passage in passages)


def _holds_words(sample: str, target: str) -> bool:
    answer = letters_of(target)
    is_telling = len(answer) >= _MIN_TELLING_LETTERS and not answer.isdigit()
    return is_telling and answer in letters_of(sample)


def _holds_token(sample: str, target: str) -> bool:
    answer = _tokens(target)
    return bool(answer) and f" {answer} " in f" {_tokens(sample)} "


def _tokens(text: str) -> str:
    return " ".join(re.findall(r"\d+|[^\W\d_]+", text.casefold()))


def _form(sample: SampleId) -> str:
    """Returns an id without its numbers, so that "q-1" and "q-20" have one form."""
    return re.sub(r"\d+", "#", str(sample))
