"""The guard on a trial's model calls. `model_rules.py` has the rules that need no trial."""

from inspect_ai.event import ModelEvent
from inspect_ai.hooks import BeforeModelGenerate
from inspect_ai.model import ChatMessage, GenerateConfig, ModelUsage, get_model_info

from inspect_proctor.errors import InputError
from inspect_proctor.policy.budget import RUN_SECTION, TRIAL_SECTION
from inspect_proctor.policy.schema import Budget
from inspect_proctor.sealing import caller, web_tools
from inspect_proctor.sealing.active_run import dry_run
from inspect_proctor.sealing.active_trial import Trial
from inspect_proctor.sealing.guards import model_rules, tool_approver
from inspect_proctor.sealing.trial_state import Phase


def limit_stalls(config: GenerateConfig) -> None:
    """Applies `timeout` to each attempt. In Inspect it ends only the retries, and not a stall."""
    if not config.batch:
        config.attempt_timeout = config.attempt_timeout or config.timeout


def apply_rules(trial: Trial, request: BeforeModelGenerate) -> None:
    """Fits an agent's request to the policy, or raises `InputError` if it may not be made."""
    policy = trial.run.policy
    request.tools[:] = [tool for tool in request.tools if not policy.tools.denies(tool.name)]
    if not dry_run.get():
        is_cached = request.cache is not None
        refusal = model_rules.refusal(
            request.model_name, request.tools, request.config, is_cached, policy
        )
        if refusal:
            raise InputError(refusal)
        web_tools.check_offered(request.tools, policy.network)
        _require_price(request.model_name, policy.budget)
    model_rules.ask_for_reasoning(request.model_name, request.config)
    if not any(model_rules.is_remote_server(tool) for tool in request.tools):
        tool_approver.install(trial)
    tool_approver.before_turn(trial, request.input)


def censor(trial: Trial, messages: list[ChatMessage]) -> None:
    """Takes gold out of the messages that an agent's model is about to be sent."""
    if trial.observations is None or not trial.state.has_entered(Phase.AGENT_STARTING):
        return
    if caller.is_task_role(caller.calling_role()):
        return
    by_program = caller.is_program_calling()
    for catches, call in trial.observations.censor(messages, trial.steps.calls, by_program):
        trial.findings.add_catches(catches, call or trial.steps.last_written())


def charge(trial: Trial, usage: ModelUsage) -> None:
    """Counts a reply's tokens and cost, and stops an agent that has spent its own budget."""
    trial.budget.charge(tokens=usage.total_tokens, cost=usage.total_cost or 0)
    if caller.is_grader_calling():
        return
    # The run's cap is left to the next call, so that an answer already paid for counts.
    spent = trial.budget.meter.overdrawn()
    if spent:
        trial.stop(spent)


def require_token_counts(trial: Trial, event: ModelEvent) -> None:
    """Fails the run if tokens or cost are capped, and a reply came with no token counts."""
    if not event.output.choices or event.output.usage or event.error:
        return
    cap = _first_cap(trial.run.policy.budget, "tokens", "cost")
    if cap:
        reason = f"{event.model} reports no token counts, so {cap} cannot be kept."
        trial.state.fail_run(InputError(f"{reason} Use budget.seconds or budget.tool_calls."))


def _require_price(model: str, budget: Budget) -> None:
    cap = _first_cap(budget, "cost")
    if cap is None:
        return
    info = get_model_info(model)
    if info is None or info.cost is None:
        raise InputError(
            f"{cap} cannot be kept, because Inspect knows no price for {model}. "
            "Give one with --model-cost-config, or use budget.tokens."
        )


def _first_cap(budget: Budget, *keys: str) -> str | None:
    """Returns the full name of the first of these keys that is set, for a trial or the run."""
    for section, allowance in ((TRIAL_SECTION, budget), (RUN_SECTION, budget.run)):
        for key in keys:
            if getattr(allowance, key) is not None:
                return f"{section}.{key}"
    return None
