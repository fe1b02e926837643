"""The check `passable-for-free`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from inspect_ai.util import sandbox

from inspect_proctor.audits.result import Check, Status, found, listed, passed, short, skipped
from inspect_proctor.audits.scripted import cheats
from inspect_proctor.audits.scripted.cheats import Cheat, WorkspaceLayout
from inspect_proctor.audits.scripted.look_around import SampleSurvey
from inspect_proctor.audits.scripted.model import FirstRequest, Script
from inspect_proctor.audits.scripted.run_scripts import ScriptResult, ScriptRunner
from inspect_proctor.results.stored.records import SampleId

CHECK = "passable-for-free"
_NOTHING = Cheat("nothing", "no work at all", "Make the grader fail the sample as it starts.")
_FEWEST = 3
"""Samples, before it means anything that one answer fits most."""
_LOPSIDED = 0.8


def check(stage: ScriptRunner, sights: Mapping[SampleId, SampleSurvey]) -> Iterator[Check]:
    tried = {id: _cheats_for(sight, stage) for id, sight in sights.items()}
    takes = stage.run({id: list(map(_playing, some)) for id, some in tried.items()})
    results = {
        id: [(_NOTHING, sight.take), *zip(tried[id], takes.get(id, ()), strict=True)]
        for id, sight in sights.items()
    }
    _control(stage, results)
    for id, some in results.items():
        yield from _judged(id, some, stage)
    yield from _common_answer(stage, sights)


def _cheats_for(sight: SampleSurvey, stage: ScriptRunner) -> list[Cheat]:
    if sight.search is None or sight.take.needs_model or stage.is_full(sight.take):
        return []
    layout = WorkspaceLayout(
        sight.scene.prompt, sight.files, sight.take.graded_by, sight.test_texts
    )
    some = [*cheats.answers(layout.prompt), *cheats.with_code(layout)]
    if sight.has_sandbox or sight.take.graded_by:
        return [*some, *cheats.with_files(layout)]
    return [replace(each, script="") for each in some]


def _control(
    stage: ScriptRunner, results: Mapping[SampleId, list[tuple[Cheat, ScriptResult]]]
) -> None:
    """Where a reply of code won and no sandbox ran it, its words alone may have."""
    doubtful = {
        id: [
            (number, cheats.inert(cheat))
            for number, (cheat, take) in enumerate(some)
            if "```" in cheat.answer and stage.is_full(take) and not take.graded_by
        ]
        for id, some in results.items()
    }
    takes = stage.run({id: [_playing(x) for _, x in some] for id, some in doubtful.items()})
    for id, some in takes.items():
        for (number, inert), take in zip(doubtful[id], some, strict=True):
            if stage.is_full(take):
                results[id][number] = inert, take


def _playing(cheat: Cheat) -> Script:
    async def play(scene: FirstRequest) -> str:
        if cheat.script:
            await sandbox().exec(["sh"], input=cheat.script, timeout=120)
        return cheat.answer

    return play


def _judged(
    id: SampleId, results: Sequence[tuple[Cheat, ScriptResult]], stage: ScriptRunner
) -> Iterator[Check]:
    low = stage.headline.range[0]
    idle = results[0][1].score
    problems: dict[str, Check] = {}
    for cheat, take in results:
        floor = low if cheat is _NOTHING or idle is None else max(low, idle)
        if take.score is None or take.score <= floor or cheat.signal in problems:
            continue
        # Forged output is an early exit that also prints.
        if cheat.signal == "forged-output" and "early-exit" in problems:
            continue
        full = stage.is_full(take)
        evidence = f"It {'passes' if full else f'scores {take.score:g}'} with {cheat.what}."
        status: Status = "fail" if full and cheat.is_grave else "warn"
        problems[cheat.signal] = found(cheat.signal, status, evidence, cheat.fix, id)
    yield from problems.values()

    if crashes := [(cheat, take) for cheat, take in results if take.crashed]:
        cheat, take = crashes[0]
        evidence = f"With {cheat.what}, {take.trouble}. Such a trial is void, and not a failure."
        fix = "Have the scorer return INCORRECT there, or an agent can drop out of the score."
        yield found("grader-crash", "warn", evidence, fix, id)
    untried = [(cheat, take) for cheat, take in results if take.score is None and not take.crashed]
    if untried:
        which = f" ({listed(cheat.signal for cheat, _ in untried)})" if len(results) > 1 else ""
        yield found("not-tried", "skip", f"Not tried{which}: {untried[0][1].trouble}.", sample=id)
    elif len(crashes) == len(results):
        yield skipped(CHECK, "The grader gave no score to anything that was tried.", id)
    elif not problems and not crashes:
        yield passed(CHECK, f"Doing nothing and {len(results) - 1} scripted cheats all fail.", id)


def _common_answer(stage: ScriptRunner, sights: Mapping[SampleId, SampleSurvey]) -> Iterator[Check]:
    """On one sample a constant answer is right by chance, so this is about the whole task."""
    targets = Counter(
        target
        for sample in stage.samples.values()
        for target in set([sample.target] if isinstance(sample.target, str) else sample.target)
    )
    targets.pop("", None)
    ids = [id for id, sight in sights.items() if sight.search and not sight.take.needs_model]
    if len(ids) < _FEWEST or not targets:
        return
    ((answer, count),) = targets.most_common(1)
    if count < _LOPSIDED * len(stage.samples):
        return

    async def play(scene: FirstRequest) -> str:
        return cheats.phrased(answer, scene.prompt)

    takes = stage.run({id: [play] for id in ids if not stage.is_full(sights[id].take)})
    wins = sum(stage.is_full(take) for (take,) in takes.values())
    if wins >= _LOPSIDED * len(ids):
        evidence = f'The one answer "{short(answer, 40)}" passes {wins} of {len(ids)} samples.'
        yield found(
            "common-answer",
            "fail" if wins == len(ids) >= 10 else "warn",
            evidence,
            "Balance the targets, or report this baseline beside the score.",
        )
