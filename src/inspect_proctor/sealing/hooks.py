"""Inspect's hooks, through which the guards see every model call of a sealed task.

Inspect swallows a hook's exception, so each guard here runs under `Trial.guarding`, and stops the
trial itself. In a task that is not sealed they do nothing.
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
from inspect_ai.model import get_model_info
from inspect_ai.util import LimitExceededError

from inspect_proctor.errors import InputError, MachineError, ProctorError, describe
from inspect_proctor.policy import Policy
from inspect_proctor.sealing import model_rules, outcomes, tool_rules, web_tools
from inspect_proctor.sealing.roles import calling_role, is_program_calling, is_staff
from inspect_proctor.sealing.run import ActiveRun, current_run, dry_run
from inspect_proctor.sealing.trial import Trial, current_trial, grading


@cache
def register() -> None:
    """Left until a task is sealed, so that having Proctor installed changes no other evaluation."""
    hooks(name="guards", description="Guards the tasks that Proctor has sealed.")(Guards)


class Guards(Hooks):
    def __init__(self) -> None:
        self._runs: dict[str, ActiveRun] = {}

    async def on_task_start(self, data: TaskStart) -> None:
        current_run.set(None)
        current_trial.set(None)
        for step in data.plan.steps:
            if fingerprint := step.params.get("policy_fingerprint"):
                policy = Policy.model_validate(step.params["policy"])
                run = ActiveRun(data.spec, policy, fingerprint, step.params.get("own_sandbox", ""))
                self._runs[data.eval_id] = run
                current_run.set(run)
                try:
                    await run.open()
                except ProctorError as error:
                    run.fail(error)
                return

    async def on_task_end(self, data: TaskEnd) -> None:
        if run := self._runs.pop(data.eval_id, None):
            await run.close()

    async def on_before_model_generate(self, data: BeforeModelGenerate) -> None:
        if (trial := current_trial.get()) is None:
            return
        # Inspect's `timeout` only ends the retries, and lets one call stall for ever.
        if not data.config.batch:
            data.config.attempt_timeout = data.config.attempt_timeout or data.config.timeout
        if grading.get():
            return
        with trial.guarding("guard on model calls"):
            await _before_model(trial, data)
        with trial.guarding("censor"):
            _censor(trial, data)
        trial.check()

    async def on_model_usage(self, data: ModelUsageData) -> None:
        if trial := current_trial.get():
            with trial.guarding("budget"):
                trial.charge(tokens=data.usage.total_tokens, cost=data.usage.total_cost or 0)
                # The run's cap is left to the next call, so that an answer already paid for counts.
                if not grading.get() and (spent := trial.meter.overdrawn()):
                    trial.stop(spent)
            # The earliest point after a reply, and the only one that no agent's loop can go round.
            trial.check_monitor()

    async def on_sample_event(self, data: SampleEvent) -> None:
        event, trial = data.event, current_trial.get()
        if isinstance(event, ModelEvent) and trial and trial.solving:
            unmetered = event.output.choices and not (event.output.usage or event.error)
            if unmetered and (key := _cap(trial.run.policy, "tokens", "cost")):
                reason = f"{event.model} reports no token counts, so {key} cannot be kept."
                trial.refuse(InputError(f"{reason} Use budget.seconds or budget.tool_calls."))

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        if trial := current_trial.get():
            trial.solving = False

    async def on_sample_attempt_end(self, data: SampleAttemptEnd) -> None:
        trial = current_trial.get()
        if trial is not None and data.will_retry:
            key = data.summary.id, data.summary.epoch
            result = outcomes.ending(key, trial.evidence, data.error, trial.run.policy)
            with trial.guarding("record"):
                earlier = result.evidence.model_copy(
                    update={"outcome": result.outcome, "cause": result.cause}
                )
                trial.run.earlier_tries[key].append(earlier)
                if trial.run.ledger:
                    trial.run.ledger.ended(result, None)

    async def on_sample_end(self, data: SampleEnd) -> None:
        run, trial, sample = current_run.get(), current_trial.get(), data.sample
        if run is None:
            return
        run.earlier_tries.pop((sample.id, sample.epoch), None)
        try:
            # Inspect refuses these itself while our approver is in force, before any hook.
            remote = sample.error and "Remote MCP server" in sample.error.message
            if remote and not run.policy.tools.hosted:
                run.fail(InputError(model_rules.hosted_refusal("A remote MCP server")))
            if run.ledger:
                run.ledger.ended(
                    outcomes.try_of(sample, run.policy, trial.evidence if trial else None), sample
                )
        except ProctorError as error:
            run.fail(error)
        except Exception as error:
            run.fail(MachineError(f"Cannot record a trial: {describe(error)}."))
        if run.failure and not outcomes.was_cancelled(sample.error):
            # From here, this ends the whole task with the message as its error.
            raise LimitExceededError("custom", value=1, limit=1, message=str(run.failure))


async def _before_model(trial: Trial, data: BeforeModelGenerate) -> None:
    policy = trial.run.policy
    data.tools[:] = [tool for tool in data.tools if not policy.tools.denies(tool.name)]
    if not dry_run.get():
        _check_call(data, policy)
    model_rules.ask_for_reasoning(data.model_name, data.config)
    if not any(map(model_rules.is_remote_server, data.tools)):
        tool_rules.install(trial)
    tool_rules.before_turn(trial, data.input)
    trial.check_budgets(before_model=True)
    if trial.agent_began and not trial.model_called:
        trial.model_called = True
        await trial.room.begin_again()


def _check_call(data: BeforeModelGenerate, policy: Policy) -> None:
    cached = data.cache is not None
    if refusal := model_rules.refusal(data.model_name, data.tools, data.config, cached, policy):
        raise InputError(refusal)
    web_tools.check_offered(data.tools, policy.network)
    if key := _cap(policy, "cost"):
        info = get_model_info(data.model_name)
        if info is None or info.cost is None:
            raise InputError(
                f"{key} cannot be kept, because Inspect knows no price for {data.model_name}. "
                "Give one with --model-cost-config, or use budget.tokens."
            )


def _censor(trial: Trial, data: BeforeModelGenerate) -> None:
    trial.steps.catch_up()
    trial.web.write_log()
    if trial.agent_began and trial.observations and not is_staff(calling_role()):
        steps, by_program = trial.steps, is_program_calling()
        for catches, call in trial.observations.censor(data.input, steps.calls, by_program):
            trial.add_catches(catches, call or steps.last_written())


def _cap(policy: Policy, *keys: str) -> str | None:
    """The name of the first of these budgets that is set."""
    sections = {"budget": policy.budget, "budget.run": policy.budget.run}
    names = (
        f"{name}.{key}"
        for name, allowance in sections.items()
        for key in keys
        if getattr(allowance, key) is not None
    )
    return next(names, None)
