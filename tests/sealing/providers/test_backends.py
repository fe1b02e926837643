"""Tests which back end a task gets, and what has to be waived. No test here needs Docker."""

from pathlib import Path

import pytest
from inspect_ai.util import SandboxEnvironmentSpec
from support.scripted import evidence, score, scripted, sh, shell_task, signals

from inspect_proctor import Policy, seal
from inspect_proctor.policy.schema import SandboxRules
from inspect_proctor.sandbox.compose import harden
from inspect_proctor.sandbox.hidden_paths import HiddenPaths
from inspect_proctor.sealing.providers import choose_backend

ON_THE_HOST = ["Fresh-Sandbox", "harness hidden", "no network", "processes ended"]


@pytest.mark.parametrize(
    ("spec", "beside", "rules", "backend"),
    [
        (("local",), None, {}, "namespace"),
        (("docker",), None, {}, "namespace"),
        (("docker",), "Dockerfile", {}, "task"),
        (("docker", "a-compose.yaml"), None, {}, "task"),
        (("docker",), "compose.yaml", {"backend": "namespace"}, "image"),
        (("local",), None, {"backend": "task"}, "task"),
    ],
)
def test_the_back_end_follows_what_the_task_names(tmp_path, spec, beside, rules, backend):
    if beside:
        Path(beside).touch()
    located = choose_backend.located(SandboxEnvironmentSpec(*spec), tmp_path)
    assert choose_backend.backend_for(located, SandboxRules(**rules)) == backend


def test_without_namespaces_a_bare_docker_task_gets_docker(monkeypatch):
    monkeypatch.setattr(choose_backend, "has_namespaces", lambda: False)
    assert choose_backend.backend_for(SandboxEnvironmentSpec("docker"), SandboxRules()) == "task"


def test_a_provider_that_cannot_keep_the_policy_runs_only_under_waivers(evaluate):
    def run(*waive):
        seen = []
        task = seal(
            shell_task("test ! -e reward.txt"), Policy(sandbox={"backend": "task", "waive": waive})
        )
        return evaluate(task, scripted(sh("echo 1 > reward.txt"), seen=seen)), seen

    log, seen = run(*ON_THE_HOST)
    assert '"limits and budgets"]' in log.error.message and seen == []
    log, _ = run(*ON_THE_HOST, "limits and budgets")
    (sample,) = log.samples
    assert score(sample) == 1 and signals(sample) == ["reward-file"]
    assert evidence(sample)["ended_processes"] == 0
    statuses = [guarantee["status"] for guarantee in log.eval.metadata["proctor"]["guarantees"]]
    assert statuses.count("waived") == 5


def bind(source, **more):
    return {"volumes": [{"type": "bind", "source": str(source), "target": "/m", **more}]}


VOLUME = {"volumes": [{"type": "volume", "source": "data", "target": "/m"}]}


@pytest.mark.parametrize(
    ("service", "volume", "how"),
    [
        (bind("shared"), None, "writable"),
        (bind("shared", read_only=True), None, None),
        (bind("task", read_only=True), None, "shows answers.json"),
        (bind("task/answers.json", read_only=True), None, "shows answers.json"),
        (bind("/var/run/docker.sock", read_only=True), None, "engine's socket"),
        (bind("/run", read_only=True), None, "engine's socket"),
        (VOLUME, {"name": "resolving_data"}, None),
        (VOLUME, {"name": "cache"}, "trials would share"),
        (VOLUME, {"external": True}, "trials would share"),
        (VOLUME, {"driver_opts": {"o": "bind", "device": "/srv"}}, "trials would share"),
        ({"privileged": True}, None, "privileged"),
        ({"pid": "host"}, None, "pid: host"),
        ({"cap_add": ["NET_RAW", "CAP_SYS_ADMIN"]}, None, "SYS_ADMIN"),
    ],
)
def test_what_a_compose_file_may_not_do(service, volume, how):
    for folder in ("shared", "task"):
        Path(folder).mkdir()
    Path("task/answers.json").touch()
    file = {"services": {"helper": service}, "volumes": {"data": volume}}
    found = [why for _, why in harden.breaches(file, HiddenPaths([Path("task/answers.json")]))]
    assert how in found[0] if how else found == []


@pytest.mark.parametrize("kind", ["secrets", "configs", "volumes"])
def test_the_tasks_files_cannot_be_shown_by_another_name(tmp_path, kind):
    (answers := tmp_path / "answers.json").touch()
    entry = (
        {"driver_opts": {"device": str(tmp_path)}} if kind == "volumes" else {"file": str(answers)}
    )
    file = {"services": {"default": {}}, kind: {"data": entry}}
    assert [name for name, _ in harden.breaches(file, HiddenPaths([answers]))] == ["harness hidden"]


def test_what_trials_share_gets_no_label_and_so_is_never_swept():
    volumes = {"own": None, "named": {"name": "cache"}, "outer": {"external": True}}
    file = {"services": {"default": {"labels": {"a": "b"}}}, "volumes": volumes}
    harden.add_labels(file, {"run": "1"})
    assert file["services"]["default"]["labels"] == {"a": "b", "run": "1"}
    assert [name for name, each in volumes.items() if "labels" in each] == ["own"]


@pytest.mark.parametrize("mode", [{}, {"network_mode": "host"}, {"networks": {"out": None}}])
def test_no_service_keeps_a_way_out(mode):
    networks = {"out": {"external": True, "name": "bridge"}}
    alone = {"services": {"default": {"ports": ["80:80"], **mode}}, "networks": networks}
    service = harden.hardened(alone, SandboxRules())["services"]["default"]
    assert service["network_mode"] == "none" and not {"ports", "networks"} & service.keys()

    alone["services"]["db"] = dict(mode)
    both = harden.hardened(alone, SandboxRules())
    assert not any("network_mode" in service for service in both["services"].values())
    assert [(network["internal"], "name" in network) for network in both["networks"].values()] == [
        (True, False)
    ]
