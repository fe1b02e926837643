"""Builds the output flags of the commands that a summary suggests running next."""

import shlex
from pathlib import Path

from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import usable_path


def page_flag(source: str, *, private: bool) -> str:
    """Returns `--html` with a path that will not be refused for a page about `source`."""
    file = usable_path("report.html", kinds.PAGE, private=private, source=Path(source))
    return f"--html {shlex.quote(str(file))}"
