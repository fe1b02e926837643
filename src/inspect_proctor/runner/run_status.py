"""Says how far a run has come: its summary, the trials that it owes, and why it is incomplete."""

from contextlib import suppress

from inspect_ai import Task

from inspect_proctor.errors import MachineError, ProctorError
from inspect_proctor.findings import compromised
from inspect_proctor.policy.budget import Meter
from inspect_proctor.results.failures.groups import repeatable
from inspect_proctor.results.load.open_run import run_of_folder
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.stored.journal import Reduced
from inspect_proctor.results.stored.records import Manifest, TrialKey
from inspect_proctor.results.stored.run_folder import RunFolder
from inspect_proctor.results.summarize import summarize
from inspect_proctor.results.summary import Summary
from inspect_proctor.runner import manifest as planning
from inspect_proctor.runner.options import RunOptions


def summary_of(folder: RunFolder, manifest: Manifest, task: Task) -> Summary:
    """Also journals what the task's own reducer answered, for reports that do not load the task."""
    run = run_of_folder(folder.path, manifest, folder.journal.history, ScoreChoice())
    run.reduction.adopt(planning.reducer(task))
    summary = summarize(run)
    news = [each for each in run.reduction.news().items() if each[0] not in run.history.reduced]
    if news:
        with suppress(MachineError):  # Without them, a later report says what it lacks.
            folder.journal.append(Reduced(answers=news))
    return summary


def owed_trials(
    folder: RunFolder, manifest: Manifest, task: Task, request: RunOptions
) -> set[TrialKey]:
    """Returns the trials that have not finished, and those that `--rerun` asks for again."""
    history = folder.journal.history
    owed = {key for key in manifest.trials() if history.is_open(key)}
    if request.rerun_infrastructure:
        summary = summary_of(folder, manifest, task)
        again = repeatable(summary.failure_groups, summary.trials)
        owed |= {key for key in again if not compromised(history.findings(key))}
    return owed


def why_incomplete(folder: RunFolder, summary: Summary, meter: Meter | None) -> ProctorError | None:
    history = folder.journal.history
    unfinished = [trial for trial in summary.trials if history.is_open(trial.key)]
    if unfinished:
        share = f"{len(unfinished):,} of {len(summary.trials):,} trials unfinished"
        if meter and (spent := meter.overdrawn(before_model=True)):
            return MachineError(f"The run reached its {spent}, with {share}.")
        return MachineError(
            f"Interrupted, with {share}. Run again with --out {folder.path} to resume."
        )
    if summary.score.adjusted is None:
        message = "No trial was scored."
        if "infrastructure" in summary.outcomes:
            message += " Add --rerun infrastructure to repeat the trials that failed so."
        return MachineError(message)
    return None
