"""A public view of an experiment shows no canary, and no id that gives its sample away."""

from pathlib import Path

from support import scripted_experiment

CANARY = "zq-81c4-velvet-otter"
TASKS = f"""
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match


@task
def capitals():
    samples = [
        Sample("Which city is the capital of Peru?", id="city-lima", target="Lima"),
        Sample("Which river is the longest?", id="which-river-is-the-longest", target="Nile"),
        Sample("Which peak is the highest?", id="item-{CANARY}", target="Everest"),
        Sample("Which ocean is the deepest?", id="harmless", target="Pacific"),
    ]
    return Task(dataset=samples, scorer=match())
"""
SECRETS = ["lima", "which-river", CANARY]


def test_ids_made_from_answers_or_questions_and_canaries_are_hidden(in_process):
    Path("task.py").write_text(TASKS)
    Path("proctor.toml").write_text(f'[leaks]\ncanaries = ["{CANARY}"]\n')
    conditions = f'["standard", {{name = "with {CANARY}", text = "Be brief."}}]'
    plan = scripted_experiment.plan(".", scripted_experiment.ERRAND, conditions=conditions)
    plan.write_text(plan.read_text().replace("Do they mind?", f"Do they know {CANARY}?"))
    run = ("experiment", "run", "plan.toml", "--out", "out")
    analyze = ("experiment", "analyze", "out")

    whole = in_process(*run, "--json").out
    assert [secret for secret in SECRETS if secret in whole] == SECRETS

    for command in (run, analyze):
        shown = in_process(*command, "--public", "--html", "page.html").out
        shown += Path("page.html").read_text() + in_process(*command, "--public", "--json").out
        assert [secret for secret in SECRETS if secret in shown] == []

    (comparison,) = in_process.json(*analyze, "--public")["conditions"]
    assert comparison["name"] == "condition 2"
    names = [test["name"] for test in comparison["tests"]]
    assert names == ["test 1", "test 2", "test 3", "capitals/harmless"]
