"""`proctor init`"""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from inspect_proctor.cli.options import Json, TaskArgs, TaskConfig, TaskName, pairs, print_json
from inspect_proctor.cli.paths import Written
from inspect_proctor.errors import InputError
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_file, is_standard_output
from inspect_proctor.terminal.escape import printable


def init(
    task: TaskName,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: proctor.toml beside the task. - prints it."),
        Written(kinds.POLICY),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier policy.")] = False,
    as_json: Json = False,
    task_arg: TaskArgs = None,
    task_config: TaskConfig = None,
) -> None:
    """Write a starter policy that fits a task."""
    arguments = pairs("-T", task_arg, task_config)

    from inspect_proctor.audits import load_samples, starter_policy
    from inspect_proctor.report.output_files import save

    with redirect_stdout(sys.stderr):
        loaded = load_samples.load(task, arguments)
        file = out or loaded.policy_file
        printing = is_standard_output(file)
        check_file("--out", file, kinds.POLICY)  # The default is known only now.
        if not printing and file.is_file() and file.stat().st_size and not force:
            raise InputError(f"{file} exists. Add --force to replace it, or --out - to print.")
        text = starter_policy.starter_policy(
            loaded, (loaded.policy_file if printing else file).parent
        )
    if not (printing and as_json):
        save(file, text, kinds.POLICY)
    if as_json:
        print_json({"format": 1, "file": None if printing else str(file), "policy": text})
    elif not printing:
        flags: list[tuple[str, object]] = [("-T", each) for each in task_arg or ()]
        flags += [("--task-config", task_config), ("--policy", out)]
        given = [str(word) for flag in flags if flag[1] for word in flag]
        check = shlex.join(["proctor", "audit", task, *given])
        print(printable(f"Wrote {file}. Read it, and then run: {check}", lines=True))
