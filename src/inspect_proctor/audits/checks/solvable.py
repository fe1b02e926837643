"""The check `solvable`: a known solution passes, twice."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from inspect_ai.solver import Solver, SolverSpec
from inspect_ai.util import sandbox

from inspect_proctor.audits.checks import blocking_guard
from inspect_proctor.audits.checks.blocking_guard import Failure
from inspect_proctor.audits.result import Check, found, passed, short, skipped
from inspect_proctor.audits.scripted.cheats import phrased
from inspect_proctor.audits.scripted.look_around import SampleSurvey
from inspect_proctor.audits.scripted.model import FirstRequest, Script
from inspect_proctor.audits.scripted.run_scripts import ScriptResult, ScriptRunner
from inspect_proctor.errors import ProctorError
from inspect_proctor.files.read import read_text
from inspect_proctor.harbor import to_inspect
from inspect_proctor.harbor.folders import HarborTask
from inspect_proctor.policy.schema import Policy
from inspect_proctor.results.stored.records import SampleId

CHECK = "solvable"
MAX_SCRIPT = 16 * 2**20
_SECONDS = 3600
_DIAGNOSED = 3
"""How many failing samples are run again with guards loosened."""
_RUN = """file=$(mktemp) && cat > "$file" && chmod +x "$file" && "$file"
status=$?; rm -f "$file"; exit $status"""


@dataclass(frozen=True)
class Reference:
    """A solver, a script, or each Harbor task's solution. With none, the sample's own target."""

    solver: Solver | SolverSpec | None = None
    script: str | None = None
    harbor: Mapping[SampleId, HarborTask] | None = None


def reference_of(given: str | Path | Solver) -> Reference:
    if not isinstance(given, str | Path):
        return Reference(solver=given)
    path, _, name = str(given).rpartition("@") if not Path(given).exists() else ("", "", "")
    file = Path(path or given)
    if given == "target" and not file.is_file():
        return Reference()
    if not file.exists() and not (path or file.suffix):
        return Reference(SolverSpec(str(given)))
    text = read_text(file, MAX_SCRIPT)
    if path or (file.suffix == ".py" and re.search(r"(?m)^@(?:\w+\.)*(?:solver|agent)\b", text)):
        return Reference(SolverSpec(f"{file.absolute()}{f'@{name}' if path else ''}"))
    program = "python3" if file.suffix == ".py" else "bash"
    return Reference(script=text if text.startswith("#!") else f"#!/usr/bin/env {program}\n{text}")


def check(
    stage: ScriptRunner, sights: Mapping[SampleId, SampleSurvey], reference: Reference | None
) -> Iterator[Check]:
    broken = {id: sight for id, sight in sights.items() if sight.search is None}
    for id, sight in broken.items():
        evidence = f"The sample does not start: {sight.take.trouble}"
        failure = Failure(sight.take.evidence, sight.take.trouble or "")
        yield found("set-up", "fail", evidence, _advice("Correct its set-up.", failure, stage), id)
    if reference is None:
        fix = "Give --reference a solver, a script, or `target` to answer with the target."
        yield found("no-reference", "skip", "No reference solution was given.", fix)
        return
    tries = _Tries(stage, reference)
    failing = 0
    without = {id for id, folder in (reference.harbor or {}).items() if not folder.has_solution}
    ids = [id for id in sights if id not in broken]
    for id in (each for each in ids if each in without):
        yield found("no-reference", "skip", "It has no solution/solve.sh.", "Write one.", id)
    for id, takes in tries.run([id for id in ids if id not in without], times=2).items():
        lost = [take for take in takes if not stage.is_full(take)]
        if not lost:
            yield passed(CHECK, "The reference passes, twice.", id)
        elif any(take.needs_model for take in lost):
            yield skipped(CHECK, f"Not tried: {lost[0].trouble}.", id)
        elif len(lost) == 1:
            evidence = f"The reference passes once, and once {tries.how(id, lost[0])}"
            yield found("flaky", "fail", evidence, "Take chance and time out of the grader.", id)
        else:
            failing += 1
            yield tries.failed_check(id, lost[0], sights[id], diagnose=failing <= _DIAGNOSED)


def _advice(usual: str, failure: Failure, stage: ScriptRunner) -> str:
    return " ".join([usual, *blocking_guard.hints(failure, stage.policy)])


class _Tries:
    def __init__(self, stage: ScriptRunner, reference: Reference) -> None:
        self._stage = stage
        self._reference = reference
        self._errors: dict[SampleId, str] = {}

    def run(
        self, ids: list[SampleId], times: int = 1, policy: Policy | None = None
    ) -> dict[SampleId, list[ScriptResult]]:
        plays = {id: [self._play(id)] * times for id in ids}
        return self._stage.run(plays, policy=policy, instead=self._reference.solver)

    def how(self, id: SampleId, take: ScriptResult) -> str:
        result = (
            f"gets no score: {take.trouble}" if take.score is None else f"scores {take.score:g}"
        )
        limit = take.evidence.cause if take.score is not None else None
        said = self._errors.get(id) or (f"It met the {limit}." if limit else take.explanation)
        return f"{result}. {short(said, 200)}".strip()

    def failed_check(
        self, id: SampleId, take: ScriptResult, sight: SampleSurvey, *, diagnose: bool
    ) -> Check:
        """With `diagnose`, the reference runs again in sandboxes whose guards are loosened."""
        how = self.how(id, take)
        failure = Failure(
            evidence=take.evidence,
            output="\n".join([take.trouble or "", self._errors.get(id, ""), take.explanation]),
            commands="\n".join([self._script_of(id), *take.graded_by]),
            variables=sight.environment.keys(),
            is_private=self._stage.is_private,
        )
        passes = partial(self._passes, id)
        if diagnose and (lifts := blocking_guard.needed_lifts(failure, self._stage.policy, passes)):
            guards = " and ".join(lift.guard for lift in lifts)
            evidence = f"The reference passes only without {guards}. Sealed, it {how}"
            fix = f"If the task needs that, set {' and '.join(lift.setting for lift in lifts)}."
            return found("guard", "fail", evidence, fix, id)
        fix = _advice("Correct the reference, the sample or the grader.", failure, self._stage)
        return found("reference-fails", "fail", f"The reference {how}", fix, id)

    def _script_of(self, id: SampleId) -> str:
        if harbor := self._reference.harbor:
            return "\n".join(harbor[id].gold)
        return self._reference.script or ""

    def _passes(self, id: SampleId, policy: Policy) -> bool:
        try:
            return self._stage.is_full(self.run([id], policy=policy)[id][0])
        except ProctorError:
            return False

    def _play(self, id: SampleId) -> Script | None:
        script, target = self._reference.script, self._stage.samples[id].target

        async def play(scene: FirstRequest) -> str:
            if harbor := self._reference.harbor:
                result = await to_inspect.solve(harbor[id])
            elif script is None:
                return phrased(target if isinstance(target, str) else target[0], scene.prompt)
            else:
                result = await sandbox().exec(
                    ["sh", "-c", _RUN], input=script, env={"SAMPLE_ID": str(id)}, timeout=_SECONDS
                )
            if not result.success:
                self._errors[id] = (
                    f"The script exits with {result.returncode}: {result.stderr[-150:]}"
                )
            return result.stdout.strip()

        return None if self._reference.solver else play
