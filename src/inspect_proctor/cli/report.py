"""Defines `proctor report`, which shows a run in the terminal or writes it to files."""

from pathlib import Path
from typing import Annotated

from inspect_proctor.cli.flags import Html, Json, argument, file_flag, flag, switch
from inspect_proctor.cli.options import print_json
from inspect_proctor.cli.paths import READ, Written, stdout_is_free
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_private
from inspect_proctor.files.privacy import keep_standard_output_private

_FILE_KINDS = {
    "--html": kinds.PAGE,
    "--csv": kinds.TRIAL_TABLE,
    "--markdown": kinds.MARKDOWN_SUMMARY,
}


def report(
    run: Annotated[Path, argument("RUN", "A run folder, or any Inspect log, sealed or not."), READ],
    html: Html = None,
    csv: Annotated[
        Path | None,
        file_flag("Write a row for each trial. - is standard output."),
        Written(kinds.TRIAL_TABLE),
    ] = None,
    markdown_file: Annotated[
        Path | None,
        file_flag("Write a summary for a pull request. - is standard output.", "--markdown"),
        Written(kinds.MARKDOWN_SUMMARY),
    ] = None,
    public: Annotated[
        bool, switch("--public", "Leave out prompts, answers, quotes, canaries and the policy.")
    ] = False,
    scorer: Annotated[str | None, flag("The scorer to use.", metavar="NAME")] = None,
    key: Annotated[
        str | None, flag("The value to use, if the scorer gives several.", metavar="NAME")
    ] = None,
    cluster: Annotated[
        str | None, flag("Cluster samples by this metadata key.", metavar="KEY")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a run's score, how far it can be trusted, and the evidence."""
    from inspect_proctor.report.open_report import load_report
    from inspect_proctor.report.output_files import save_and_announce

    files = {"--html": html, "--csv": csv, "--markdown": markdown_file}
    show_summary = stdout_is_free(files, as_json=as_json)
    opened = load_report(run, scorer=scorer, key=key, cluster=cluster, public=public)
    summary = opened.summary
    private = bool(summary.vault and summary.vault.private and not public)
    # Every file is checked before any is written.
    for name, file in files.items():
        if file and private:
            check_private(name, file, _FILE_KINDS[name], Path(summary.folder))
    if private:
        keep_standard_output_private()
    if html:
        from inspect_proctor.report.html.run_page import render_run_page

        save_and_announce(html, render_run_page(opened), kinds.PAGE, private=private)
    if csv:
        from inspect_proctor.report.trials_csv import trial_table

        save_and_announce(csv, trial_table(summary), kinds.TRIAL_TABLE, private=private)
    if markdown_file:
        from inspect_proctor.report.markdown import markdown_summary

        save_and_announce(
            markdown_file, markdown_summary(summary), kinds.MARKDOWN_SUMMARY, private=private
        )
    if as_json:
        print_json(summary.model_dump(mode="json"))
    elif show_summary:
        from rich.console import Console

        from inspect_proctor.report import terminal

        terminal.show(summary, Console(), offer_page=not any(files.values()))
