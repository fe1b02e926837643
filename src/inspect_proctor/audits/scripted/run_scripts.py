"""Runs a task's real set-up, solver and scorers, sealed, with scripted plays as the agent."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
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
from inspect_proctor.audits.result import short
from inspect_proctor.audits.scripted import model
from inspect_proctor.audits.scripted.model import AGENT, STAFF, AuditRun, FirstRequest, Part, Script
from inspect_proctor.errors import InputError, MachineError, ProctorError
from inspect_proctor.policy.schema import Policy, with_keys
from inspect_proctor.results.scoring.score_values import score_of
from inspect_proctor.results.stored.records import Headline, SampleId, TrialKey, TryEvidence
from inspect_proctor.sealing.active_run import dry_run
from inspect_proctor.sealing.seal import seal
from inspect_proctor.sealing.try_record import try_of

_AT_ONCE = 12
_STAFF_ROLES = ("user", "grader", "judge")


@dataclass(frozen=True)
class ScriptResult:
    """How one play went."""

    score: float | None
    trouble: str | None = None
    """Why there is no score."""
    played: bool = False
    needs_model: bool = False
    crashed: bool = False
    """Whether it is the grader that gave no score."""
    explanation: str = ""
    keys: Sequence[str] = ()
    """Where the scorer gives a dict."""
    evidence: TryEvidence = field(default_factory=TryEvidence)
    graded_by: Sequence[str] = ()
    """The commands, files and programs that the grader gave the sandbox."""


Plays = Mapping[SampleId, Sequence[Script | None]]


class ScriptRunner:
    def __init__(
        self, task: Task, policy: Policy, headline: Headline, *, is_private: bool = False
    ) -> None:
        """Every sample of `task` has an id. `is_private` says that some are a vault's secrets."""
        self.is_private = is_private
        self.task = task
        self.policy = policy
        self.headline = headline
        self.samples = {sample.id: sample for sample in task.dataset if sample.id is not None}
        self.modelless: set[SampleId] = set()
        """Samples whose solver never reaches the model, and so gives way to the play."""

    def is_full(self, take: ScriptResult) -> bool:
        return take.score is not None and take.score >= self.headline.range[1]

    def run(
        self,
        plays: Plays,
        *,
        policy: Policy | None = None,
        task: Task | None = None,
        instead: Solver | SolverSpec | None = None,
        at_once: int = _AT_ONCE,
    ) -> dict[SampleId, list[ScriptResult]]:
        """Each play is one trial. `instead` replaces the task's solver, as --solver does.

        Raises `ProctorError` where a real run would be refused too.
        """
        # Plays are epochs, and the samples of one evaluation all have as many.
        batches: dict[int, dict[SampleId, Sequence[Script | None]]] = defaultdict(dict)
        for id, some in plays.items():
            batches[len(some)][id] = some
        takes: dict[SampleId, list[ScriptResult]] = {}
        for batch in (batch for count, batch in batches.items() if count):
            cast = self._cast(task or self.task, batch)
            takes |= self._perform(cast, batch, policy or self.policy, instead, at_once)
        return takes

    def _perform(
        self,
        task: Task,
        plays: Plays,
        policy: Policy,
        instead: Solver | SolverSpec | None,
        at_once: int,
    ) -> dict[SampleId, list[ScriptResult]]:
        # A whole run's caps would end the audit, and a grader has to hold without the monitor.
        policy = with_keys(policy, {"budget.run": {}, "monitor.action": "flag"})
        # The chosen samples may lack a key that others have.
        keys = {key for sample in task.dataset for key in sample.metadata or ()}
        policy = with_keys(policy, {"leaks.metadata": sorted(keys & {*policy.leaks.metadata})})
        parts = {(id, n): Part(x) for id, some in plays.items() for n, x in enumerate(some, 1)}
        takes: dict[TrialKey, ScriptResult] = {}

        def ended(sample: EvalSample, part: Part) -> None:
            takes[sample.id, sample.epoch] = self._take(sample, part, policy)

        performance = AuditRun(parts, ended)
        error = _evaluate(seal(task, policy), performance, instead, at_once)
        if performance.run and performance.run.failure:
            raise performance.run.failure
        missing = ScriptResult(None, short(error or "the trial did not end", 300))
        return {
            id: [takes.get((id, n + 1), missing) for n in range(len(some))]
            for id, some in plays.items()
        }

    def _cast(self, task: Task, plays: Plays) -> Task:
        model.register()
        dataset = task.dataset
        samples = [each.model_copy() for each in dataset if each.id in plays]
        return task_with(
            copy(task),
            dataset=MemoryDataset(samples, dataset.name, dataset.location),
            solver=_director(task.solver, self.modelless),
            model=get_model(AGENT),
            model_roles={
                role: get_model(STAFF, memoize=False)
                for role in (*_STAFF_ROLES, *(task.model_roles or ()))
            },
            epochs=Epochs(max(map(len, plays.values())), []),
            early_stopping=None,
            fail_on_error=False,
        )

    def _take(self, sample: EvalSample, part: Part, policy: Policy) -> ScriptResult:
        result = try_of(sample, policy)
        score: float | str = result.cause or result.outcome
        if result.outcome == "scored":
            try:
                score = score_of(result.values, self.headline)
            except InputError as error:
                score = str(error)
        # A grader's model may fail before its first call, for want of a key or a package.
        part.needs_model |= result.outcome == "void" and inspect_compat.lacks_prerequisite(
            str(score)
        )
        if part.needs_model:
            score = "its grader asks a model, and an audit calls none"
        score = part.fault or score
        first = result.values.get(self.headline.scorer or next(iter(result.values), ""))
        said = (each.explanation or "" for each in (sample.scores or {}).values())
        return ScriptResult(
            score=None if isinstance(score, str) else score,
            trouble=short(score, 300).removesuffix(".") if isinstance(score, str) else None,
            played=part.began,
            needs_model=part.needs_model,
            crashed=result.outcome == "void" and not part.solving and not part.needs_model,
            explanation=" ".join(" ".join(said).split())[-200:],
            keys=list(first) if isinstance(first, dict) else (),
            evidence=result.evidence,
            graded_by=_graders_inputs(sample),
        )


def _director(own: Solver, modelless: set[SampleId]) -> Solver:
    @solver(name="audit")
    def director() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            part = model.current_part.get()
            assert part is not None, "the hooks give each trial its part"
            if state.sample_id not in modelless:
                return await own(state, generate)
            answer = await part.perform(FirstRequest(state.messages))
            state.output = ModelOutput.from_content(AGENT, answer)
            state.messages.append(state.output.message)
            return state

        return solve

    return director()


def _evaluate(
    task: Task, performance: AuditRun, instead: Solver | SolverSpec | None, at_once: int
) -> str | None:
    """Returns the error that ended the evaluation, if one did."""
    tokens = model.current_performance.set(performance), dry_run.set(True)
    try:
        with tempfile.TemporaryDirectory() as logs:
            done = inspect_ai.eval(
                task,
                model=get_model(AGENT),
                solver=instead,
                max_samples=at_once,
                log_dir=logs,
                log_samples=False,
                log_realtime=False,
                log_level="error",
                display="none",
                ctl_server=False,
            )
            if not done or done[0].status == "cancelled":
                raise MachineError("Interrupted before the audit was done.")
            return done[0].error.message if done[0].error else None
    except ProctorError:
        raise
    except Exception as error:
        return inspect_compat.message_for_user(error)
    finally:
        model.current_performance.reset(tokens[0])
        dry_run.reset(tokens[1])


def _graders_inputs(sample: EvalSample) -> list[str]:
    texts: list[str] = []
    grading = False
    for event in sample.events:
        grading |= isinstance(event, SpanBeginEvent) and event.type in ("scorers", "scorer")
        if grading and isinstance(event, SandboxEvent):
            texts += [text for text in (event.cmd, event.file, event.input) if text]
    return texts
