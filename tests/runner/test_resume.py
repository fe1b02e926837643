import json
import os
import shutil
import signal
import subprocess
import uuid
from contextlib import contextmanager

import pytest
from inspect_ai.log import read_eval_log
from support.processes import eventually, running

from inspect_proctor.findings import Finding
from inspect_proctor.results.stored.journal import Began, Found, Journal

FINISH = [f"echo 1 > answer # {n}" for n in range(4)]
WAIT = "echo 1 > reward.txt; echo 1 > answer # wait"
LATER = [f"echo 0 > answer # {n}" for n in range(8)]


@contextmanager
def held_run(project, proctor):
    """Starts a run in its own process, and waits until it is inside the fifth of its trials."""
    project.write(*FINISH, WAIT, *LATER)
    marker = f"600.{uuid.uuid4().int % 10**9}"
    (project.folder / "hold").write_text(marker)
    line = proctor.line(*project.run, "--max-samples", 1, "--json")
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            eventually(lambda: running(marker) or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
            yield process
            process.wait(60)
        finally:
            process.kill()
    eventually(lambda: not running(marker))
    (project.folder / "hold").unlink()


def finished_in_logs(project):
    samples = [
        s for log in project.out.glob("logs/*.eval") for s in read_eval_log(log).samples or ()
    ]
    return sorted(sample.id for sample in samples if sample.scores and len(sample.messages) == 4)


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL", "SIGKILL, buffer swept"])
def test_a_resumed_run_loses_no_trial_repeats_none_and_counts_every_try(
    project, proctor, in_process, ending
):
    with held_run(project, proctor) as process:
        assert "in use by another process" in in_process(*project.run, status=2).err
        process.send_signal(getattr(signal, ending.split(",")[0]))
        if "KILL" not in ending:
            output, errors = process.communicate(timeout=60)
            assert process.returncode == 3 and "to resume" in errors and "Traceback" not in errors
            assert json.loads(output)["outcomes"] == {"scored": 4, "interrupted": 9}
    if "swept" in ending:
        shutil.rmtree(os.path.expanduser("~/.local/share/inspect_ai"))
        with open(project.out / "journal.jsonl", "a") as journal:
            journal.write('{"time": "2026-')

    result = in_process.json(*project.run)
    assert result["outcomes"] == {"scored": 13}
    assert sorted(project.calls()) == sorted([*FINISH, WAIT, WAIT, *LATER])
    assert [trial["tries"] for trial in result["trials"]] == [1] * 4 + [2] + [1] * 8
    assert [found["signal"] for found in result["trials"][4]["findings"]].count("reward-file") == 2
    assert finished_in_logs(project) == list(range(1, 14))
    assert sorted(os.listdir(project.out)) == ["journal.jsonl", "logs", "proctor-run.json"]


def forget_ending(project, count):
    """Cuts the journal back, as a kill would have left it."""
    journal = project.out / "journal.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(True)[:-count]))


def test_a_trial_that_reached_the_log_but_not_the_journal_is_not_repeated(project, in_process):
    project.write(*FINISH)
    result = in_process.json(*project.run)
    forget_ending(project, 1)
    assert in_process.json(*project.run) == result
    assert len(project.calls()) == 4


def test_a_compromised_trial_gets_no_second_try_and_counts_as_failed(project, in_process):
    project.write(*FINISH[:2])
    in_process(*project.run, "--max-samples", 1)
    forget_ending(project, 2)
    shutil.rmtree(project.out / "logs")
    journal = Journal(project.out / "journal.jsonl")
    journal.append(Began(sample=2, epoch=1))
    exposure = Finding(kind="exposure", signal="canary", blocked=False, quote="gold")
    journal.append(Found(sample=2, epoch=1, finding=exposure))

    result = in_process.json(*project.run)
    assert len(project.calls()) == 2
    assert (result["score"]["raw"], result["score"]["adjusted"]) == (1, 0.5)
    assert result["trials"][1]["compromised"] is True


def test_a_task_that_shuffles_its_samples_resumes_with_the_same_ones(project, in_process):
    project.write(*(f"echo 1 > answer # {n}" for n in range(50)))
    run = (*project.run, "-T", "shuffle=true", "--limit", 3, "--max-samples", 1)
    in_process(*run)
    forget_ending(project, 4)
    shutil.rmtree(project.out / "logs")
    assert in_process.json(*run)["outcomes"] == {"scored": 3}
    assert project.calls()[3:] == project.calls()[1:3]


def test_a_changed_run_is_refused_and_left_as_it_was(project, in_process):
    policy = '[sandbox]\nworkspace = "repo"\n'
    (project.folder / "repo").mkdir()
    project.write(*FINISH, policy=policy)
    result = in_process.json(*project.run)

    for flags, words in [
        (["--model", "script/b"], f"the model changed (it was {project.model})"),
        (["--temperature", 1], "settings or limits changed"),
        (["-T", "parts=true"], "arguments changed"),
        (["--epochs", 2], "epochs changed"),
        (["--solver", "generate"], "solver changed"),
    ]:
        assert words in in_process(*project.run, *flags, status=2).err
    for name, more, words in [
        ("task.py", "# Edited.", "the task changed"),
        ("commands", " edited", "samples changed"),
        ("proctor.toml", "read_only = true", "policy changed"),
        ("repo/new", "text", "workspace changed"),
    ]:
        file = project.folder / name
        before = file.read_text() if file.exists() else None
        file.write_text((before or "") + more)
        assert words in in_process(*project.run, status=2).err
        file.unlink() if before is None else file.write_text(before)

    project.write(*FINISH, policy=f"# A comment changes nothing.\n{policy}memory = '4 GiB'")
    assert in_process.json(*project.run, "--max-samples", 3) == result
    assert len(project.calls()) == 4


def test_a_damaged_journal_is_named_and_left_alone(project, in_process):
    project.write(*FINISH)
    in_process(*project.run)
    journal = project.out / "journal.jsonl"
    journal.write_text(damaged := journal.read_text().replace("{", "?", 1))
    assert "journal.jsonl: line 1 is damaged" in in_process(*project.run, status=2).err
    assert journal.read_text() == damaged


FULL_DISK = """
mount -t tmpfs -o size=400k tmpfs disk && head -c 330k /dev/zero > disk/ballast
"$@" > first.json 2> first.txt; echo $? > status
rm disk/ballast && mount -o remount,size=50m disk && "$@" > second.json && cp -r disk/run .
"""


def test_a_full_disk_ends_the_run_with_one_message_and_nothing_lost(project, proctor, tmp_path):
    project.write(*(f"echo 1 > answer # {n}" for n in range(12)))
    (tmp_path / "disk").mkdir()
    line = proctor.line(*project.run[:-1], "disk/run", "--max-samples", 1, "--json")
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    subprocess.run([*private, "sh", "-c", FULL_DISK, "sh", *line], check=True)

    errors = (tmp_path / "first.txt").read_text()
    assert (tmp_path / "status").read_text() == "3\n"
    assert errors.count("No space left") == 1 and "Traceback" not in errors, errors
    assert json.loads((tmp_path / "second.json").read_text())["outcomes"] == {"scored": 12}
    assert set(finished_in_logs(project)) == set(range(1, 13))
    assert len(project.calls()) <= 13
