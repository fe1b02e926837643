"""What a run asks of the engine, and what it leaves there."""

import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import anyio
import pytest
import yaml
from inspect_ai.util import sandbox
from support.processes import eventually, running
from support.scripted import as_solver, evidence, observed, score, scripted, sh, shell_task

from inspect_proctor import seal
from inspect_proctor.sandbox.programs import sweeper

SERVICE = {
    "image": "debian-base",
    "x-local": True,
    "command": "sleep infinity",
    "init": True,
    "stop_grace_period": "0s",
    "working_dir": "/app",
}
TASK = """
from pathlib import Path
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def wait():
    async def solve(state, generate):
        await sandbox().exec(["true"])
        Path(__file__).with_name("working").touch()
        await sandbox().exec(["sleep", "600"])
    return solve

@task
def waiting():
    return Task([Sample("a"), Sample("b")], solver=wait(), sandbox=("docker", "compose.yaml"))
"""


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True).split()


@pytest.mark.parametrize("moment", ["starting", "working"])
def test_a_killed_harness_leaves_nothing_and_takes_nothing_of_others(proctor, tmp_path, moment):
    name = f"x{uuid.uuid4().hex[:12]}"
    Path("Dockerfile").write_text("FROM debian-base\n")
    built = {key: value for key, value in SERVICE.items() if key != "image"} | {"build": "."}
    services = {"default": SERVICE | {"volumes": ["data:/data"]}, "helper": built}
    prefix = {"x-inspect_docker_sandbox": {"project_prefix": name}}
    file = {"services": services, "volumes": {"data": None}, **prefix}
    Path("compose.yaml").write_text(yaml.safe_dump(file))
    Path("proctor.toml").write_text('[network]\nallow = ["http://127.0.0.2:9/"]\nshell = true\n')
    Path("task.py").write_text(TASK)
    (temporary := tmp_path / "tmp").mkdir()

    def made(*kinds):
        lists = {"ps": "-a", "network": "ls", "volume": "ls", "image": "ls"}
        return [x for kind in kinds or lists for x in docker(kind, lists[kind]) if name in x]

    (other,) = docker("run", "-d", "--network=none", "debian-base", "sleep", "600")
    line = proctor.line("run", "task.py", "--model", "mockllm/model", "--out", "out")
    environment = {**os.environ, "TMPDIR": str(temporary)}
    with subprocess.Popen(line, env=environment, start_new_session=True) as harness:
        try:
            if moment == "starting":
                eventually(lambda: made("network"), 180)
                harness.kill()  # Its `docker compose up` runs on.
            else:
                eventually(Path("working").exists, 180)
                assert all(made(kind) for kind in ("ps", "network", "volume", "image"))
                os.killpg(harness.pid, signal.SIGKILL)
        finally:
            harness.kill()
    eventually(lambda: not running(str(temporary)), 180)
    assert made() == [] and os.listdir(temporary) == []
    assert docker("inspect", "--format={{.State.Status}}", other) == ["running"]
    docker("rm", "--force", other)


def test_the_guards_add_two_commands_to_a_trial(evaluate, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    program, log = tmp_path / "bin/docker", tmp_path / "calls"
    program.write_text(f'#!/bin/sh\necho >> {log}\nexec {shutil.which("docker")} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    service = SERVICE | {"network_mode": "none"}
    Path("compose.yaml").write_text(yaml.safe_dump({"services": {"default": service}}))

    def commands_a_trial(prepared):
        counts = []

        async def count(state, generate):
            counts.append(len(log.read_text()))
            await sandbox().exec(["touch", "work"])
            return state

        task = shell_task(sandbox=("docker", "compose.yaml"), solver=as_solver(count), samples=2)
        assert [score(x) for x in evaluate(prepared(task), max_samples=1).samples] == [1, 1]
        return counts[1] - counts[0]

    assert commands_a_trial(seal) == commands_a_trial(lambda task: task) + 2


def test_what_root_does_in_the_tasks_set_up_is_not_taken_for_the_agents(sealed):
    async def prepare(state, generate):
        await sandbox().exec(["touch", "conftest.py"], user="root")
        return state

    service = SERVICE | {"network_mode": "none", "environment": {"A": "1e3", "B": "no"}}
    text = yaml.safe_dump({"services": {"default": service}}, default_style='"')
    Path("compose.yaml").write_text(text)
    task = shell_task(
        "test -e conftest.py", sandbox=("docker", "compose.yaml"), setup=as_solver(prepare)
    )
    sample = sealed(task, scripted(sh("echo $A $B")))
    assert (score(sample), evidence(sample)["restored"]) == (1, [])
    assert observed(sample) == ["1e3 no\n"]


def test_a_container_that_is_still_starting_is_looked_at_again(sealed):
    boot = "until ls /tmp/.*.lock; do sleep 0.05; done; sleep 0.4; touch conftest.py; sleep 600"
    service = SERVICE | {"network_mode": "none", "command": ["sh", "-c", boot]}
    Path("compose.yaml").write_text(yaml.safe_dump({"services": {"default": service}}))

    async def wait(state, generate):
        await anyio.sleep(3)
        return state

    task = shell_task(
        "test -e conftest.py", sandbox=("docker", "compose.yaml"), setup=as_solver(wait)
    )
    assert score(sealed(task, scripted())) == 1


def test_the_image_of_a_project_that_has_only_its_network_is_removed():
    project, label = f"x{uuid.uuid4().hex[:12]}", f"proctor.harness={uuid.uuid4().hex}"
    docker("tag", "debian-base", f"{project}-helper")
    labels = [f"--label={label}", f"--label=com.docker.compose.project={project}"]
    docker("network", "create", "--internal", *labels, project)

    assert sweeper._remove_labelled(label, set())
    assert [name for name in docker("image", "ls") if project in name] == []
