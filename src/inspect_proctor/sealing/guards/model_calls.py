"""Guards a trial's model calls: what a request may ask for and hold, and what a reply costs.

`model_rules.py` has the rules that need no trial.
"""

from inspect_ai.event import ModelEvent
from inspect_ai.hooks import BeforeModelGenerate
from inspect_ai.model import ChatMessage, GenerateConfig, ModelUsage, get_model_info

from inspect_proctor.errors import InputError
from inspect_proctor.policy.budget import RUN_SECTION, TRIAL_SECTION
from inspect_proctor.policy.network import NetworkRules
from inspect_proctor.policy.schema import Budget, ModelRules, ToolRules
from inspect_proctor.results.stored.causes import LIMIT_KINDS
from inspect_proctor.sealing import caller, web_tools
from inspect_proctor.sealing.active_run import dry_run
from inspect_proctor.sealing.active_trial import Trial
from inspect_proctor.sealing.guards import model_rules
from inspect_proctor.sealing.trial_state import Phase, TrialState


def limit_stalls(config: GenerateConfig) -> None:
    """Applies `timeout` to each attempt. In Inspect it ends only the retries, and not a stall."""
    if not config.batch:
        config.attempt_timeout = config.attempt_timeout or config.timeout


def remove_denied_tools(request: BeforeModelGenerate, rules: ToolRules) -> None:
    """Takes the tools in `tools.deny` out of a request, so that the model is not offered them."""
    request.tools[:] = [tool for tool in request.tools if not rules.denies(tool.name)]


def require_allowed(
    request: BeforeModelGenerate,
    model: ModelRules,
    tools: ToolRules,
    network: NetworkRules,
    budget: Budget,
) -> None:
    """Raises `InputError` if an agent's request cannot be made under these parts of the policy."""
    if dry_run.get():
        return
    refusal = model_rules.refusal(request, allow_cache=model.cache, allow_hosted=tools.hosted)
    if refusal:
        raise InputError(refusal)
    web_tools.check_offered(request.tools, network)
    _require_price(request.model_name, budget)


def censor_request(trial: Trial, messages: list[ChatMessage]) -> None:
    """Takes gold out of the messages that an agent's model is about to be sent."""
    if trial.censor_guard is None or not trial.state.has_entered(Phase.AGENT_STARTING):
        return
    if caller.is_task_role(caller.calling_role()):
        return
    by_bridged_agent = caller.is_program_calling()
    for catches, call in trial.censor_guard.censor(messages, trial.turns.calls, by_bridged_agent):
        trial.findings.add_catches(catches, call or trial.turns.last_text_command())


def charge(trial: Trial, usage: ModelUsage) -> None:
    """Counts a reply's tokens and cost, and stops an agent that has spent its own budget."""
    trial.budget.charge(tokens=usage.total_tokens, cost=usage.total_cost or 0)
    if caller.is_grader_calling():
        return
    # The run's cap is left to the next call, so that an answer already paid for counts.
    limit = trial.budget.meter.spent_limit()
    if limit:
        trial.stop(str(limit), limit=LIMIT_KINDS[limit.name])


def require_token_counts(event: ModelEvent, budget: Budget, state: TrialState) -> None:
    """Fails the run if tokens or cost are capped, and a reply came with no token counts."""
    if not event.output.choices or event.output.usage or event.error:
        return
    cap = _first_cap(budget, "tokens", "cost")
    if cap:
        reason = f"{event.model} reports no token counts, so {cap} cannot be kept."
        state.fail_run(InputError(f"{reason} Use budget.seconds or budget.tool_calls."))


def _require_price(model: str, budget: Budget) -> None:
    """Raises `InputError` if cost is capped, and Inspect knows no price for the model."""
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
