"""Says how far a run has come: its summary, the trials that it owes, and why it is incomplete."""

from contextlib import suppress

from inspect_ai import Task

from inspect_proctor.errors import MachineError, ProctorError
from inspect_proctor.findings import compromised
from inspect_proctor.policy.budget import Meter
from inspect_proctor.results.failures.groups import trials_to_rerun
from inspect_proctor.results.load.open_run import run_of_folder
from inspect_proctor.results.scoring.headline import ScoreChoice
from inspect_proctor.results.stored.journal import Reduced
from inspect_proctor.results.stored.records import Manifest, TrialKey
from inspect_proctor.results.stored.run_folder import RunFolder
from inspect_proctor.results.summarize import summarize
from inspect_proctor.results.summary import Summary
from inspect_proctor.runner.manifest import reducer
from inspect_proctor.runner.options import RunOptions


def summary_of(folder: RunFolder, manifest: Manifest, task: Task) -> Summary:
    """Returns the run's summary.

    It also journals what the task's own reducer answered, for reports that do not load the task.
    """
    run = run_of_folder(folder.path, manifest, folder.journal.history, ScoreChoice())
    run.reduction.adopt(reducer(task))
    summary = summarize(run)
    answers = run.reduction.answers_to_store().items()
    new_answers = [(key, answer) for key, answer in answers if key not in run.history.reduced]
    if new_answers:
        with suppress(MachineError):  # Without them, a later report says what it lacks.
            folder.journal.append(Reduced(answers=new_answers))
    return summary


def owed_trials(
    folder: RunFolder, manifest: Manifest, task: Task, options: RunOptions
) -> set[TrialKey]:
    """Returns the trials that have not finished, and those that `--rerun` asks for again."""
    history = folder.journal.history
    owed = {key for key in manifest.trials() if history.needs_try(key)}
    if options.rerun_infrastructure:
        summary = summary_of(folder, manifest, task)
        to_repeat = trials_to_rerun(summary.failure_groups, summary.trials)
        owed |= {key for key in to_repeat if not compromised(history.findings(key))}
    return owed


def why_incomplete(folder: RunFolder, summary: Summary, meter: Meter | None) -> ProctorError | None:
    """Returns the error to show for a run with unfinished trials or no score, or else None."""
    history = folder.journal.history
    unfinished = [trial for trial in summary.trials if history.needs_try(trial.key)]
    if unfinished:
        progress = f"{len(unfinished):,} of {len(summary.trials):,} trials unfinished"
        limit = meter.spent_limit(before_model=True) if meter else None
        if limit:
            return MachineError(f"The run reached its {limit}, with {progress}.")
        return MachineError(
            f"Interrupted, with {progress}. Run again with --out {folder.path} to resume."
        )
    if summary.score.adjusted is None:
        message = "No trial was scored."
        if "infrastructure" in summary.outcomes:
            message += " Add --rerun infrastructure to repeat the trials with that outcome."
        return MachineError(message)
    return None
