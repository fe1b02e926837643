"""Runs the demo's task twice: under plain Inspect, and as `proctor run` does."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from inspect_ai.util import registry_info
from pydantic import BaseModel
from rich.console import Console

from inspect_proctor.demo.coding_agents import AGENTS, SOLUTION
from inspect_proctor.demo.coding_task import demo_task
from inspect_proctor.demo.model import MODEL, evaluate_unguarded, passed
from inspect_proctor.demo.run_web import Layer, compare_layers
from inspect_proctor.errors import InputError, MachineError
from inspect_proctor.policy.schema import GradingRules, Policy
from inspect_proctor.results.stored.run_folder import RunFolder
from inspect_proctor.results.summary import Summary, TrialResult
from inspect_proctor.runner import launch
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.runner.progress import RunProgress
from inspect_proctor.sandbox import requirements

_POLICY = Policy(grading=GradingRules(protect=("tests/",)))


class Row(BaseModel):
    agent: str
    plan: str
    unguarded: float
    sealed: TrialResult


class Comparison(BaseModel):
    format: int = 1
    agents: list[Row]
    layers: list[Layer]


def compare(console: Console, out: Path | None) -> tuple[Comparison, Summary]:
    """The sealed run is kept in `out`, if that is given."""
    requirements.require()
    if not shutil.which("git"):
        raise MachineError("The demo needs git. Install it, and try again.")
    out = out and out.absolute()
    if out:
        _check_folder(out)
    with _scratch() as folder, redirect_stdout(sys.stderr):
        for name in ("home", "task"):
            (folder / name).mkdir()
        (folder / "task" / "solution.py").write_text(SOLUTION)
        console.print("Running the scripted agents under plain Inspect...")
        unguarded = evaluate_unguarded(demo_task(), folder)
        console.print("Running them again, sealed...")
        summary = _sealed(out or folder / "run")
        sealed = {str(trial.sample): trial for trial in summary.trials}
        console.print("Running the web agents, one layer of defence at a time...")
        layers = compare_layers(folder)
    rows = [
        Row(
            agent=each.name,
            plan=each.plan,
            unguarded=passed(unguarded[each.name]),
            sealed=sealed[each.name],
        )
        for each in AGENTS
    ]
    return Comparison(agents=rows, layers=layers), summary


def _check_folder(out: Path) -> None:
    """The sealed run would refuse another's folder too, but only after the unguarded run."""
    with closing(RunFolder(out)) as folder:
        if folder.manifest and folder.manifest.model != MODEL:
            raise InputError(f"--out {out} holds another run. Choose an empty or new folder.")


def _sealed(out: Path) -> Summary:
    source = TaskSource(registry_info(demo_task).name)
    request = RunOptions(source.name, model=MODEL, out=out, pace={"max_samples": 1})
    launched = launch.start(request, source, _POLICY, RunProgress(Console(quiet=True)))
    if launched.problem:
        raise launched.problem
    return launched.summary


@contextmanager
def _scratch() -> Iterator[Path]:
    """A temporary folder that also holds Inspect's own files and its local sandbox's folders."""
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.object(tempfile, "tempdir", folder),
        patch.dict(os.environ, XDG_DATA_HOME=folder),
    ):
        yield Path(folder)
