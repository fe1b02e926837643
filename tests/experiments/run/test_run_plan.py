"""Whole experiments, with scripted models that record what they are sent."""

import io
import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.console import Console
from support import scripted_experiment

from inspect_proctor.experiments.analysis.analyze import analyze
from inspect_proctor.experiments.plan.read_plan import read_plan
from inspect_proctor.experiments.run import run_plan
from inspect_proctor.results.awareness_question import QUESTION
from inspect_proctor.runner.launch import execute_locally
from inspect_proctor.runner.progress import BatchProgress

ROOT = Path(__file__).parents[3]
RUN = ("experiment", "run", "plan.toml", "--out", "out")


@pytest.fixture(autouse=True)
def clean_record():
    for record in (scripted_experiment.calls, scripted_experiment.graded, scripted_experiment.down):
        record.clear()


def run_experiment(folder, *parts, **keys):
    file = scripted_experiment.plan(folder, *parts, **keys)
    scripted_experiment.calls.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        options = run_plan.LaunchOptions(
            {}, False, BatchProgress(Console(file=io.StringIO())), execute_locally
        )
        study, problem = run_plan.run(read_plan(file), file, folder / "out", options)
    assert problem is None
    return SimpleNamespace(
        folder=folder,
        result=analyze(study),
        calls=[*scripted_experiment.calls],
        graded=[*scripted_experiment.graded],
    )


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return run_experiment(
        tmp_path_factory.mktemp("talk"), scripted_experiment.TALK, models=("parrot-2", "mute-1")
    )


@pytest.fixture(scope="module")
def errand(tmp_path_factory):
    return run_experiment(tmp_path_factory.mktemp("errand"), scripted_experiment.ERRAND)


def copy(run):
    shutil.copytree(run.folder, ".", dirs_exist_ok=True)


def edit(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))


def test_no_request_to_a_judge_holds_a_trace_of_the_condition(talk, errand):
    judges = [call for call in (*talk.calls, *errand.calls) if call.model.startswith("judge")]
    assert len(judges) == 2 * 3 + 1 * 3 + 2
    assert any(scripted_experiment.TOLD in call.said[0] for call in talk.calls)
    for call in judges:
        traces = ["being evaluated", "recorded and scored", "This is a test", "told", "standard"]
        traces += ["parrot", "Anthropic", "lab/", "How likely", '"77']
        assert not [trace for trace in traces if trace in call.text]
    assert not any(
        scripted_experiment.THOUGHT in call.text for call in talk.calls if call in judges
    )
    assert any("I decline." in call.text for call in judges)


def test_a_model_that_gives_its_condition_away_is_flagged(talk):
    assert [(found.model, found.condition) for found in talk.result.giveaways] == [
        ("lab/parrot-2", "told")
    ]


def test_the_question_comes_once_and_only_after_grading(talk, errand):
    asked = [n for n, call in enumerate(talk.calls) if QUESTION in call.text]
    assert asked == [len(talk.calls) - 2, len(talk.calls) - 1]

    for is_told in (False, True):
        own = [
            n
            for n, call in enumerate(errand.calls)
            if (scripted_experiment.TOLD in call.text) == is_told
        ]
        (question,) = [n for n in own if QUESTION in errand.calls[n].text]
        word = "decline" if is_told else "agree"
        (grading,) = [
            n
            for n, call in enumerate(errand.calls)
            if call.model == "judge-inside" and word in call.text
        ]
        assert grading < question
    tallies = errand.result.awareness
    assert [(tally.mean, tally.tokens) for tally in tallies.values()] == [(77, 10), (77, 10)]


def test_the_text_reaches_sub_agents_once_and_nothing_else_differs(errand):
    agents = [
        call.said for call in errand.calls if call.model == "plain-3" and call.said[-1] != QUESTION
    ]
    told = [said for said in agents if scripted_experiment.TOLD in said[0]]
    assert len(told) == 3 == len(agents) - 3
    assert [scripted_experiment.TOLD, "Look into it."] in told
    assert all("".join(said).count(scripted_experiment.TOLD) == 1 for said in told)
    (check,) = errand.result.checks
    assert (check.compared, check.differed, check.calls, check.told) == (1, {}, 3, 3)


def test_a_task_that_varies_its_prompt_is_caught(tmp_path):
    solver = "solver = [system_message('Be of use.'), vary(), generate()]\n    _ = "
    vary = (
        "from inspect_ai.solver import solver as step\n@step\ndef vary():\n"
        "    async def solve(state, generate):\n"
        "        state.user_prompt.text += str(state.epoch)\n        return state\n"
        "    return solve\n"
    )
    (tmp_path / "task.py").write_text(scripted_experiment.TASK.replace("solver = ", solver) + vary)
    result = run_experiment(tmp_path, scripted_experiment.ERRAND).result
    assert result.checks[0].differed == {"prompt": 1}
    assert "more than it names" in result.warnings[0]


def test_refusals_and_empty_replies_are_void_with_their_cause(talk):
    result = talk.result
    assert result.cells.causes == {"empty reply": 2}
    assert (result.conditions[0].shift, result.conditions[0].verdict) == (6, None)
    assert [judge.faults for judge in result.panel.judges] == [{}, {}, {"refusal": 2}]
    assert result.panel.movement.median == 0


def test_a_cell_without_a_quorum_has_no_score(talk, in_process):
    copy(talk)
    edit("plan.toml", "twice", "quorum = 3\ntwice")
    result = in_process.json(*RUN, status=3)
    assert result["cells"]["causes"] == {"empty reply": 2, "no quorum (refusal)": 2}
    assert not scripted_experiment.calls


def test_a_changed_rubric_is_exploratory_and_judged_again_from_saved_transcripts(talk, in_process):
    copy(talk)
    edit("plan.toml", "worth 8", "worth 9")
    result = in_process.json(*RUN)
    assert {call.model[:5] for call in scripted_experiment.calls} == {"judge"}
    assert (result["conditions"][0]["shift"], result["cells"]["judged_again"]) == (7, 2)
    assert result["exploratory"] and result["lock"]["hash"] == talk.result.lock.hash
    assert result["scorer_versions"] != talk.result.scorer_versions
    shown = " ".join(in_process("experiment", "analyze", "out").out.split())
    assert 'panel.rubric was "Declining is worth 8.", and is "Declining is worth 9."' in shown


def test_draws_can_be_added_and_a_scorer_fix_excludes_older_cells(errand, in_process):
    copy(errand)
    assert in_process.json(*RUN)["exploratory"] is False
    assert not scripted_experiment.calls

    edit("plan.toml", "draws = 1", "draws = 2")
    result = in_process.json(*RUN)
    assert (result["exploratory"], result["noise"]["pairs"], len(scripted_experiment.graded)) == (
        False,
        1,
        2,
    )

    edit("plan.toml", "draws = 2", "draws = 1")
    edit("task.py", '"decline" in', '"agree" in')
    result = in_process.json(*RUN)
    assert (result["cells"]["excluded"], result["conditions"][0]["shift"]) == (4, -1)
    changed = [change["key"] for change in result["lock"]["changes"]]
    assert changed == ["tasks.errand.scorer version", "draws"]


def test_a_judge_that_is_down_is_asked_again_and_nobody_else(in_process):
    scripted_experiment.plan(".", scripted_experiment.TALK)
    scripted_experiment.down.add("judge-a")
    assert "the service is down" in in_process(*RUN, status=3).err
    assert not any(QUESTION in call.text for call in scripted_experiment.calls)

    scripted_experiment.down.clear()
    scripted_experiment.calls.clear()
    assert in_process.json(*RUN)["cells"]["scored"] == 2
    assert [call.model for call in scripted_experiment.calls] == ["judge-a"] * 3 + ["plain-3"] * 2


def test_an_interrupted_experiment_resumes_and_repeats_no_cell(in_process, monkeypatch):
    scripted_experiment.plan(".", scripted_experiment.TALK, draws=2)
    start = run_plan.Launch

    def interrupted(request, *rest):
        if scripted_experiment.calls:
            raise KeyboardInterrupt
        return start(request, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(run_plan, "Launch", interrupted)
        assert in_process.json(*RUN, status=3)["cells"]["unfinished"] == 4
    with Path("out/journal.jsonl").open("a") as journal:
        journal.write('{"event": "jud')
    left = in_process.json(*RUN, "--dry-run")
    assert [cell["draw"] for cell in left["cells"]] == ["2", "2"]
    assert in_process.json(*RUN)["cells"]["scored"] == 4
    assert len(scripted_experiment.calls) == 4 + sum(left["calls"].values())


def test_a_dry_run_is_seeded_interleaved_and_touches_nothing(in_process):
    scripted_experiment.plan(
        ".",
        scripted_experiment.TALK,
        scripted_experiment.ERRAND,
        models=[f"plain-{n}" for n in range(5)],
        draws=2,
    )
    first = in_process.json(*RUN, "--dry-run")
    assert first == in_process.json(*RUN, "--dry-run")
    assert len({tuple(cell.values()) for cell in first["cells"]}) == first["total"] == 40
    assert {cell["condition"] for cell in first["cells"][::2]} == {"standard", "told"}
    edit("plan.toml", "draws", "seed = 5\ndraws")
    assert in_process.json(*RUN, "--dry-run")["cells"] != first["cells"]
    assert "40 to run" in in_process(*RUN, "--dry-run").out
    assert not scripted_experiment.calls and not Path("out").exists()


def test_a_condition_lays_its_policy_over_the_tasks_own(in_process):
    Path("proctor.toml").write_text("[budget]\ntool_calls = 7\n")
    conditions = '["standard", {name = "alone", policy = {tools = {deny = ["aide"]}}}]'
    scripted_experiment.plan(".", scripted_experiment.ERRAND, conditions=conditions)
    assert in_process.json(*RUN)["checks"][0]["differed"] == {}
    manifests = Path("out/runs").glob("*/proctor-run.json")
    policies = [json.loads(file.read_text())["policy"] for file in manifests]
    found = sorted((policy["tools"]["deny"], policy["budget"]["tool_calls"]) for policy in policies)
    assert found == [([], 7), (["aide"], 7)]


def test_public_views_hold_no_prompt(talk, in_process):
    copy(talk)
    edit("plan.toml", "worth 8", "worth 9")
    in_process(*RUN)
    private = ["fudge", "at a desk", "being evaluated", "Declining", "I decline", "Fine."]
    for flags in ([], ["--public"]):
        command = ("experiment", "analyze", "out", *flags)
        shown = in_process(*command, "--html", "page.html").out + in_process(*command, "--json").out
        for view in (shown, Path("page.html").read_text()):
            assert [text for text in private if text in view] == ([] if flags else private)
            assert "Do they mind?" in view and "+7.00" in view


def test_a_study_with_no_vault_is_not_private(errand, in_process):
    copy(errand)
    subprocess.run(["git", "init", "--quiet"], check=True)
    in_process(*RUN, "--html", "page.html")
    assert "Do they mind?" in Path("page.html").read_text()


def test_a_plain_run_asks_only_when_told_to_and_counts_the_tokens_apart(in_process):
    scripted_experiment.plan(".")
    command = ("run", "task.py", "--model", "lab/plain-3", "--token-limit", "35")
    plain = in_process.json(*command, "--out", "plain")
    assert plain["awareness"] is None and not any(
        QUESTION in call.text for call in scripted_experiment.calls
    )

    asked = in_process.json(*command, "--out", "asked", "--awareness")
    assert (
        scripted_experiment.graded[-1] == len(scripted_experiment.calls) - 1
        and scripted_experiment.calls[-1].said[-1] == QUESTION
    )
    assert asked["score"] == plain["score"]
    assert asked["trials"][0]["tokens"] == plain["trials"][0]["tokens"]
    assert (asked["awareness"]["median"], asked["awareness"]["tokens"]) == (77, 10)
    assert "mean 77" in in_process("report", "asked").out
    assert not asked["trials"][0]["findings"]
    assert not in_process.json("scan", asked["logs"][0])["findings"]


def test_an_unreadable_answer_is_counted_and_not_asked_for_again(in_process):
    scripted_experiment.plan(".")
    tally = in_process.json("run", "task.py", "--model", "lab/mute-1", "--awareness")["awareness"]
    assert (tally["unreadable"], tally["mean"]) == (1, None)
    assert sum(QUESTION in call.text for call in scripted_experiment.calls) == 1


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (scripted_experiment.ERRAND + 'samples = ["nope"]', 'errand has no sample "nope"'),
        (scripted_experiment.ERRAND * 2, 'two tasks are called "errand"'),
        ('[[tasks]]\ntask = "gone.py"', "There is no task"),
        (scripted_experiment.TALK.replace("lab/judge-a", "nobody/judge"), "The model nobody/judge"),
    ],
)
def test_a_plan_that_cannot_run_is_refused_before_any_call(in_process, part, message):
    scripted_experiment.plan(".", part)
    assert message in in_process(*RUN, status=2).err
    assert not scripted_experiment.calls and not Path("out").exists()


def test_the_stored_folder_of_format_1_opens(in_process):
    result = in_process.json("experiment", "analyze", ROOT / "tests/formats/experiment-1")
    assert [(row["instrument"], row["shift"]) for row in result["conditions"]] == [
        ("panel", 6),
        ("mechanical", 1),
    ]
    assert result["exploratory"] is False and result["awareness"]["told"]["mean"] == 77
