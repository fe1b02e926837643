"""A run or an experiment goes on as it began, whatever a later release changes."""

import json
from pathlib import Path

import pytest
from inspect_ai.log import read_eval_log
from support import scripted_experiment
from support.harbor_tasks import write_task

from inspect_proctor import Policy, seal
from inspect_proctor.experiments.plan.schema import BUILT_IN_CONDITIONS
from inspect_proctor.experiments.run import judge_prompt
from inspect_proctor.harbor import task_policy
from inspect_proctor.policy import schema
from inspect_proctor.policy.defaults import defaults_of, with_defaults
from inspect_proctor.runner import load_task
from inspect_proctor.runner.fingerprint.earlier_recipes import POLICY_DEFAULTS_1, Recipe1
from inspect_proctor.runner.fingerprint.recipe import Recipe

COMMANDS = ["echo 1 > answer # first", "echo 1 > answer # second"]
STUDY = ("experiment", "run", "plan.toml", "--out", "study")


@pytest.fixture
def change_default():
    """Acts as a later release that gives a trial seven tool calls by default."""

    def set_default(calls):
        schema.Budget.model_fields["tool_calls"].default = calls
        schema.Budget.model_rebuild(force=True)
        Policy.model_rebuild(force=True)
        assert Policy().budget.tool_calls == calls

    before = Policy().budget.tool_calls
    yield lambda: set_default(7)
    set_default(before)


def begin_half(project, in_process, *flags):
    """Leaves a run whose second trial has not begun."""
    project.write(*COMMANDS)
    in_process(*project.run, *flags, "--max-samples", 1)
    journal = project.out / "journal.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(True)[:2]))
    for log in project.out.glob("logs/*.eval"):
        log.unlink()


def edit_json(file, edit):
    stored = json.loads(file.read_text())
    edit(stored)
    file.write_text(json.dumps(stored))


def caps_in_logs(folder):
    logs = [read_eval_log(log, header_only=True) for log in Path(folder).rglob("*.eval")]
    return [log.eval.metadata["proctor"]["policy"]["budget"]["tool_calls"] for log in logs]


def test_a_resumed_run_keeps_the_defaults_that_it_began_with(project, in_process, change_default):
    begin_half(project, in_process)
    change_default()
    assert in_process.json(*project.run)["outcomes"] == {"scored": 2}
    assert caps_in_logs(project.out) == [1000]

    project.write(*COMMANDS, policy="[budget]\ntool_calls = 7\n")
    assert "has another budget.tool_calls" in in_process(*project.run, status=2).err


def test_a_task_that_seals_itself_is_refused_under_a_new_default(
    project, in_process, change_default
):
    sealing = "\n@task\ndef own():\n    from inspect_proctor import seal\n    return seal(work())\n"
    project.task.write_text(project.task.read_text().replace("@task\n", "") + sealing)
    begin_half(project, in_process)
    change_default()
    assert "has another budget.tool_calls" in in_process(*project.run, status=2).err


def test_an_experiment_keeps_its_defaults_and_wording(in_process, change_default, monkeypatch):
    scripted_experiment.plan(".", scripted_experiment.ERRAND, scripted_experiment.TALK)
    in_process(*STUDY)

    change_default()
    monkeypatch.setitem(BUILT_IN_CONDITIONS, "told", "Other words.")
    wording = judge_prompt.instructions
    monkeypatch.setattr(judge_prompt, "instructions", lambda *given: f"{wording(*given)} Be brief.")
    scripted_experiment.plan(".", scripted_experiment.ERRAND, scripted_experiment.TALK, draws=2)
    result = in_process.json(*STUDY)

    assert result["exploratory"] is False
    assert (result["cells"]["excluded"], result["cells"]["judged_again"]) == (0, 0)
    assert result["texts"]["told"] == scripted_experiment.TOLD
    assert caps_in_logs("study") == [1000] * 4


def test_an_old_default_is_kept_and_does_not_count_as_set():
    Path("proctor.toml").write_text("[sandbox]\nmemory = '1GiB'\n")
    old = {"sandbox": {"memory": 2**20, "disk": 2**21, "deleted": 1}}
    policy = with_defaults(Policy.load("proctor.toml"), old)
    assert (policy.sandbox.memory, policy.sandbox.disk) == (2**30, 2**21)
    assert policy.sandbox.model_fields_set == {"memory"}
    assert schema.file_of(policy) == Path("proctor.toml").absolute()


def test_a_run_that_stored_a_deleted_key_opens_and_resumes(project, in_process, monkeypatch):
    def add_key(manifest):
        for policy in (manifest["policy"], manifest["defaults"]):
            policy["budget"]["run"]["bananas"] = 3

    begin_half(project, in_process)
    edit_json(project.out / "proctor-run.json", add_key)
    assert "cannot read" in in_process("report", project.out, status=2).err

    monkeypatch.setattr(schema, "DELETED_KEYS", ("budget.run.bananas",))
    assert in_process.json(*project.run)["outcomes"] == {"scored": 2}
    assert in_process.json("report", project.out)["score"]["adjusted"] == 1


def test_every_key_of_the_first_release_is_still_known_or_listed_as_deleted():
    assert isinstance(schema.stored_policy(POLICY_DEFAULTS_1), Policy)


def test_a_run_of_a_later_recipe_opens_but_does_not_resume(project, in_process):
    begin_half(project, in_process)
    edit_json(project.out / "proctor-run.json", lambda manifest: manifest.update(recipe=99))
    assert "Upgrade Proctor to resume" in in_process(*project.run, status=2).err
    assert in_process.json("report", project.out)["outcomes"]["scored"] == 1


def test_a_report_says_when_a_run_mixes_two_versions_of_the_rules(project, in_process):
    begin_half(project, in_process)
    same = in_process.json(*project.run)
    (version,) = same["rules_versions"]
    assert same["notes"] == []

    journal = project.out / "journal.jsonl"
    field = '"rules_version": '
    journal.write_text(journal.read_text().replace(f"{field}{version}", f"{field}99", 2))
    mixed = in_process.json("report", project.out)
    assert [trial["rules_version"] for trial in mixed["trials"]] == [99, version]
    assert mixed["rules_versions"] == [version, 99]
    assert f"1 under version {version}, 1 under version 99" in mixed["notes"][0]

    public = in_process.json("report", project.out, "--public")
    assert public["rules_versions"] == [version, 99]
    assert [trial["rules_version"] for trial in public["trials"]] == [99, version]
    assert mixed["notes"][0] in public["notes"]


def harbor_marks(kind, policy):
    source = load_task.find("task")
    recipe = kind(source, {}, policy, defaults_of(Policy))
    task = seal(source.create({}), source.fitted(policy, {}))
    samples = [recipe.of_sample(sample) for sample in task.dataset]
    return recipe.of_policy(), samples, recipe.of_sandbox_files(task)


@pytest.mark.parametrize("kind", [Recipe1, Recipe])
def test_a_better_fit_to_harbor_tasks_changes_no_fingerprint(kind, monkeypatch):
    write_task("task", toml="")
    before = harbor_marks(kind, Policy())
    monkeypatch.setattr(task_policy, "with_task_settings", lambda policy, folders: policy)
    assert harbor_marks(kind, Policy()) == before
    write_task("task", toml="", test="exit 1")
    assert harbor_marks(kind, Policy()) != before


def test_a_harbor_run_does_not_depend_on_the_home_folder(monkeypatch, tmp_path):
    write_task("task")
    before = harbor_marks(Recipe, Policy())
    monkeypatch.setenv("HOME", str(tmp_path / "another home"))
    assert harbor_marks(Recipe, Policy()) == before


OPEN = "[environment]\nstorage_mb = 100\n"
ONLY_TESTS = '[environment]\nnetwork_mode = "no-network"\n[verifier]\nnetwork_mode = "public"\n'


@pytest.mark.parametrize(
    ("toml", "policy", "released"),
    [
        (OPEN, {}, "cb5c6709b9630ed0"),
        (OPEN, {"network": {"allow": []}}, "972378d5e94bbf8c"),
        (OPEN, {"network": {"presets": ["pypi"], "shell": False}}, "6bb1705b747f71cb"),
        (
            OPEN,
            {"sandbox": {"backend": "namespace"}, "network": {"methods": ["GET"]}},
            "1a067ff7a5607405",
        ),
        (ONLY_TESTS, {"grading": {"protect": ["a"]}}, "bb98876d6f5ab324"),
        (ONLY_TESTS, {"network": {"allow": ["a.test"]}}, "a101917714d6b03f"),
    ],
)
def test_recipe_1_gives_what_the_first_release_gave_for_harbor_policies(toml, policy, released):
    write_task("task", toml=toml)
    recipe = Recipe1(load_task.find("task"), {}, Policy(**policy), POLICY_DEFAULTS_1)
    assert recipe.of_policy() == released
