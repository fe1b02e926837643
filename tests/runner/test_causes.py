"""A run's summary names the cause when one thing goes wrong for many trials."""

import json

import pytest
from support.web_server import Page

PASS, FAIL = "echo 1 > answer", "echo 0 > answer"
HUNGRY = "head -c 200M /dev/zero | tail > /dev/null && echo 1 > answer"

ASKING = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes

@task
def asking():
    return Task([Sample(f"Question {n}", target="yes") for n in range(6)], scorer=includes())
"""


def test_a_memory_shortage_is_named_and_its_trials_still_count(project, in_process):
    project.write(*[HUNGRY] * 3, PASS, PASS, FAIL, policy='[sandbox]\nmemory = "32MiB"')
    result = in_process.json(*project.run)
    (group,) = result["failure_groups"]
    assert (group["cause"], group["detail"]) == ("memory", "memory limit (sandbox.memory = 32MiB)")
    assert [trial["sample"] for trial in group["trials"]] == [1, 2, 3]
    assert (group["score_with"], group["score_without"]) == pytest.approx((1 / 3, 2 / 3))
    assert (group["effective_sample_size"], result["outcomes"]) == (4, {"scored": 6})
    assert "ran out of memory" in " ".join(in_process(*project.run).out.split())
    assert in_process.json(*project.run, "--rerun", "infrastructure") == result


def test_a_failing_model_server_is_named_and_only_its_trials_are_repeated(
    serve, in_process, tmp_path, monkeypatch
):
    message = {"role": "assistant", "content": "yes"}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    usage = {"prompt_tokens": 5, "completion_tokens": 1, "total_tokens": 6}
    reply = json.dumps({"id": "1", "model": "m", "created": 0, "choices": choices, "usage": usage})
    failing = {3, 4, 5}

    def answer(_):
        if len(server.seen) in failing:
            return Page('{"error": {"message": "No."}}', "application/json", 503)
        return Page(reply, "application/json")

    server = serve({"*": answer}, host="127.0.0.1")
    (tmp_path / "asking.py").write_text(ASKING)
    monkeypatch.setenv("LOOPBACK_API_KEY", "unused")
    run = (
        *("run", "asking.py", "--model", "openai-api/loopback/m", "--model-base-url", server.url),
        *("-M", "max_retries=0", "--max-retries", 0, "--max-samples", 1, "--out", "run"),
    )
    result = in_process.json(*run)
    (group,) = result["failure_groups"]
    assert (group["cause"], group["score_with"], group["score_without"]) == ("model-outage", 0.5, 1)
    assert "503" in result["trials"][2]["cause"]
    (log,) = result["logs"]
    assert in_process.json("report", log)["failure_groups"] == [group]

    again = in_process.json(*run, "--rerun", "infrastructure")
    assert [trial["tries"] for trial in again["trials"]] == [1, 1, 2, 2, 2, 1]
    assert [earlier["outcome"] for earlier in again["trials"][2]["earlier"]] == ["infrastructure"]
    assert (again["failure_groups"], again["outcomes"]) == ([], {"scored": 6})
    assert again["trials"][2]["log"] != again["trials"][0]["log"] == log
    assert in_process.json("report", "run") == again


def test_a_site_that_is_down_is_named_and_its_trials_can_be_repeated(project, in_process, serve):
    site = serve({"/": Page("Down.", status=503)})
    fetch = f"curl -sf {site.url}/ && {PASS}"
    project.write(fetch, fetch, FAIL, policy=f'[network]\nallow = ["{site.url}"]\nshell = true')
    (group,) = in_process.json(*project.run)["failure_groups"]
    assert (group["cause"], group["detail"]) == ("site-outage", f"{site.host}:{site.port}")

    site.pages["/"] = "Up."
    trials = in_process.json(*project.run, "--rerun", "infrastructure")["trials"]
    assert [(trial["tries"], trial["score"]) for trial in trials] == [(2, 1), (2, 1), (1, 0)]


def test_ordinary_failures_and_one_hungry_agent_name_no_cause(project, in_process):
    lines = [PASS, FAIL, "false", PASS, "cat nothing", "kill -9 $$", HUNGRY, PASS]
    project.write(*lines, policy='[sandbox]\nmemory = "32MiB"')
    result = in_process.json(*project.run)
    assert (result["failure_groups"], result["drift"]["found"]) == ([], False)
    assert (result["trials"][6]["limits"], result["score"]["adjusted"]) == (["memory"], 3 / 8)
