"""Works out which findings a reviewer means, and builds the reviews for a verdict on them.

It does no I/O. The command stores the reviews.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from inspect_proctor.errors import InputError, suggestion
from inspect_proctor.report.findings_list import (
    KINDS,
    ListedFinding,
    findings_of_trial,
    list_findings,
)
from inspect_proctor.results.stored.reviews import MAX_NOTE_CHARACTERS, Review, Verdict
from inspect_proctor.results.summary import Summary, TrialResult

_MIN_ID_CHARACTERS = 4
_MAX_NAME_CHARACTERS = 200


@dataclass(frozen=True)
class FindingFilter:
    """Holds the flags that choose findings. Each one that is set narrows the choice."""

    ids: Sequence[str] = ()
    samples: Sequence[str] = ()
    epochs: Sequence[int] = ()
    kinds: Sequence[str] = ()
    signals: Sequence[str] = ()

    @property
    def names_findings(self) -> bool:
        """Tells whether it chooses findings, and not only whole trials."""
        return bool(self.ids or self.kinds or self.signals)

    def trials(self, summary: Summary) -> list[TrialResult]:
        """Returns the chosen trials. A sample or epoch that the run lacks is an error."""
        known_samples = {str(trial.sample) for trial in summary.trials}
        known_epochs = {str(trial.epoch) for trial in summary.trials}
        _require_known("--sample", self.samples, known_samples)
        _require_known("--epoch", map(str, self.epochs), known_epochs)
        trials = list(summary.trials)
        if self.samples:
            samples = set(self.samples)
            trials = [trial for trial in trials if str(trial.sample) in samples]
        if self.epochs:
            trials = [trial for trial in trials if trial.epoch in self.epochs]
        return trials

    def findings(self, summary: Summary) -> list[ListedFinding]:
        """Returns the chosen findings, most severe first. Findings with one id count as one."""
        by_id = {item.id: item for item in list_findings(summary)}
        _require_known("--kind", self.kinds, set(KINDS))
        _require_known("--signal", self.signals, {item.finding.signal for item in by_id.values()})
        known_ids = set(by_id)
        ids = {_complete_id(prefix, known_ids) for prefix in self.ids}
        trials = {id(trial) for trial in self.trials(summary)}
        items = [item for item in by_id.values() if id(item.trial) in trials]
        if ids:
            items = [item for item in items if item.id in ids]
        if self.kinds:
            items = [item for item in items if item.finding.kind in self.kinds]
        if self.signals:
            items = [item for item in items if item.finding.signal in self.signals]
        return items


@dataclass(frozen=True)
class Reviewer:
    """Holds the name and the note that go on each review."""

    name: str
    note: str = ""

    def __post_init__(self) -> None:
        _require_length("note", self.note, MAX_NOTE_CHARACTERS)
        _require_length("name", self.name, _MAX_NAME_CHARACTERS)

    def review(self, trial: TrialResult, finding_id: str | None, verdict: Verdict) -> Review:
        """Returns a review of a finding, or of the trial itself if `finding_id` is None."""
        return Review(
            reviewer=_valid_utf8(self.name),
            sample=trial.sample,
            epoch=trial.epoch,
            finding=finding_id,
            verdict=verdict,
            note=_valid_utf8(self.note),
        )


def reviews_for_verdict(
    summary: Summary, chosen: FindingFilter, verdict: Verdict, reviewer: Reviewer
) -> list[Review]:
    """Returns a review for each chosen finding, or for each trial that is marked as a whole."""
    if not (chosen.names_findings or chosen.samples):
        raise InputError(
            "Say what the verdict is on, with --finding, --sample, --kind or --signal."
        )
    if verdict == "compromised" and not chosen.names_findings:
        trials = chosen.trials(summary)
        if not chosen.epochs and len(trials) > len(set(chosen.samples)):
            raise InputError("The sample has several epochs. Name each to mark with --epoch.")
        reviews = [reviewer.review(trial, None, verdict) for trial in trials]
    else:
        items = chosen.findings(summary)
        reviews = [reviewer.review(item.trial, item.id, verdict) for item in items]
    if not reviews:
        raise InputError("Nothing matches, so no review was recorded. See --list.")
    return reviews


def reviews_to_unmark(summary: Summary, chosen: FindingFilter, reviewer: Reviewer) -> list[Review]:
    """Returns reviews that take back the "compromised" marks on the chosen trials.

    A finding that carried such a mark stays, as confirmed.
    """
    if chosen.names_findings:
        trials = list({id(item.trial): item.trial for item in chosen.findings(summary)}.values())
    elif chosen.samples:
        trials = chosen.trials(summary)
    else:
        raise InputError("Say which trial, with --sample or --finding.")
    reviews = []
    for trial in trials:
        for mark in _marks(trial):
            verdict: Verdict = "confirmed" if mark.finding else "dismissed"
            reviews.append(reviewer.review(trial, mark.finding, verdict))
    if not reviews:
        message = "No review marks that trial compromised."
        if any(trial.compromised for trial in trials):
            message += " Gold material reached the model: dismiss that finding instead."
        raise InputError(message)
    return reviews


def whole_trial_marks(trials: Iterable[TrialResult]) -> list[Review]:
    """Returns the "compromised" marks that no listed finding carries."""
    marks = []
    for trial in trials:
        for mark in _marks(trial):
            if not any(item.review is mark for item in findings_of_trial(trial)):
                marks.append(mark)
    return marks


def _marks(trial: TrialResult) -> list[Review]:
    return [review for review in trial.reviews if review.verdict == "compromised"]


def _require_known(flag: str, values: Iterable[str], known: set[str]) -> None:
    for value in values:
        if value not in known:
            advice = suggestion(value, known) if known else "It has no findings."
            raise InputError(f'{flag}: the run has no "{value[:100]}". {advice}')


def _require_length(what: str, text: str, max_characters: int) -> None:
    if len(text) > max_characters:
        raise InputError(f"The {what} is over the limit of {max_characters:,} characters.")


def _valid_utf8(text: str) -> str:
    """Replaces the lone surrogates that Python makes of an argument that is not UTF-8."""
    return text.encode(errors="replace").decode()


def _complete_id(prefix: str, known: set[str]) -> str:
    """Returns the one id that begins with the prefix."""
    prefix = prefix.strip().lower()
    if prefix in known:
        return prefix
    matches = [id for id in known if id.startswith(prefix)]
    if not matches:
        raise InputError(f'--finding: the run has no "{prefix[:100]}". --list shows the ids.')
    if len(matches) > 1 or len(prefix) < _MIN_ID_CHARACTERS:
        raise InputError(f'--finding: "{prefix}" is too short to name one finding.')
    return matches[0]
