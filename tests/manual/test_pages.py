"""Each page's blocks are run in order, or are listed here with the reason why they cannot be."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import typer
import yaml
from inspect_ai.model import get_model
from manual.blocks import PAGES, ROOT, blocks
from manual.reader import GIVEN, MODEL, Reader, filled_in, scripted_reply

from inspect_proctor import Policy
from inspect_proctor.cli.app import app

# By a pattern of the command. Those of `proctor` and `make` are still parsed.
NOT_RUN = {
    r"^pip install ": "It would change this environment. See tests/install",
    r"^make (?!demo)": "It runs these tests",
    r"make benchmarks": "It takes minutes, and the corpus is not part of Proctor",
    r"--model hf/": "It downloads a model, and needs PyTorch",
    r"^llama-server ": "It needs a model's weights. A scripted server stands in",
    r"--solver inspect_swe/": "It downloads Claude Code or Codex",
    r"^ray | --ray ": "It needs a cluster. See tests/ray_cluster",
}
# A command of any other program fails the test before it can do anything.
RUN = (
    r"(?:\w+=\S+ |exec )*(?:proctor|scout scan) "
    r"|sh scripts/install-mini-swe-agent.sh$"
    r"|cp -r examples/tutorial orders$"
)

# `make test-docker` runs these, with what it installs.
PAGES_WITH_TOOLS = ["agents.md", "docker.md", "harbor.md"]
ILLUSTRATIONS = ("", "text", "json", "jsonc")


def is_listed(command):
    return any(re.search(pattern, command) for pattern in NOT_RUN)


def commands():
    return [each for page in PAGES for block in blocks(page) for each in block.commands]


@pytest.fixture
def follow(tmp_path, serve, monkeypatch, evaluate):
    reader = Reader(tmp_path, serve({"*": scripted_reply}), monkeypatch)

    def shell(block):
        typed = [each for each in block.commands if not is_listed(each)]
        assert all(re.match(RUN, filled_in(each)) for each in typed), block.text
        printed = "".join(map(reader.type, typed))
        rest = " ".join(printed.split())
        for line in filter(str.strip, block.shown.splitlines()):
            _, found, rest = rest.partition(" ".join(line.split()))
            assert found, f"It did not print:\n{line}\nbut:\n{printed}"

    def python(block):
        reader.provide(block.text)
        file = Path("block.py")
        file.write_text(filled_in(block.text))
        shutil.copy(GIVEN / "task.py", "own_task.py")
        own = {"my_task": runpy.run_path("own_task.py")["my_task"], "my_function": _always_a}
        made = runpy.run_path(str(file), own)
        for name in re.findall(r"(?m)^def (test_\w+)", block.text):
            made[name]()
        for name in re.findall(r"(?m)^@task\ndef (\w+)", block.text):
            log = evaluate(made[name](), get_model(MODEL, memoize=False), max_retries=0)
            assert log.status == "success" and all(each.scores for each in log.samples)

    def toml(block):
        reader.provide(" ".join(re.findall(r'"([^"]*)"', block.text)))
        if "models" in tomllib.loads(block.text):
            Path("plan.toml").write_text(filled_in(block.text))
            reader.type("proctor experiment run plan.toml --dry-run")
        else:
            Path("proctor.toml").write_text(block.text)
            Policy.load("proctor.toml")

    def cases_or_hook(block):
        if isinstance(content := yaml.safe_load(block.text), list):
            Path("shown.yaml").write_text(block.text)
            reader.type("proctor forks check shown.yaml")
        else:
            reader.type(content["repos"][0]["hooks"][0]["entry"])

    def follow(page):
        if page == "vault.md":
            # Its `task.py` is the one that it shows next.
            Path("task.py").write_text(next(x.text for x in blocks(page) if "@task" in x.text))
        ways = {"sh": shell, "python": python, "toml": toml, "yaml": cases_or_hook}
        for block in blocks(page):
            if block.language not in ILLUSTRATIONS:
                ways[block.language](block)

    return follow


def _always_a(prompt):
    return "ANSWER: A"


def has_code(page):
    code = [block for block in blocks(page) if block.language not in ILLUSTRATIONS]
    return any(each.language != "sh" or not all(map(is_listed, each.commands)) for each in code)


@pytest.mark.parametrize("page", [x for x in PAGES if has_code(x) and x not in PAGES_WITH_TOOLS])
def test_a_page_works_as_written(page, follow, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{Path.cwd()}/no-engine")
    follow(page)


@pytest.mark.parametrize("page", PAGES_WITH_TOOLS)
def test_a_page_works_with_docker_and_an_agent(page, follow):
    if os.environ.get("DOCKER_HOST") != "unix:///run/engine/docker.sock":
        give_up = pytest.fail if os.environ.get("REQUIRE_DOCKER") else pytest.skip
        give_up("needs a Docker engine of its own: run `make test-docker` as root")
    follow(page)


def test_what_is_not_run_is_at_least_understood():
    for command in filter(is_listed, commands()):
        words = shlex.split(filled_in(command))
        while "=" in words[0]:
            del words[0]
        program, *words = words
        if program == "make":
            subprocess.run(["make", "-n", *words], cwd=ROOT, check=True, capture_output=True)
        elif program == "proctor":
            found = typer.main.get_command(app)
            while hasattr(found, "commands"):
                found = found.get_command(found.context_class(found), words.pop(0))
            found.make_context(found.name, words)


def test_every_excuse_is_still_needed():
    assert [x for x in NOT_RUN if not any(re.search(x, each) for each in commands())] == []


def test_no_command_hides_in_a_block_that_is_only_shown():
    shown = [x.text for page in PAGES for x in blocks(page) if x.language in ILLUSTRATIONS]
    assert [x for x in shown if re.match(r"(?:\$|proctor|make|pip|uv|sh|from|import) ", x)] == []
