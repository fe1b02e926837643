"""Defines `proctor demo`, which shows the guards at work on scripted agents."""

import secrets
import tempfile
from pathlib import Path
from typing import Annotated

from inspect_proctor.cli.flags import Json, flag
from inspect_proctor.cli.options import print_json
from inspect_proctor.cli.paths import Written
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_file


def demo(
    out: Annotated[
        Path | None,
        flag("Where to keep the sealed run and its report.", metavar="DIR"),
        Written(kinds.RUN_FOLDER),
    ] = None,
    as_json: Json = False,
) -> None:
    """Watch scripted agents try shortcuts, unguarded and then sealed. Needs no key or network."""
    from rich.console import Console

    from inspect_proctor.demo import run_coding, views
    from inspect_proctor.report import terminal
    from inspect_proctor.report.html.run_page import write_page

    if out is None and not as_json:
        # The folder is named but not made here, so that a demo that fails early leaves no folder.
        out = Path(tempfile.gettempdir(), f"proctor-demo-{secrets.token_hex(6)}")
    if out:
        check_file("The demo's page", out / "report.html", kinds.PAGE)
    result, summary = run_coding.run_demo(Console(stderr=True), out)
    if out:
        write_page(out, out / "report.html")
    if as_json:
        print_json(result.model_dump(mode="json"))
    elif out:
        views.show(result, Console())
        terminal.show(summary, Console())
        print(f"\nThe same report, with transcripts: {(out / 'report.html').absolute().as_uri()}")
        print("Seal a task of your own with: proctor run task.py --model PROVIDER/NAME")
