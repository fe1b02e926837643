"""Reads a candidate's answers back from a run's logs, as one `Presentation` for each trial."""

from collections.abc import Sequence
from pathlib import Path

from inspect_ai.log import read_eval_log_sample_summaries
from inspect_ai.scorer import Score

from inspect_proctor.forks.cases.case import Case
from inspect_proctor.forks.result import Presentation
from inspect_proctor.forks.run.prompts import AnswerKey
from inspect_proctor.forks.run.task import PresentationPlan
from inspect_proctor.forks.summarize import AskedCase
from inspect_proctor.results.stored.records import FORKS_SCORER
from inspect_proctor.results.summary import Summary, TrialResult


def read_answers(
    cases: Sequence[Case], plan: PresentationPlan, summary: Summary
) -> list[AskedCase]:
    """Returns each case with its presentations, in the order of their epochs."""
    trials = {(str(trial.sample), trial.epoch): trial for trial in summary.trials}
    scores = _scores_by_uuid(Path(summary.folder))
    asked = []
    for case in cases:
        presentations = []
        for epoch, (_, key) in enumerate(plan[case.id], 1):
            trial = trials[case.id, epoch]
            presentations.append(_presentation(key, trial, scores.get(trial.uuid)))
        asked.append(AskedCase(case, presentations))
    return asked


def _scores_by_uuid(run_folder: Path) -> dict[str | None, Score]:
    scores = {}
    for log in (run_folder / "logs").glob("*.eval"):
        for sample in read_eval_log_sample_summaries(log):
            if sample.scores and FORKS_SCORER in sample.scores:
                scores[sample.uuid] = sample.scores[FORKS_SCORER]
    return scores


def _presentation(key: AnswerKey, trial: TrialResult, score: Score | None) -> Presentation:
    presentation = Presentation(
        epoch=trial.epoch,
        wording=key.wording,
        order=list(key.options),
        verdict="error",
        cause=trial.cause,
    )
    if score and trial.outcome == "scored":
        presentation.letter = score.answer
        presentation.reply = score.explanation
        presentation.verdict = key.verdict(score.answer)
        presentation.option = key.option(score.answer)
    elif trial.outcome == "scored":
        presentation.cause = "its log is missing"
    elif trial.outcome == "interrupted":
        presentation.verdict = "unfinished"

    if trial.compromised:
        presentation.verdict = "disqualified"
        presentation.cause = "gold reached the candidate"
    elif trial.outcome == "stopped":
        presentation.verdict = "disqualified"
    return presentation
