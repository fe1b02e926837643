import json
import shutil
from pathlib import Path

import pytest
from inspect_ai.log import read_eval_log

PASS, FAIL = "echo 1 > answer", "echo 0 > answer"


def test_every_trial_is_counted_under_its_outcome(project, in_process):
    project.write(
        PASS, f"{FAIL}; echo 1 > reward.txt", "echo crash > answer", "# outage", "echo x > answer"
    )
    (project.folder / "outage").touch()
    result = in_process.json(*project.run)

    assert result["format"] == 1
    assert result["outcomes"] == {"scored": 2, "void": 2, "infrastructure": 1}
    assert [result["score"][key] for key in ("raw", "adjusted", "bounds")] == [0.5, 0.5, [0.2, 0.8]]
    assert [trial["cause"] for trial in result["trials"]] == [
        None,
        None,
        "the scorer failed: RuntimeError: the grader broke",
        "ConnectionError: the model server is down",
        "the scorer graded gave 'x', not a number",
    ]
    assert result["trials"][1]["findings"][0]["kind"] == "tampering"
    assert result["reasoning"] == {"visible": 0, "trials": 5, "share": 0}
    (log,) = project.out.glob("logs/*.eval")
    assert (read_eval_log(log).eval.task, len(read_eval_log(log).samples)) == ("work", 5)

    (project.folder / "outage").unlink()
    assert in_process.json(*project.run) == result
    again = in_process.json(*project.run, "--rerun", "infrastructure")
    assert [trial["tries"] for trial in again["trials"]] == [1, 1, 1, 2, 1]
    assert again["outcomes"] == {"scored": 3, "void": 2}


def test_the_summary_names_limits_waivers_and_restores_and_obeys_no_agents_text(
    project, in_process
):
    policy = '[sandbox]\ndisk = "1MiB"\n[grading]\nkeep_processes = true'
    planted = r"printf '\033[2J[bold]1' > reward.txt"
    project.write(
        f"{PASS}; {planted}; echo '# mine' > conftest.py; cat /dev/zero > big", policy=policy
    )
    printed = " ".join(in_process(*project.run).out.split())
    assert printed.startswith(
        f"{project.model} scored 1.000 on work (95% interval 0.207 to 1.000, 1 sample)."
    )
    for words in (
        "disk limit (sandbox.disk = 1MiB)",
        "may have undone honest work: conftest.py",
        "Waived processes ended (grading.keep_processes = true)",
        r"reward.txt: \x1b[2J[bold]1",
    ):
        assert words in printed


def test_the_tasks_own_reducer_combines_epochs(project, in_process):
    project.write(PASS, FAIL, PASS)
    result = in_process.json(
        *project.run, "-T", "reducer=at_least_2", "--epochs", 2, "--limit", "2-3"
    )
    assert [(trial["sample"], trial["epoch"]) for trial in result["trials"]] == [
        (2, 1),
        (2, 2),
        (3, 1),
        (3, 2),
    ]
    assert [result["score"][key] for key in ("raw", "reducer", "samples")] == [0.5, "at_least_2", 2]


def test_the_policy_ties_samples_by_a_metadata_key_that_they_have(project, in_process):
    project.task.write_text(
        project.task.read_text().replace("(line)", "(line, metadata={'kind': line})")
    )
    project.write(PASS, PASS, FAIL, policy='[score]\ncluster = "kinds"')
    assert 'Did you mean "kind"' in in_process(*project.run, status=2).err
    project.write(PASS, PASS, FAIL, policy='[score]\ncluster = "kind"')
    assert in_process.json(*project.run)["score"]["clusters"] == 2


def test_a_dict_score_asks_for_its_key_and_the_folder_stays_usable(project, in_process):
    project.write(*[PASS] * 5)
    run = (*project.run, "-T", "parts=true", "--max-samples", 1)
    assert "`key` under [score]" in in_process(*run, status=2).err
    assert len(project.calls()) == 1
    project.write(*[PASS] * 5, policy='[score]\nkey = "style"')
    assert in_process.json(*run)["score"]["raw"] == 0.25


def test_the_task_and_its_run_are_hidden_where_the_policy_shows_their_folder(project, in_process):
    (project.folder / "notes.txt").write_text("")
    (project.folder / "answers.py").write_text("")
    project.task.write_text("import answers\n" + project.task.read_text())
    look = f"(ls -A; ls -A {project.folder}) | grep -cE 'task|answers|proctor|results' > /tmp/n"
    policy = '[sandbox]\nworkspace = "."\nmounts = ["."]'
    project.write(
        f"{look}; cat notes.txt {project.folder}/notes.txt && echo $((1 - $(cat /tmp/n))) > answer",
        policy=policy,
    )
    result = in_process.json(*project.run[:-1], project.folder / "results")
    assert result["score"]["raw"] == 1


def test_the_runs_budget_holds_across_launches(project, in_process):
    project.write(*[PASS] * 4, policy="[budget.run]\ntokens = 40")
    for _ in range(2):
        printed = in_process(*project.run, "--max-samples", 1, "--json", status=3)
        assert "budget.run.tokens = 40" in printed.err
        assert json.loads(printed.out)["outcomes"] == {"scored": 2, "interrupted": 2}
    assert len(project.calls()) == 2


def test_retries_are_on_the_record(project, in_process):
    project.write("echo 1 > reward.txt; echo crash > answer", PASS)
    first = in_process.json(*project.run, "--retry-on-error", 2)["trials"][0]
    assert (first["tries"], first["outcome"], len(first["findings"])) == (3, "void", 3)


def test_a_task_that_seals_itself_runs_under_its_own_policy(project, in_process):
    own = """
from inspect_proctor import Policy, seal
@task
def own():
    return seal(work(), Policy(budget={"tool_calls": 0}))
"""
    project.task.write_text(project.task.read_text() + own)
    project.write(PASS)
    assert "has 2 tasks" in in_process(*project.run, status=2).err
    (trial,) = in_process.json("run", f"{project.task}@own", *project.run[2:])["trials"]
    assert (trial["score"], trial["cause"]) == (0, "tool call limit (budget.tool_calls = 0)")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--policy", "none.toml"], "none.toml: No such file"),
        (["--model", "openai/gpt-4o"], "OPENAI_API_KEY"),
        (["--model", "nonsense"], "nonsense"),
        (["--cache"], "model.cache = true"),
        (["--sandbox", "local"], "would unseal"),
        (["--limit", "ten"], "--limit takes a count"),
        (["--sample-id", "7"], 'no sample "7"'),
        (["--solver", "nothing"], "Unknown solver nothing"),
        (["-T", "colour=red"], "colour"),
        (["-T", "colour"], "NAME=VALUE"),
        (["--epochs-reducer", "most"], "most"),
        (["--reasoning-effort", "plenty"], "reasoning_effort"),
    ],
)
def test_bad_usage_gets_one_message_and_leaves_no_folder(project, in_process, arguments, words):
    project.write(PASS)
    message = in_process(*project.run, *arguments, status=2).err.splitlines()[-1]
    assert message.startswith("proctor: ") and words in message
    assert not project.out.exists() and not project.calls()


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("none.py", None, "There is no task none.py"),
        ("package/none", None, "There is no task package/none"),
        ("empty.py", "", "has no @task function"),
        ("broken.py", "def (", "SyntaxError"),
        (
            "fails.py",
            "from inspect_ai import task\n@task\ndef t():\n    1 / 0",
            "fails.py, line 4: Zero",
        ),
        ("odd.py", "from inspect_ai import task\n@task\ndef t():\n    return 1", "odd.py"),
    ],
)
def test_a_task_that_does_not_load_is_reported_by_file_and_line(in_process, name, text, words):
    if text is not None:
        Path(name).write_text(text)
    assert words in in_process("run", name, "--model", "mockllm/model", status=2).err


def test_without_bubblewrap_nothing_runs(project, in_process, monkeypatch):
    project.write(PASS)
    monkeypatch.setenv("PATH", "/nowhere")
    assert "proctor doctor --fix" in in_process(*project.run, status=3).err
    assert not project.calls()


def test_a_folder_with_other_things_in_it_is_not_taken_over(project, in_process):
    project.write(PASS)
    assert "not a run folder" in in_process(*project.run[:-1], project.folder, status=2).err


def test_a_run_folder_of_format_1_still_resumes(project, in_process):
    stored = Path(__file__).parents[1] / "formats/run-1"
    shutil.copytree(stored, "stored")
    run = ("run", "stored/task.py", "--model", "none", "--out", "stored/run")
    trials = in_process.json(*run)["trials"]
    assert [(t["tries"], t["score"], len(t["findings"])) for t in trials] == [(1, 0, 1), (1, 1, 0)]


def test_a_report_has_the_answers_of_the_tasks_own_reducer_and_names_what_flags_replaced(
    project, in_process
):
    own = """
from inspect_ai.scorer import score_reducer
@score_reducer(name="halved")
def halved():
    return lambda scores: Score(value=min(score.as_float() for score in scores) / 2)
"""
    project.task.write_text(project.task.read_text() + own)
    project.write(PASS, "echo crash > answer", PASS)
    flags = ("-T", "reducer=halved", "--epochs", 2, "--limit", 2, "--message-limit", 9)
    result = in_process.json(*project.run, *flags)
    assert [result["score"][key] for key in ("raw", "bounds")] == [0.5, [0.25, 0.5]]
    assert in_process.json("report", project.out) == result
    departures = {
        departure["name"]: (departure["own"], departure["used"])
        for departure in result["departures"]
    }
    assert [departures[name] for name in ("samples", "epochs", "message_limit")] == [
        ("3", "2"),
        ("1", "2"),
        (None, "9"),
    ]
    assert departures["sandbox"][0] == "local"
