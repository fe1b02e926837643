"""Renders a run as one HTML page, from `templates/run.html`."""

from collections import Counter
from pathlib import Path

from inspect_proctor.files import kinds
from inspect_proctor.garbage_collector import gc_paused
from inspect_proctor.report import sentences
from inspect_proctor.report.html.page import render
from inspect_proctor.report.html.page_data import build_page_data
from inspect_proctor.report.html.time_chart import time_chart
from inspect_proctor.report.open_report import OpenedReport, load_report
from inspect_proctor.report.output_files import save

_STATE_NAMES = {
    "passed": "Passed",
    "partial": "Partial score",
    "failed": "Failed",
    "forfeited": "Compromised or stopped",
    "unscored": "Not scored",
}
_SCRIPTS = ("elements.js", "transcript.js", "trial.js", "grid.js", "lists.js")
"""These are joined into one module, in this order."""


def write_page(run: Path, file: Path) -> None:
    """Writes the page of a run folder or an Inspect log."""
    save(file, render_run_page(load_report(run)), kinds.PAGE)


@gc_paused()
def render_run_page(report: OpenedReport) -> str:
    """Returns the page's HTML."""
    summary, rules, public = report
    contents = build_page_data(summary, public=public)
    return render(
        "run.html",
        styles=("run.css",),
        scripts=_SCRIPTS,
        summary=summary,
        rules=rules,
        public=public,
        sentences=sentences,
        state_names=_STATE_NAMES,
        states=Counter(sentences.state_of(trial, summary.score) for trial in summary.trials),
        chart=time_chart(summary),
        data=contents.data,
        left_out=contents.left_out,
    )
