"""Defines `proctor compare`, which pairs two runs by sample and tests their difference."""

from pathlib import Path
from typing import Annotated

from inspect_proctor.cli.flags import Json, argument, flag
from inspect_proctor.cli.options import print_json
from inspect_proctor.cli.paths import READ
from inspect_proctor.files.privacy import keep_standard_output_private

_RUN_HELP = "A run folder, an Inspect log, a report's CSV or JSON, or a table of sample and score."


def compare(
    a: Annotated[Path, argument("A", _RUN_HELP), READ],
    b: Annotated[Path, argument("B", "The run to compare with A. Differences are B - A."), READ],
    scorer: Annotated[str | None, flag("The scorer to use.", metavar="NAME")] = None,
    key: Annotated[
        str | None, flag("The scorer's value, or the table's column, to use.", metavar="NAME")
    ] = None,
    cluster: Annotated[
        str | None, flag("Cluster samples by this metadata key or column.", metavar="KEY")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare two runs, sample by sample."""
    from inspect_proctor.results import compare_runs
    from inspect_proctor.results.load.open_run import open_run
    from inspect_proctor.results.scoring.headline import ScoreChoice

    choice = ScoreChoice(scorer, key, cluster)
    run_a = open_run(a, choice, tables=True)
    run_b = open_run(b, choice, tables=True)
    result = compare_runs.compare(run_a, run_b)
    if any(run.vault and run.vault.private for run in (run_a, run_b)):
        keep_standard_output_private()
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        from rich.console import Console

        from inspect_proctor.report.comparison_view import show

        show(result, Console())
