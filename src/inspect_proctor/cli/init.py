"""Defines `proctor init`, which writes a starter policy for a task."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from inspect_proctor.cli.flags import Json, TaskArgs, TaskConfig, TaskName, file_flag, switch
from inspect_proctor.cli.options import parse_pairs, print_json
from inspect_proctor.cli.paths import Written
from inspect_proctor.errors import InputError
from inspect_proctor.files import kinds
from inspect_proctor.files.destinations import check_file, is_standard_output
from inspect_proctor.terminal.escape import printable


def init(
    task: TaskName,
    out: Annotated[
        Path | None,
        file_flag("Where to write it. Default: proctor.toml beside the task. - prints it."),
        Written(kinds.POLICY),
    ] = None,
    force: Annotated[bool, switch("--force", "Replace an earlier policy.")] = False,
    as_json: Json = False,
    task_arg: TaskArgs = None,
    task_config: TaskConfig = None,
) -> None:
    """Write a starter policy that fits a task."""
    arguments = parse_pairs("-T", task_arg, task_config)

    from inspect_proctor.audits import load_samples, starter_policy
    from inspect_proctor.report.output_files import save

    with redirect_stdout(sys.stderr):  # Tasks print, and standard output is for the result.
        loaded = load_samples.load(task, arguments)
        file = out or loaded.policy_file
        printing = is_standard_output(file)
        check_file("--out", file, kinds.POLICY)  # The default is known only now.
        if not printing and file.is_file() and file.stat().st_size and not force:
            raise InputError(f"{file} exists. Add --force to replace it, or --out - to print.")
        policy_folder = loaded.policy_file.parent if printing else file.parent
        text = starter_policy.starter_policy(loaded, policy_folder)
    if not (printing and as_json):
        save(file, text, kinds.POLICY)
    if as_json:
        print_json({"format": 1, "file": None if printing else str(file), "policy": text})
    elif not printing:
        command = _audit_command(task, task_arg or [], task_config, out)
        print(printable(f"Wrote {file}. Read it, and then run: {command}", lines=True))


def _audit_command(
    task: str, task_args: list[str], task_config: Path | None, policy: Path | None
) -> str:
    """Returns the command that audits the same task under the new policy."""
    command = ["proctor", "audit", task]
    for task_arg in task_args:
        command += ["-T", task_arg]
    if task_config:
        command += ["--task-config", str(task_config)]
    if policy:
        command += ["--policy", str(policy)]
    return shlex.join(command)
