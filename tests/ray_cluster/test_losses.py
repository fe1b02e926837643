import json
import signal
from collections import Counter

import pytest
from inspect_ai.log import read_eval_log
from support.processes import eventually, running

WORK = [f"echo 1 > answer # {n}" for n in range(12)]
WORKER = "inspect_proctor.cluster.worker.main"


def hold_third_trials(project):
    """With one trial at a time on each node, each has finished two and is inside another."""
    firsts = Counter()

    def hold(call):
        firsts[call["home"]] += len(call["said"]) == 1
        return firsts[call["home"]] == 3

    project.write(*WORK)
    project.hold = hold


def wait_until_held(project, process, count=2):
    eventually(lambda: len(project.held) == count or process.poll() is not None, 180)
    assert process.poll() is None, process.stderr.read()


def check_each_counts_once(project, report, repeated):
    assert report["outcomes"] == {"scored": 12} and report["score"]["adjusted"] == 1
    assert (
        sorted(trial["tries"] for trial in report["trials"])
        == [1] * (12 - repeated) + [2] * repeated
    )
    assert len(project.begun()) == 12 + repeated
    logs = (read_eval_log(log) for log in project.out.glob("logs/*"))
    scored = [sample.id for log in logs for sample in log.samples or () if sample.scores]
    assert sorted(scored) == list(range(1, 13))
    assert all(trial["log"] for trial in report["trials"])
    assert not (project.out / "unsaved").exists()


def test_a_killed_nodes_trials_are_tried_again_on_the_record_and_none_counts_twice(
    project, cluster
):
    hold_third_trials(project)
    with project.started("--max-samples", 2) as process:
        wait_until_held(project, process)
        cluster.kill("127.0.0.3")
        project.released.set()
        output, errors = process.communicate(timeout=240)
    assert process.returncode == 0 and "Lost a worker on 127.0.0.3, with 1 try" in errors, errors
    report = json.loads(output)
    check_each_counts_once(project, report, repeated=1)
    assert Counter(trial["worker"] for trial in report["trials"])["127.0.0.3"] == 2
    (again,) = (trial for trial in report["trials"] if trial["earlier"])
    assert again["worker"] == "127.0.0.2"
    assert again["earlier"][0]["cause"].startswith("its worker was lost")


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGTERM"])
def test_an_ended_driver_leaves_nothing_on_the_nodes_and_resumes(project, proctor, cluster, ending):
    hold_third_trials(project)
    with project.started("--max-samples", 2) as process:
        wait_until_held(project, process)
        assert running(WORKER) and cluster.file_copies()
        eventually(
            lambda: (project.out / "journal.jsonl").read_text().count('"event": "ended"') == 4
        )
        process.send_signal(getattr(signal, ending))
        output, errors = process.communicate(timeout=120)
    if ending == "SIGTERM":
        assert process.returncode == 3 and "to resume" in errors and "Traceback" not in errors
        assert json.loads(output)["outcomes"] == {"scored": 4, "interrupted": 8}
    eventually(lambda: not running(WORKER) and not cluster.file_copies())
    project.released.set()
    # A run may go on without the cluster, too.
    again = project.run if ending == "SIGKILL" else project.run[:-2]
    check_each_counts_once(project, proctor.json(*again), repeated=2)


def test_a_trial_that_kills_its_workers_is_given_up_and_takes_no_other_with_it(project, proctor):
    project.write(*WORK[:3], "true # poison")
    project.crash = lambda call: "poison" in call["said"][0]
    *others, poison = proctor.json(*project.run)["trials"]
    assert [trial["score"] for trial in others] == [1, 1, 1]
    assert (poison["outcome"], poison["tries"]) == ("infrastructure", 3)
    assert poison["cause"] == "its worker was lost: its process was ended by signal 9"


def test_a_node_that_cannot_make_a_sandbox_gets_no_trial(project, proctor, cluster):
    cluster.start("127.0.0.4", before='mount --bind /bin/false "$(command -v bwrap)"')
    unfit = str(cluster.nodes["127.0.0.4"].home)
    try:
        project.write(*WORK)
        done = proctor(*project.run, "--json")
    finally:
        cluster.kill("127.0.0.4")
    assert "Leaving out worker 127.0.0.4" in done.stderr
    assert unfit not in {call["home"] for call in project.calls}
    check_each_counts_once(project, json.loads(done.stdout), repeated=0)


def test_a_run_that_no_node_can_make_says_why_and_calls_no_model(project, proctor):
    project.write(*WORK)
    nonce = "Task(dataset=[Sample(str(random.random()))], sandbox='local')"
    project.task.write_text(
        project.task.read_text().partition("@task")[0]
        + f"from inspect_ai.dataset import Sample\n@task\ndef work():\n    return {nonce}"
    )
    errors = proctor(*project.run, status=3).stderr
    assert "No worker can run this" in errors and "differs from the driver's" in errors
    assert not project.calls


def test_an_address_where_nothing_answers_is_named_at_once(project, proctor):
    project.write(*WORK)
    errors = proctor(*project.run[:-1], "127.0.0.2:6378", status=3).stderr
    assert "No Ray cluster answers at 127.0.0.2:6378" in errors
