"""Defines `proctor audit`, which checks a task with scripted agents before a model is run."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from inspect_proctor.cli.flags import (
    Json,
    TaskArgs,
    TaskConfig,
    TaskName,
    TaskPolicy,
    file_flag,
    flag,
    switch,
)
from inspect_proctor.cli.options import parse_limit, parse_pairs, print_json, split_commas
from inspect_proctor.cli.paths import Written, stdout_is_free
from inspect_proctor.errors import InputError
from inspect_proctor.files import kinds
from inspect_proctor.files.privacy import keep_standard_output_private


def audit(
    task: TaskName,
    policy: TaskPolicy = None,
    reference: Annotated[
        str | None,
        flag(
            "A known solution: a solver, a script, or `target` to answer with the target.",
            metavar="SOLVER",
        ),
    ] = None,
    as_json: Json = False,
    junit: Annotated[
        Path | None, file_flag("Write JUnit XML. - is standard output."), Written(kinds.JUNIT)
    ] = None,
    fail_on: Annotated[
        list[str] | None, flag("Also exit 1 on this status, unless accepted.", metavar="warn|skip")
    ] = None,
    accept: Annotated[
        list[str] | None, flag("Accept a warning, as audit.accept does.", metavar="SIGNAL=REASON")
    ] = None,
    task_arg: TaskArgs = None,
    task_config: TaskConfig = None,
    sample_limit: Annotated[
        str | None, flag("How many samples, or a range. Default: up to 200.", "--limit")
    ] = None,
    sample_id: Annotated[
        str | None, flag("Samples to audit, separated by commas.", metavar="IDS")
    ] = None,
    sample_shuffle: Annotated[int | None, flag("Shuffle the samples.", metavar="SEED")] = None,
    search_seconds: Annotated[
        float, flag("Time limit for searching shared files, and each image. Default: 60.", min=0)
    ] = 60,
    show_private: Annotated[
        bool, switch("--show-private", "Show evidence that quotes a vault's items.")
    ] = False,
) -> None:
    """Check whether a task can be cheated, and can be solved. Calls no model."""
    from rich.console import Console

    from inspect_proctor.policy import Policy
    from inspect_proctor.report.output_files import save_and_announce
    from inspect_proctor.runner.options import Selection

    failing_statuses = _parse_fail_on(fail_on or [])
    show_summary = stdout_is_free({"--junit": junit}, as_json=as_json)
    named_policy = Policy.load(policy) if policy else None
    arguments = parse_pairs("-T", task_arg, task_config)
    selection = Selection(parse_limit(sample_limit), split_commas(sample_id), sample_shuffle)
    accepted = {}
    for pair in accept or ():
        signal, _, reason = pair.partition("=")
        accepted[signal] = reason

    from inspect_proctor.audits import load_samples, views
    from inspect_proctor.audits.audit import AuditOptions, run
    from inspect_proctor.files.destinations import check_private

    def show_progress(step: str) -> None:
        print(f"{step}...", file=sys.stderr, flush=True)

    with redirect_stdout(sys.stderr):  # Tasks print, and standard output is for the result.
        options = AuditOptions(
            reference, selection, accepted, search_seconds, show_progress, show_private
        )
        loaded = load_samples.load(task, arguments)
        if junit and loaded.is_private:
            check_private("--junit", junit, kinds.JUNIT)
        result = run(loaded, named_policy, options)
    if show_private and loaded.is_private:
        keep_standard_output_private()
    failed = [
        check for check in result.checks if check.status in failing_statuses and not check.accepted
    ]
    if junit:
        save_and_announce(
            junit, views.junit(result, failed), kinds.JUNIT, private=loaded.is_private
        )
    if as_json:
        print_json(result.model_dump(mode="json"))
    elif show_summary:
        views.show(result, Console())
    raise typer.Exit(1 if failed else 0)


def _parse_fail_on(values: list[str]) -> set[str]:
    """Returns the statuses of a check that make the audit exit with 1."""
    statuses = {"fail", *split_commas(",".join(values).lower())}
    unknown = sorted(statuses - {"fail", "warn", "skip"})
    if unknown:
        raise InputError(f'--fail-on takes warn or skip, not "{unknown[0]}".')
    return statuses
