"""The built distributions, and the Pythons to install them on."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# From before each test is given a home of its own: the machine's index, proxy and cache are wanted.
_MACHINE = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}


def _run(*line, **settings):
    # Away from the checkout, whose lock and settings uv would read.
    done = subprocess.run(line, cwd="/", env=_MACHINE | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def uv():
    program = shutil.which("uv") or ROOT / ".tools/bin/uv"
    return lambda *arguments, **settings: _run(program, *arguments, **settings)


@pytest.fixture(scope="session")
def open_folder():
    """One that every user may enter, unlike pytest's own."""
    with tempfile.TemporaryDirectory(prefix="proctor-install-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def sdist(uv, open_folder):
    uv("build", ROOT, "--out-dir", open_folder / "dist")
    (file,) = open_folder.glob("dist/*.tar.gz")
    return file


@pytest.fixture(scope="session")
def wheel(sdist):
    """uv builds it from the sdist, so whatever that lacks is missed here too."""
    (file,) = sdist.parent.glob("*.whl")
    return file


@pytest.fixture(scope="session")
def python(uv, open_folder):
    """Finds the machine's oldest release of a version such as 3.11, or installs one."""

    def python(version):
        listed = json.loads(
            uv("python", "list", version, "--only-installed", "--output-format=json")
        )
        if listed:
            return min(listed, key=lambda each: each["version_parts"]["patch"])["path"]
        folder = open_folder / f"python-{version}"
        if not folder.exists() and shutil.which("micromamba"):
            channel = ("--override-channels", "--channel", "conda-forge")
            _run("micromamba", "create", "-qy", "--prefix", folder, *channel, f"python={version}")
        elif not folder.exists():
            uv("python", "install", version, "--no-bin", "--install-dir", folder)
        return next(folder.glob(f"**/bin/python{version}"))

    return python
