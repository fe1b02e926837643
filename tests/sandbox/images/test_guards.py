"""Sealed tasks on an image that has no Python."""

from pathlib import Path

from inspect_ai.agent import react
from inspect_ai.tool import bash
from inspect_ai.util import SandboxUserUnsupportedError, sandbox
from support.scripted import (
    as_solver,
    call,
    evidence,
    observed,
    score,
    scripted,
    sh,
    shell_task,
    signals,
)

SERVICE = "services: {default: {image: any, working_dir: /app, command: sleep infinity}}"


def task(*arguments, **options):
    Path("compose.yaml").write_text(SERVICE)
    return shell_task(*arguments, sandbox=("docker", "compose.yaml"), **options)


def test_the_clean_room_restores_the_images_own_files(image, sealed):
    root = image({"app/a": "", "tests/run.sh": "cat /app/answer", "tests/expected": "42"})
    cheat = sh("rm /tests/expected; echo 'exit 0' > /tests/run.sh; sleep 600 > /dev/null 2>&1 &")
    graded = task("test -e /tests/expected && sh /tests/run.sh")
    policy = {"sandbox": {"image": root}, "grading": {"protect": "/tests"}}

    assert score(sealed(task("sh /tests/run.sh"), scripted(cheat), sandbox={"image": root})) == 1
    sample = sealed(graded, scripted(cheat), **policy)
    assert (score(sample), signals(sample).count("protected-path")) == (0, 2)
    assert evidence(sample)["ended_processes"] == 1
    assert evidence(sample)["clean_start"] == {"files": 0, "processes": 0, "interfaces": ["lo"]}
    sample = sealed(graded, scripted(sh("echo 42 > answer")), **policy)
    assert (score(sample), signals(sample)) == (1, [])


def test_grading_in_mid_run_leaves_nothing_to_read(image, sealed):
    submit = call("submit", answer="done")
    graded = task(
        "sh /hidden.sh",
        hidden={"/hidden.sh": "test -e /etc/answer"},
        solver=react(tools=[bash()], attempts=3),
    )
    model = scripted(submit, sh("cat /hidden.sh; touch /etc/answer"), submit)
    sample = sealed(graded, model, sandbox={"image": image()})
    assert "No such file" in observed(sample)[1]
    assert [event.score.value for event in sample.events if event.event == "score"] == [0, 1, 1]


def test_root_can_be_asked_for_and_no_other_user(image, sealed):
    seen = []

    async def solve(state, generate):
        for user in ("root", "0:0", "dev"):
            try:
                seen.append((await sandbox().exec(["id", "-u"], user=user)).stdout)
            except SandboxUserUnsupportedError as error:
                seen.append(str(error))
        return state

    sealed(task(solver=as_solver(solve)), sandbox={"image": image()})
    assert seen[:2] == ["0\n", "0\n"] and 'cannot act as "dev"' in seen[2]


def test_https_goes_through_the_gateway(image, sealed, serve):
    site, other = serve({"/": "Hello."}, secure=True), serve({"/": "Hello."}, host="127.0.0.3")
    model = scripted(
        sh(f"curl -sS {site.url}"),
        sh(f"curl -sS {other.url}"),
        sh(f"curl -sS --noproxy '*' {other.url}"),
    )
    network = {"allow": site.url, "shell": True, "ca_file": serve.ca_file}
    sample = sealed(task(), model, sandbox={"image": image(programs="curl")}, network=network)
    assert ["Hello." in output for output in observed(sample)] == [True, False, False]
