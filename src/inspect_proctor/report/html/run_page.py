"""A run as one HTML page."""

from collections import Counter
from pathlib import Path

from inspect_proctor.files import kinds
from inspect_proctor.report import wording
from inspect_proctor.report.dossier import dossier
from inspect_proctor.report.page import render
from inspect_proctor.report.periods import periods
from inspect_proctor.report.saving import save
from inspect_proctor.report.subject import Subject, open_subject
from inspect_proctor.results.bulk import in_bulk

_STATES = {
    "passed": "Passed",
    "partial": "Partial score",
    "failed": "Failed",
    "forfeited": "Compromised or stopped",
    "unscored": "Not scored",
}
_SCRIPTS = ("elements.js", "trial.js", "grid.js", "lists.js")


def write_page(run: Path, file: Path) -> None:
    """The page of a run folder or an Inspect log."""
    save(file, run_page(open_subject(run)), kinds.PAGE)


@in_bulk()
def run_page(subject: Subject) -> str:
    summary, rules, public = subject
    contents = dossier(summary, transcripts=not public)
    return render(
        "run.html",
        styles=("run.css",),
        scripts=_SCRIPTS,
        summary=summary,
        rules=rules,
        public=public,
        say=wording,
        names=_STATES,
        states=Counter(wording.state_of(trial, summary.score) for trial in summary.trials),
        periods=periods(summary),
        data=contents.data,
        left_out=contents.left_out,
    )
