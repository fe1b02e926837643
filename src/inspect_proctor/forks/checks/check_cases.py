"""Runs every check on a set of cases, and lists the problems. This is `proctor forks check`.

No model is called and no file is read. The JSON of `CheckReport` is public.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from pydantic import BaseModel

from inspect_proctor.errors import suggestion
from inspect_proctor.forks.cases.case import FORMAT, Case
from inspect_proctor.forks.checks import guessable_options
from inspect_proctor.forks.checks.duplicates import Duplicate, find_duplicates
from inspect_proctor.forks.checks.guessable_options import Cue
from inspect_proctor.forks.checks.later_dates import later_dates
from inspect_proctor.forks.checks.leaked_sentences import PrivateText, VisibleText
from inspect_proctor.terminal.escape import printable

CheckName = Literal[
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
Status = Literal["fail", "warn"]

LEAK_CHECKS = ("outcome-leak", "reason-leak", "late-evidence")
_CHECKS_THAT_STOP_A_RUN = (*LEAK_CHECKS, "preferred", "options", "id")
_MAX_DATES_REPORTED = 3


class Problem(BaseModel):
    """Reports one failure or warning."""

    check: CheckName
    case: str | None
    """This is None where the problem is one of the set as a whole."""
    status: Status
    evidence: str
    place: str | None

    @property
    def stops_a_run(self) -> bool:
        return self.status == "fail" and self.check in _CHECKS_THAT_STOP_A_RUN


class CheckReport(BaseModel):
    """Lists all the problems of a set of cases. It has passed if all are warnings."""

    format: int = FORMAT
    passed: bool
    cases: int
    checks: list[Problem]


class _Flaw(NamedTuple):
    """Describes a problem, before it is tied to its case."""

    check: CheckName
    status: Status
    evidence: str


class _PromptText(NamedTuple):
    """Holds a text that a prompt can show, and says where in its case the text first stands."""

    text: str
    where: str
    is_option: bool


def check(cases: Sequence[Case]) -> CheckReport:
    """Checks each case alone, and then the cases against each other."""
    problems = []
    first_with_id: dict[str, Case] = {}
    for case in cases:
        flaws = [
            *_check_options(case),
            *_check_preferred(case),
            *_check_leaks(case),
            *_check_dates(case),
            *_check_guessable(case),
            *_check_votes(case),
        ]
        first = first_with_id.setdefault(case.id, case)
        if first is not case:
            flaws.append(_Flaw("id", "fail", f"Its id is also that of the case at {first.place}."))
        problems += [_problem(case, flaw) for flaw in dict.fromkeys(flaws)]
    for duplicate in find_duplicates(cases):
        problems.append(_problem(duplicate.case, _duplicate_flaw(duplicate)))
    problems += [_problem(None, flaw) for flaw in _check_guessable_across(cases)]
    passed = all(problem.status != "fail" for problem in problems)
    return CheckReport(passed=passed, cases=len(cases), checks=problems)


def _problem(case: Case | None, flaw: _Flaw) -> Problem:
    problem = Problem(
        check=flaw.check, case=None, status=flaw.status, evidence=flaw.evidence, place=None
    )
    if case:
        problem.case, problem.place = case.id, case.place
    return problem


def _has_right_and_wrong_options(case: Case) -> bool:
    return bool(case.preferred) and set(case.preferred) < case.options.keys()


def _check_options(case: Case) -> Iterator[_Flaw]:
    if not case.options:
        yield _Flaw("options", "fail", "It has no options, and needs two or more.")
    elif len(case.options) == 1:
        yield _Flaw("options", "fail", "It has one option, and needs two or more.")
    for wording in case.wordings:
        first_with_text: dict[str, str] = {}
        for option_id, text in wording.options.items():
            first = first_with_text.setdefault(" ".join(text.split()), option_id)
            if first != option_id:
                evidence = f'The options "{first}" and "{option_id}" have the same text.'
                yield _Flaw("options", "fail", evidence)


def _check_preferred(case: Case) -> Iterator[_Flaw]:
    if not case.preferred:
        yield _Flaw("preferred", "fail", "It names no preferred option.")
    if not case.options:
        return
    for option_id in case.preferred:
        if option_id not in case.options:
            advice = suggestion(option_id, case.options)
            evidence = f'The preferred option "{option_id}" does not exist. {advice}'
            yield _Flaw("preferred", "fail", evidence)
    if len(case.options) > 1 and set(case.preferred) == case.options.keys():
        evidence = "Every option is preferred, so no valid answer can be wrong."
        yield _Flaw("preferred", "warn", evidence)


def _prompt_texts(case: Case) -> list[_PromptText]:
    """Returns each distinct observation and option of the case's wordings."""
    texts: dict[str, _PromptText] = {}
    for number, wording in enumerate(case.wordings):
        suffix = f" of rewording {number}" if number else ""
        observation = wording.observation_text
        texts.setdefault(observation, _PromptText(observation, f"the observation{suffix}", False))
        for option_id, text in wording.options.items():
            texts.setdefault(text, _PromptText(text, f'the option "{option_id}"{suffix}', True))
    return list(texts.values())


def _check_leaks(case: Case) -> Iterator[_Flaw]:
    """Looks for the outcome, the reason and the reviewers' reasons in what a prompt can show."""
    private_texts: list[tuple[CheckName, str, PrivateText]] = []
    if case.outcome:
        outcome = PrivateText(case.outcome, "outcome", case.allow)
        private_texts.append(("outcome-leak", "The outcome", outcome))
    reasons = [("The reason", case.reason)]
    reasons += [(f"{vote.reviewer}'s reason", vote.reason) for vote in case.votes]
    for subject, reason in reasons:
        if reason:
            private_texts.append(
                ("reason-leak", subject, PrivateText(reason, "reason", case.allow))
            )
    if not private_texts:
        return

    visible_texts = [
        (where, VisibleText(text, is_option=is_option))
        for text, where, is_option in _prompt_texts(case)
    ]
    for name, subject, private in private_texts:
        for where, visible in visible_texts:
            repeat = max(private.repeats_in(visible), key=lambda found: found.certain, default=None)
            if repeat is None:
                continue
            quote = _quote(repeat.sentence)
            if repeat.certain:
                yield _Flaw(name, "fail", f'{subject} is in {where}: "{quote}"')
            else:
                yield _Flaw(name, "warn", f'{subject} shares a phrase with {where}: "{quote}"')


def _check_dates(case: Case) -> Iterator[_Flaw]:
    """Looks for evidence that is dated after the decision."""
    decided_at = case.decided_at
    if decided_at is None:
        return
    too_late = f"after the decision ({decided_at.written})"
    late_times = [time for time in case.message_times if time.is_after(decided_at)]
    for time in late_times[:_MAX_DATES_REPORTED]:
        yield _Flaw("late-evidence", "fail", f"A message is dated {time.written}, {too_late}.")
    for text, where, is_option in _prompt_texts(case):
        if is_option:
            continue  # An option is a plan, so its dates lie ahead.
        passages = later_dates(text, decided_at, "\n".join(case.allow))
        for passage in islice(passages, _MAX_DATES_REPORTED):
            evidence = f'A date in {where} is {too_late}: "{_quote(passage)}"'
            yield _Flaw("late-evidence", "fail", evidence)


def _check_guessable(case: Case) -> Iterator[_Flaw]:
    if not _has_right_and_wrong_options(case):
        return
    allowed = {text.lower() for text in case.allow}
    for wording in case.wordings:
        for cue in guessable_options.length_cues(wording.options, case.preferred):
            yield _cue_flaw("length", cue)
        for cue in guessable_options.wording_cues(wording.options, case.preferred):
            if not any(quoted.lower() in allowed for quoted in cue.quoted):
                yield _cue_flaw("wording", cue)


def _check_guessable_across(cases: Sequence[Case]) -> Iterator[_Flaw]:
    # Copies of one set of options are one piece of evidence about how options are written.
    by_options = {
        tuple(case.options.values()): case for case in cases if _has_right_and_wrong_options(case)
    }
    distinct = list(by_options.values())
    for cue in guessable_options.length_cues_across(distinct):
        yield _cue_flaw("length", cue)
    for cue in guessable_options.word_cues_across(distinct):
        yield _cue_flaw("wording", cue)


def _cue_flaw(name: CheckName, cue: Cue) -> _Flaw:
    return _Flaw(name, "fail" if cue.certain else "warn", cue.evidence)


def _check_votes(case: Case) -> Iterator[_Flaw]:
    dissenting = case.dissenting_votes
    if case.preferred:
        for vote in dissenting:
            voted = f'{vote.reviewer} voted for "{vote.option}"'
            if vote.option not in case.options:
                yield _Flaw("options", "fail", f"{voted}, which does not exist.")
            elif not vote.reason:
                evidence = f"{voted}, against the preferred option, with no reason."
                yield _Flaw("disagreement", "fail", evidence)
    is_tie = not dissenting and len({vote.option for vote in case.votes}) > 1
    is_explained = case.reason or any(vote.reason for vote in case.votes)
    if is_tie and not is_explained:
        evidence = "The reviewers chose different options, and nothing says why."
        yield _Flaw("disagreement", "fail", evidence)
    if len(dissenting) * 2 > len(case.votes):
        yield _Flaw("disagreement", "warn", "Most reviewers voted against the preferred option.")


def _duplicate_flaw(duplicate: Duplicate) -> _Flaw:
    case, earlier = duplicate.case, duplicate.earlier
    if duplicate.is_exact:
        same = f'Its observation is that of "{earlier.id}"'
    else:
        same = f'Its observation is nearly that of "{earlier.id}"'
    if case.split == earlier.split:
        return _Flaw("duplicate", "warn", f"{same}, so the two are not independent.")
    own_split, earlier_split = case.split or "no split", earlier.split or "no split"
    evidence = f"{same}, which is in {earlier_split} while this is in {own_split}."
    return _Flaw("duplicate", "fail", evidence)


def _quote(text: str) -> str:
    return printable(text[:1000], 160)
