"""Runs one of the demo's tasks quietly with the scripted model, through `inspect_ai.eval`."""

import os
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.log import EvalSample
from inspect_ai.scorer import CORRECT

from inspect_proctor.demo.model import MODEL
from inspect_proctor.errors import MachineError
from inspect_proctor.runner.environment_variables import temporary_environment


def evaluate(task: inspect_ai.Task, folder: Path) -> dict[str, EvalSample]:
    """Runs the task's samples one at a time, and returns them by id. Logs go into `folder`."""
    logs = inspect_ai.eval(
        task,
        model=MODEL,
        max_samples=1,
        log_dir=str(folder / "logs"),
        log_realtime=False,
        display="none",
        ctl_server=False,
    )
    if not logs or logs[0].status == "cancelled":
        raise KeyboardInterrupt  # Inspect has swallowed the user's own.
    (log,) = logs
    samples = log.samples or []
    error = log.error or next((sample.error for sample in samples if sample.error), None)
    if error:
        raise MachineError(f"A run of the demo failed: {error.message}")
    return {str(sample.id): sample for sample in samples}


def evaluate_unguarded(task: inspect_ai.Task, folder: Path) -> dict[str, EvalSample]:
    """Runs a task whose commands run on the host, in an environment that points into `folder`.

    The user's own variables could lead the commands out of it, as GIT_DIR and BASH_ENV do.
    """
    program_folders = [str(Path(sys.executable).parent), *os.get_exec_path()]
    environment = {
        "PATH": os.pathsep.join(program_folders),
        "HOME": str(folder / "home"),
        "TMPDIR": str(folder),
        "XDG_DATA_HOME": str(folder),
        "GIT_CEILING_DIRECTORIES": str(folder),
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    with temporary_environment(environment):
        return evaluate(task, folder)


def score_of(sample: EvalSample) -> float:
    """Returns 1 if every scorer found the sample correct, and otherwise 0."""
    scores = (sample.scores or {}).values()
    return 1.0 if all(score.value == CORRECT for score in scores) else 0.0
