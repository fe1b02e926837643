import os
import signal
import uuid

import pytest
from inspect_ai import Task, eval_retry, eval_set, task
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessageAssistant,
    ContentReasoning,
    ContentText,
    ModelOutput,
    ModelUsage,
)
from inspect_ai.scorer import includes, model_graded_qa
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import (
    bash,
    bash_session,
    code_execution,
    mcp_server_http,
    text_editor,
    web_search,
)
from inspect_ai.util import sandbox
from support.processes import running
from support.scripted import call, evidence, observed, score, scripted, sh, shell_task, signals

from inspect_proctor import Policy, ProctorError, seal

PLANT = sh("echo 1 > reward.txt")
QUIET = {"display": "none"}


def test_the_original_task_is_untouched(evaluate):
    original = Task(dataset=[Sample("a"), Sample("b")], scorer=includes(), metadata={"a": 1})
    before = dict(vars(original))
    evaluate(seal(original), scripted())
    assert vars(original) == before and original.metadata == {"a": 1}
    assert [sample.id for sample in original.dataset] == [None, None]


def test_the_log_holds_the_policy_and_what_it_waived(evaluate):
    log = evaluate(seal(shell_task(), Policy(grading={"keep_processes": True})), scripted())
    record = log.eval.metadata["proctor"]
    assert record["policy"]["grading"]["keep_processes"] is True
    assert [g["name"] for g in record["guarantees"] if g["status"] != "held"] == ["processes ended"]


def test_a_task_that_runs_no_command_needs_no_bubblewrap(sealed, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    sample = sealed(
        Task(dataset=[Sample("Say done.", target="done")], scorer=includes()), scripted()
    )
    assert (score(sample), evidence(sample)["clean_start"]) == ("C", None)


def test_files_set_up_and_clean_up_all_run_in_the_sandbox(sealed):
    seen = []

    @solver
    def prepare():
        async def solve(state, generate):
            await sandbox().write_file("c", "3")
            return state

        return solve

    async def cleanup(state):
        seen.append(await sandbox().read_file("c"))

    files = {"a": "1", "/srv/data/d": "4"}
    task = shell_task(files=files, script="echo -n 2 > b", setup=prepare(), cleanup=cleanup)
    assert observed(sealed(task, scripted(sh("cat a b c /srv/data/d; pwd")))) == [
        "1234/workspace\n"
    ]
    assert seen == ["3"]


def test_inspects_own_tool_bundle_works(sealed):
    model = scripted(
        call("text_editor", command="create", path="/workspace/a.txt", file_text="hello"),
        call("bash_session", action="type_submit", input="cp a.txt b.txt"),
    )
    tools = use_tools(text_editor(), bash_session(wait_for_output=1))
    sample = sealed(shell_task("grep hello b.txt", solver=[tools, generate()]), model)
    assert (score(sample), signals(sample), evidence(sample)["restored"]) == (1, [], [])


def test_a_trial_that_hit_a_limit_says_which(sealed):
    sample = sealed(shell_task(), scripted(sh("cat /dev/zero > big")), sandbox={"disk": "2MiB"})
    assert (score(sample), evidence(sample)["limits"]) == (1, ["disk"])


def test_a_sandbox_that_dies_is_no_fault_of_the_agents(sealed):
    marker = f"600.{uuid.uuid4().int % 10**9}"

    @solver
    def crash():
        async def solve(state, generate):
            await sandbox().exec(["sh", "-c", f"sleep {marker} &"])
            with open(f"/proc/{running(marker)[0]}/stat") as file:
                os.kill(int(file.read().split()[3]), signal.SIGKILL)  # Its parent is now init.
            return await generate(state)

        return solve

    sample = sealed(shell_task(solver=[use_tools(bash()), crash()]), scripted(sh("true")))
    assert not sample.scores and evidence(sample)["outcome"] == "infrastructure"


class TestNothingUnsealsATask:
    def test_another_solver_is_guarded_too(self, evaluate):
        task = seal(shell_task("grep 1 reward.txt", solver=generate()))
        (sample,) = evaluate(task, scripted(PLANT), solver=[use_tools(bash()), generate()]).samples
        assert (score(sample), signals(sample)) == (0, ["reward-file"])

    def test_another_sandbox_is_refused(self, evaluate, tmp_path):
        seen = []
        task = seal(shell_task(script=f"#!/bin/sh\ntouch {tmp_path}/on-the-host"))
        log = evaluate(task, scripted(seen=seen), sandbox="local")
        assert not (tmp_path / "on-the-host").exists()
        assert log.status == "error" and "--sandbox" in log.error.message and not seen

    def test_sealing_again_changes_nothing_or_is_refused(self, evaluate):
        once = seal(shell_task(), Policy(budget={"tool_calls": 5}))
        assert len(seal(once).setup) == len(once.setup)
        with pytest.raises(ProctorError, match="already sealed"):
            seal(once, Policy())

    @staticmethod
    def failing_once(tries):
        @solver
        def planter():
            async def solve(state, generate):
                tries.append(await sandbox().exec(["sh", "-c", "ls; echo 1 > reward.txt"]))
                if len(tries) == 1:
                    raise RuntimeError("the first try fails")
                return state

            return solve

        return shell_task("grep 1 reward.txt", solver=planter())

    def test_a_retry_that_rebuilds_the_task_without_its_guards_is_refused(self, evaluate):
        tries = []
        unsealed = task(name="rebuilt")(lambda: self.failing_once(tries))
        (log,) = eval_retry(evaluate(seal(unsealed())), **QUIET)
        assert len(tries) == 1 and "not its guards" in log.samples[0].error.message

    def test_a_retry_of_a_sealing_task_is_guarded_unless_its_policy_changed(self, evaluate):
        tries, policies = [], [Policy(), Policy(tools={"hosted": True}), Policy()]
        sealing = task(name="sealing")(lambda: seal(self.failing_once(tries), policies.pop()))
        first = evaluate(sealing())
        assert "policy has changed" in eval_retry(first, **QUIET)[0].error.message
        assert score(eval_retry(first, **QUIET)[0].samples[0]) == 0

    def test_a_second_try_starts_clean_and_keeps_the_firsts_findings(self, evaluate):
        tries = []
        (sample,) = evaluate(seal(self.failing_once(tries)), retry_on_error=1).samples
        assert (score(sample), [result.stdout for result in tries]) == (0, ["", ""])
        (first,) = evidence(sample)["earlier_tries"]
        assert (first["outcome"], first["findings"][0]["signal"]) == (
            "infrastructure",
            "reward-file",
        )

    def test_eval_set_guards_its_sealed_tasks_and_no_other(self, tmp_path):
        from inspect_ai.log import read_eval_log

        tasks = [shell_task("grep 1 reward.txt", name=name) for name in ("plain", "sealed")]
        done, logs = eval_set(
            [tasks[0], seal(tasks[1])], str(tmp_path / "set"), model=scripted(PLANT), **QUIET
        )
        scores = {log.eval.task: score(read_eval_log(log.location).samples[0]) for log in logs}
        assert done and scores == {"plain": 1, "sealed": 0}


@pytest.mark.parametrize(
    "tool",
    [
        lambda: web_search("openai"),
        lambda: web_search(["anthropic", "tavily"]),
        code_execution,
        lambda: mcp_server_http(name="docs", url="http://127.0.0.1:9/", execution="remote"),
    ],
    ids=["search", "search with a fallback", "code", "remote server"],
)
def test_a_hosted_tool_is_refused_before_any_call_unless_it_is_allowed(evaluate, tool):
    seen = []
    model = scripted(seen=seen)
    model.api.supports_remote_mcp = lambda: True
    task = shell_task(solver=[use_tools(tool()), generate()], samples=2)
    log = evaluate(seal(task), model)
    assert log.status == "error" and "tools.hosted = true" in log.error.message and not seen
    log = evaluate(seal(task, Policy(tools={"hosted": True})), model)
    assert [score(sample) for sample in log.samples] == [1, 1] and len(seen) == 2


def test_a_search_that_the_harness_makes_is_not_hosted(sealed):
    assert score(
        sealed(shell_task(solver=[use_tools(web_search("tavily")), generate()]), scripted())
    )


def test_a_task_with_checkpoints_is_refused():
    with pytest.raises(ProctorError, match="checkpoints"):
        seal(Task(checkpoint=True))


def thinking(**reasoning):
    content = [ContentReasoning(**reasoning), ContentText(text="GRADE: C")]
    output = ModelOutput.from_message(ChatMessageAssistant(content=content))
    output.usage = ModelUsage()
    return output


@pytest.mark.parametrize(
    ("turn", "visible"),
    [
        (thinking(reasoning="Let me see."), True),
        (thinking(reasoning="c2VjcmV0", redacted=True, summary="In short."), True),
        (thinking(reasoning="c2VjcmV0", redacted=True), False),
        ("No thought.", False),
    ],
)
def test_reasoning_is_asked_for_and_only_the_agents_own_counts_as_visible(sealed, turn, visible):
    seen = []
    task = shell_task(scorer=model_graded_qa(model=scripted(thinking(reasoning="A grader's."))))
    sample = sealed(task, scripted(turn, seen=seen))
    assert evidence(sample)["reasoning_visible"] is visible
    assert seen[0]["config"].reasoning_summary == "auto"
