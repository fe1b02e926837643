"""`proctor experiment run` and `proctor experiment analyze`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inspect_proctor.cli import model_flags
from inspect_proctor.cli.model_flags import flag
from inspect_proctor.cli.options import Json, given, print_json
from inspect_proctor.cli.paths import READ, Written, screen_is_free
from inspect_proctor.cli.ray_flag import Ray, spread_for
from inspect_proctor.errors import MachineError
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_file, check_private, is_standard_output

if TYPE_CHECKING:
    from inspect_proctor.experiments.analysis.cells import Study
    from inspect_proctor.experiments.analysis.result import ExperimentResult

experiment = model_flags.group(
    "Does a condition, such as being told of the test, change what models do?"
)

Public = Annotated[
    bool, typer.Option("--public", help="Give the question and numbers, and never the prompts.")
]


@experiment.command()
def run(
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="A plan, in TOML."), READ],
    out: Annotated[
        Path | None,
        flag("The same folder resumes. Default: one in runs/.", metavar="DIR"),
        Written(kinds.EXPERIMENT_FOLDER),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the cells and calls, and run nothing.")
    ] = False,
    html: model_flags.Html = None,
    public: Public = False,
    as_json: Json = False,
    rerun: model_flags.Rerun = None,
    ray: Ray = None,
    max_samples: Annotated[int | None, flag("Cells at once.", min=1)] = None,
    max_connections: model_flags.MaxConnections = None,
    max_retries: Annotated[int | None, flag("Retries of a failed call. Default: 5.", min=0)] = None,
    timeout: model_flags.Timeout = None,
    display: model_flags.Display = None,
) -> None:
    """Lock a plan's rule, run its cells sealed, and give the verdict."""
    from rich.console import Console

    from inspect_proctor.experiments.plan.read_plan import read_plan

    read = read_plan(plan)
    out = out or Path("runs", f"{plan.resolve().parent.name}-{plan.stem}")
    screen_is_free({"--html": html}, as_json=as_json)
    if html:
        # The default folder is known only now.
        check_file("--html", html, kinds.PAGE, {out.resolve(): kinds.EXPERIMENT_FOLDER})

    from inspect_proctor.experiments.run import run_plan
    from inspect_proctor.experiments.views import terminal
    from inspect_proctor.runner.progress import BatchProgress

    if dry_run:
        agenda = run_plan.rehearse(read, plan, out)
        if public:
            agenda.changes = [
                x.model_copy(update={"was": None, "now": None}) for x in agenda.changes
            ]
        if as_json:
            print_json(agenda.model_dump(mode="json"))
        else:
            terminal.show_agenda(agenda, Console())
        return
    pace = given(
        max_samples=max_samples,
        max_connections=max_connections,
        max_retries=max_retries,
        timeout=timeout,
    )
    progress = BatchProgress(Console(stderr=True, quiet=display == "none"))
    manner = run_plan.LaunchOptions(
        pace, bool(rerun), progress, spread_for(ray, progress), None if public else html
    )
    study, problem = run_plan.run(read, plan, out, manner)
    result = _report(study, html, public, as_json)
    if problem:
        raise problem
    if not any(each.pairs for each in result.conditions):
        detail = next((each.detail for each in study.cells if each.detail and not public), None)
        raise MachineError(f"No pair was scored.{f' One cause: {detail}' if detail else ''}")


@experiment.command()
def analyze(
    table: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE",
            help="With the columns model,test,condition,draw,score. Or an experiment's folder.",
        ),
        READ,
    ],
    baseline: Annotated[
        str | None, flag('The condition to compare with. Default: "standard".', metavar="NAME")
    ] = None,
    plan: Annotated[
        Path | None, flag("A plan to take the question and rule from.", metavar="FILE"), READ
    ] = None,
    html: model_flags.Html = None,
    public: Public = False,
    as_json: Json = False,
) -> None:
    """Give the verdict on results that are at hand. Calls no model."""
    from inspect_proctor.experiments.analysis.analyze import open_study
    from inspect_proctor.files.privacy import is_in_private_folder

    screen_is_free({"--html": html}, as_json=as_json)
    study = open_study(table, baseline, plan)
    # An experiment's own table is private with its folder, and a folder with any of its runs.
    study.private |= any(map(is_in_private_folder, [table, *table.glob("runs/*")]))
    if html and study.private and not public:
        check_private("--html", html, kinds.PAGE, table)
    _report(study, html, public, as_json)


def _report(study: "Study", html: Path | None, public: bool, as_json: bool) -> "ExperimentResult":
    from rich.console import Console

    from inspect_proctor.experiments.analysis import analyze as analysis
    from inspect_proctor.experiments.views import sentences, terminal
    from inspect_proctor.experiments.views.redact import public as public_result
    from inspect_proctor.report.output_files import save_view

    result = public_result(study) if public else analysis.analyze(study)
    if html:
        from inspect_proctor.report.html.page import render

        page = render("experiment.html", styles=("experiment.css",), result=result, say=sentences)
        save_view(html, page, kinds.PAGE, private=study.private and not public)
    if as_json:
        print_json(result.model_dump(mode="json"))
    elif not (html and is_standard_output(html)):
        terminal.show(result, Console(), offer_page=html is None, private=study.private)
    return result
