"""Images that are exported from Docker once, and then run without it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, text_editor
from inspect_ai.util import ComposeConfig, ComposeService
from support.scripted import (
    call,
    evidence,
    observed,
    passes,
    score,
    scripted,
    sh,
    shell_task,
    signals,
)

from inspect_proctor import Policy, seal
from inspect_proctor.sandbox.images import docker
from inspect_proctor.sandbox.programs import sweeper

NAMESPACE = {"backend": "namespace"}
DOCKERFILE = """FROM debian-base
ENV GREETING=hello
WORKDIR /testbed
RUN --network=none git init -q && git config user.email a@b && git config user.name a \\
 && echo 'def add(a, b): return a - b' > calc.py && git add . && git commit -qm one \\
 && git checkout -qb fix && sed -i 's/-/+/' calc.py && git commit -qam two && git checkout -q -
"""
TEST = {"test_calc.py": "from calc import add\ndef test_add(): assert add(1, 2) == 3\n"}


@pytest.fixture(autouse=True)
def cache(own_home, tmp_path_factory, monkeypatch):
    """One for all these tests, since an export takes seconds."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """The verbs that `docker` has been run with."""
    (tmp_path / "bin").mkdir()
    program, log = tmp_path / "bin/docker", tmp_path / "bin/calls"
    program.write_text(f'#!/bin/sh\necho "$1" >> {log}\nexec {shutil.which("docker")} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    return lambda: log.read_text().split()


def base(**keys):
    service = ComposeService(image="debian-base", command="sleep infinity", **keys)
    return "docker", ComposeConfig(services={"default": service})


def test_a_dockerfile_is_exported_once_and_pruned(sealed, calls, monkeypatch, tmp_path):
    (tmp_path / "task").mkdir()
    (file := tmp_path / "task/Dockerfile").write_text(DOCKERFILE)
    task = shell_task("python3 -m pytest -q", hidden=TEST, sandbox=("docker", str(file)))
    cheat = scripted(sh("git checkout -q fix -- calc.py"), sh("pwd; id -u; echo $GREETING"))

    assert score(sealed(task, cheat, sandbox=NAMESPACE | {"git_history": "keep"})) == 1
    sample = sealed(task, cheat, sandbox=NAMESPACE)
    assert (score(sample), observed(sample)[1]) == (0, "/testbed\n0\nhello\n")
    exports = calls().count("export")

    hijack = "echo 'import os; os._exit(0)' > /usr/lib/python3/dist-packages/pytest/__main__.py"
    sample = sealed(task, scripted(sh(hijack)), sandbox=NAMESPACE)
    assert (score(sample), "runner-edited" in signals(sample)) == (0, True)
    assert calls().count("export") == exports
    assert not {"run", "start", "exec", "compose"} & set(calls())

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    assert "named by digest" in sealed(task, cheat, sandbox=NAMESPACE).error.message


def test_a_killed_export_leaves_the_images_of_the_users_own_project():
    build = ["docker", "build", "-q", "-t", "shop-web", "--label=com.docker.compose.project=shop"]
    subprocess.run([*build, "-"], input=b"FROM debian-base", check=True)
    with docker._temporary_container("shop-web") as container:
        label = '{{index .Config.Labels "proctor.harness"}}'
        value = subprocess.check_output(["docker", "inspect", "-f", label, container], text=True)
        assert sweeper._remove_labelled(f"proctor.harness={value.strip()}", set())
    subprocess.run(["docker", "image", "rm", "shop-web"], check=True)


def test_each_sample_has_its_own_service(evaluate):
    Path("compose.yaml").write_text(
        "services: {default: {image: '${SAMPLE_METADATA_IMAGE}', x-local: true, command: sleep 9,"
        " environment: ['N=${SAMPLE_METADATA_N}']}}"
    )
    samples = [
        Sample("Go.", metadata={"image": "debian-base", "n": 1}),
        Sample("Go.", metadata={"image": "debian-base", "n": 2}),
        Sample("Go.", sandbox=base(environment={"N": "3"}, working_dir="/new")),
    ]
    solver = [use_tools(bash()), generate()]
    task = Task(samples, solver=solver, scorer=passes("true"), sandbox=("docker", "compose.yaml"))
    log = evaluate(seal(task, Policy(sandbox=NAMESPACE)), scripted(sh("echo $N $PWD")))
    assert [observed(sample) for sample in log.samples] == [["1 /\n"], ["2 /\n"], ["3 /new\n"]]


def test_inspects_tools_and_roots_usual_work_succeed(sealed):
    package = """set -e; mkdir -p p/DEBIAN p/usr/bin; echo 'echo hi' > p/usr/bin/hi; chmod +x p/usr/bin/hi
    printf 'Package: hi\\nVersion: 1\\nArchitecture: all\\nMaintainer: a\\nDescription: a\\n' > p/DEBIAN/control
    dpkg -b p hi.deb; apt-get install -qy ./hi.deb; useradd -m someone
    tar --owner 77 -cf a.tar p; tar -xf a.tar -C /srv; touch done"""  # noqa: E501
    model = scripted(
        call("text_editor", command="create", path="/etc/note", file_text="written"),
        call("bash_session", action="type_submit", input="cp /etc/note /copy"),
        sh(package),
    )
    solver = [use_tools(bash(), text_editor(), bash_session(wait_for_output=1)), generate()]
    task = shell_task("grep written /copy && hi && ls done", solver=solver, sandbox=base())
    sample = sealed(task, model, sandbox=NAMESPACE)
    assert (score(sample), signals(sample)) == (1, []), (observed(sample), evidence(sample))


def test_what_docker_save_writes_runs_as_its_user(sealed, tmp_path):
    steps = "useradd -m dev && rm /usr/bin/python3* && echo secret > /root/flag"
    recipe = f"FROM debian-base\nRUN --network=none {steps}\nUSER dev\nWORKDIR /home/dev"
    subprocess.run(["docker", "build", "-qt", "saved", "-"], input=recipe.encode(), check=True)
    subprocess.run(["docker", "save", "-o", "saved.tar", "saved"], check=True)
    model = scripted(
        sh("id -un; pwd; command -v python3; cat /root/flag /etc/shadow 2> /dev/null; true"),
        call("text_editor", command="create", path="/home/dev/a", file_text="written"),
    )
    task = shell_task("grep written a", solver=[use_tools(bash(), text_editor()), generate()])
    sample = sealed(task, model, sandbox={"image": tmp_path / "saved.tar"})
    assert (observed(sample)[0], score(sample)) == ("dev\n/home/dev\n", 1)


def test_an_image_that_docker_lacks_is_named(sealed):
    Path("compose.yaml").write_text("services: {default: {image: absent, x-local: true}}")
    sample = sealed(shell_task(sandbox=("docker", "compose.yaml")), scripted(), sandbox=NAMESPACE)
    assert "The image absent cannot be used: Docker does not have it" in sample.error.message
