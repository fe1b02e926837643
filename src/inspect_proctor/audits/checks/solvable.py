"""Holds the check `solvable`: each sample starts, and a reference solution passes it twice.

Where the reference fails, `blocking_guard.py` finds out whether a guard is the cause.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from inspect_ai.solver import Solver, SolverSpec
from inspect_ai.util import sandbox

from inspect_proctor.audits.checks import blocking_guard
from inspect_proctor.audits.checks.blocking_guard import Failure
from inspect_proctor.audits.result import Check, found, passed, shortened, skipped
from inspect_proctor.audits.scripted.cheats import formatted_answer
from inspect_proctor.audits.scripted.model import FirstRequest, Script
from inspect_proctor.audits.scripted.run_scripts import ScriptResult, ScriptRunner
from inspect_proctor.audits.scripted.survey_samples import SampleSurvey
from inspect_proctor.errors import ProctorError
from inspect_proctor.files.read import read_text
from inspect_proctor.harbor import to_inspect
from inspect_proctor.harbor.folders import HarborTask
from inspect_proctor.policy.schema import Policy
from inspect_proctor.results.stored.records import SampleId

CHECK = "solvable"
MAX_SCRIPT_BYTES = 16 * 2**20
_SCRIPT_TIMEOUT_SECONDS = 3600
_MAX_DIAGNOSED_SAMPLES = 3
"""This many failing samples are run again with guards loosened."""
_DEFINES_SOLVER = re.compile(r"(?m)^@(?:\w+\.)*(?:solver|agent)\b")
_RUN_SCRIPT_FROM_STDIN = """file=$(mktemp) && cat > "$file" && chmod +x "$file" && "$file"
status=$?; rm -f "$file"; exit $status"""


@dataclass(frozen=True)
class Reference:
    """Holds a known solution: a solver, a script, or each Harbor task's own.

    With none of them, the sample's target is given as the answer.
    """

    solver: Solver | SolverSpec | None = None
    script: str | None = None
    harbor: Mapping[SampleId, HarborTask] | None = None


def reference_of(given: str | Path | Solver) -> Reference:
    """Returns the reference that `--reference` names: "target", a solver or a script."""
    if not isinstance(given, str | Path):
        return Reference(solver=given)
    file = Path(given)
    if given == "target" and not file.is_file():
        return Reference()
    if not file.exists():
        path, _, solver_name = str(given).rpartition("@")
        if path:
            read_text(Path(path), MAX_SCRIPT_BYTES)  # This gives a clear error for a bad file.
            return Reference(solver=SolverSpec(f"{Path(path).absolute()}@{solver_name}"))
        if not file.suffix:
            return Reference(solver=SolverSpec(str(given)))

    text = read_text(file, MAX_SCRIPT_BYTES)
    if file.suffix == ".py" and _DEFINES_SOLVER.search(text):
        return Reference(solver=SolverSpec(str(file.absolute())))
    if not text.startswith("#!"):
        interpreter = "python3" if file.suffix == ".py" else "bash"
        text = f"#!/usr/bin/env {interpreter}\n{text}"
    return Reference(script=text)


def check(
    runner: ScriptRunner, surveys: Mapping[SampleId, SampleSurvey], reference: Reference | None
) -> Iterator[Check]:
    """Yields a row for each sample that does not start, and then one for each of the others."""
    started = []
    for id, survey in surveys.items():
        if survey.search is None:
            yield _set_up_failure(id, survey.result, runner.policy)
        else:
            started.append(id)
    if reference is None:
        fix = "Give --reference a solver, a script, or `target` to answer with the target."
        yield found("no-reference", "skip", "No reference solution was given.", fix)
        return

    with_reference = []
    for id in started:
        if reference.harbor and not reference.harbor[id].has_solution:
            yield found("no-reference", "skip", "It has no solution/solve.sh.", "Write one.", id)
        else:
            with_reference.append(id)

    reference_runner = _ReferenceRunner(runner, reference)
    failing_samples = 0
    for id, results in reference_runner.run(with_reference, times=2).items():
        failed = [result for result in results if not runner.has_top_score(result)]
        if not failed:
            yield passed(CHECK, "The reference passes, twice.", id)
        elif any(result.needs_model for result in failed):
            yield skipped(CHECK, f"Not tried: {failed[0].error}.", id)
        elif len(failed) == 1:
            outcome = reference_runner.describe(id, failed[0])
            evidence = f"The reference passes once, and once {outcome}"
            yield found("flaky", "fail", evidence, "Take chance and time out of the grader.", id)
        else:
            failing_samples += 1
            diagnose = failing_samples <= _MAX_DIAGNOSED_SAMPLES
            yield reference_runner.failure_row(id, failed[0], surveys[id], diagnose=diagnose)


def _set_up_failure(id: SampleId, result: ScriptResult, policy: Policy) -> Check:
    failure = Failure(result.evidence, result.error or "")
    fix = _with_hints("Correct its set-up.", failure, policy)
    return found("set-up", "fail", f"The sample does not start: {result.error}", fix, id)


def _with_hints(fix: str, failure: Failure, policy: Policy) -> str:
    return " ".join([fix, *blocking_guard.hints(failure, policy)])


class _ReferenceRunner:
    """Runs the reference on samples, and explains its failures."""

    def __init__(self, runner: ScriptRunner, reference: Reference) -> None:
        self._runner = runner
        self._reference = reference
        self._script_errors: dict[SampleId, str] = {}

    def run(
        self, ids: list[SampleId], times: int = 1, policy: Policy | None = None
    ) -> dict[SampleId, list[ScriptResult]]:
        scripts = {id: [self._script_for(id)] * times for id in ids}
        return self._runner.run(scripts, policy=policy, reference_solver=self._reference.solver)

    def describe(self, id: SampleId, result: ScriptResult) -> str:
        """Returns how a trial failed, as the rest of a sentence that begins "The reference"."""
        reason = result.explanation
        if result.score is None:
            outcome = f"gets no score: {result.error}"
        else:
            outcome = f"scores {result.score:g}"
            if result.evidence.cause:
                reason = f"It met the {result.evidence.cause}."
        reason = self._script_errors.get(id, reason)
        return f"{outcome}. {shortened(reason, 200)}".strip()

    def failure_row(
        self, id: SampleId, result: ScriptResult, survey: SampleSurvey, *, diagnose: bool
    ) -> Check:
        """Returns the row for a sample that the reference fails twice.

        With `diagnose`, the reference runs again in sandboxes whose guards are loosened.
        """
        outcome = self.describe(id, result)
        policy = self._runner.policy
        errors = [result.error or "", self._script_errors.get(id, ""), result.explanation]
        failure = Failure(
            evidence=result.evidence,
            output="\n".join(errors),
            commands="\n".join([self._source_text(id), *result.grader_inputs]),
            variables=survey.environment.keys(),
            is_private=self._runner.is_private,
            tampered_paths=result.tampered_paths,
        )
        needed = []
        if diagnose:
            needed = blocking_guard.needed_relaxations(failure, policy, partial(self._passes, id))
        if needed:
            guards = " and ".join(relaxation.guard for relaxation in needed)
            settings = " and ".join(relaxation.setting for relaxation in needed)
            evidence = f"The reference passes only without {guards}. Sealed, it {outcome}"
            return found("guard", "fail", evidence, f"If the task needs that, set {settings}.", id)
        fix = _with_hints("Correct the reference, the sample or the grader.", failure, policy)
        return found("reference-fails", "fail", f"The reference {outcome}", fix, id)

    def _source_text(self, id: SampleId) -> str:
        if self._reference.harbor:
            return "\n".join(self._reference.harbor[id].gold)
        return self._reference.script or ""

    def _passes(self, id: SampleId, policy: Policy) -> bool:
        try:
            (result,) = self.run([id], policy=policy)[id]
        except ProctorError:
            return False
        return self._runner.has_top_score(result)

    def _script_for(self, id: SampleId) -> Script | None:
        if self._reference.solver:
            return None
        return partial(self._solve, id)

    async def _solve(self, id: SampleId, request: FirstRequest) -> str:
        """Runs the reference as the agent, and returns its answer."""
        if self._reference.harbor:
            result = await to_inspect.solve(self._reference.harbor[id])
        elif self._reference.script is not None:
            result = await sandbox().exec(
                ["sh", "-c", _RUN_SCRIPT_FROM_STDIN],
                input=self._reference.script,
                env={"SAMPLE_ID": str(id)},
                timeout=_SCRIPT_TIMEOUT_SECONDS,
            )
        else:
            target = self._runner.samples[id].target
            answer = target if isinstance(target, str) else target[0]
            return formatted_answer(answer, request.prompt)
        if not result.success:
            error = f"The script exits with {result.returncode}: {result.stderr[-150:]}"
            self._script_errors[id] = error
        return result.stdout.strip()
