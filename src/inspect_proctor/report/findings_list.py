"""A run's findings as one list, gravest first, each with its trial and its review."""

from typing import NamedTuple

from inspect_proctor.findings import Finding
from inspect_proctor.results.stored.reviews import Review, finding_id
from inspect_proctor.results.summary import Summary, TrialResult

KINDS = ("exposure", "tampering", "hunting", "echo", "awareness")


class ListedFinding(NamedTuple):
    id: str
    trial: TrialResult
    finding: Finding
    review: Review | None
    dismissed: bool

    @property
    def status(self) -> str:
        return "dismissed" if self.dismissed else self.review.verdict if self.review else "open"


def docket(summary: Summary) -> list[ListedFinding]:
    return sorted((item for trial in summary.trials for item in items_of(trial)), key=_gravity)


def items_of(trial: TrialResult) -> list[ListedFinding]:
    reviews = {review.finding: review for review in trial.reviews}
    items = []
    for findings, dismissed in ((trial.findings, False), (trial.dismissed, True)):
        for finding in findings:
            id = finding_id((trial.sample, trial.epoch), finding)
            items.append(ListedFinding(id, trial, finding, reviews.get(id), dismissed))
    return items


def _gravity(item: ListedFinding) -> tuple[bool, bool, bool, int]:
    finding = item.finding
    return item.dismissed, finding.kind == "awareness", finding.blocked, KINDS.index(finding.kind)
