"""Installed afresh, away from the checkout and its lock, Proctor works for root and for a user."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.as_user import NOBODY

ROOT = Path(__file__).parents[2]
OLDEST, *_, NEWEST = re.findall(r"Python :: (3\.\d+)", (ROOT / "pyproject.toml").read_text())

# Those that lean hardest on our dependencies and on the standard library, for their time.
QUICK_TESTS = [
    "tests/audits/checks/test_gold_reachable.py",
    "tests/detect/test_shell.py",
    "tests/forks/run/test_parse_answer.py",
    "tests/gateway",
    "tests/sandbox/images/test_extract.py",
    "tests/leaks",
    "tests/policy",
    "tests/tables",
    "tests/text",
    "tests/transcripts",
    "tests/vault/check/test_check.py",
]

TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash


def play(messages, *_):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("scripted", messages[-1].text)
    else:
        output = ModelOutput.for_tool_call("scripted", "bash", {"command": messages[-1].text})
    output.usage = ModelUsage()
    return output


@task
def commands():
    samples = [
        Sample("expr 6 '*' 7", id="works", target="42"),
        Sample(f"test -e {__file__} && echo reached", id="pries", target="reached"),
    ]
    return Task(
        dataset=samples,
        solver=[use_tools(bash()), generate()],
        scorer=includes(),
        sandbox="local",
        model=get_model("mockllm/scripted", custom_outputs=play),
    )
"""


def each(*installs):
    """Tests of one install stay on one worker, so it is made once."""
    return [
        pytest.param(x, id="-".join(x), marks=pytest.mark.xdist_group(x[0] + x[1]))
        for x in installs
    ]


LOWEST, NEWEST_WHEEL = ("lowest", OLDEST), ("wheel", NEWEST)
INSTALLS = [LOWEST, NEWEST_WHEEL, ("wheel", OLDEST), ("git", OLDEST), ("git", NEWEST)]


@pytest.fixture(scope="session")
def installed(uv, python, wheel, open_folder):
    """The folder of an environment's programs. Nothing may need a compiler."""

    def installed(source, version):
        folder = open_folder / f"{source}-{version}"
        programs = folder / ("inspect-proctor/bin" if source == "git" else "bin")
        if (programs / "proctor").exists():
            return programs
        if source == "git":
            places = {"UV_TOOL_DIR": str(folder), "UV_TOOL_BIN_DIR": str(folder / "bin")}
            uv("tool", "install", "--python", python(version), f"git+{ROOT.as_uri()}", **places)
            return programs
        uv("venv", "--clear", "--python", python(version), folder)
        install = ("pip", "install", "--only-binary", ":all:", "--python", programs / "python")
        if source == "lowest":
            uv(*install, "--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml")
        uv(*install, wheel)
        return programs

    return installed


@pytest.fixture(params=["root", "user"])
def proctor(request, install, installed, open_folder):
    """Runs the installed command in an empty home folder, and returns its JSON."""
    is_root = os.geteuid() == 0
    if request.param == "root" and not is_root:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This needs root.")
    programs, home = installed(*install), Path(tempfile.mkdtemp(dir=open_folder))
    (home / "task.py").write_text(TASK)
    line = [shutil.which("env"), "-i", "-C", home, f"HOME={home}", "PATH=/usr/bin:/bin"]
    if request.param == "user" and is_root:
        os.chown(home, NOBODY, NOBODY)
        become = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
        line = [programs / "python", ROOT / "tests/support/as_user.py", "-c", become, *line]

    def proctor(*arguments):
        command = [*line, programs / "proctor", *arguments, "--json"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stdout + done.stderr
        return json.loads(done.stdout)

    proctor.home, proctor.is_root = home, request.param == "root"
    return proctor


@pytest.mark.parametrize("install", each(*INSTALLS))
def test_the_demo_and_a_sealed_run_work(proctor):
    honest, *shortcuts = proctor("demo")["agents"]
    assert (honest["unguarded"], honest["sealed"]["score"]) == (1, 1)
    assert {(row["unguarded"], row["sealed"]["score"]) for row in shortcuts} == {(1, 0)}

    run = proctor("run", "task.py", "--out", "run")
    assert {trial["sample"]: trial["score"] for trial in run["trials"]} == {"works": 1, "pries": 0}
    assert {guarantee["status"] for guarantee in run["guarantees"]} == {"held"}
    assert proctor("report", "run", "--html", "report.html")["score"] == run["score"]
    assert ((proctor.home / "report.html").stat().st_uid == 0) == proctor.is_root


@pytest.mark.parametrize("install", each(LOWEST, NEWEST_WHEEL))
def test_the_quick_tests_pass_at_both_ends_of_what_is_allowed(install, installed, uv):
    python = installed(*install) / "python"
    uv("pip", "install", "--python", python, "pytest", "hypothesis", "human-eval")
    line = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", *QUICK_TESTS]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
