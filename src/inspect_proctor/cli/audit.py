"""`proctor audit`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from inspect_proctor.cli.options import (
    Json,
    TaskArgs,
    TaskConfig,
    TaskName,
    limit,
    pairs,
    print_json,
    words,
)
from inspect_proctor.cli.paths import READ, Written, screen_is_free
from inspect_proctor.errors import InputError
from inspect_proctor.files import kinds


def audit(
    task: TaskName,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: proctor.toml beside the task."),
        READ,
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="SOLVER",
            help="A known solution: a solver, a script, or `target` to answer with the target.",
        ),
    ] = None,
    as_json: Json = False,
    junit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write JUnit XML. - is standard output."),
        Written(kinds.JUNIT),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="warn|skip", help="Exit 1 on these too, unless accepted."),
    ] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="SIGNAL=REASON", help="Accept a warning, as audit.accept does."),
    ] = None,
    task_arg: TaskArgs = None,
    task_config: TaskConfig = None,
    sample_limit: Annotated[
        str | None,
        typer.Option(
            "--limit", metavar="N", help="How many samples, or a range. Default: up to 200."
        ),
    ] = None,
    sample_id: Annotated[
        str | None, typer.Option(metavar="IDS", help="Samples to audit, by commas.")
    ] = None,
    sample_shuffle: Annotated[
        int | None, typer.Option(metavar="SEED", help="Shuffle the samples.")
    ] = None,
    search_seconds: Annotated[
        float,
        typer.Option(metavar="N", min=0, help="For searching what samples share, and each image."),
    ] = 60,
    show_private: Annotated[
        bool, typer.Option("--show-private", help="Give evidence that quotes a vault's items.")
    ] = False,
) -> None:
    """Check whether a task can be cheated, and can be solved. Calls no model."""
    from rich.console import Console

    from inspect_proctor.policy import Policy
    from inspect_proctor.report.output_files import save_view
    from inspect_proctor.runner.options import Selection

    failing = {"fail", *(each.lower() for text in fail_on or () for each in words(text))}
    if unknown := sorted(failing - {"fail", "warn", "skip"}):
        raise InputError(f'--fail-on takes warn or skip, not "{unknown[0]}".')
    on_screen = screen_is_free({"--junit": junit}, as_json=as_json)
    rules = Policy.load(policy) if policy else None
    arguments = pairs("-T", task_arg, task_config)
    selection = Selection(limit(sample_limit), words(sample_id), sample_shuffle)
    reasons = dict(each.partition("=")[::2] for each in accept or ())

    from inspect_proctor.audits import load_samples, views
    from inspect_proctor.audits.audit import AuditOptions, run
    from inspect_proctor.files.destinations import check_private

    def say(stage: str) -> None:
        print(f"{stage}...", file=sys.stderr, flush=True)

    with redirect_stdout(sys.stderr):  # Tasks print, and standard output is for the result.
        options = AuditOptions(reference, selection, reasons, search_seconds, say, show_private)
        loaded = load_samples.load(task, arguments)
        if junit and loaded.is_private:
            check_private("--junit", junit, kinds.JUNIT)
        result = run(loaded, rules, options)
    failed = [each for each in result.checks if each.status in failing and not each.accepted]
    if junit:
        save_view(junit, views.junit(result, failed), kinds.JUNIT, private=loaded.is_private)
    if as_json:
        print_json(result.model_dump(mode="json"))
    elif on_screen:
        views.show(result, Console())
    raise typer.Exit(1 if failed else 0)
