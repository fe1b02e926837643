"""An experiment takes each task's policy from where a run would."""

from pathlib import Path

import pytest
from harbor_tasks import write_task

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
