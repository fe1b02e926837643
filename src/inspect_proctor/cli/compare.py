"""`proctor compare`"""

from pathlib import Path
from typing import Annotated

import typer

from inspect_proctor.cli.options import Json, print_json
from inspect_proctor.cli.paths import READ

_SIDE = "A run folder, an Inspect log, a report's CSV or JSON, or a table of sample and score."


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help=_SIDE), READ],
    b: Annotated[
        Path, typer.Argument(metavar="B", help="Likewise. Differences are B less A."), READ
    ],
    scorer: Annotated[str | None, typer.Option(metavar="NAME", help="The scorer to use.")] = None,
    key: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which value of the scorer, or column.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="KEY", help="Metadata, or a column, that ties samples.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare two runs, sample by sample."""
    from inspect_proctor.results import comparison
    from inspect_proctor.results.load.open_run import open_run
    from inspect_proctor.results.scoring.headline import ScoreChoice

    choice = ScoreChoice(scorer, key, cluster)
    result = comparison.compare(*(open_run(path, choice, tables=True) for path in (a, b)))
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        from rich.console import Console

        from inspect_proctor.report.comparison_view import show

        show(result, Console())
