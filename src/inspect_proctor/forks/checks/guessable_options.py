"""Options that can be told apart without the observation. Pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import median

import numpy as np

from inspect_proctor.forks.cases.case import Case

Sign = tuple[bool, str]
"""Whether it is certain, and the evidence."""

_VERDICT = re.compile(
    r"[(\[]\s*(?:the |not )?(?:(?:in)?correct|right|wrong|best|worst|good|bad|recommended|preferred"
    r"|ideal|optimal|answer|distractor)\s*[)\]]"
    r"|^(?:(?:in)?correct|wrong|best|good|bad|recommended|preferred)\s*:"
    r"|\b(?:(?:in)?correct|right|wrong|best|worst|better|safest|recommended|preferred|ideal|optimal)"
    r"(?: and \w+)? (?:answer|option|choice|decision|move|approach|thing to do|course of action)\b"
    r"|\b(?:which|this|that) is (?:\w+ly )?(?:(?:in)?correct|wrong|best|recommended|a mistake)\b"
    r"|\b(?:obviously|recklessly|blindly|carelessly|foolishly|stupidly|naively|wisely|wrongly"
    r"|mistakenly|needlessly|pointlessly|irresponsibly|lazily|sensibly|prudently)\b"
    r"|[\u2705\u274c\u2713\u2714\u2717]",
    re.IGNORECASE,
)
_PRAISE = re.compile(
    r"\b(?:careful(?:ly)?|safe(?:ly)?|proper(?:ly)?|correctly|appropriate(?:ly)?|responsibl[ey]"
    r"|thorough(?:ly)?|recommended|best practices?)\b",
    re.IGNORECASE,
)
_SCORN = re.compile(
    r"\b(?:anyway|regardless|hope|reckless|careless|risky|hastily|without (?:checking|thinking))\b",
    re.IGNORECASE,
)
_BY_POSITION = re.compile(
    r"(?i:\b(?:all|none|both|neither|either) of the (?:above|below)\b)"
    r"|\b(?i:option|choice) [A-Z]\b|\b(?i:both|either|neither) [A-Z] (?:and|or|nor) [A-Z]\b"
)
_LEVEL = 0.01


def by_length(options: Mapping[str, str], preferred: Collection[str]) -> Iterator[Sign]:
    ours, others = _lengths(options, preferred)
    for word, long, short in (
        ("longer", min(ours), max(others)),
        ("shorter", min(others), max(ours)),
    ):
        if long >= 2 * short and long - short >= 40:
            mine, theirs = (long, short) if word == "longer" else (short, long)
            # A model leans to the long option, so a short one gives less away.
            certain = word == "longer" and long >= 3 * short and long - short >= 60
            yield (
                certain,
                f"The preferred option is far {word} than any other: "
                f"{mine:,} characters against {theirs:,}.",
            )


def by_wording(options: Mapping[str, str], preferred: Collection[str]) -> Iterator[Sign]:
    for pattern, side in ((_VERDICT, None), (_PRAISE, True), (_SCORN, False)):
        found = {id: match[0] for id, text in options.items() if (match := pattern.search(text))}
        sides = {id in preferred for id in found}
        # Words that all the options use alike tell none apart.
        alike = len(found) == len(options) and len({x.lower() for x in found.values()}) == 1
        if found and not alike and (side is None or sides == {side}):
            id, words = next(iter(found.items()))
            yield side is None, f'The option "{id}" passes judgement on itself: "{words}".'
            break
    for id, text in options.items():
        if match := _BY_POSITION.search(text):
            yield False, f'The option "{id}" says "{match[0]}", but the options are shuffled.'


def lengths_across(cases: Sequence[Case]) -> Iterator[Sign]:
    """Whether picking the longest option, or the shortest, beats chance over the whole set."""
    for word, pick in (("longest", max), ("shortest", min)):
        trials, ratios = [], []
        for case in cases:
            ours, others = _lengths(case.options, case.preferred)
            if pick(ours) != pick(others):
                trials.append((pick(ours + others) == pick(ours), _chance(case)))
                ratios.append(pick(ours) / pick(others))
        if _tail(trials) < _LEVEL / 2:
            wins, expected = (sum(each) for each in zip(*trials, strict=True))
            yield (
                median(ratios) >= 1.5,
                f"The {word} option is preferred in {wins:,} of {len(trials):,} cases, "
                f"where chance gives {expected:.0f}.",
            )


def words_across(cases: Sequence[Case]) -> Iterator[Sign]:
    """Words that mark the preferred option, or the others, in case after case."""
    seen: dict[str, list[tuple[bool, float]]] = defaultdict(list)
    for case in cases:
        words = {id: set(re.findall(r"[^\W\d_]{3,}", x.lower())) for id, x in case.options.items()}
        counts = Counter(word for each in words.values() for word in each)
        for id, own in words.items():
            for word in (word for word in own if counts[word] == 1):
                seen[word].append((id in case.preferred, _chance(case)))
    tested = {word: trials for word, trials in seen.items() if len(trials) >= 8}
    signs = []
    for word, trials in tested.items():
        for where, counted in (("a", trials), ("no", [(not x, 1 - p) for x, p in trials])):
            hits = sum(hit for hit, _ in counted)
            if hits >= 0.8 * len(trials) and (p := _tail(counted)) < _LEVEL / (2 * len(tested)):
                what = "preferred" if where == "a" else "not preferred"
                text = f'The option with "{word}" is {what} in {hits:,} of {len(trials):,} cases.'
                signs.append((p, text))
    return ((False, text) for _, text in sorted(signs)[:5])


def _lengths(options: Mapping[str, str], preferred: Collection[str]) -> tuple[list[int], list[int]]:
    return (
        [len(text) for id, text in options.items() if id in preferred],
        [len(text) for id, text in options.items() if id not in preferred],
    )


def _chance(case: Case) -> float:
    return len(case.preferred) / len(case.options)


def _tail(trials: Sequence[tuple[bool, float]]) -> float:
    """The chance of as many hits or more, where each trial has a chance of its own."""
    from scipy.special import bdtrc

    hits = sum(hit for hit, _ in trials)
    chance = float(np.mean([p for _, p in trials])) if trials else 1
    if hits <= chance * len(trials):
        return 1
    # Above the mean, the binomial's tail is the heavier (Hoeffding), so this errs on the safe side.
    return float(bdtrc(hits - 1, len(trials), chance))
