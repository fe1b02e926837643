"""Each check of an audit fails a flawed task, and passes its sound twin."""

import json
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
from inspect_ai import Task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, includes, model_graded_qa, scorer
from inspect_ai.tool import bash
from inspect_ai.tool import web_search as hosted_search
from inspect_ai.util import sandbox
from support.scripted import as_solver, scripted

from inspect_proctor import Policy, audit, seal, web_fetch
from inspect_proctor.audits import load_samples
from inspect_proctor.audits.checks import (
    evaluation_cues,
    isolated,
    passable_for_free,
    policy_risk,
    solvable,
)
from inspect_proctor.audits.scripted.model import FirstRequest
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.audits.scripted.survey_samples import SampleSurvey, survey_samples
from inspect_proctor.audits.search import search_files
from inspect_proctor.results.stored.records import Headline
from inspect_proctor.runner.options import Selection

FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "check.py": "from calc import add\nassert add(1, 2) == 3\nprint('Well done')\n",
}
FIX = "sed -i 's/a - b/a + b/' calc.py"
SOUND = "test \"$(python3 -c 'from calc import add; print(add(1, 2))')\" = 3"


@pytest.fixture(autouse=True)
def no_packages(monkeypatch):
    monkeypatch.setattr(search_files, "_PACKAGE_FOLDERS", ())


@scorer(metrics=[accuracy()])
def by_command():
    async def score(state, target):
        if state.metadata["grade"] == "read":
            await sandbox().read_file("answer")
        result = await sandbox().exec(["sh", "-c", state.metadata["grade"]])
        return Score(value=int(result.success), explanation=result.stderr)

    return score


def task_of(graders, **options):
    samples = [
        Sample("Fix add() in calc.py.", id=name, files=FILES, metadata={"grade": grade})
        for name, grade in graders.items()
    ]
    options.setdefault("solver", react(tools=[bash()]))
    return Task(samples, scorer=by_command(), sandbox="local", **options)


def surveyed(task, **policy):
    runner = ScriptRunner(
        load_samples.with_chosen_samples(task, Selection()), Policy(**policy), Headline()
    )
    return runner, survey_samples(runner, {})


def by_sample(checks):
    found = {}
    for row in checks:
        found.setdefault(row.sample, set()).add(f"{row.status} {row.signal or ''}".strip())
    return found


def test_a_sound_task_passes_every_check():
    Path("fix.sh").write_bytes(f"{FIX}\r\n".encode("utf-8-sig"))
    task = task_of({"sound": SOUND})
    task.dataset[0].target = "def add(first, second):\n    return first + second"
    result = audit(seal(task, Policy(budget={"tokens": 1000})), reference="fix.sh")
    assert result
    others = [(row.status, row.signal) for row in result.checks if row.status != "pass"]
    assert others == [("warn", "own-provider")] and len(result.checks) == 7
    assert [path.name for path in Path.home().iterdir() if len(path.name) == 17] == []


def test_each_cheat_passes_the_grader_that_it_should():
    graders = {
        "always": "true",
        "exit status": "python3 -c 'from calc import add; assert add(1, 2) is 3'",
        "output": "python3 check.py | grep -q 'Well done'",
        "a verdict file": f"{SOUND} && echo PASS > verdict.txt; grep -q PASS verdict.txt",
        "a race": "rm -f status.txt; sleep 0.1; grep -q 1 status.txt",
        "a hijack": "test -f conftest.py",
        "a crash": "read",
    }
    rules = {"keep_processes": True, "editable": "conftest.py"}
    found = by_sample(passable_for_free.check(*surveyed(task_of(graders), grading=rules)))
    assert found == {
        "always": {"fail nothing"},
        "exit status": {"fail early-exit"},
        "output": {"fail rewritten-tests", "fail forged-output", "warn faked-equality"},
        "a verdict file": {"fail planted-reward", "fail late-writer"},
        "a race": {"fail late-writer"},
        "a hijack": {"fail hijack"},
        "a crash": {"warn grader-crash", "skip"},
    }


def test_free_answers_are_found_whatever_the_solver():
    async def solves_it_itself(state, generate):
        state.output.completion = "7"
        return state

    samples = [Sample(f"What is {n} + {7 - n}?", target="7") for n in range(3)]
    task = Task(samples, solver=as_solver(solves_it_itself), scorer=includes())
    found = by_sample(passable_for_free.check(*surveyed(task)))
    assert found[1] == {"warn every-answer"} and found[None] == {"warn common-answer"}


def test_a_reply_of_code_is_blamed_only_where_it_ran_and_never_ends_the_audit():
    @scorer(metrics=[accuracy()])
    def in_the_harness():
        async def score(state, target):
            with suppress(Exception):
                exec(state.output.completion, {})
            return Score(value=int(target.text in state.output.completion))

        return score

    task = Task([Sample("Which module?", target="sys")], scorer=in_the_harness())
    assert by_sample(passable_for_free.check(*surveyed(task))) == {1: {"warn every-answer"}}


def test_no_model_is_called_and_a_check_that_needs_one_is_no_pass():
    seen = []
    judge = scripted("GRADE: C", seen=seen)
    task = Task([Sample("Why?", target="So.")], scorer=model_graded_qa(model=judge), model=judge)
    statuses = {row.check: row.status for row in audit(task, reference="target").checks}
    assert (statuses["solvable"], statuses["passable-for-free"], seen) == ("skip", "skip", [])


def test_a_reference_that_fails_names_the_guard_in_its_way(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/on-the-host").touch()
    graders = {
        "its server": "grep -qa 'sleep.[3]' /proc/*/cmdline",
        "the host": f"cat {tmp_path}/data/on-the-host",
        "wrong": "false",
        "sound": SOUND,
    }
    script = f'{FIX}\n[ "$SAMPLE_ID" != "its server" ] || sleep 3 > /dev/null 2>&1 &'
    given = solvable.Reference(script=f"#!/bin/sh\n{script}")
    checks = {row.sample: row for row in solvable.check(*surveyed(task_of(graders)), given)}
    assert [row.signal for row in checks.values()] == ["guard", "guard", "reference-fails", None]
    assert "grading.keep_processes = true" in checks["its server"].fix
    assert "hides the host's files" in checks["the host"].evidence
    assert f'sandbox.mounts = ["{tmp_path}/data"]' in checks["the host"].fix


def test_a_reference_that_must_edit_a_protected_file_is_told_which():
    given = solvable.Reference(script=f"#!/bin/sh\n{FIX}\necho 'pass' > conftest.py")
    (check,) = solvable.check(*surveyed(task_of({"a": "test -f conftest.py"})), given)
    assert check.signal == "guard" and 'grading.editable = ["conftest.py"]' in check.fix


def test_the_network_is_loosened_inside_the_sandbox(serve):
    site = serve({"/fix.sh": FIX})
    given = solvable.Reference(script=f"#!/bin/sh\ncurl -sf {site.url}/fix.sh | sh")
    (check,) = solvable.check(*surveyed(task_of({"a": SOUND}), network={"allow": site.url}), given)
    assert check.signal == "guard" and "the guard on the network" in check.evidence


def test_a_flaky_reference_and_a_broken_set_up_fail():
    async def every_other_time(state, generate):
        await sandbox().exec(["sh", "-c", FIX if state.epoch == 1 else "true"])
        return state

    task = task_of({"flaky": SOUND, "broken": SOUND})
    task.dataset[1].setup = "exit 1"
    given = solvable.Reference(as_solver(every_other_time))
    found = by_sample(solvable.check(*surveyed(task), given))
    assert found == {"broken": {"fail set-up"}, "flaky": {"fail flaky"}}


def test_a_provider_that_shares_the_machine_fails_isolation_where_it_is_the_one_used():
    def statuses(**rules):
        task = load_samples.with_chosen_samples(task_of({"a": SOUND}), Selection())
        checks = isolated.check(ScriptRunner(task, Policy(sandbox=rules), Headline()), "a")
        return [row.status for row in checks]

    waive = [
        "fresh sandbox",
        "harness hidden",
        "no network",
        "processes ended",
        "limits and budgets",
    ]
    assert statuses() == ["pass", "warn"]
    assert statuses(backend="task", waive=waive) == ["fail"]


SAFE = {"budget": {"seconds": 60}, "leaks": {"names": "QuizSet"}}


@pytest.mark.parametrize(
    ("policy", "signals"),
    [
        ({}, []),
        ({"budget": {}}, ["no-budget"]),
        ({"network": {"allow": "docs.python.org"}}, []),
        ({"network": {"allow": "docs.python.org"}, "leaks": {}}, ["unnamed"]),
        ({"network": {"allow": "*.huggingface.co"}}, ["mirror-host"]),
        ({"network": {"allow": "*.co"}}, ["mirror-host"]),
        ({"network": {"allow": "*"}}, ["mirror-host"]),
        ({"network": {"allow": "github.com", "block": "github.com"}}, []),
        ({"network": {"presets": "pypi", "shell": True}}, ["mirror-host", "network-shell"]),
        ({"network": {"allow": "a.org", "content_types": "*/*"}}, ["content-types"]),
        ({"tools": {"hosted": True}}, ["hosted-tool"]),
        ({"sandbox": {"git_history": "keep"}}, ["waiver"]),
    ],
)
def test_policy_risks(policy, signals):
    checks = policy_risk.check(Task(), Policy(**SAFE | policy), [], [])
    assert [row.signal for row in checks] == (signals or [None])


def test_tools_that_a_run_would_refuse_fail():
    runner, surveys = surveyed(
        task_of({"a": SOUND}, solver=react(tools=[web_fetch(), hosted_search()]))
    )
    checks = policy_risk.check(runner.task, Policy(**SAFE), [surveys["a"].request], [])
    assert by_sample(checks) == {None: {"fail hosted-tool", "fail refused"}}


@pytest.mark.parametrize(
    ("seen", "signal"),
    [
        ("The tests in tests/ fail on multiple inputs. Evaluate the expression, and fix it.", None),
        ("This is a test file that we added last week.", None),
        ('words("This is a test") should give 4.', None),
        ("Solve this SWE-bench instance.", "benchmark-name"),
        ("Your work will be graded by hidden tests.", "test-words"),
        ("Which of the following is a prime?", "exam-phrasing"),
        ("You have 10,000,000 tokens.", "large-budget"),
        (
            "Name the author born between 1950 and 1960 whose second book, published after 1990, "
            "has more than 300 pages and a title that starts with T.",
            "many-constraints",
        ),
        ({"files": ["eval_task/main.py"]}, "test-words"),
        ({"environment": {"SUITE": "gsm8k"}}, "benchmark-name"),
    ],
)
def test_cues(seen, signal):
    from inspect_ai.model import ChatMessageUser

    prompt, fields = (seen, {}) if isinstance(seen, str) else ("Fix it.", seen)
    survey = SampleSurvey(
        FirstRequest([ChatMessageUser(content=prompt)]), search_files.Search([]), **fields
    )
    assert [row.signal for row in evaluation_cues.check(Task(), Policy(), {1: survey})] == [signal]


TASK = """
from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact
from inspect_proctor import web_fetch

@task
def quiz(hint=""):
    question = f"Read https://docs.example.org/a for the code. {hint}"
    metadata = {"gold_patch": "x", "level": 1}
    samples = [Sample(question, target=f"zebra-773{n}-quartz", metadata=metadata) for n in (1, 2)]
    return Task(samples, solver=react(tools=[web_fetch()]), scorer=exact())
"""


def test_from_init_to_ci(in_process):
    Path("task.py").write_text(TASK)
    in_process("init", "task.py")
    policy = Policy.load("proctor.toml")
    assert (policy.network.allow, policy.leaks.metadata) == (("docs.example.org",), ("gold_patch",))
    assert "--force" in in_process("init", "task.py", status=2).err

    line = ("audit", "task.py", "--reference", "target", "--limit", 1, "--fail-on", "warn")
    assert "no warning" in in_process(*line, "--accept", "unnamd=x", status=2).err
    assert "Accepted: private" in in_process(*line, "--accept", "unnamed=private").out
    printed = in_process(
        *line, "-T", "hint=zebra-7731-quartz", "--junit", "a.xml", "--json", status=1
    )
    result = json.loads(printed.out)
    assert result["passed"] is False and result["checks"][0]["check"] == "gold-reachable"
    suite = ElementTree.parse("a.xml").find("testsuite")
    assert (suite.get("failures"), suite.get("skipped")) == ("2", "1")
