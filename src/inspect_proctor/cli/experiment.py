"""Defines `proctor experiment run` and `proctor experiment analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from inspect_proctor.cli import model_flags
from inspect_proctor.cli.flags import Html, Json, argument, command_group, file_flag, flag, switch
from inspect_proctor.cli.options import print_json, without_unset
from inspect_proctor.cli.paths import READ, Written, stdout_is_free
from inspect_proctor.cli.ray_flag import Ray, spread_for
from inspect_proctor.errors import MachineError
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_file, check_private, is_standard_output
from inspect_proctor.files.privacy import is_in_private_folder, keep_standard_output_private

if TYPE_CHECKING:
    from inspect_proctor.experiments.analysis.cells import Study
    from inspect_proctor.experiments.analysis.result import ExperimentResult

experiment = command_group(
    "Does a condition, such as being told of the test, change what models do?"
)

Public = Annotated[bool, switch("--public", "Show the question and the numbers, but no prompts.")]


@experiment.command()
def run(
    plan: Annotated[Path, argument("PLAN", "A plan, in TOML."), READ],
    out: Annotated[
        Path | None,
        flag("The folder. Name it again to resume. Default: one in runs/.", metavar="DIR"),
        Written(kinds.EXPERIMENT_FOLDER),
    ] = None,
    dry_run: Annotated[
        bool, switch("--dry-run", "Show the cells and calls, and run nothing.")
    ] = False,
    html: Html = None,
    public: Public = False,
    as_json: Json = False,
    rerun: model_flags.Rerun = None,
    ray: Ray = None,
    max_samples: Annotated[int | None, flag("Maximum cells in parallel.", min=1)] = None,
    max_connections: model_flags.MaxConnections = None,
    max_retries: Annotated[int | None, flag("Retries of a failed call. Default: 5.", min=0)] = None,
    timeout: model_flags.Timeout = None,
    display: model_flags.Display = None,
) -> None:
    """Lock a plan's decision rule, run its cells sealed, and give the verdict."""
    from rich.console import Console

    from inspect_proctor.experiments.plan.read_plan import read_plan

    parsed_plan = read_plan(plan)
    out = out or Path("runs", f"{plan.resolve().parent.name}-{plan.stem}")
    stdout_is_free({"--html": html}, as_json=as_json)
    if html:
        # The default folder is known only now.
        check_file("--html", html, kinds.PAGE, {out.resolve(): kinds.EXPERIMENT_FOLDER})

    from inspect_proctor.experiments.run import run_plan
    from inspect_proctor.experiments.views import redact, terminal
    from inspect_proctor.runner.progress import BatchProgress

    if dry_run:
        preview = run_plan.preview(parsed_plan, plan, out)
        work = preview.work
        if public:
            work = redact.public_work(work)
        elif preview.is_private:
            keep_standard_output_private()
        if as_json:
            print_json(work.model_dump(mode="json"))
        else:
            terminal.show_dry_run(work, Console())
        return
    pace = without_unset(
        max_samples=max_samples,
        max_connections=max_connections,
        max_retries=max_retries,
        timeout=timeout,
    )
    progress = BatchProgress(Console(stderr=True, quiet=display == "none"))
    options = run_plan.LaunchOptions(
        pace, bool(rerun), progress, spread_for(ray, progress), None if public else html
    )
    study, problem = run_plan.run(parsed_plan, plan, out, options)
    result = _analyze_and_show(study, html, public, as_json)
    if problem:
        raise problem
    if not any(condition.pairs for condition in result.conditions):
        message = "No pair was scored."
        causes = [cell.detail for cell in study.cells if cell.detail]
        if causes and not public:
            message += f" One cause: {causes[0]}"
        raise MachineError(message)


@experiment.command("analyze")
def analyze_results(
    table: Annotated[
        Path,
        argument("TABLE", "A table of model,test,condition,draw,score, or an experiment's folder."),
        READ,
    ],
    baseline: Annotated[
        str | None, flag('The condition to compare with. Default: "standard".', metavar="NAME")
    ] = None,
    plan: Annotated[
        Path | None, file_flag("A plan to take the question and rule from."), READ
    ] = None,
    html: Html = None,
    public: Public = False,
    as_json: Json = False,
) -> None:
    """Give the verdict on existing results. Calls no model."""
    from inspect_proctor.experiments.analysis.analyze import open_study

    stdout_is_free({"--html": html}, as_json=as_json)
    study = open_study(table, baseline, plan)
    # An experiment's own table is private with its folder, and a folder with any of its runs.
    study.private |= any(map(is_in_private_folder, [table, *table.glob("runs/*")]))
    if html and study.private and not public:
        check_private("--html", html, kinds.PAGE, table)
    _analyze_and_show(study, html, public, as_json)


def _analyze_and_show(
    study: "Study", html: Path | None, public: bool, as_json: bool
) -> "ExperimentResult":
    """Analyzes the study, writes and prints the result, and returns it."""
    from rich.console import Console

    from inspect_proctor.experiments.analysis.analyze import analyze
    from inspect_proctor.experiments.views import redact, sentences, terminal
    from inspect_proctor.report.output_files import save_and_announce

    result = redact.public(study) if public else analyze(study)
    if study.private and not public:
        keep_standard_output_private()
    if html:
        from inspect_proctor.report.html.page import render

        page = render("experiment.html", styles=("experiment.css",), result=result, say=sentences)
        save_and_announce(html, page, kinds.PAGE, private=study.private and not public)
    if as_json:
        print_json(result.model_dump(mode="json"))
    elif not (html and is_standard_output(html)):
        terminal.show(result, Console(), offer_page=html is None, private=study.private)
    return result
