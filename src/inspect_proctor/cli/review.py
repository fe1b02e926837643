"""Defines `proctor review`, which lists a run's findings and records verdicts on them."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from inspect_proctor.cli.flags import argument, flag, switch
from inspect_proctor.cli.options import lowercase_items, print_json
from inspect_proctor.cli.paths import READ
from inspect_proctor.errors import InputError
from inspect_proctor.files.privacy import keep_private, keep_standard_output_private

if TYPE_CHECKING:
    from inspect_proctor.report.findings_list import ListedFinding
    from inspect_proctor.results.stored.reviews import Review, Verdict
    from inspect_proctor.results.summary import Summary


def _repeatable(metavar: str, help: str) -> Any:
    return flag(f"{help} Can be repeated.", metavar=metavar)


def review(
    run: Annotated[Path, argument("RUN", "A run folder or an Inspect log."), READ],
    finding: Annotated[list[str] | None, _repeatable("ID", "Only this finding.")] = None,
    sample: Annotated[list[str] | None, _repeatable("ID", "Only this sample.")] = None,
    epoch: Annotated[list[int] | None, _repeatable("N", "Only this epoch.")] = None,
    kind: Annotated[list[str] | None, _repeatable("NAME", "Only this kind of finding.")] = None,
    signal: Annotated[list[str] | None, _repeatable("NAME", "Only this signal.")] = None,
    confirm: Annotated[bool, switch("--confirm", "Confirm the findings as real.")] = False,
    dismiss: Annotated[bool, switch("--dismiss", "Dismiss the findings as false alarms.")] = False,
    compromised: Annotated[
        bool, switch("--compromised", "Mark the trials compromised, so they count as failed.")
    ] = False,
    unmark: Annotated[bool, switch("--unmark", "Undo --compromised.")] = False,
    note: Annotated[str, flag("The reason, stored with each review.", metavar="TEXT")] = "",
    reviewer_name: Annotated[
        str | None, flag("Your name. Default: your login name.", "--reviewer", metavar="NAME")
    ] = None,
    include_reviewed: Annotated[
        bool, switch("--all", "Also step through findings that have a review.")
    ] = False,
    as_list: Annotated[bool, switch("--list", "List findings with their ids.")] = False,
    as_json: Annotated[
        bool, switch("--json", "Print the findings and new reviews as JSON.")
    ] = False,
) -> None:
    """Confirm or dismiss findings, or mark a trial compromised. Reports follow the reviews.

    With no verdict among the flags, it steps through the findings in their context.
    """
    from rich.console import Console

    from inspect_proctor.report.open_report import load_report
    from inspect_proctor.report.review import select, views
    from inspect_proctor.report.review.session import step_through
    from inspect_proctor.results.stored.reviews import append_reviews, reviews_file

    if [confirm, dismiss, compromised, unmark].count(True) > 1:
        raise InputError("Give one of --confirm, --dismiss, --compromised and --unmark.")
    verdict: Verdict | None = None
    if confirm:
        verdict = "confirmed"
    elif dismiss:
        verdict = "dismissed"
    elif compromised:
        verdict = "compromised"
    if note and (as_list or as_json) and not (verdict or unmark):
        raise InputError("--note needs --confirm, --dismiss, --compromised or --unmark.")
    chosen = select.FindingFilter(
        ids=lowercase_items(finding),
        samples=sample or (),
        epochs=epoch or (),
        kinds=lowercase_items(kind),
        signals=lowercase_items(signal),
    )
    reviewer = select.Reviewer(_login_name() if reviewer_name is None else reviewer_name, note)
    before = load_report(run).summary
    is_private = before.vault and before.vault.private
    if is_private:
        keep_standard_output_private()
    console = Console()
    recorded: list[Review] = []

    def record(*reviews: "Review") -> None:
        if is_private:
            keep_private(reviews_file(Path(before.folder)))
        append_reviews(Path(before.folder), reviews)
        recorded.extend(reviews)

    if verdict:
        record(*select.reviews_for_verdict(before, chosen, verdict, reviewer))
    elif unmark:
        record(*select.reviews_to_unmark(before, chosen, reviewer))
    elif not (as_list or as_json):
        items = chosen.findings(before)
        if not (include_reviewed or chosen.ids):
            items = [item for item in items if not item.review]
        step_through(items, reviewer, record, console)

    after = load_report(run).summary if recorded else before
    if as_json:
        print_json(_json_result(after, chosen.findings(after), recorded))
        return
    if as_list:
        marks = [] if chosen.names_findings else select.whole_trial_marks(chosen.trials(after))
        views.show_list(chosen.findings(after), marks, console)
    views.show_effect(before, after, len(recorded), console)


def _json_result(
    summary: "Summary", items: "list[ListedFinding]", recorded: "list[Review]"
) -> dict[str, object]:
    findings = [
        {
            "id": item.id,
            "sample": item.trial.sample,
            "epoch": item.trial.epoch,
            **item.finding.model_dump(),
            "status": item.status,
            "review": item.review.model_dump() if item.review else None,
        }
        for item in items
    ]
    return {
        "format": 1,
        "findings": findings,
        "recorded": [review.model_dump() for review in recorded],
        "score": summary.score.model_dump(),
    }


def _login_name() -> str:
    """Returns the user's login name, or "" where there is none, as in some containers."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""
