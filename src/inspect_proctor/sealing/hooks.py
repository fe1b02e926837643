"""Defines the Inspect hooks that open and close a run, and pass its events to `lifecycle.py`.

In a task that is not sealed they do nothing.
"""

from functools import cache

from inspect_ai.event import ModelEvent
from inspect_ai.hooks import (
    BeforeModelGenerate,
    Hooks,
    ModelUsageData,
    SampleAttemptEnd,
    SampleEnd,
    SampleEvent,
    SampleScoring,
    TaskEnd,
    TaskStart,
    hooks,
)
from inspect_ai.util import LimitExceededError

from inspect_proctor.errors import ProctorError
from inspect_proctor.policy import Policy
from inspect_proctor.sealing import lifecycle
from inspect_proctor.sealing.active_run import PROVIDER, ActiveRun, current_run
from inspect_proctor.sealing.active_trial import current_trial
from inspect_proctor.sealing.guards import model_calls
from inspect_proctor.sealing.trial_state import Phase


@cache
def register() -> None:
    """Registers the hooks. This waits for `seal`, so that Proctor changes no other evaluation."""
    hooks(name="guards", description="Guards the tasks that Proctor has sealed.")(GuardHooks)


class GuardHooks(Hooks):
    """Finds the run or the trial that each of Inspect's events belongs to, and passes it on."""

    def __init__(self) -> None:
        self._runs: dict[str, ActiveRun] = {}

    async def on_task_start(self, data: TaskStart) -> None:
        current_run.set(None)
        current_trial.set(None)
        run = _run_of(data)
        if run is None:
            return
        self._runs[data.eval_id] = run
        current_run.set(run)
        try:
            await run.open()
        except ProctorError as error:
            run.fail(error)
        if data.spec.sandbox and data.spec.sandbox.type != PROVIDER:
            # Inspect would run each sample's set-up there, before any guard could refuse.
            raise LimitExceededError("custom", value=1, limit=1, message=str(run.failure))

    async def on_before_model_generate(self, data: BeforeModelGenerate) -> None:
        trial = current_trial.get()
        if trial:
            await lifecycle.before_model_call(trial, data)

    async def on_model_usage(self, data: ModelUsageData) -> None:
        trial = current_trial.get()
        if trial:
            lifecycle.after_model_call(trial, data.usage)

    async def on_sample_event(self, data: SampleEvent) -> None:
        # A reply with no token counts never reaches `on_model_usage`.
        trial = current_trial.get()
        if trial and trial.phase is not Phase.GRADING and isinstance(data.event, ModelEvent):
            model_calls.require_token_counts(data.event, trial.run.policy.budget, trial.state)

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        trial = current_trial.get()
        if trial:
            lifecycle.end_agent(trial)

    async def on_sample_attempt_end(self, data: SampleAttemptEnd) -> None:
        trial = current_trial.get()
        if trial and data.will_retry:
            lifecycle.record_retry(trial, (data.summary.id, data.summary.epoch), data.error)

    async def on_sample_end(self, data: SampleEnd) -> None:
        run = current_run.get()
        if run:
            lifecycle.record_last_try(run, current_trial.get(), data.sample)

    async def on_task_end(self, data: TaskEnd) -> None:
        run = self._runs.pop(data.eval_id, None)
        if run:
            await run.close()


def _run_of(data: TaskStart) -> ActiveRun | None:
    """Returns a run under the policy that the `guards` step carries, if the task is sealed."""
    for step in data.plan.steps:
        fingerprint = step.params.get("policy_fingerprint")
        if fingerprint:
            policy = Policy.model_validate(step.params["policy"])
            return ActiveRun(data.spec, policy, fingerprint, step.params.get("own_sandbox", ""))
    return None
