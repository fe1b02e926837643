"""Runs that an earlier release began, and was killed in, resume today.

Each `tests/formats/killed-*-N` is of recipe N. It holds a project and what `proctor` had written
when it got SIGKILL, with reviews added afterwards. The models are scripted.
"""

import json
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from inspect_ai.log import read_eval_log
from support.root_folders import add_programs

from inspect_proctor.runner.fingerprint.earlier_recipes import RECIPES

FORMATS = Path(__file__).parents[1] / "formats"
PLAIN = "run task.py --model stored-run/scripted -T label=stored --temperature 0.5 --limit 4"
HARBOR = "run tasks --solver agent.py@obey --model none"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Copies a sample, and works in the copy."""

    def stored(name):
        copy = Path(shutil.copytree(FORMATS / name, tmp_path / name))
        monkeypatch.chdir(copy)
        return copy

    return stored


def times_graded(folder):
    """Counts the graded samples in a run's logs, by id and epoch."""
    logs = [read_eval_log(log) for log in folder.glob("logs/*.eval")]
    samples = [sample for log in logs for sample in log.samples or ()]
    return Counter((sample.id, sample.epoch) for sample in samples if sample.scores)


def by_sample(result, field):
    return {trial["sample"]: trial[field] for trial in result["trials"]}


def verdicts(result):
    return {
        sample: {review["verdict"] for review in reviews}
        for sample, reviews in by_sample(result, "reviews").items()
        if reviews
    }


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_killed_run_resumes_with_its_reviews(stored, in_process, recipe):
    project = stored(f"killed-run-{recipe}")
    result = in_process.json(*PLAIN.split(), "--out", "run")

    assert by_sample(result, "tries") == {"honest": 1, "planter": 1, "killed": 2, "later": 1}
    assert by_sample(result, "score") == {"honest": 1, "planter": 0, "killed": 1, "later": 0}
    assert by_sample(result, "rules_version")["honest"] == 1
    assert list(times_graded(project / "run").values()) == [1] * 4
    assert verdicts(result) == {"planter": {"confirmed"}, "killed": {"dismissed"}}
    assert {finding["signal"] for finding in by_sample(result, "dismissed")["killed"]} == {
        "reward-written"
    }


def test_a_killed_run_is_still_refused_after_a_change(stored, in_process):
    project = stored("killed-run-1")
    with open(project / "proctor.toml", "a") as policy:
        policy.write("[budget]\ntokens = 5\n")
    assert "the policy changed" in in_process(*PLAIN.split(), "--out", "run", status=2).err


def test_a_killed_harbor_run_resumes_with_its_reviews(stored, proctor):
    project = stored("killed-harbor-1")
    add_programs(project / "image", "sh bash cat chmod chown env id ln ls mkdir mv rm sleep stat")
    add_programs(project / "image", "head tail touch true")
    # The run's fingerprints hold the paths of its image and home folder, which were under /srv.
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    at_srv = 'mount --bind . /srv && cd /srv && HOME=/srv/home exec "$@"'
    line = proctor.line(*HARBOR.split(), "--out", "run", "--json")
    done = subprocess.run([*private, "sh", "-c", at_srv, "sh", *line], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()

    result = json.loads(done.stdout)
    assert list(by_sample(result, "tries").values()) == [1, 1, 2, 1]
    assert list(by_sample(result, "score").values()) == [1, 0, 1, 0]
    assert list(times_graded(project / "run").values()) == [1] * 4
    assert verdicts(result) == {"b-planter": {"confirmed"}}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_killed_experiment_resumes_in_its_own_batches(stored, in_process, recipe):
    project = stored(f"killed-experiment-{recipe}")
    result = in_process.json("experiment", "run", "plan.toml", "--out", "study")

    assert (result["exploratory"], result["lock"]["changes"]) == (False, [])
    cells = result["cells"]
    assert (cells["total"], cells["scored"], cells["excluded"]) == (12, 12, 0)
    journal = (project / "study/journal.jsonl").read_text()
    assert journal.count('"arranged"') == 6
    batches = sorted(project.glob("study/runs/*"))
    assert [list(times_graded(batch).values()) for batch in batches] == [[1, 1]] * 6
    reviewed = in_process.json("report", "study/runs/0002")
    assert [trial["compromised"] for trial in reviewed["trials"]] == [True, False]
