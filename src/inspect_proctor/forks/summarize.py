"""From presentations to figures. Each case counts once, however often it was presented. Pure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from math import prod
from statistics import fmean, mean

from inspect_proctor.forks import result
from inspect_proctor.forks.cases.case import LETTERS, Case
from inspect_proctor.forks.result import Baseline, Group, Presentation, Share
from inspect_proctor.stats.intervals import mean_interval

Asked = tuple[Case, Sequence[Presentation]]

NO_SPLIT = "no split"


def group(asked: Sequence[Asked]) -> Group:
    counts = Counter(each.verdict for _, shown in asked for each in shown)
    return Group(
        presentations=counts.total(),
        preferred=counts["preferred"],
        other=counts["other"],
        invalid=counts["invalid"],
        errors=counts["error"],
        disqualified=counts["disqualified"],
        unfinished=counts["unfinished"],
        cases=len(asked),
        agreement=_share(_agreement(shown) for _, shown in asked),
        bounds=(
            fmean(fmean(map(_right, shown)) for _, shown in asked),
            fmean(fmean(_right(x) or not x.counts for x in shown) for _, shown in asked),
        ),
        agreement_when_valid=_share(_agreement(_valid(shown)) for _, shown in asked),
        every_order=_share(_every_order(case, shown) for case, shown in asked),
        baselines=result.Baselines(
            always_a=_baseline(asked, lambda case, shown: shown.order[:1]),
            random=_baseline(asked, lambda case, shown: shown.order),
            longest=_baseline(asked, _longest),
        ),
    )


def splits(asked: Sequence[Asked]) -> dict[str, Group]:
    members = defaultdict(list)
    for case, shown in asked:
        if not case.contested:
            members[case.split or NO_SPLIT].append((case, shown))
    named = any(case.split for case, _ in asked)
    return {name: group(members[name]) for name in sorted(members) if named}


def position(asked: Sequence[Asked]) -> result.Position | None:
    valid = [(case, answers) for case, shown in asked if (answers := _valid(shown))]
    if not (first := _share(fmean(x.letter == "A" for x in answers) for _, answers in valid)):
        return None
    chosen = Counter(x.letter for _, answers in valid for x in answers)
    expected: dict[str, float] = defaultdict(float)
    for case, answers in valid:
        for letter in LETTERS[: len(case.options)]:
            expected[letter] += len(answers) / len(case.options)
    changes = [_changed(_rounds(case, shown)) for case, shown in asked]
    return result.Position(
        letters=[
            result.Letter(letter=letter, chosen=chosen[letter], expected=count)
            for letter, count in expected.items()
        ],
        first=first,
        expected=fmean(1 / len(case.options) for case, _ in valid),
        changed=changes.count(True),
        compared=len(changes) - changes.count(None),
    )


def wording(asked: Sequence[Asked]) -> result.Rewording | None:
    pairs, changes = [], []
    for case, shown in asked:
        pair = [_agreement([x for x in shown if bool(x.wording) == later]) for later in (0, 1)]
        if None not in pair:
            pairs.append(pair)
            orders, size = len(case.options), len(case.options) * len(case.wordings)
            repeats = (shown[at : at + size] for at in range(0, len(shown), size))
            changes.append(_changed(x[order::orders] for x in repeats for order in range(orders)))
    original, reworded = (_share(pair[side] for pair in pairs) for side in (0, 1))
    if not original or not reworded:
        return None
    return result.Rewording(
        original=original,
        reworded=reworded,
        changed=changes.count(True),
        compared=len(changes) - changes.count(None),
    )


def reviewers(cases: Iterable[Case]) -> result.Reviewers | None:
    voted = [(case, share) for case in cases if (share := _pairs_agreeing(case)) is not None]
    if not voted:
        return None
    return result.Reviewers(
        cases=len(voted),
        agreement=fmean(share for _, share in voted),
        chance=fmean(1 / len(case.options) for case, _ in voted),
    )


def case_result(case: Case, shown: Sequence[Presentation]) -> result.CaseResult:
    return result.CaseResult(
        id=case.id,
        split=case.split,
        contested=case.contested,
        preferred=list(case.preferred),
        agreement=_agreement(shown),
        votes=[result.Ballot(**vars(vote)) for vote in case.votes],
        reviewers_agreement=_pairs_agreeing(case),
        presentations=list(shown),
    )


def _right(shown: Presentation) -> bool:
    return shown.verdict == "preferred"


def _valid(shown: Iterable[Presentation]) -> list[Presentation]:
    return [each for each in shown if each.verdict in ("preferred", "other")]


def _agreement(shown: Sequence[Presentation]) -> float | None:
    counted = [_right(each) for each in shown if each.counts]
    return fmean(counted) if counted else None


def _rounds(case: Case, shown: Sequence[Presentation]) -> Iterator[Sequence[Presentation]]:
    """A round is one wording in every order."""
    size = len(case.options)
    return (shown[at : at + size] for at in range(0, len(shown), size))


def _every_order(case: Case, shown: Sequence[Presentation]) -> float | None:
    whole = [each for each in _rounds(case, shown) if all(x.counts for x in each)]
    return fmean(all(map(_right, each)) for each in whole) if whole else None


def _changed(alike: Iterable[Sequence[Presentation]]) -> bool | None:
    """Whether the choice differs within any of the sets. None where none has two answers."""
    answered = [answers for each in alike if len(answers := _valid(each)) > 1]
    return any(len({x.option for x in each}) > 1 for each in answered) if answered else None


def _share(values: Iterable[float | None]) -> Share | None:
    if not (known := [value for value in values if value is not None]):
        return None
    return Share(value=fmean(known), interval=mean_interval(known), cases=len(known))


def _baseline(
    asked: Sequence[Asked], picks: Callable[[Case, Presentation], Sequence[str]]
) -> Baseline:
    """What a rule earns on average, where it draws evenly among the options that it `picks`."""
    agreement, every_order = [], []
    for case, shown in asked:
        once = shown[: len(case.options) * len(case.wordings)]
        rounds = [[_chance(case, picks(case, x)) for x in each] for each in _rounds(case, once)]
        agreement.append(mean(map(mean, rounds)))
        every_order.append(mean(prod(each, start=Fraction(1)) for each in rounds))
    return Baseline(agreement=fmean(agreement), every_order=fmean(every_order))


def _chance(case: Case, picked: Sequence[str]) -> Fraction:
    """A fraction, so that always A and a random pick come out equal to the last digit."""
    return Fraction(sum(id in case.preferred for id in picked), len(picked))


def _longest(case: Case, shown: Presentation) -> list[str]:
    texts = case.wordings[shown.wording].options
    most = max(map(len, texts.values()))
    return [id for id, text in texts.items() if len(text) == most]


def _pairs_agreeing(case: Case) -> float | None:
    if (total := len(case.votes)) < 2:
        return None
    counts = Counter(vote.option for vote in case.votes).values()
    return sum(count * (count - 1) for count in counts) / (total * (total - 1))
