"""The manual agrees with the code."""

import ast
import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer

from inspect_proctor.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def test_the_reference_is_what_the_code_gives():
    current = runpy.run_path(str(ROOT / "scripts/reference.py"))["current"]
    stale = [page.name for page in PAGES if current(page) != page.read_text()]
    assert stale == [], "run `python scripts/reference.py`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_have_their_flags(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]

    scripts = "".join(re.findall(r"(?s)```sh\n(.*?)```", text)).replace("\\\n", "")
    for line in re.findall(r"(?m)^(?:uv run )?proctor ([^|\n]*)", scripts):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert {word.strip("[]") for word in words if re.match(r"\[?--?\w", word)} <= known, line


def test_each_figure_has_its_benchmark():
    listed = runpy.run_path(str(ROOT / "benchmarks/run.py"))
    benchmarks = listed["BENCHMARKS"] | listed["SIMULATIONS"]
    for benchmark in benchmarks.values():
        module, function = benchmark.function.split(":")
        assert f"\ndef {function}(" in (ROOT / f"benchmarks/{module}.py").read_text()

    figures = (ROOT / "docs/figures.md").read_text()
    tables = "".join(re.findall(r"(?m)^\| Name \|.*\n((?:\|.*\n)+)", figures))
    names = set(re.findall(r"(?m)^\| `([\w-]+)`", tables))
    assert names and names <= set(benchmarks)


def test_the_architecture_names_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    package = ROOT / "src/inspect_proctor"
    paths = set(re.findall(r"`([\w/]+/\w+\.py)`", text))
    assert len(paths) > 20
    assert [path for path in paths if not (package / path).exists()] == []


def test_the_profiler_knows_the_function_that_calls_inspect():
    """If it did not, all of Inspect's time would count as Proctor's in the figures."""
    place = runpy.run_path(str(ROOT / "benchmarks/own_cost.py"))["CALLER_OF_INSPECT"]
    file, function = place.split(":")
    module = ast.parse((ROOT / "src/inspect_proctor" / file).read_text())
    (caller,) = [node for node in module.body if getattr(node, "name", None) == function]
    assert "inspect_ai.eval(" in ast.unparse(caller)
