"""Lists a run's findings, most severe first, each with its trial and its review."""

from typing import NamedTuple

from inspect_proctor.findings import Finding
from inspect_proctor.results.stored.reviews import Review, finding_id
from inspect_proctor.results.summary import Summary, TrialResult

KINDS = ("exposure", "tampering", "hunting", "echo", "awareness")
"""These are the kinds of finding, most severe first."""


class ListedFinding(NamedTuple):
    """Holds a finding with the id that `proctor review` knows it by."""

    id: str
    trial: TrialResult
    finding: Finding
    review: Review | None
    dismissed: bool

    @property
    def status(self) -> str:
        """Returns the reviewer's verdict, or "open" if there is none."""
        if self.dismissed:
            return "dismissed"
        if self.review:
            return self.review.verdict
        return "open"


def list_findings(summary: Summary) -> list[ListedFinding]:
    """Returns all of a run's findings, most severe first and dismissed ones last."""
    items = [item for trial in summary.trials for item in findings_of_trial(trial)]
    return sorted(items, key=_severity_order)


def findings_of_trial(trial: TrialResult) -> list[ListedFinding]:
    """Returns the trial's findings that stand, and then those that were dismissed."""
    reviews = {review.finding: review for review in trial.reviews}
    items = []
    for findings, dismissed in ((trial.findings, False), (trial.dismissed, True)):
        for finding in findings:
            id = finding_id((trial.sample, trial.epoch), finding)
            items.append(ListedFinding(id, trial, finding, reviews.get(id), dismissed))
    return items


def _severity_order(item: ListedFinding) -> tuple[bool, bool, bool, int]:
    finding = item.finding
    return item.dismissed, finding.kind == "awareness", finding.blocked, KINDS.index(finding.kind)
