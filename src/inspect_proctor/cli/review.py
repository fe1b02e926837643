"""`proctor review`"""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inspect_proctor.cli.options import print_json, words
from inspect_proctor.cli.paths import READ
from inspect_proctor.errors import InputError

if TYPE_CHECKING:
    from inspect_proctor.report.findings_list import ListedFinding
    from inspect_proctor.results.stored.reviews import Review, Verdict
    from inspect_proctor.results.summary import Summary


def _several(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=f"{help} Can be repeated.")


def review(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="A run folder or an Inspect log."), READ
    ],
    finding: Annotated[list[str] | None, _several("ID", "Only this finding.")] = None,
    sample: Annotated[list[str] | None, _several("ID", "Only this sample.")] = None,
    epoch: Annotated[list[int] | None, _several("N", "Only this epoch.")] = None,
    kind: Annotated[list[str] | None, _several("NAME", "Only this kind of finding.")] = None,
    signal: Annotated[list[str] | None, _several("NAME", "Only this signal.")] = None,
    confirm: Annotated[bool, typer.Option("--confirm", help="The findings are real.")] = False,
    dismiss: Annotated[bool, typer.Option("--dismiss", help="They are false alarms.")] = False,
    compromised: Annotated[
        bool, typer.Option("--compromised", help="A shortcut took effect: fail the trials.")
    ] = False,
    unmark: Annotated[bool, typer.Option("--unmark", help="Take back --compromised.")] = False,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the record.")] = "",
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: your login name.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--all", help="Step through findings that have a review too.")
    ] = False,
    as_list: Annotated[bool, typer.Option("--list", help="List findings with their ids.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the findings and new reviews as JSON.")
    ] = False,
) -> None:
    """Confirm or dismiss findings, or mark a trial compromised. Reports follow the reviews.

    With no verdict among the flags, it steps through the findings in their context.
    """
    from rich.console import Console

    from inspect_proctor.files.privacy import keep_private
    from inspect_proctor.report.open_report import open_subject
    from inspect_proctor.report.review import select, views
    from inspect_proctor.report.review.session import step_through
    from inspect_proctor.results.stored.reviews import append, reviews_file

    if confirm + dismiss + compromised + unmark > 1:
        raise InputError("Give one of --confirm, --dismiss, --compromised and --unmark.")
    flags: dict[Verdict, bool] = {
        "confirmed": confirm,
        "dismissed": dismiss,
        "compromised": compromised,
    }
    verdict = next((name for name, given in flags.items() if given), None)
    if note and (as_list or as_json) and not (verdict or unmark):
        raise InputError("--note needs --confirm, --dismiss, --compromised or --unmark.")
    ids, kinds, signals = (
        [word.lower() for text in texts or () for word in words(text) or [text]]
        for texts in (finding, kind, signal)
    )
    choice = select.Choice(ids, sample or (), epoch or (), kinds, signals)
    pen = select.Pen(_login() if reviewer is None else reviewer, note)
    before = open_subject(run).summary
    console = Console()
    made: list[Review] = []

    def record(*reviews: "Review") -> None:
        if before.vault and before.vault.private:
            keep_private(reviews_file(Path(before.folder)))
        append(Path(before.folder), reviews)
        made.extend(reviews)

    if verdict:
        record(*select.decide(before, choice, verdict, pen))
    elif unmark:
        record(*select.unmark(before, choice, pen))
    elif not (as_list or as_json):
        items = [each for each in choice.items(before) if again or ids or not each.review]
        step_through(items, pen, record, console)

    after = open_subject(run).summary if made else before
    if as_json:
        print_json(_result(after, choice.items(after), made))
        return
    if as_list:
        marks = [] if choice.names_findings else select.whole_trial_marks(choice.trials(after))
        views.show_list(choice.items(after), marks, console)
    views.show_effect(before, after, len(made), console)


def _result(
    summary: "Summary", items: "list[ListedFinding]", made: "list[Review]"
) -> dict[str, object]:
    findings = [
        {
            "id": item.id,
            "sample": item.trial.sample,
            "epoch": item.trial.epoch,
            **item.finding.model_dump(),
            "status": item.status,
            "review": item.review and item.review.model_dump(),
        }
        for item in items
    ]
    return {
        "format": 1,
        "findings": findings,
        "recorded": [each.model_dump() for each in made],
        "score": summary.score.model_dump(),
    }


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""
