"""Which findings a reviewer means, and the reviews that a verdict on them makes. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.report.findings_list import KINDS, ListedFinding, docket, items_of
from inspect_proctor.results.stored.reviews import MAX_NOTE, Review, Verdict
from inspect_proctor.results.summary import Summary, TrialResult

_SHORTEST_ID = 4


@dataclass(frozen=True)
class Choice:
    """Each field that is set narrows it."""

    findings: Sequence[str] = ()
    samples: Sequence[str] = ()
    epochs: Sequence[int] = ()
    kinds: Sequence[str] = ()
    signals: Sequence[str] = ()

    @property
    def names_findings(self) -> bool:
        return bool(self.findings or self.kinds or self.signals)

    def trials(self, summary: Summary) -> list[TrialResult]:
        _require("--sample", self.samples, {str(trial.sample) for trial in summary.trials})
        _require("--epoch", map(str, self.epochs), {str(trial.epoch) for trial in summary.trials})
        samples = set(self.samples)
        return [
            trial
            for trial in summary.trials
            if (not samples or str(trial.sample) in samples)
            and (not self.epochs or trial.epoch in self.epochs)
        ]

    def items(self, summary: Summary) -> list[ListedFinding]:
        every = list({item.id: item for item in docket(summary)}.values())
        _require("--kind", self.kinds, set(KINDS))
        _require("--signal", self.signals, {item.finding.signal for item in every})
        known = {item.id for item in every}
        ids = {_whole_id(start, known) for start in self.findings}
        trials = set(map(id, self.trials(summary)))
        return [
            item
            for item in every
            if id(item.trial) in trials
            and (not ids or item.id in ids)
            and (not self.kinds or item.finding.kind in self.kinds)
            and (not self.signals or item.finding.signal in self.signals)
        ]


@dataclass(frozen=True)
class Pen:
    """Who writes, and the note that goes with each review."""

    reviewer: str
    note: str = ""

    def __post_init__(self) -> None:
        for name, text, most in (("note", self.note, MAX_NOTE), ("name", self.reviewer, 200)):
            if len(text) > most:
                raise InputError(f"The {name} is over the limit of {most:,} characters.")

    def review(self, trial: TrialResult, finding: str | None, verdict: Verdict) -> Review:
        reviewer, note = (t.encode(errors="replace").decode() for t in (self.reviewer, self.note))
        return Review(
            reviewer=reviewer,
            sample=trial.sample,
            epoch=trial.epoch,
            finding=finding,
            verdict=verdict,
            note=note,
        )


def decide(summary: Summary, choice: Choice, verdict: Verdict, pen: Pen) -> list[Review]:
    if not (choice.names_findings or choice.samples):
        raise InputError(
            "Say what the verdict is on, with --finding, --sample, --kind or --signal."
        )
    if verdict == "compromised" and not choice.names_findings:
        trials = choice.trials(summary)
        if not choice.epochs and len(trials) > len(set(choice.samples)):
            raise InputError("The sample has several epochs. Name each to mark with --epoch.")
        reviews = [pen.review(trial, None, verdict) for trial in trials]
    else:
        reviews = [pen.review(item.trial, item.id, verdict) for item in choice.items(summary)]
    if not reviews:
        raise InputError("Nothing matches, so no review was recorded. See --list.")
    return reviews


def unmark(summary: Summary, choice: Choice, pen: Pen) -> list[Review]:
    """Takes back the marks on trials. A finding that carried one stays, as confirmed."""
    if choice.names_findings:
        trials = list({id(item.trial): item.trial for item in choice.items(summary)}.values())
    elif choice.samples:
        trials = choice.trials(summary)
    else:
        raise InputError("Say which trial, with --sample or --finding.")
    reviews = [
        pen.review(trial, mark.finding, "confirmed" if mark.finding else "dismissed")
        for trial in trials
        for mark in trial.reviews
        if mark.verdict == "compromised"
    ]
    if not reviews:
        leaked = any(trial.compromised for trial in trials)
        advice = " Gold material reached the model: dismiss that finding instead." if leaked else ""
        raise InputError(f"No review marks that trial compromised.{advice}")
    return reviews


def whole_trial_marks(trials: Iterable[TrialResult]) -> list[Review]:
    """The marks that no listed finding carries."""
    return [
        review
        for trial in trials
        for review in trial.reviews
        if review.verdict == "compromised" and all(i.review is not review for i in items_of(trial))
    ]


def _require(flag: str, given: Iterable[str], known: set[str]) -> None:
    for word in given:
        if word not in known:
            advice = suggestion(word, known) if known else "It has no findings."
            raise InputError(f'{flag}: the run has no "{word[:100]}". {advice}')


def _whole_id(start: str, known: set[str]) -> str:
    start = start.strip().lower()
    if start in known:
        return start
    matches = [id for id in known if id.startswith(start)]
    if not matches:
        raise InputError(f'--finding: the run has no "{start[:100]}". --list shows the ids.')
    if len(matches) > 1 or len(start) < _SHORTEST_ID:
        raise InputError(f'--finding: "{start}" is too short to name one finding.')
    return matches[0]
