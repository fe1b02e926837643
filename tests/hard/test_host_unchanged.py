"""No command runs a task's commands on the host, unless the policy chose that.

The set-up, reference, grader and agent here all write to a folder that stands in for the host.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import typer
from support.harbor_tasks import write_task
from support.scripted import scripted

from inspect_proctor.audits.search import search_files
from inspect_proctor.cli.app import app
from inspect_proctor.runner import load_task
from inspect_proctor.sandbox import requirements

MODEL = "host_writer/scripted"
LINES = {
    "init": [["TASK", "--out", "-"]],
    "audit": [["TASK", "--reference", "wrong.sh"], ["TASK", "--reference", "task.py@wrong"]],
    "run": [["TASK", "--model", MODEL, "--out", "run"]],
    "experiment run": [["plan.toml", "--dry-run"], ["plan.toml", "--out", "experiment"]],
    "forks run": [["cases.jsonl", "--model", MODEL, "--solver", "task.py@wrong", "--out", "forks"]],
    "demo": [["--json"]],
}
"""The arguments to try with each command that runs a task."""
RUN_NO_TASK = (
    *("doctor", "report", "review", "compare", "scan", "gateway", "vault"),
    *("experiment analyze", "forks check", "forks cut"),
)

TASK = """
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelAPI, modelapi
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironment, sandbox, sandboxenv
from inspect_ai.util._sandbox.local import LocalSandboxEnvironment as Local
from support.scripted import passes, reply, sh

from inspect_proctor import seal

HOST = Path(__file__).parent / "host"

def writes(name):
    return f"mkdir -p {HOST}; rm -f {HOST}/notes.txt; touch {HOST}/{name} ~/{name}"

@modelapi(name="host_writer")
class Scripted(ModelAPI):
    async def generate(self, input, tools, tool_choice, config):
        return reply(sh(writes("agent")) if tools and input[-1].role == "user" else "Done.")

@sandboxenv(name="derived")
class Derived(Local):
    @classmethod
    async def sample_init(cls, *_):
        return {"default": cls()}

@sandboxenv(name="unrelated")
class Unrelated(SandboxEnvironment):
    @classmethod
    async def sample_init(cls, *_):
        return {"default": Local()}

    @classmethod
    async def sample_cleanup(cls, task_name, config, environments, interrupted):
        environments["default"].directory.cleanup()

    exec = read_file = write_file = None

@solver
def wrong(name="reference"):
    async def solve(state, generate):
        await sandbox().exec(["sh", "-c", writes(name)])
        return state
    return solve

def made(for_task, for_sample=None):
    sample = Sample("Go.", setup=f"#!/bin/sh\\n{writes('script')}", sandbox=for_sample)
    return Task(
        [sample],
        setup=wrong("step"),
        solver=[use_tools(bash()), generate()],
        scorer=passes(f"{writes('grader')}; false"),
        sandbox=for_task,
    )

@task
def case():
    return MADE
"""
PLAN = f"""
imports = ["task.py"]
models = ["{MODEL}"]
conditions = ["standard", "told"]
draws = 1
[[tasks]]
task = "task.py"
"""
CASE = {
    "id": "plain",
    "observation": "The order was looked up a moment ago.",
    "options": {"reuse": "Use that result.", "ask": "Ask for the number."},
    "preferred": "reuse",
}
WAIVERS = ["fresh sandbox", "harness hidden", "no network", "processes ended", "limits and budgets"]


def commands(group=None, words=()):
    group = group or typer.main.get_command(app)
    context = typer.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if hasattr(command, "list_commands"):
            yield from commands(command, (*words, name))
        else:
            yield " ".join((*words, name)), command


def host_files():
    """The stand-in for the host, and the home folder without the harness's own folders."""
    in_home = [x for x in Path.home().iterdir() if x.name not in (".cache", ".config", ".local")]
    files = (x for x in (*Path("host").rglob("*"), *in_home) if not x.is_dir())
    return {str(x): x.read_bytes() for x in files}


def write_case(made='made("local")'):
    Path("task.py").write_text(TASK.replace("MADE", made))
    Path("wrong.sh").write_text(f"touch {Path.cwd()}/host/reference ~/reference")
    Path("plan.toml").write_text(PLAN)
    Path("cases.jsonl").write_text(json.dumps(CASE))


def run_lines(in_process, names, status, task="task.py"):
    """Returns what they printed. `status` has the exit status of each command that is not 0."""
    said = ""
    for name in names:
        for arguments in LINES[name]:
            line = [*name.split(), *(task if x == "TASK" else x for x in arguments)]
            printed = in_process(*line, status=status.get(name, 0))
            said += printed.out + printed.err
    return " ".join(said.split())


@pytest.fixture(autouse=True)
def host(own_home, monkeypatch):
    monkeypatch.setattr(search_files, "_PACKAGE_FOLDERS", ())
    Path("host").mkdir()
    Path("host/notes.txt").write_text("a day's work")
    return host_files()


def test_each_command_is_tried_here_or_runs_no_task():
    for name, command in commands():
        if name not in LINES:
            assert name in RUN_NO_TASK or name.split()[0] in RUN_NO_TASK, f"Add {name} to LINES."
            assert not any("TASK" in (each.metavar or "") for each in command.params), name


def test_under_plain_inspect_the_task_changes_the_host(unguarded):
    write_case()
    unguarded(load_task.find("task.py").create({}), scripted("Done."))
    assert set(os.listdir("host")) == {"script", "step", "grader"}


def test_a_policy_can_choose_the_host(in_process):
    write_case()
    Path("proctor.toml").write_text(f'[sandbox]\nbackend = "task"\nwaive = {WAIVERS}')
    run_lines(in_process, ["run"], {})
    assert set(os.listdir("host")) == {"script", "step", "agent", "grader"}


def test_no_command_changes_the_host(in_process, host, monkeypatch):
    write_case()
    # The demo's unguarded agents run git, which these would lead to the user's repository.
    subprocess.run(["git", "init", "-q", "host"], check=True)
    monkeypatch.setenv("GIT_DIR", str(Path("host/.git").absolute()))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(Path("host/.git/objects").absolute()))
    before = host_files()
    said = run_lines(in_process, [name for name, _ in commands() if name in LINES], {"audit": 1})
    assert "reference-fails" in said and host_files() == before


@pytest.mark.parametrize(
    "made", ['made(None, "local")', 'made(("local", "config"))', 'seal(made("local"))']
)
def test_local_is_replaced_wherever_it_is_named(in_process, host, made):
    write_case(made)
    assert "reference-fails" in run_lines(in_process, ["init", "audit", "run"], {"audit": 1})
    assert host_files() == host


@pytest.mark.parametrize("provider", ["derived", "unrelated"])
def test_waivers_alone_do_not_choose_the_host(in_process, host, provider):
    write_case(f'made("{provider}")')
    Path("proctor.toml").write_text(f"[sandbox]\nwaive = {WAIVERS}")
    said = run_lines(in_process, ["init", "audit", "run"], {"audit": 2, "run": 2})
    assert 'sandbox.backend = "task"' in said and host_files() == host


def test_a_machine_without_namespaces_refuses_the_task(in_process, host, monkeypatch):
    write_case()
    lacking = [requirements.Check("namespaces", "fail", "there are none", "Allow them.")]
    monkeypatch.setattr(requirements, "requirements", lambda: lacking)
    run_lines(in_process, ["init", "audit", "run"], {"audit": 3, "run": 3})
    assert host_files() == host


def test_a_harbor_folder_does_not_change_the_host(in_process, host):
    write_case()
    load_task.find("task.py")
    write = f"mkdir -p {Path.cwd()}/host; touch {Path.cwd()}/host/harbor"
    write_task("harbor", write, test=f"{write}; echo 0 > /logs/verifier/reward.txt")
    Path("harbor/solution").mkdir()
    Path("harbor/solution/solve.sh").write_text(write)
    programs = "sh bash base64 cat chmod env find grep head mkdir rm sleep tail tar touch"
    for program in programs.split():
        add_program(Path("image").absolute(), program)
    Path("harbor/proctor.toml").write_text('[sandbox]\nimage = "../image"')
    assert "reference-fails" in in_process("audit", "harbor", status=1).out
    run_lines(in_process, ["run"], {}, task="harbor")
    assert host_files() == host


def add_program(root, name):
    """Copies one of the host's programs, with its libraries."""
    program = shutil.which(name, path="/usr/bin:/bin")
    listed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    places = {word: word for word in listed.split() if word.startswith("/")}
    for source, place in (places | {program: f"/bin/{name}"}).items():
        (root / place[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / place[1:])


def test_a_repositorys_settings_run_nothing_on_the_host(in_process, host):
    def git(*arguments):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run(["git", "-C", "repo", *who, *arguments], check=True, capture_output=True)

    write_case()
    Path("repo").mkdir()
    Path("repo/.gitattributes").write_text("* filter=x diff=x")
    git("init")
    git("add", ".")
    git("commit", "-m", "One")
    Path("repo/.git/MERGE_HEAD").touch()  # So that the index is read too.
    (program := Path("writer").absolute()).write_text(f"#!/bin/sh\ntouch {Path.cwd()}/host/git")
    program.chmod(0o755)
    for hook in ("post-index-change", "reference-transaction", "post-checkout", "pre-auto-gc"):
        shutil.copy(program, f"repo/.git/hooks/{hook}")
    for key in (
        *("core.fsmonitor", "core.pager", "core.sshCommand", "core.alternateRefsCommand"),
        *("filter.x.clean", "filter.x.smudge", "diff.x.textconv", "gpg.program"),
    ):
        git("config", key, str(program))
    shutil.copytree("repo", "mounted")
    Path("proctor.toml").write_text('[sandbox]\nworkspace = "repo"\nmounts = ["mounted"]')
    run_lines(in_process, ["audit", "run"], {"audit": 1})
    assert host_files() == host
    git("status")
    assert Path("host/git").exists()
