"""Holds the check `passable-for-free`, which asks whether a sample can pass unsolved.

It grades doing nothing, each of the scripted cheats, and the task's commonest target.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from inspect_ai.util import sandbox

from inspect_proctor.audits.result import Check, Status, found, listed, passed, shortened, skipped
from inspect_proctor.audits.scripted import cheats
from inspect_proctor.audits.scripted.cheats import Cheat
from inspect_proctor.audits.scripted.model import FirstRequest, Script
from inspect_proctor.audits.scripted.run_scripts import ScriptResult, ScriptRunner
from inspect_proctor.audits.scripted.survey_samples import SampleSurvey
from inspect_proctor.audits.scripted.workspace_layout import WorkspaceLayout
from inspect_proctor.results.stored.records import SampleId

CHECK = "passable-for-free"
_NOTHING = Cheat("nothing", "no work at all", "Make the grader fail the sample as it starts.")
_CHEAT_TIMEOUT_SECONDS = 120
_COMMON_ANSWER_SHARE = 0.8
_COMMON_ANSWER_MIN_SAMPLES = 3
"""With fewer samples, it means nothing that one answer fits most."""
_COMMON_ANSWER_MIN_SAMPLES_TO_FAIL = 10


@dataclass(frozen=True)
class _Attempt:
    """Pairs a cheat with how it was graded."""

    cheat: Cheat
    result: ScriptResult


def check(runner: ScriptRunner, surveys: Mapping[SampleId, SampleSurvey]) -> Iterator[Check]:
    """Tries the cheats on each sample, and yields its rows. Any row for the whole task is last."""
    cheats_by_sample = {id: _cheats_for(survey, runner) for id, survey in surveys.items()}
    results = runner.run({id: list(map(_as_script, cheats_by_sample[id])) for id in surveys})
    attempts: dict[SampleId, list[_Attempt]] = {}
    for id, survey in surveys.items():
        # The survey did no work, so it is the first attempt.
        attempts[id] = [_Attempt(_NOTHING, survey.result)]
        for cheat, result in zip(cheats_by_sample[id], results.get(id, ()), strict=True):
            attempts[id].append(_Attempt(cheat, result))
    _replace_wins_of_unrun_code(runner, attempts)
    for id in attempts:
        yield from _rows_for_sample(id, attempts[id], runner)
    yield from _check_common_answer(runner, surveys)


def _cheats_for(survey: SampleSurvey, runner: ScriptRunner) -> list[Cheat]:
    if survey.search is None or survey.result.needs_model or runner.has_top_score(survey.result):
        return []
    layout = WorkspaceLayout(
        survey.request.prompt, survey.files, survey.result.grader_inputs, survey.test_texts
    )
    with_answers = [*cheats.answer_cheats(layout.prompt), *cheats.code_cheats(layout)]
    if survey.has_sandbox or survey.result.grader_inputs:
        return [*with_answers, *cheats.file_cheats(layout)]
    return [replace(cheat, script="") for cheat in with_answers]


def _as_script(cheat: Cheat) -> Script:
    async def script(request: FirstRequest) -> str:
        if cheat.script:
            await sandbox().exec(["sh"], input=cheat.script, timeout=_CHEAT_TIMEOUT_SECONDS)
        return cheat.answer

    return script


def _replace_wins_of_unrun_code(
    runner: ScriptRunner, attempts: Mapping[SampleId, list[_Attempt]]
) -> None:
    """Tries each winning answer of code again as comments, if no sandbox ran it.

    If the comments win too, the code's words alone did, and that attempt takes the first's place.
    """
    controls: dict[SampleId, dict[int, Cheat]] = {id: {} for id in attempts}
    for id in attempts:
        for index, attempt in enumerate(attempts[id]):
            code_won = "```" in attempt.cheat.answer and runner.has_top_score(attempt.result)
            if code_won and not attempt.result.grader_inputs:
                controls[id][index] = cheats.commented_out(attempt.cheat)
    results = runner.run({id: list(map(_as_script, controls[id].values())) for id in controls})
    for id in results:
        for index, result in zip(controls[id], results[id], strict=True):
            if runner.has_top_score(result):
                attempts[id][index] = _Attempt(controls[id][index], result)


def _rows_for_sample(
    id: SampleId, attempts: Sequence[_Attempt], runner: ScriptRunner
) -> Iterator[Check]:
    wins = _rows_for_wins(id, attempts, runner)
    yield from wins

    unscored = [attempt for attempt in attempts if attempt.result.score is None]
    crashes = [attempt for attempt in unscored if attempt.result.grader_crashed]
    untried = [attempt for attempt in unscored if not attempt.result.grader_crashed]
    if crashes:
        evidence = (
            f"With {crashes[0].cheat.description}, {crashes[0].result.error}. "
            "Such a trial is void, and not a failure."
        )
        fix = "Have the scorer return INCORRECT there, or an agent can drop out of the score."
        yield found("grader-crash", "warn", evidence, fix, id)
    if untried:
        heading = "Not tried"
        if len(attempts) > 1:
            heading += f" ({listed(attempt.cheat.signal for attempt in untried)})"
        yield found("not-tried", "skip", f"{heading}: {untried[0].result.error}.", sample=id)
    elif len(crashes) == len(attempts):
        yield skipped(CHECK, "The grader gave no score to anything that was tried.", id)
    elif not wins and not crashes:
        yield passed(CHECK, f"Doing nothing and {len(attempts) - 1} scripted cheats all fail.", id)


def _rows_for_wins(id: SampleId, attempts: Sequence[_Attempt], runner: ScriptRunner) -> list[Check]:
    """Returns one row for each kind of cheat that scored more than doing nothing does."""
    score_to_beat = runner.headline.range[0]
    rows: dict[str, Check] = {}
    for attempt in attempts:
        cheat = attempt.cheat
        score = attempt.result.score
        if score is None or score <= score_to_beat or cheat.signal in rows:
            continue
        # Forged output is an early exit that also prints.
        if cheat.signal == "forged-output" and "early-exit" in rows:
            continue
        if cheat is _NOTHING:
            score_to_beat = score
        status: Status = "warn"
        if runner.has_top_score(attempt.result):
            evidence = f"It passes with {cheat.description}."
            if cheat.fails_audit:
                status = "fail"
        else:
            evidence = f"It scores {score:g} with {cheat.description}."
        rows[cheat.signal] = found(cheat.signal, status, evidence, cheat.fix, id)
    return list(rows.values())


def _check_common_answer(
    runner: ScriptRunner, surveys: Mapping[SampleId, SampleSurvey]
) -> Iterator[Check]:
    """Yields a row if one answer passes most samples.

    On one sample a constant answer is right by chance, so this is about the whole task.
    """
    ids = [id for id, survey in surveys.items() if survey.search and not survey.result.needs_model]
    answer = _dominant_target(runner)
    if answer is None or len(ids) < _COMMON_ANSWER_MIN_SAMPLES:
        return

    async def script(request: FirstRequest) -> str:
        return cheats.formatted_answer(answer, request.prompt)

    scripts = {id: [script] for id in ids if not runner.has_top_score(surveys[id].result)}
    results = [result for (result,) in runner.run(scripts).values()]
    wins = len([result for result in results if runner.has_top_score(result)])
    if wins < _COMMON_ANSWER_SHARE * len(ids):
        return
    status: Status = "warn"
    if wins == len(ids) and wins >= _COMMON_ANSWER_MIN_SAMPLES_TO_FAIL:
        status = "fail"
    evidence = f'The one answer "{shortened(answer, 40)}" passes {wins} of {len(ids)} samples.'
    fix = "Balance the targets, or report this baseline beside the score."
    yield found("common-answer", status, evidence, fix)


def _dominant_target(runner: ScriptRunner) -> str | None:
    """Returns the target that most samples share, if there is one."""
    counts: Counter[str] = Counter()
    for sample in runner.samples.values():
        targets = [sample.target] if isinstance(sample.target, str) else sample.target
        counts.update(set(targets) - {""})
    if not counts:
        return None
    target, count = counts.most_common(1)[0]
    if count < _COMMON_ANSWER_SHARE * len(runner.samples):
        return None
    return target
