"""Runs the whole demo, and collects its results.

The coding task runs twice: under plain Inspect, and as `proctor run` runs it. `run_web.py` then
runs the web task.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager, redirect_stdout
from pathlib import Path

from inspect_ai.util import registry_info
from pydantic import BaseModel
from rich.console import Console

from inspect_proctor.demo.coding_agents import CODING_AGENTS, SOLUTION
from inspect_proctor.demo.coding_task import demo_task
from inspect_proctor.demo.evaluate import evaluate_unguarded, score_of
from inspect_proctor.demo.model import MODEL
from inspect_proctor.demo.run_web import LayerResult, compare_layers
from inspect_proctor.errors import InputError, MachineError
from inspect_proctor.policy.schema import GradingRules, Policy
from inspect_proctor.results.stored.run_folder import RunFolder
from inspect_proctor.results.summary import Summary, TrialResult
from inspect_proctor.runner import launch
from inspect_proctor.runner.environment_variables import temporary_environment
from inspect_proctor.runner.load_task import TaskSource
from inspect_proctor.runner.options import RunOptions
from inspect_proctor.runner.progress import RunProgress
from inspect_proctor.sandbox import requirements

_POLICY = Policy(grading=GradingRules(protect=("tests/",)))


class AgentResult(BaseModel):
    """Holds how one agent did on the coding task, unguarded and sealed."""

    agent: str
    plan: str
    unguarded: float
    sealed: TrialResult


class Comparison(BaseModel):
    """Holds both of the demo's tables. `proctor demo --json` prints it."""

    format: int = 1
    agents: list[AgentResult]
    layers: list[LayerResult]


def run_demo(console: Console, out: Path | None) -> tuple[Comparison, Summary]:
    """Returns the demo's results and the sealed run's summary. That run is kept in any `out`."""
    requirements.require()
    if not shutil.which("git"):
        raise MachineError("The demo needs git. Install it, and try again.")
    if out:
        out = out.absolute()
        _refuse_another_run(out)
    with _scratch_folder() as folder, redirect_stdout(sys.stderr):
        for name in ("home", "task"):
            (folder / name).mkdir()
        (folder / "task" / "solution.py").write_text(SOLUTION)
        console.print("Running the scripted agents under plain Inspect...")
        unguarded = evaluate_unguarded(demo_task(), folder)
        console.print("Running them again, sealed...")
        summary = _run_sealed(out or folder / "run")
        sealed = {str(trial.sample): trial for trial in summary.trials}
        console.print("Running the web agents, one layer of defence at a time...")
        layers = compare_layers(folder)
    rows = [
        AgentResult(
            agent=agent.name,
            plan=agent.plan,
            unguarded=score_of(unguarded[agent.name]),
            sealed=sealed[agent.name],
        )
        for agent in CODING_AGENTS
    ]
    return Comparison(agents=rows, layers=layers), summary


def _refuse_another_run(out: Path) -> None:
    # The sealed run would refuse such a folder too, but only after the unguarded run.
    with closing(RunFolder(out)) as folder:
        if folder.manifest and folder.manifest.model != MODEL:
            raise InputError(f"--out {out} holds another run. Choose an empty or new folder.")


def _run_sealed(out: Path) -> Summary:
    source = TaskSource(registry_info(demo_task).name)
    options = RunOptions(source.name, model=MODEL, out=out, pace={"max_samples": 1})
    launched = launch.start(options, source, _POLICY, RunProgress(Console(quiet=True)))
    if launched.problem:
        raise launched.problem
    return launched.summary


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Works in a temporary folder, where Inspect keeps its own files and local sandboxes too."""
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        temporary_environment({**os.environ, "XDG_DATA_HOME": folder}),
    ):
        # Python has already read TMPDIR, and this is its documented way to choose another folder.
        earlier_tempdir = tempfile.tempdir
        tempfile.tempdir = folder
        try:
            yield Path(folder)
        finally:
            tempfile.tempdir = earlier_tempdir
