"""Runs a task's real set-up, solver and scorers, sealed, with a script in the agent's place.

Every check that has to run the task does so through `ScriptRunner.run`.
"""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field

import inspect_ai
from inspect_ai import Epochs, Task, task_with
from inspect_ai.dataset import MemoryDataset
from inspect_ai.event import SandboxEvent, SpanBeginEvent
from inspect_ai.log import EvalSample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.solver import Generate, Solver, SolverSpec, TaskState, solver

from inspect_proctor import inspect_compat
from inspect_proctor.audits.result import shortened
from inspect_proctor.audits.scripted import model
from inspect_proctor.audits.scripted.model import (
    AGENT_MODEL,
    OTHER_MODEL,
    FirstRequest,
    Script,
    ScriptedEval,
    ScriptedTrial,
)
from inspect_proctor.errors import InputError, MachineError, ProctorError
from inspect_proctor.policy.schema import Policy, with_keys
from inspect_proctor.results.scoring.score_values import score_of
from inspect_proctor.results.stored.records import Headline, SampleId, TrialKey, Try, TryEvidence
from inspect_proctor.sealing.active_run import dry_run
from inspect_proctor.sealing.seal import seal
from inspect_proctor.sealing.try_record import try_of

_DEFAULT_CONCURRENCY = 12
_USUAL_MODEL_ROLES = ("user", "grader", "judge")


@dataclass(frozen=True)
class ScriptResult:
    """Says how the trial of one script went."""

    score: float | None
    error: str | None = None
    """This says why there is no score."""
    script_began: bool = False
    needs_model: bool = False
    """This is true if the grader asked for a model, which an audit does not call."""
    grader_crashed: bool = False
    explanation: str = ""
    """This is the end of what the scorers said."""
    score_keys: Sequence[str] = ()
    """These are the keys of the score, where the scorer gives a dict."""
    evidence: TryEvidence = field(default_factory=TryEvidence)
    grader_inputs: Sequence[str] = ()
    """These are the commands, files and programs that the grader gave the sandbox."""
    tampered_paths: Sequence[str] = ()
    """The guards undid tampering with these files."""


ScriptsBySample = Mapping[SampleId, Sequence[Script | None]]


class ScriptRunner:
    """Runs scripts as the agents of one task's samples, and scores each."""

    def __init__(
        self, task: Task, policy: Policy, headline: Headline, *, is_private: bool = False
    ) -> None:
        """Every sample of `task` has an id. `is_private` says that some are a vault's secrets."""
        self.is_private = is_private
        self.task = task
        self.policy = policy
        self.headline = headline
        self.samples = {sample.id: sample for sample in task.dataset if sample.id is not None}
        self.bypass_solver: set[SampleId] = set()
        """The solver never calls a model in these samples, so the script runs in its place."""

    def has_top_score(self, result: ScriptResult) -> bool:
        return result.score is not None and result.score >= self.headline.range[1]

    def run(
        self,
        scripts: ScriptsBySample,
        *,
        policy: Policy | None = None,
        task: Task | None = None,
        reference_solver: Solver | SolverSpec | None = None,
        concurrency: int = _DEFAULT_CONCURRENCY,
    ) -> dict[SampleId, list[ScriptResult]]:
        """Runs one trial for each script, and returns each sample's results in the same order.

        `policy` and `task` replace the runner's own for this call. `reference_solver` replaces the
        task's solver, as --solver does. Raises `ProctorError` where a real run would be refused.
        """
        # Each script is an epoch, and all the samples of one evaluation have as many epochs.
        batches: dict[int, dict[SampleId, Sequence[Script | None]]] = defaultdict(dict)
        for id, sample_scripts in scripts.items():
            if sample_scripts:
                batches[len(sample_scripts)][id] = sample_scripts
        results: dict[SampleId, list[ScriptResult]] = {}
        for epochs, batch in batches.items():
            batch_task = self._with_scripted_models(task or self.task, batch.keys(), epochs)
            batch_policy = _policy_for_scripts(policy or self.policy, batch_task)
            results |= self._run_batch(
                batch_task, batch, batch_policy, reference_solver, concurrency
            )
        return results

    def _with_scripted_models(self, task: Task, ids: Collection[SampleId], epochs: int) -> Task:
        """Returns a copy of the task with only these samples, and no real model in any role."""
        model.register()
        samples = [sample.model_copy() for sample in task.dataset if sample.id in ids]
        roles = (*_USUAL_MODEL_ROLES, *(task.model_roles or ()))
        return task_with(
            copy(task),
            dataset=MemoryDataset(samples, task.dataset.name, task.dataset.location),
            solver=_solver_or_script(task.solver, self.bypass_solver),
            model=get_model(AGENT_MODEL),
            model_roles={role: get_model(OTHER_MODEL, memoize=False) for role in roles},
            epochs=Epochs(epochs, []),
            early_stopping=None,
            fail_on_error=False,
        )

    def _run_batch(
        self,
        task: Task,
        scripts: ScriptsBySample,
        policy: Policy,
        reference_solver: Solver | SolverSpec | None,
        concurrency: int,
    ) -> dict[SampleId, list[ScriptResult]]:
        trials: dict[TrialKey, ScriptedTrial] = {}
        for id, sample_scripts in scripts.items():
            for epoch, script in enumerate(sample_scripts, 1):
                trials[id, epoch] = ScriptedTrial(script)
        ended: dict[TrialKey, ScriptResult] = {}

        def on_trial_end(sample: EvalSample, trial: ScriptedTrial) -> None:
            ended[sample.id, sample.epoch] = self._result_of(sample, trial, policy)

        scripted_eval = ScriptedEval(trials, on_trial_end)
        error = _evaluate(seal(task, policy), scripted_eval, reference_solver, concurrency)
        if scripted_eval.run and scripted_eval.run.failure:
            raise scripted_eval.run.failure

        unfinished = ScriptResult(None, shortened(error or "the trial did not end", 300))
        results: dict[SampleId, list[ScriptResult]] = {id: [] for id in scripts}
        for id, epoch in trials:
            results[id].append(ended.get((id, epoch), unfinished))
        return results

    def _result_of(self, sample: EvalSample, trial: ScriptedTrial, policy: Policy) -> ScriptResult:
        last_try = try_of(sample, policy)
        is_void = last_try.outcome == "void"
        # A grader's model may fail before its first call, for want of a key or a package.
        lacks_model = is_void and inspect_compat.lacks_prerequisite(last_try.cause or "")
        needs_model = trial.needs_model or lacks_model

        score = None
        error = None
        score_or_reason = self._score_or_reason(last_try, trial, needs_model)
        if isinstance(score_or_reason, str):
            error = shortened(score_or_reason, 300).removesuffix(".")
        else:
            score = score_or_reason

        explanations = " ".join(given.explanation or "" for given in (sample.scores or {}).values())
        return ScriptResult(
            score=score,
            error=error,
            script_began=trial.script_began,
            needs_model=needs_model,
            grader_crashed=is_void and trial.is_grading and not needs_model,
            explanation=" ".join(explanations.split())[-200:],
            score_keys=self._score_keys(last_try),
            evidence=last_try.evidence,
            grader_inputs=_grader_inputs(sample),
            tampered_paths=trial.tampered_paths,
        )

    def _score_or_reason(
        self, last_try: Try, trial: ScriptedTrial, needs_model: bool
    ) -> float | str:
        """Returns the trial's score, or else the reason why it has none."""
        if trial.script_error:
            return trial.script_error
        if needs_model:
            return "its grader asks a model, and an audit calls none"
        if last_try.outcome != "scored":
            return last_try.cause or last_try.outcome
        try:
            return score_of(last_try.values, self.headline)
        except InputError as error:
            return str(error)

    def _score_keys(self, last_try: Try) -> list[str]:
        scorer = self.headline.scorer or next(iter(last_try.values), "")
        value = last_try.values.get(scorer)
        if isinstance(value, dict):
            return list(value)
        return []


def _policy_for_scripts(policy: Policy, task: Task) -> Policy:
    # A whole run's caps would end the audit, and a grader has to hold without the monitor.
    policy = with_keys(policy, {"budget.run": {}, "monitor.action": "flag"})
    # The chosen samples may lack a key that others have.
    present = {key for sample in task.dataset for key in sample.metadata or ()}
    return with_keys(policy, {"leaks.metadata": sorted(present & {*policy.leaks.metadata})})


def _solver_or_script(task_solver: Solver, bypass_solver: set[SampleId]) -> Solver:
    """Returns a solver that runs the task's own, or only the script for the samples named."""

    @solver(name="audit")
    def create_solver() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            trial = model.current_scripted_trial.get()
            assert trial is not None, "the hooks give each sample its scripted trial"
            if state.sample_id not in bypass_solver:
                return await task_solver(state, generate)
            answer = await trial.run_script(FirstRequest(state.messages))
            state.output = ModelOutput.from_content(AGENT_MODEL, answer)
            state.messages.append(state.output.message)
            return state

        return solve

    return create_solver()


def _evaluate(
    task: Task,
    scripted_eval: ScriptedEval,
    reference_solver: Solver | SolverSpec | None,
    concurrency: int,
) -> str | None:
    """Runs the task quietly, and returns the error that ended the evaluation, if one did."""
    eval_token = model.current_eval.set(scripted_eval)
    dry_run_token = dry_run.set(True)
    try:
        with tempfile.TemporaryDirectory() as log_folder:
            logs = inspect_ai.eval(
                task,
                model=get_model(AGENT_MODEL),
                solver=reference_solver,
                max_samples=concurrency,
                log_dir=log_folder,
                log_samples=False,
                log_realtime=False,
                log_level="error",
                display="none",
                ctl_server=False,
            )
            if not logs or logs[0].status == "cancelled":
                raise MachineError("Interrupted before the audit was done.")
            return logs[0].error.message if logs[0].error else None
    except ProctorError:
        raise
    except Exception as error:
        return inspect_compat.message_for_user(error)
    finally:
        model.current_eval.reset(eval_token)
        dry_run.reset(dry_run_token)


def _grader_inputs(sample: EvalSample) -> list[str]:
    texts: list[str] = []
    is_grading = False
    for event in sample.events:
        if isinstance(event, SpanBeginEvent) and event.type in ("scorers", "scorer"):
            is_grading = True
        elif is_grading and isinstance(event, SandboxEvent):
            texts += [text for text in (event.cmd, event.file, event.input) if text]
    return texts
