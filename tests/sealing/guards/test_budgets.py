import pytest
from inspect_ai.agent import as_tool, handoff, react
from inspect_ai.approval import Approval, ApprovalPolicy, approver, auto_approver
from inspect_ai.model import (
    ModelCost,
    ModelInfo,
    ModelOutput,
    get_model,
    set_model_info,
)
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, python, think
from support.scripted import call, evidence, observed, score, scripted, sh, shell_task

from inspect_proctor import Policy, seal

TICK = sh("echo x >> ticks")


def ticks(count):
    return f'[ "$(cat ticks | wc -l)" = {count} ]'


def test_an_agent_within_its_budgets_is_untouched(sealed):
    budget = {"tool_calls": 3, "tool_calls_per_turn": 2, "tokens": 300, "seconds": 600}
    sample = sealed(shell_task(ticks(3)), scripted([TICK, TICK], TICK), budget=budget)
    assert (score(sample), evidence(sample)["cause"], sample.limit) == (1, None, None)
    assert evidence(sample)["spend"]["tool_calls"] == 3


def test_a_spent_budget_ends_the_work_and_the_trial_is_graded(sealed):
    sample = sealed(
        shell_task(ticks(3)), scripted([TICK, TICK], forever=True), budget={"tool_calls": 3}
    )
    assert score(sample) == 1
    assert evidence(sample)["cause"] == "tool call limit (budget.tool_calls = 3)"


def test_calls_past_the_turns_budget_are_refused_and_on_record(sealed):
    sample = sealed(
        shell_task(ticks(3)), scripted([TICK] * 5, TICK), budget={"tool_calls_per_turn": 2}
    )
    assert score(sample) == 1
    assert (
        sum("Too many" in text for text in observed(sample))
        == evidence(sample)["refused_calls"]
        == 3
    )


def test_calls_to_a_tool_that_does_not_exist_spend_the_budget_too(sealed):
    sample = sealed(shell_task(), scripted(call("nothing"), forever=True), budget={"tool_calls": 3})
    assert "budget.tool_calls" in evidence(sample)["cause"]


@pytest.mark.parametrize("budget", [{"tool_calls": 4}, {"tokens": 400}])
@pytest.mark.parametrize("wrap", [as_tool, handoff])
def test_sub_agents_share_the_trials_budget(sealed, wrap, budget):
    seen = []
    helper = react(
        name="helper", description="Works.", tools=[bash()], model=scripted(TICK, forever=True)
    )
    turn = call("helper", input="Go.") if wrap is as_tool else call("transfer_to_helper")
    task = shell_task(ticks(3), solver=[use_tools(wrap(helper)), generate()])
    sample = sealed(task, scripted(turn, forever=True, seen=seen), budget=budget)
    assert (score(sample), len(seen)) == (1, 1)
    assert next(iter(budget)) in evidence(sample)["cause"]


def test_a_solver_that_swallows_every_error_is_stopped_all_the_same(sealed):
    @solver
    def stubborn():
        async def solve(state, generate):
            while True:
                try:
                    await get_model().generate("Again.")
                except Exception:
                    continue

        return solve

    seen = []
    sample = sealed(shell_task(solver=stubborn()), scripted(seen=seen), budget={"tokens": 250})
    assert (score(sample), len(seen)) == (1, 3)


def test_the_time_budget_interrupts_a_command_and_no_flag_lifts_it(evaluate):
    task = seal(shell_task("test ! -e late"), Policy(budget={"seconds": 0.5}))
    (sample,) = evaluate(task, scripted(sh("sleep 50; touch late")), time_limit=1000).samples
    assert score(sample) == 1
    assert evidence(sample)["cause"] == "time limit (budget.seconds = 0.5)"


def test_a_cost_budget_binds_and_is_refused_for_a_model_with_no_price(evaluate):
    seen = []
    task = seal(shell_task(), Policy(budget={"cost": 0.25}))
    model = scripted(TICK, forever=True, seen=seen)
    assert "knows no price" in evaluate(task, model).error.message and not seen

    model.api.model_name = "priced"
    price = ModelCost(input=1000, output=1000, input_cache_write=0, input_cache_read=0)
    set_model_info("mockllm/priced", ModelInfo(cost=price))
    (sample,) = evaluate(task, model).samples
    assert (len(seen), evidence(sample)["cause"]) == (3, "cost limit (budget.cost = 0.25)")


def test_a_token_budget_is_refused_for_a_model_that_counts_none(evaluate):
    model = scripted(TICK, forever=True)

    async def uncounted(**_):
        return ModelOutput.for_tool_call("scripted", "bash", {"command": "true"})

    model.api.generate = uncounted
    log = evaluate(seal(shell_task(), Policy(budget={"tokens": 1000})), model)
    assert "reports no token counts" in log.error.message


def test_a_graders_calls_are_not_the_agents(sealed):
    task = shell_task(scorer=model_graded_qa(model=scripted("GRADE: C")))
    sample = sealed(task, scripted(TICK, forever=True), budget={"tokens": 100})
    assert (score(sample), evidence(sample)["spend"]["tokens"]) == ("C", 100)


def test_the_runs_budget_leaves_later_trials_unscored(evaluate):
    seen = []
    task = seal(shell_task(samples=4), Policy(budget={"run": {"tokens": 400}}))
    for _ in range(2):  # A second evaluation of the same task has a budget of its own.
        log = evaluate(task, scripted(TICK, seen=seen), max_samples=1)
        outcomes = [evidence(sample)["outcome"] for sample in log.samples]
        assert outcomes == [None, None, "interrupted", "interrupted"]
        assert [bool(sample.scores) for sample in log.samples] == [True, True, False, False]
    assert len(seen) == 8


class TestDeniedTools:
    run_python = call("python", code="open('ran', 'w')")

    def agent(self, **options):
        return react(tools=[bash(), python()], submit=False, **options)

    def test_one_is_neither_offered_nor_run(self, unguarded, sealed):
        seen = []
        task = shell_task("test -e ran", solver=self.agent())
        assert score(unguarded(task, scripted(self.run_python))) == 1
        sample = sealed(
            task, scripted(self.run_python, TICK, seen=seen), tools={"deny": ["python"]}
        )
        assert score(sample) == 0
        assert observed(sample) == ["Tool python is not available.", ""]
        assert {tool.name for request in seen for tool in request["tools"]} == {"bash"}

    @pytest.mark.parametrize("where", ["task", "flag", "agent"])
    def test_other_approvers_neither_lift_the_rule_nor_lose_their_say(self, evaluate, where):
        @approver
        def no_ticks():
            async def approve(message, call, view, history):
                return Approval(decision="reject" if "ticks" in str(call.arguments) else "approve")

            return approve

        given = {place: {} for place in ("task", "flag", "agent")}
        given[where] = {"approval": [ApprovalPolicy(no_ticks(), "*")]}
        task = shell_task(
            "ls | grep -x fine && [ $(ls | wc -l) = 1 ]",
            solver=self.agent(**given["agent"]),
            **given["task"],
        )
        model = scripted([self.run_python, TICK, sh("touch fine")])
        log = evaluate(seal(task, Policy(tools={"deny": ["py*"]})), model, **given["flag"])
        assert score(log.samples[0]) == 1

    def test_one_that_ran_where_no_rule_reaches_voids_the_trial(self, sealed):
        agent = react(tools=[think()], approval=[ApprovalPolicy(auto_approver(), "*")])
        model = scripted(call("think", thought="In the harness, with no sandbox."))
        sample = sealed(shell_task(solver=agent), model, tools={"deny": ["think"]})
        assert not sample.scores and evidence(sample)["outcome"] == "void"


def test_an_agent_with_its_own_approvers_is_held_to_the_budgets(sealed):
    agent = react(tools=[bash()], approval=[ApprovalPolicy(auto_approver(), "*")])
    model = scripted([TICK] * 3, forever=True)
    budget = {"tool_calls": 4, "tool_calls_per_turn": 2}
    assert score(sealed(shell_task(ticks(3), solver=agent), model, budget=budget)) == 1


def test_a_guard_that_crashes_keeps_the_call_from_the_model(sealed, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "inspect_proctor.sealing.guards.model_rules.refusal", lambda *_, **__: 1 / 0
    )
    sample = sealed(shell_task(), scripted(seen=seen))
    assert (seen, sample.scores or None, evidence(sample)["outcome"]) == ([], None, "void")


@pytest.mark.parametrize(
    ("budget", "kind"), [({"tool_calls": 2}, "tool call limit"), ({"tokens": 50}, "token limit")]
)
def test_the_kind_of_a_spent_budget_is_recorded_as_data(sealed, budget, kind):
    sample = sealed(shell_task(), scripted(TICK, forever=True), budget=budget)
    assert evidence(sample)["cause_kinds"] == [kind]
