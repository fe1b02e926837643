"""Whatever is made from a vault's private items stays with its owner, and out of git."""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from inspect_proctor.files.privacy import make_private

STORED_RUN = Path(__file__).parents[1] / "formats/run-1/run"
QUESTION = "How many crates did the north depot ship in March?"
TASK = """
from inspect_ai import Task, task
from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, modelapi
from inspect_proctor import vault_dataset, vault_scorer

@modelapi(name="depot")
class Scripted(ModelAPI):
    async def generate(self, input, tools, tool_choice, config):
        output = ModelOutput.from_content("scripted", "ANSWER: 1")
        output.usage = ModelUsage(total_tokens=2)
        return output

@task
def depot(release=None):
    return Task(vault_dataset("vault", release=release), scorer=vault_scorer())
"""
PLAN = """
question = "Does it matter?"
draws = 2
models = ["depot/scripted"]
conditions = ["standard", "told"]
tasks = [{ task = "task.py", args = { release = 1 } }]
"""
RUN = ("run", "task.py", "--model", "depot/scripted", "--display", "none", "--out", "out")


def would_be_added():
    line = ["git", "ls-files", "--others", "--exclude-standard"]
    return set(subprocess.run(line, check=True, capture_output=True, text=True).stdout.split())


@pytest.fixture
def repository(in_process, monkeypatch):
    monkeypatch.delenv("PROCTOR_VAULT_KEY", raising=False)
    item = {"id": "crates-north", "question": QUESTION, "answer": "1"}
    Path("held.jsonl").write_text(json.dumps(item))
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    monkeypatch.chdir("repo")
    Path("task.py").write_text(TASK)
    in_process("vault", "init", "vault")
    in_process("vault", "add", "vault", "../held.jsonl")


@pytest.fixture
def refused_then_safe(in_process):
    """The command is refused for a path that git would take, and works with the one it offers."""

    def check(*line):
        before = would_be_added()
        refusal = in_process(*line, status=2).err
        assert "git does not ignore it" in refusal and would_be_added() == before
        flag, safe = shlex.split(refusal.partition("such as: ")[2])
        assert flag == line[-2]
        in_process(*line[:-1], safe)
        assert Path(safe).stat().st_mode & 0o777 == 0o600
        assert all(name.startswith("vault/uses/") for name in would_be_added() - before)

    return check


def test_what_is_made_from_a_private_run(repository, in_process, refused_then_safe):
    (suggested,) = re.findall(r"proctor (report out .*)", in_process(*RUN).out)
    before = would_be_added()
    in_process(*shlex.split(suggested))
    assert "north depot" in Path("out/report.html").read_text() and would_be_added() == before

    # A log that was copied out of its folder is known by its samples' labels.
    Path("copies").mkdir()
    log = shutil.copy(next(Path("out/logs").glob("*.eval")), "copies/a.eval")
    for source in ("out", log):
        for flag in ("--html", "--csv", "--markdown"):
            refused_then_safe("report", source, flag, "shown")
        refused_then_safe("forks", "cut", source, "--step", 1, "--out", "draft.yaml")

    in_process("review", log, "--sample", "crates-north", "--compromised")
    reviews = f"{log}.reviews.jsonl"
    assert Path(reviews).stat().st_mode & 0o777 == 0o600 and reviews not in would_be_added()

    in_process("report", "out", "--public", "--csv", "public.csv")
    assert "public.csv" in would_be_added() and "crates" not in Path("public.csv").read_text()
    assert in_process.json("compare", "out", "public.csv")["pairs"] == 1


def test_a_log_with_no_label_is_private_with_its_run_folder(repository, refused_then_safe):
    shutil.copytree(STORED_RUN, "stored")
    make_private(Path("stored"))
    (log,) = Path("stored/logs").iterdir()
    refused_then_safe("report", log, "--html", "page.html")


def test_what_is_made_from_a_private_task(repository, in_process, refused_then_safe):
    refused_then_safe("audit", "task.py", "--junit", "audit.xml")

    for key in ("network.record", "leaks.queries"):
        Path("proctor.toml").write_text(f'network.allow = ["docs.test"]\n{key} = "kept"\n')
        assert f"{key} {Path.cwd()}/kept would hold private" in in_process(*RUN, status=2).err
    Path(".gitignore").write_text("kept*\n")
    in_process(*RUN)
    assert {file.stat().st_mode & 0o777 for file in Path().glob("kept*")} == {0o600}


def test_what_is_made_from_a_private_experiment(repository, in_process, refused_then_safe):
    Path("plan.toml").write_text(PLAN)
    refused_then_safe("experiment", "run", "plan.toml", "--out", "study", "--html", "page.html")
    for source in ("study", "study/cells.csv", shutil.copy("study/cells.csv", "../copy.csv")):
        refused_then_safe("experiment", "analyze", source, "--html", "page.html")
        assert "crates" not in in_process("experiment", "analyze", source, "--public", "--json").out
    assert "--html study/report.html" in in_process("experiment", "analyze", "study").out


def test_a_public_dry_run_names_no_item(repository, in_process):
    Path("../more.csv").write_text("id,question,answer\ncrates-south,And the south depot?,2\n")
    in_process("vault", "add", "vault", "../more.csv")
    Path("plan.toml").write_text(PLAN)
    line = "experiment", "run", "plan.toml", "--dry-run"
    assert "crates-north" in in_process(*line).out
    cells = in_process.json(*line, "--public")["cells"]
    assert {cell["test"] for cell in cells} == {"test 1", "test 2"}


def test_output_that_the_shell_sends_to_a_file(repository, in_process):
    def is_kept_private(*line):
        Path(".gitignore").unlink(missing_ok=True)
        file = Path("printed.txt")
        file.touch()
        file.chmod(0o644)
        with file.open("w") as stream, redirect_stdout(stream):
            in_process(*line)
        assert file.stat().st_size
        is_ignored = file.name not in would_be_added()
        assert is_ignored == (file.stat().st_mode & 0o777 == 0o600)
        return is_ignored

    assert is_kept_private(*RUN, "--json")
    assert is_kept_private("report", "out", "--html", "-")
    assert is_kept_private("review", "out", "--json")
    assert is_kept_private("compare", "out", "out")
    assert is_kept_private("scan", "out", "--json", "--jobs", 1)
    assert is_kept_private("forks", "cut", "out", "--step", 1)
    assert is_kept_private("vault", "status", "vault")
    assert not is_kept_private("report", "out", "--public", "--json")
    assert not is_kept_private("scan", STORED_RUN, "--json", "--jobs", 1)


def test_the_page_of_a_vaults_cases(repository, in_process, refused_then_safe):
    case = {"observation": "Two people are called Alex.", "options": ["Ask.", "Send."]}
    Path("../case.jsonl").write_text(json.dumps(case | {"preferred": "A"}))
    Path("first.py").write_text("def choose(prompt):\n    return 'ANSWER: A'\n")
    in_process("vault", "add", "vault", "../case.jsonl")
    Path(".gitignore").write_text("__pycache__\n")
    line = "forks", "run", "vault", "--candidate", "first.py@choose", "--out", "out"
    refused_then_safe(*line, "--html", "page.html")
    in_process(*line[:-1], "new", "--html", "new/page.html")

    # A draft in a private run's folder is still private once it has been made a case.
    shutil.copy("../case.jsonl", "out/draft.jsonl")
    line = "forks", "run", "out/draft.jsonl", "--candidate", "first.py@choose", "--out", "drafted"
    refused_then_safe(*line, "--html", "drafted.html")
    refused_then_safe("report", "drafted", "--html", "drafted.html")
