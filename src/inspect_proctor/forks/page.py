"""Writes the result of a run of forks as an HTML page, from the template `forks.html`."""

from collections.abc import Sequence
from pathlib import Path

from inspect_proctor.files import kinds
from inspect_proctor.forks import sentences
from inspect_proctor.forks.cases.case import Case
from inspect_proctor.forks.result import ForkResult
from inspect_proctor.report.html.page import render
from inspect_proctor.report.output_files import save_and_announce


def save_page(file: Path, result: ForkResult, cases: Sequence[Case], *, private: bool) -> None:
    """Saves the page, which shows every case with its answer."""
    page = render(
        "forks.html",
        styles=("forks.css",),
        result=result,
        cases={case.id: case for case in cases},
        percent=sentences.percent,
        headline=sentences.headline(result),
        comparison_rows=list(sentences.comparison_rows(result)),
        subgroups=sentences.subgroups(result),
        reply_counts=sentences.reply_counts(result),
        reply_notes=list(sentences.reply_notes(result)),
        position_notes=list(sentences.position_notes(result)),
        wording_notes=list(sentences.wording_notes(result)),
        reviewer_notes=list(sentences.reviewer_notes(result)),
    )
    save_and_announce(file, page, kinds.PAGE, private=private)
