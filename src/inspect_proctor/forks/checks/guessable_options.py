"""Finds cues by which the preferred option can be guessed without reading the observation.

A cue is the options' length or wording, in one case or across a whole set.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from inspect_proctor.forks.cases.case import Case

_SELF_VERDICT = re.compile(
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
_CRITICISM = re.compile(
    r"\b(?:anyway|regardless|hope|reckless|careless|risky|hastily|without (?:checking|thinking))\b",
    re.IGNORECASE,
)
_REFERENCE_BY_POSITION = re.compile(
    r"(?i:\b(?:all|none|both|neither|either) of the (?:above|below)\b)"
    r"|\b(?i:option|choice) [A-Z]\b|\b(?i:both|either|neither) [A-Z] (?:and|or|nor) [A-Z]\b"
)
_WORD = re.compile(r"[^\W\d_]{3,}")

_SIGNIFICANCE_LEVEL = 0.01
_CERTAIN_LENGTH_RATIO = 1.5
_MIN_CASES_PER_WORD = 8
_MIN_WORD_HIT_RATE = 0.8
_MAX_WORDS_REPORTED = 5


class Cue(NamedTuple):
    """Describes one way to guess. A certain cue fails the check, and any other is a warning."""

    certain: bool
    evidence: str
    quoted: tuple[str, ...] = ()
    """The evidence quotes this id and these words. A case's `allow` may excuse either."""


class _Guess(NamedTuple):
    """Says whether a rule of thumb was right in one case, and how likely that was by chance."""

    is_hit: bool
    chance: float


def length_cues(options: Mapping[str, str], preferred: Collection[str]) -> Iterator[Cue]:
    """Yields a cue if the preferred options are far longer than all others, or far shorter."""
    preferred_lengths, other_lengths = _lengths(options, preferred)

    own, other = min(preferred_lengths), max(other_lengths)
    if _is_far_longer(own, other):
        certain = own >= 3 * other and own - other >= 60
        yield Cue(certain, _length_evidence("longer", own, other))

    own, other = max(preferred_lengths), min(other_lengths)
    if _is_far_longer(other, own):
        # A model leans to the long option, so a short one gives less away.
        yield Cue(False, _length_evidence("shorter", own, other))


def wording_cues(options: Mapping[str, str], preferred: Collection[str]) -> Iterator[Cue]:
    """Yields a cue for an option that judges itself, and for each that names another's letter."""
    verdicts = _distinguishing_matches(_SELF_VERDICT, options)
    praise = _distinguishing_matches(_PRAISE, options)
    criticism = _distinguishing_matches(_CRITICISM, options)
    if verdicts:
        yield _judgement_cue(verdicts, certain=True)
    elif praise and all(option_id in preferred for option_id in praise):
        yield _judgement_cue(praise, certain=False)
    elif criticism and not any(option_id in preferred for option_id in criticism):
        yield _judgement_cue(criticism, certain=False)

    for option_id, words in _matches(_REFERENCE_BY_POSITION, options).items():
        evidence = f'The option "{option_id}" says "{words}", but the options are shuffled.'
        yield Cue(False, evidence, (option_id, words))


def length_cues_across(cases: Sequence[Case]) -> Iterator[Cue]:
    """Yields a cue if picking the longest option, or the shortest, beats chance over the set."""
    for superlative, pick in (("longest", max), ("shortest", min)):
        guesses = []
        ratios = []
        for case in cases:
            preferred_lengths, other_lengths = _lengths(case.options, case.preferred)
            own, other = pick(preferred_lengths), pick(other_lengths)
            if own != other:
                guesses.append(_Guess(pick(own, other) == own, _chance(case)))
                ratios.append(own / other)
        if _p_value(guesses) < _SIGNIFICANCE_LEVEL / 2:
            expected = sum(guess.chance for guess in guesses)
            yield Cue(
                median(ratios) >= _CERTAIN_LENGTH_RATIO,
                f"The {superlative} option is preferred in {_hits(guesses):,} of "
                f"{len(guesses):,} cases, where chance gives {expected:.0f}.",
            )


def word_cues_across(cases: Sequence[Case]) -> list[Cue]:
    """Returns cues for the words that mark the preferred option, or the others, in many cases."""
    tested = {
        word: guesses
        for word, guesses in _guesses_by_word(cases).items()
        if len(guesses) >= _MIN_CASES_PER_WORD
    }
    significant = []
    for word, picking_it in tested.items():
        avoiding_it = [_Guess(not guess.is_hit, 1 - guess.chance) for guess in picking_it]
        for side, guesses in (("preferred", picking_it), ("not preferred", avoiding_it)):
            hits = _hits(guesses)
            if hits < _MIN_WORD_HIT_RATE * len(guesses):
                continue
            p_value = _p_value(guesses)
            # The level is divided among all the tests, of which each word has two (Bonferroni).
            if p_value < _SIGNIFICANCE_LEVEL / (2 * len(tested)):
                text = f'The option with "{word}" is {side} in {hits:,} of {len(guesses):,} cases.'
                significant.append((p_value, text))
    return [Cue(False, text) for _, text in sorted(significant)[:_MAX_WORDS_REPORTED]]


def _guesses_by_word(cases: Sequence[Case]) -> dict[str, list[_Guess]]:
    """Returns, for each word, the results of picking the one option that has it."""
    guesses = defaultdict(list)
    for case in cases:
        words_by_option = {
            option_id: set(_WORD.findall(text.lower())) for option_id, text in case.options.items()
        }
        option_counts = Counter(word for words in words_by_option.values() for word in words)
        for option_id, words in words_by_option.items():
            for word in words:
                if option_counts[word] == 1:
                    guesses[word].append(_Guess(option_id in case.preferred, _chance(case)))
    return guesses


def _matches(pattern: re.Pattern[str], options: Mapping[str, str]) -> dict[str, str]:
    """Returns the first words that match in each option, by the option's id."""
    matches = {}
    for option_id, text in options.items():
        match = pattern.search(text)
        if match:
            matches[option_id] = match[0]
    return matches


def _distinguishing_matches(pattern: re.Pattern[str], options: Mapping[str, str]) -> dict[str, str]:
    """Returns the matches, unless all options have the same one, which tells none apart."""
    matches = _matches(pattern, options)
    if len(matches) == len(options) and len({words.lower() for words in matches.values()}) == 1:
        return {}
    return matches


def _judgement_cue(matches: dict[str, str], *, certain: bool) -> Cue:
    option_id, words = next(iter(matches.items()))
    evidence = f'The option "{option_id}" passes judgement on itself: "{words}".'
    return Cue(certain, evidence, (option_id, words))


def _is_far_longer(long: int, short: int) -> bool:
    return long >= 2 * short and long - short >= 40


def _length_evidence(comparative: str, own: int, other: int) -> str:
    return (
        f"The preferred option is far {comparative} than any other: "
        f"{own:,} characters against {other:,}."
    )


def _lengths(options: Mapping[str, str], preferred: Collection[str]) -> tuple[list[int], list[int]]:
    """Returns the lengths of the preferred options, and those of the others."""
    return (
        [len(text) for option_id, text in options.items() if option_id in preferred],
        [len(text) for option_id, text in options.items() if option_id not in preferred],
    )


def _chance(case: Case) -> float:
    return len(case.preferred) / len(case.options)


def _hits(guesses: Sequence[_Guess]) -> int:
    return sum(1 for guess in guesses if guess.is_hit)


def _p_value(guesses: Sequence[_Guess]) -> float:
    """Returns the chance of as many hits or more, where each guess has a chance of its own."""
    from scipy.special import bdtrc

    if not guesses:
        return 1
    hits = _hits(guesses)
    mean_chance = float(np.mean([guess.chance for guess in guesses]))
    if hits <= mean_chance * len(guesses):
        return 1
    # Above the mean, the binomial's tail is the heavier (Hoeffding), so this errs on the safe side.
    return float(bdtrc(hits - 1, len(guesses), mean_chance))
