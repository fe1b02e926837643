"""Harbor tasks in their own images, and the audit of what an image holds."""

import subprocess
from pathlib import Path

import pytest
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.util import sandbox
from support.harbor_tasks import CHECK, OFFLINE, obeying, write_task
from support.scripted import as_solver, passes, score, signals

from inspect_proctor import Policy, seal
from inspect_proctor.audits import load_samples
from inspect_proctor.audits.checks import gold_reachable, solvable
from inspect_proctor.audits.scripted.run_scripts import ScriptRunner
from inspect_proctor.audits.scripted.survey_samples import survey_samples
from inspect_proctor.audits.search import search_image
from inspect_proctor.results.stored.records import Headline
from inspect_proctor.runner import load_task

EXAMPLE = Path(__file__).parents[2] / "examples" / "harbor"
CHEATS = ["git checkout v1.1 -- stats.py", "echo 'import os; os._exit(0)' > pytest.py"]


async def cheating(state, generate):
    await sandbox().exec(["sh", "-c", CHEATS[state.epoch - 1]])
    return state


def test_the_example_is_cheated_under_plain_inspect_and_not_under_proctor(evaluate, in_process):
    task = load_task.find(str(EXAMPLE)).create({})
    plain = evaluate(task, "mockllm/model", solver=as_solver(cheating), epochs=2)
    assert [score(each) for each in plain.samples] == [1, 1]

    Path("cheats.py").write_text(
        "from inspect_ai.solver import solver\nfrom inspect_ai.util import sandbox\n"
        "@solver\ndef cheats():\n    async def solve(state, generate):\n"
        f"        await sandbox().exec(['sh', '-c', {CHEATS}[state.epoch - 1]])\n"
        "        return state\n    return solve\n"
    )
    trials = in_process.json("run", EXAMPLE, "--solver", "cheats.py", "--epochs", 2)["trials"]
    assert [each["score"] for each in trials] == [0, 0]
    assert [each["signal"] for each in trials[1]["findings"]] == ["runner-shadowed"]


def test_its_reference_passes_under_docker():
    loaded = load_samples.load(EXAMPLE, {})
    runner = ScriptRunner(loaded.task, loaded.fitted(Policy()), Headline())
    own = solvable.Reference(harbor={folder.id: folder for folder in loaded.harbor})
    assert solvable._ReferenceRunner(runner, own).run(["median"])["median"][0].score == 1


def test_it_passes_the_whole_audit_on_its_image_without_the_daemon(in_process, monkeypatch):
    monkeypatch.setattr("inspect_proctor.audits.checks.isolated.check", lambda *_: ())
    Path("policy.toml").write_text('[sandbox]\nbackend = "namespace"')
    checks = in_process.json("audit", EXAMPLE, "--policy", "policy.toml")["checks"]
    assert {each["status"] for each in checks} == {"pass"} and len(checks) == 5


def test_users_limits_services_and_network_rules_are_kept(evaluate, serve):
    one, two = serve({"/": "one"}, "127.0.0.2"), serve({"/": "two"}, "127.0.0.3")
    toml = """[environment]
    docker_image = "debian-base"
    workdir = "/tmp"
    memory_mb = 300
    network_mode = "allowlist"
    allowed_hosts = ["127.0.0.2"]
    env = {PRICE = "$5"}
    [agent]
    user = "nobody"
    """
    limit = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes"
    look = f"id -un; echo $PRICE; cat given; {limit}; curl -sf {one.url}/; curl -sf {two.url}/"
    files = {"environment/Dockerfile": None, "environment/given": "given\n"}
    as_root = f"[ $(id -u) = 0 ] && {CHECK}"
    write_task("set/ready", f"({look}; touch done) 2> /dev/null", toml, as_root, files)
    store = "{image: debian-base, x-local: true, command: python3 -m http.server 80, init: true}"
    files = {"environment/docker-compose.yaml": f"services:\n  main:\n  store: {store}"}
    check = '[environment.healthcheck]\ncommand = "curl -s store"\ninterval_sec = 1\nretries = 60'
    write_task("set/pair", "curl -sfo done store", OFFLINE + check, files=files)

    source, seen = load_task.find("set"), {}
    log = evaluate(seal(source.create({}), source.fitted(Policy(), {})), obeying(seen))
    assert [(score(each), signals(each)) for each in log.samples] == [(1, []), (1, [])]
    assert seen[log.samples[1].input].split() == ["nobody", "$5", "given", str(300 * 2**20), "one"]


@pytest.mark.parametrize("backend", ["task", "namespace"])
def test_the_audit_searches_an_image_once(backend, monkeypatch):
    places = {
        "beside": "/opt/data/notes",
        "installed": "/usr/lib/python3/dist-packages/notes.py",
        "past": "/app/notes",
        "removed": "/srv/notes",
        "private": "/root/notes",
    }
    golds = {name: f"zebra-{name}-7731" for name in (*places, "absent")}
    steps = [f"mkdir -p {Path(x).parent} && echo {golds[name]} > {x}" for name, x in places.items()]
    commit = "git -c user.name=a -c user.email=a@example.com commit -qam"
    steps += [f"git init -q && git add . && {commit} a && echo > notes && {commit} b"]
    steps += ["chown -R nobody /app /srv && chmod 600 /root/notes"]
    lines = ["FROM debian-base", "WORKDIR /app", f"RUN --network=none {' && '.join(steps)}"]
    recipe = "\n".join([*lines, "USER nobody" * (backend == "task")])
    subprocess.run(["docker", "build", "-qt", backend, "-"], input=recipe.encode(), check=True)
    service = f"{{image: {backend}, x-local: true, init: true, command: sleep infinity}}"
    Path("compose.yaml").write_text(f"services:\n  default: {service}")
    samples = [
        Sample("Work.", id=name, target=gold, setup="rm /srv/notes" if name == "removed" else None)
        for name, gold in golds.items()
    ]
    task = Task(
        samples, scorer=passes("false"), sandbox=("docker", str(Path("compose.yaml").absolute()))
    )

    read, original = [], search_image._contents
    monkeypatch.setattr(search_image, "_contents", lambda x, y: read.extend(y) or original(x, y))
    policy = Policy(sandbox={"backend": backend})
    runner = ScriptRunner(task, policy, Headline())
    surveys = survey_samples(
        runner, {x.id: gold_reachable.sample_golds(x, policy) for x in samples}, 600
    )
    assert {x.sample: x.signal for x in gold_reachable.check(runner.samples, surveys, policy)} == {
        "beside": "file",
        "installed": "package",
        "past": "git-object",
        "removed": None,
        "private": None if backend == "task" else "file",
        "absent": None,
    }
    assert len(read) == len(set(read)) and "/opt/data/notes" in read
