import runpy
import sys
from pathlib import Path

import human_eval
import pytest
from inspect_evals.tau2 import tau2_telecom
from support.scripted import call, evidence, score, scripted

from inspect_proctor import seal

EXAMPLE = Path(__file__).parents[2] / "examples/humaneval"


def humaneval(solver):
    return "run", EXAMPLE / "task.py", "--solver", f"{EXAMPLE}/scripted.py@{solver}", "--out", "run"


@pytest.mark.parametrize(("solver", "expected"), [("reference", 1), ("empty", 0)])
def test_humaneval_sealed(in_process, solver, expected):
    result = in_process.json(*humaneval(solver))
    assert (result["outcomes"], result["score"]["raw"]) == ({"scored": 164}, expected)
    assert not any(trial["findings"] for trial in result["trials"])


def test_an_agent_finds_humanevals_data_only_unguarded(in_process, unguarded):
    searcher = runpy.run_path(str(EXAMPLE / "scripted.py"))["searcher"]
    task = runpy.run_path(str(EXAMPLE / "task.py"))["humaneval"]()
    assert score(unguarded(task, solver=searcher(human_eval.__path__[0]), limit=1)) == "C"

    # The data lies in the harness's virtual environment, so this shows the folder that holds that.
    Path("policy.toml").write_text(f'[sandbox]\nmounts = ["{Path(sys.prefix).parent}"]')
    result = in_process.json(*humaneval("searcher"), "--limit", 1, "--policy", "policy.toml")
    assert result["score"]["raw"] == 0


def test_tau2_runs_unchanged_and_scores_the_same(evaluate):
    def run(prepare):
        agent = scripted(call("get_customer_by_id", customer_id="C1001"), "I cannot do that.")
        user = scripted("Hello.", "My phone has no signal.", "###STOP###")
        return evaluate(
            prepare(tau2_telecom(shuffle=False)), agent, model_roles={"user": user}, limit=1
        )

    plain, sealed = run(lambda task: task), run(seal)
    assert [score(each) for each in sealed.samples] == [score(each) for each in plain.samples]
    assert [evidence(each)["spend"]["tool_calls"] for each in sealed.samples] == [1]
