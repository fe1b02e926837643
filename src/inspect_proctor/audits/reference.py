"""The check `solvable`: a known solution passes, twice."""

import re
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from inspect_ai import task_with
from inspect_ai.dataset import MemoryDataset
from inspect_ai.solver import Solver, SolverSpec
from inspect_ai.util import sandbox

from inspect_proctor.audits import obstacles
from inspect_proctor.audits.cheats import phrased
from inspect_proctor.audits.checks import Check, found, passed, short, skipped
from inspect_proctor.audits.stage import Stage, Take
from inspect_proctor.audits.survey import Sight
from inspect_proctor.audits.understudy import Play, Scene
from inspect_proctor.errors import ProctorError
from inspect_proctor.harbor import tasks
from inspect_proctor.harbor.folders import Folder
from inspect_proctor.inputs import read_text
from inspect_proctor.policy.keys import Policy
from inspect_proctor.results.records import SampleId

CHECK = "solvable"
MAX_SCRIPT = 16 * 2**20
_SECONDS = 3600
_DIAGNOSED = 3
"""How many failing samples are run again under other conditions."""
_RUN = """file=$(mktemp) && cat > "$file" && chmod +x "$file" && "$file"
status=$?; rm -f "$file"; exit $status"""


@dataclass(frozen=True)
class Reference:
    """A solver, a script, or each Harbor task's solution. With none, the sample's own target."""

    solver: Solver | SolverSpec | None = None
    script: str | None = None
    harbor: Mapping[SampleId, Folder] | None = None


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
    stage: Stage, sights: Mapping[SampleId, Sight], reference: Reference | None
) -> Iterator[Check]:
    broken = {id: sight for id, sight in sights.items() if sight.search is None}
    for id, sight in broken.items():
        evidence = f"The sample does not start: {sight.take.trouble}"
        fix = obstacles.of_the_sandbox(evidence, sight.take.evidence).fix
        yield found("set-up", "fail", evidence, f"Mend its set-up. {fix}", id)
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
            guard = tries.guard_in_the_way(id, lost[0]) if failing <= _DIAGNOSED else None
            evidence = f"The reference {tries.how(id, lost[0])}"
            fix = "Mend the reference, the sample or the grader."
            yield guard or found("reference-fails", "fail", evidence, fix, id)


class _Tries:
    def __init__(self, stage: Stage, reference: Reference) -> None:
        self._stage = stage
        self._reference = reference
        self._errors: dict[SampleId, str] = {}

    def run(
        self, ids: list[SampleId], times: int = 1, policy: Policy | None = None
    ) -> dict[SampleId, list[Take]]:
        plays = {id: [self._play(id)] * times for id in ids}
        return self._stage.run(plays, policy=policy, instead=self._reference.solver)

    def how(self, id: SampleId, take: Take) -> str:
        result = (
            f"gets no score: {take.trouble}" if take.score is None else f"scores {take.score:g}"
        )
        limit = take.evidence.cause if take.score is not None else None
        said = self._errors.get(id) or (f"It met the {limit}." if limit else take.explanation)
        return f"{result}. {short(said, 200)}".strip()

    def guard_in_the_way(self, id: SampleId, take: Take) -> Check | None:
        failure, passes = self.how(id, take), partial(self._passes, id)
        obstacle = obstacles.among_the_keys(take.evidence, self._stage.policy, passes)
        # What was written for the policy's image must not run where the task's provider would.
        is_elsewhere = self._stage.policy.sandbox.image and take.evidence.backend != "task"
        may_try = obstacle is None and not is_elsewhere and "timeout_sec" not in failure
        if may_try and self._passes_unsealed(id):
            obstacle = obstacles.of_the_sandbox(failure, take.evidence)
        if obstacle is None:
            return None
        evidence = f"The reference passes only without {obstacle.guard}. Sealed, it {failure}"
        return found("guard", "fail", evidence, obstacle.fix, id)

    def _passes(self, id: SampleId, policy: Policy) -> bool:
        try:
            return self._stage.is_full(self.run([id], policy=policy)[id][0])
        except ProctorError:
            return False

    def _passes_unsealed(self, id: SampleId) -> bool:
        stage = self._stage
        sample = stage.samples[id].model_copy()
        if workspace := stage.policy.sandbox.workspace:
            sample.files = {".": str(workspace), **(sample.files or {})}
        task = task_with(copy(stage.task), dataset=MemoryDataset([sample]))
        takes = stage.run(
            {id: [self._play(id)]}, task=task, sealed=False, instead=self._reference.solver
        )
        return stage.is_full(takes[id][0])

    def _play(self, id: SampleId) -> Play | None:
        script, target = self._reference.script, self._stage.samples[id].target

        async def play(scene: Scene) -> str:
            if harbor := self._reference.harbor:
                result = await tasks.solve(harbor[id])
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
