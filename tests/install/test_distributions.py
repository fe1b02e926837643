"""What the wheel and the sdist hold."""

import ast
import re
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import PathDistribution, packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def in_git(folder):
    """Relative to the folder, and with new files that git does not ignore."""
    line = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(line, cwd=folder, text=True).splitlines()
    return {name for name in names if (folder / name).exists()}


@pytest.fixture
def distribution(wheel):
    return PathDistribution(next(x for x in zipfile.Path(wheel).iterdir() if "dist-info" in x.name))


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == in_git(ROOT / "src")


def test_the_sdist_holds_the_manual_and_no_test_data(sdist):
    with tarfile.open(sdist) as archive:
        names = {name.split("/", 1)[1] for name in archive.getnames()}
    folders = {f"{x}/{name}" for x in ("src", "docs", "examples") for name in in_git(ROOT / x)}
    assert names - folders == {".gitignore", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml"}
    assert folders <= names


def test_the_wheel_has_its_licence_command_and_plug_in(distribution):
    assert distribution.metadata["License-Expression"] == "MIT"
    assert distribution.read_text("licenses/LICENSE") == (ROOT / "LICENSE").read_text()
    assert {(each.group, each.name) for each in distribution.entry_points} == {
        ("console_scripts", "proctor"),
        ("inspect_ai", "inspect_proctor"),
    }


def test_every_package_that_the_source_imports_is_required_with_a_lower_bound(distribution):
    requirements = [Requirement(each) for each in distribution.requires]
    assert [each.name for each in requirements if ">=" not in str(each.specifier)] == []

    imported = set()
    for file in ROOT.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add(re.match(r"\w+ (\w*)", ast.unparse(node))[1])
    homes = packages_distributions()
    standard = {*sys.stdlib_module_names, "compression"}  # That one is new in Python 3.14.
    needed = {
        canonicalize_name(homes.get(name, [name])[0])
        for name in imported - {"", "inspect_proctor", *standard}
    }
    # Pydantic pins its core exactly.
    assert needed - {canonicalize_name(each.name) for each in requirements} <= {"pydantic-core"}
