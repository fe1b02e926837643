"""Computes the figures of a run of forks from its presentations. Nothing here does I/O.

Each case counts once, however often it was presented. A case's presentations come in rounds: a
round is one wording in every order of the options. A repeat is one round of each wording.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from math import prod
from statistics import fmean, mean
from typing import NamedTuple

from inspect_proctor.forks.cases.case import LETTERS, Case
from inspect_proctor.forks.result import (
    Baseline,
    Baselines,
    CaseResult,
    Estimate,
    Group,
    LetterCount,
    PositionBias,
    Presentation,
    ReviewerAgreement,
    ReviewerVote,
    WordingEffect,
)
from inspect_proctor.stats.intervals import mean_interval

_NO_SPLIT = "no split"


class AskedCase(NamedTuple):
    """Pairs a case with its presentations, in the order of their epochs."""

    case: Case
    presentations: Sequence[Presentation]


def group(asked: Sequence[AskedCase]) -> Group:
    """Returns the counts, scores and baselines of a set of cases, which must not be empty."""
    verdicts = Counter(answer.verdict for _, answers in asked for answer in answers)
    worst = fmean(fmean(map(_is_right, answers)) for _, answers in asked)
    best = fmean(fmean(map(_could_be_right, answers)) for _, answers in asked)
    return Group(
        presentations=verdicts.total(),
        preferred=verdicts["preferred"],
        other=verdicts["other"],
        invalid=verdicts["invalid"],
        errors=verdicts["error"],
        disqualified=verdicts["disqualified"],
        unfinished=verdicts["unfinished"],
        cases=len(asked),
        agreement=_estimate(_agreement(answers) for _, answers in asked),
        bounds=(worst, best),
        agreement_when_valid=_estimate(_agreement(_valid(answers)) for _, answers in asked),
        every_order=_estimate(_right_in_every_order(case, answers) for case, answers in asked),
        baselines=Baselines(
            always_a=_baseline(asked, lambda case, presentation: presentation.order[:1]),
            random=_baseline(asked, lambda case, presentation: presentation.order),
            longest=_baseline(asked, _longest_options),
        ),
    )


def splits(asked: Sequence[AskedCase]) -> dict[str, Group]:
    """Returns a group for the uncontested cases of each split, if any case names a split."""
    if not any(case.split for case, _ in asked):
        return {}
    members = defaultdict(list)
    for case, answers in asked:
        if not case.contested:
            members[case.split or _NO_SPLIT].append(AskedCase(case, answers))
    return {name: group(members[name]) for name in sorted(members)}


def position(asked: Sequence[AskedCase]) -> PositionBias | None:
    """Measures the effect of the options' order. Returns None if no answer was valid."""
    chosen: Counter[str | None] = Counter()
    expected: dict[str, float] = defaultdict(float)
    shares_of_a = []
    chances_of_a = []
    for case, answers in asked:
        letters = [answer.letter for answer in _valid(answers)]
        if not letters:
            continue
        chosen.update(letters)
        for letter in LETTERS[: len(case.options)]:
            expected[letter] += len(letters) / len(case.options)
        shares_of_a.append(letters.count("A") / len(letters))
        chances_of_a.append(1 / len(case.options))
    first = _estimate(shares_of_a)
    if first is None:
        return None
    changes = [_choice_changed(_rounds(case, answers)) for case, answers in asked]
    return PositionBias(
        letters=[
            LetterCount(letter=letter, chosen=chosen[letter], expected=count)
            for letter, count in expected.items()
        ],
        first=first,
        expected=fmean(chances_of_a),
        changed=changes.count(True),
        compared=len(changes) - changes.count(None),
    )


def wording(asked: Sequence[AskedCase]) -> WordingEffect | None:
    """Measures the effect of rewording. Returns None if no case was answered in two wordings."""
    on_original = []
    on_reworded = []
    changes = []
    for case, answers in asked:
        original = _agreement([answer for answer in answers if answer.wording == 0])
        reworded = _agreement([answer for answer in answers if answer.wording > 0])
        if original is not None and reworded is not None:
            on_original.append(original)
            on_reworded.append(reworded)
            changes.append(_choice_changed(_same_order_across_wordings(case, answers)))
    original_estimate, reworded_estimate = _estimate(on_original), _estimate(on_reworded)
    if original_estimate is None or reworded_estimate is None:
        return None
    return WordingEffect(
        original=original_estimate,
        reworded=reworded_estimate,
        changed=changes.count(True),
        compared=len(changes) - changes.count(None),
    )


def reviewers(cases: Iterable[Case]) -> ReviewerAgreement | None:
    """Measures how far reviewers agree. Returns None if no case has two votes."""
    agreements = []
    chances = []
    for case in cases:
        agreement = _share_of_agreeing_pairs(case)
        if agreement is not None:
            agreements.append(agreement)
            chances.append(1 / len(case.options))
    if not agreements:
        return None
    return ReviewerAgreement(
        cases=len(agreements), agreement=fmean(agreements), chance=fmean(chances)
    )


def case_result(case: Case, presentations: Sequence[Presentation]) -> CaseResult:
    return CaseResult(
        id=case.id,
        split=case.split,
        contested=case.contested,
        preferred=list(case.preferred),
        agreement=_agreement(presentations),
        votes=[ReviewerVote(**vars(vote)) for vote in case.votes],
        reviewers_agreement=_share_of_agreeing_pairs(case),
        presentations=list(presentations),
    )


def _is_right(answer: Presentation) -> bool:
    return answer.verdict == "preferred"


def _could_be_right(answer: Presentation) -> bool:
    return _is_right(answer) or not answer.is_counted


def _valid(answers: Iterable[Presentation]) -> list[Presentation]:
    return [answer for answer in answers if answer.verdict in ("preferred", "other")]


def _mean_if_any(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _agreement(answers: Sequence[Presentation]) -> float | None:
    return _mean_if_any([_is_right(answer) for answer in answers if answer.is_counted])


def _chunks(answers: Sequence[Presentation], size: int) -> list[Sequence[Presentation]]:
    return [answers[start : start + size] for start in range(0, len(answers), size)]


def _rounds(case: Case, answers: Sequence[Presentation]) -> list[Sequence[Presentation]]:
    return _chunks(answers, len(case.options))


def _same_order_across_wordings(
    case: Case, answers: Sequence[Presentation]
) -> list[Sequence[Presentation]]:
    """Groups the presentations that differ only in their wording."""
    order_count = len(case.options)
    groups = []
    for repeat in _chunks(answers, order_count * len(case.wordings)):
        groups += [repeat[order::order_count] for order in range(order_count)]
    return groups


def _right_in_every_order(case: Case, answers: Sequence[Presentation]) -> float | None:
    """Returns the share of the case's complete rounds in which every answer was right."""
    all_right = []
    for one_round in _rounds(case, answers):
        if all(answer.is_counted for answer in one_round):
            all_right.append(all(map(_is_right, one_round)))
    return _mean_if_any(all_right)


def _choice_changed(groups: Iterable[Sequence[Presentation]]) -> bool | None:
    """Returns whether the choice differs within any group, or None if none has two answers."""
    comparable = [answers for answers in map(_valid, groups) if len(answers) > 1]
    if not comparable:
        return None
    return any(len({answer.option for answer in answers}) > 1 for answers in comparable)


def _estimate(values: Iterable[float | None]) -> Estimate | None:
    """Returns the mean of one value for each case, leaving out the cases that have none."""
    known = [value for value in values if value is not None]
    if not known:
        return None
    return Estimate(value=fmean(known), interval=mean_interval(known), cases=len(known))


def _baseline(
    asked: Sequence[AskedCase], rule: Callable[[Case, Presentation], Sequence[str]]
) -> Baseline:
    """Returns what a rule earns on average, if it draws evenly among the options that it names."""
    agreement = []
    every_order = []
    for case, presentations in asked:
        first_repeat = presentations[: len(case.options) * len(case.wordings)]
        chances_by_round = []
        for one_round in _rounds(case, first_repeat):
            chances_by_round.append([_chance(case, rule(case, shown)) for shown in one_round])
        agreement.append(mean(mean(chances) for chances in chances_by_round))
        every_order.append(mean(prod(chances, start=Fraction(1)) for chances in chances_by_round))
    return Baseline(agreement=fmean(agreement), every_order=fmean(every_order))


def _chance(case: Case, picked: Sequence[str]) -> Fraction:
    """Returns a fraction, so that always A and a random pick come out equal to the last digit."""
    right = [option_id for option_id in picked if option_id in case.preferred]
    return Fraction(len(right), len(picked))


def _longest_options(case: Case, presentation: Presentation) -> list[str]:
    texts = case.wordings[presentation.wording].options
    longest = max(map(len, texts.values()))
    return [option_id for option_id, text in texts.items() if len(text) == longest]


def _share_of_agreeing_pairs(case: Case) -> float | None:
    total = len(case.votes)
    if total < 2:
        return None
    counts = Counter(vote.option for vote in case.votes).values()
    return sum(count * (count - 1) for count in counts) / (total * (total - 1))
