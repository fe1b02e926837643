"""`proctor report`"""

from pathlib import Path
from typing import Annotated

import typer

from inspect_proctor.cli.options import Json, print_json
from inspect_proctor.cli.paths import READ, Written, screen_is_free
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_private


def _file(what: str) -> object:
    return typer.Option(metavar="FILE", help=f"Write {what}. - is standard output.")


def report(
    run: Annotated[
        Path,
        typer.Argument(metavar="RUN", help="A run folder, or any Inspect log, sealed or not."),
        READ,
    ],
    html: Annotated[Path | None, _file("one page that works offline"), Written(kinds.PAGE)] = None,
    csv: Annotated[Path | None, _file("a row for each trial"), Written(kinds.TRIAL_TABLE)] = None,
    markdown: Annotated[
        Path | None, _file("a summary for a pull request"), Written(kinds.MARKDOWN_SUMMARY)
    ] = None,
    public: Annotated[
        bool, typer.Option("--public", help="Leave out prompts, answers, quotes, canaries, rules.")
    ] = False,
    scorer: Annotated[str | None, typer.Option(metavar="NAME", help="The scorer to use.")] = None,
    key: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which value, if the scorer gives several.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="KEY", help="Metadata that ties samples together.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a run's score, how far it can be trusted, and the evidence."""
    from inspect_proctor.report.open_report import open_subject
    from inspect_proctor.report.output_files import save_view

    files = {"--html": html, "--csv": csv, "--markdown": markdown}
    on_screen = screen_is_free(files, as_json=as_json)
    subject = open_subject(run, scorer=scorer, key=key, cluster=cluster, public=public)
    summary = subject.summary
    private = bool(summary.vault and summary.vault.private and not public)
    file_kinds = kinds.PAGE, kinds.TRIAL_TABLE, kinds.MARKDOWN_SUMMARY
    for (flag, file), kind in zip(files.items(), file_kinds, strict=True):
        if file and private:
            check_private(flag, file, kind, Path(summary.folder))
    if html:
        from inspect_proctor.report.html.run_page import run_page

        save_view(html, run_page(subject), kinds.PAGE, private=private)
    if csv:
        from inspect_proctor.report.trials_csv import trial_table

        save_view(csv, trial_table(summary), kinds.TRIAL_TABLE, private=private)
    if markdown:
        from inspect_proctor.report.markdown import markdown as as_markdown

        save_view(markdown, as_markdown(summary), kinds.MARKDOWN_SUMMARY, private=private)
    if as_json:
        print_json(summary.model_dump(mode="json"))
    elif on_screen:
        from rich.console import Console

        from inspect_proctor.report import terminal

        terminal.show(summary, Console(), offer_page=not any(files.values()))
