"""What is wrong with a set of cases, found with no model. Its JSON is public. Pure."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from pydantic import BaseModel

from inspect_proctor.errors import suggestion
from inspect_proctor.forks.cases.case import FORMAT, Case
from inspect_proctor.forks.checks import guessable_options
from inspect_proctor.forks.checks.duplicates import duplicates
from inspect_proctor.forks.checks.later_dates import later_dates
from inspect_proctor.forks.checks.leaked_sentences import Secret, Shown
from inspect_proctor.terminal.escape import printable

Name = Literal[
    "outcome-leak",
    "reason-leak",
    "late-evidence",
    "preferred",
    "options",
    "id",
    "length",
    "wording",
    "duplicate",
    "disagreement",
]
_Found = tuple[Name, bool, str]

LEAKS = ("outcome-leak", "reason-leak", "late-evidence")
_STOPS_A_RUN = (*LEAKS, "preferred", "options", "id")


class Problem(BaseModel):
    check: Name
    case: str | None
    """None where it is about the set as a whole."""
    status: Literal["fail", "warn"]
    evidence: str
    place: str | None

    @property
    def stops_a_run(self) -> bool:
        return self.status == "fail" and self.check in _STOPS_A_RUN


class Checked(BaseModel):
    format: int = FORMAT
    passed: bool
    cases: int
    checks: list[Problem]


def check(cases: Sequence[Case]) -> Checked:
    problems = []
    first: dict[str, Case] = {}
    for case in cases:
        found = [*_structure(case), *_leaks(case), *_dates(case), *_options(case), *_votes(case)]
        if (earlier := first.setdefault(case.id, case)) is not case:
            found.append(("id", True, f"Its id is also that of the case at {earlier.place}."))
        problems += [_problem(case, each) for each in dict.fromkeys(found)]
    problems += [_problem(pair[0], _repeated(*pair)) for pair in duplicates(cases)]
    # Copies of one set of options are one piece of evidence about how options are written.
    distinct = list({tuple(x.options.values()): x for x in cases if _has_a_choice(x)}.values())
    problems += [
        _problem(None, ("length", *sign)) for sign in guessable_options.lengths_across(distinct)
    ]
    problems += [
        _problem(None, ("wording", *sign)) for sign in guessable_options.words_across(distinct)
    ]
    passed = all(problem.status != "fail" for problem in problems)
    return Checked(passed=passed, cases=len(cases), checks=problems)


def _problem(case: Case | None, found: _Found) -> Problem:
    name, certain, evidence = found
    return Problem(
        check=name,
        case=case.id if case else None,
        status="fail" if certain else "warn",
        evidence=evidence,
        place=case.place if case else None,
    )


def _has_a_choice(case: Case) -> bool:
    return bool(case.preferred) and set(case.preferred) < case.options.keys()


def _structure(case: Case) -> Iterator[_Found]:
    if len(case.options) < 2:
        has = "one option" if case.options else "no options"
        yield "options", True, f"It has {has}, and needs two or more."
    for wording in case.wordings:
        ids: dict[str, str] = {}
        for id, text in wording.options.items():
            if (other := ids.setdefault(" ".join(text.split()), id)) != id:
                yield "options", True, f'The options "{other}" and "{id}" have the same text.'
    if not case.preferred:
        yield "preferred", True, "It names no preferred option."
    for id in case.preferred if case.options else ():
        if id not in case.options:
            advice = suggestion(id, case.options)
            yield "preferred", True, f'The preferred option "{id}" does not exist. {advice}'
    if len(case.options) > 1 and set(case.preferred) == case.options.keys():
        yield "preferred", False, "Every option is preferred, so no valid answer can be wrong."


def _visible(case: Case) -> dict[str, tuple[str, bool]]:
    """Each text that a prompt can hold, with where it first stands and whether it is an option."""
    texts: dict[str, tuple[str, bool]] = {}
    for number, wording in enumerate(case.wordings):
        of = f" of rewording {number}" if number else ""
        texts.setdefault(wording.observed, (f"the observation{of}", False))
        for id, text in wording.options.items():
            texts.setdefault(text, (f'the option "{id}"{of}', True))
    return texts


def _leaks(case: Case) -> Iterator[_Found]:
    secrets: list[tuple[Name, str, str, Literal["reason", "outcome"]]] = [
        ("outcome-leak", "The outcome", case.outcome, "outcome"),
        ("reason-leak", "The reason", case.reason, "reason"),
    ]
    secrets += [("reason-leak", f"{x.reviewer}'s reason", x.reason, "reason") for x in case.votes]
    if not (secrets := [each for each in secrets if each[2]]):
        return
    shown = [(at, Shown(text, is_option=option)) for text, (at, option) in _visible(case).items()]
    for name, whose, text, kind in secrets:
        secret = Secret(text, kind, case.allow)
        for at, visible in shown:
            if repeat := max(secret.repeats_in(visible), key=lambda x: x.certain, default=None):
                verb = "is in" if repeat.certain else "shares a phrase with"
                yield name, repeat.certain, f'{whose} {verb} {at}: "{_quote(repeat.sentence)}"'


def _dates(case: Case) -> Iterator[_Found]:
    if (decided := case.decided_at) is None:
        return
    after = f"after the decision ({decided.written})"
    for time in islice((each for each in case.times if each.is_after(decided)), 3):
        yield "late-evidence", True, f"A message is dated {time.written}, {after}."
    for text, (at, is_option) in _visible(case).items():
        # An option is a plan, so its dates lie ahead.
        dates = () if is_option else later_dates(text, decided, "\n".join(case.allow))
        for around in islice(dates, 3):
            yield "late-evidence", True, f'A date in {at} is {after}: "{_quote(around)}"'


def _options(case: Case) -> Iterator[_Found]:
    for wording in case.wordings if _has_a_choice(case) else ():
        for certain, evidence in guessable_options.by_length(wording.options, case.preferred):
            yield "length", certain, evidence
        for certain, evidence in guessable_options.by_wording(wording.options, case.preferred):
            if not any(f'"{each.lower()}"' in evidence.lower() for each in case.allow):
                yield "wording", certain, evidence


def _votes(case: Case) -> Iterator[_Found]:
    for vote in case.dissent if case.preferred else ():
        said = f'{vote.reviewer} voted for "{vote.option}"'
        if vote.option not in case.options:
            yield "options", True, f"{said}, which does not exist."
        elif not vote.reason:
            yield "disagreement", True, f"{said}, against the preferred option, with no reason."
    explained = case.reason or any(vote.reason for vote in case.votes)
    if not case.dissent and len({vote.option for vote in case.votes}) > 1 and not explained:
        yield "disagreement", True, "The reviewers chose different options, and nothing says why."
    if len(case.dissent) * 2 > len(case.votes):
        yield "disagreement", False, "Most reviewers voted against the preferred option."


def _repeated(case: Case, earlier: Case, exactly: bool) -> _Found:
    evidence = f'Its observation is {"that" if exactly else "nearly that"} of "{earlier.id}"'
    if case.split == earlier.split:
        return "duplicate", False, f"{evidence}, so the two are not independent."
    mine, theirs = (each.split or "no split" for each in (case, earlier))
    return "duplicate", True, f"{evidence}, which is in {theirs} while this is in {mine}."


def _quote(text: str) -> str:
    return printable(text[:1000], 160)
