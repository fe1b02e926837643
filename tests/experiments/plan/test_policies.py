"""An experiment takes each task's policy from where a run would, and guards across batches."""

from pathlib import Path

import pytest
from support import scripted_experiment
from support.harbor_tasks import write_task

from inspect_proctor.experiments.plan.load_tasks import LoadedPlan
from inspect_proctor.experiments.plan.read_plan import read_plan
from inspect_proctor.experiments.plan.recipes import ExperimentRecipe1, recipe_for
from inspect_proctor.experiments.run.experiment_folder import ExperimentFolder
from inspect_proctor.leaks.vault_labels import Pins

PLAN = 'models = ["mockllm/model"]\n[[tasks]]\ntask = "tasks/hello"\n'
DRY_RUN = ("experiment", "run", "plan.toml", "--out", "study", "--dry-run")


@pytest.mark.parametrize("file", ["tasks/hello/proctor.toml", "tasks/proctor.toml"])
def test_a_run_an_audit_and_an_experiment_all_read_a_harbor_tasks_policy(in_process, file):
    write_task("tasks/hello")
    Path("plan.toml").write_text(PLAN)
    Path(file).write_text('[tools]\ndenny = ["python"]\n')
    run = ("run", "tasks/hello", "--model", "mockllm/model")
    for command in (run, ("audit", "tasks/hello"), DRY_RUN):
        assert 'unknown key "denny"' in in_process(*command, status=2).err


def load_plan(recipe=None):
    plan = Path("plan.toml")
    newest = recipe_for(ExperimentFolder(Path("study")))
    return LoadedPlan(read_plan(plan), plan, recipe(newest.defaults) if recipe else newest)


def test_cells_that_ran_while_a_harbor_policy_was_ignored_no_longer_fit():
    write_task("tasks/hello")
    Path("plan.toml").write_text(PLAN)
    ignored = load_plan(ExperimentRecipe1).design
    (batch, *_) = ignored.batches_for(ignored.cells)
    folder = ExperimentFolder(Path("study"))
    folder.begin(ignored, Pins())

    Path("tasks/hello/proctor.toml").write_text('[tools]\ndeny = ["python"]\n')
    design = load_plan(ExperimentRecipe1).design
    assert not any(map(design.is_current, batch.cells))
    assert [change.key for change in folder.plan_lock_for(design).changes] == [
        "tasks.hello.policy.tools.deny"
    ]


def test_a_conditions_policy_leaves_a_harbor_task_its_own_network():
    write_task("tasks/hello", toml="")
    without_python = '{ name = "bare", policy = { tools = { deny = ["python"] } } }'
    Path("plan.toml").write_text(f'conditions = ["standard", {without_python}]\n{PLAN}')
    loaded = load_plan()
    for batch in loaded.design.batches_for(loaded.design.cells):
        _, source, policy = loaded.run_of(batch)
        assert source.fitted(policy, {}).network.is_open

    # The first release ran "bare" with no network, so its cells must not be paired with new ones.
    assert "tasks.hello.policy.fitted to the task" in load_plan(ExperimentRecipe1).design.described


ASKING = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer
from inspect_proctor.sealing.active_trial import current_trial

QUERY = "which purple walrus juggled seventeen frozen turnips yesterday"


@scorer(metrics=[mean()])
def knows_an_echo():
    async def score(state, target):
        queries = current_trial.get().run.queries
        is_known = queries.echoed_trial("a reader", QUERY) is not None
        queries.remember("an asker", QUERY)
        return Score(value=int(is_known))

    return score


@task
def asking():
    return Task(dataset=[Sample("Look it up.")], scorer=knows_an_echo())
"""


def test_a_later_batch_knows_the_echo_of_an_earlier_batchs_query(in_process):
    Path("task.py").write_text(ASKING)
    scripted_experiment.plan(".", scripted_experiment.ERRAND, draws=2)
    in_process("experiment", "run", "plan.toml", "--out", "study", "--max-samples", 1)
    batches = [in_process.json("report", f"study/runs/000{number}") for number in (1, 2)]
    assert [[trial["score"] for trial in batch["trials"]] for batch in batches] == [[0, 1], [1, 1]]
