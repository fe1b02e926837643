"""These fixtures are for every test. Shared models, tasks and servers are in `support/`."""

import gc
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from support import without_plugins
from support.vault_cli import VaultCli

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=200, database=None
)
settings.load_profile("seeded")

_SERVICE_VARIABLE_ENDINGS = ("_API_KEY", "_BASE_URL", "_PROXY", "SEARXNG_URL")


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """Unguarded agents run on the host, and Inspect keeps buffers and caches in the home folder."""
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in list(os.environ):
        if name.startswith(("XDG_", "INSPECT_")) or name.upper().endswith(
            _SERVICE_VARIABLE_ENDINGS
        ):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def evaluate(tmp_path):
    """Runs a task under plain Inspect, and returns its log."""
    import inspect_ai

    def evaluate(task, model=None, **options):
        options.setdefault("log_dir", str(tmp_path / "logs"))
        (log,) = inspect_ai.eval(task, model=model, display="none", ctl_server=False, **options)
        return inspect_ai.log.read_eval_log(log.location, resolve_attachments=True)

    return evaluate


@pytest.fixture
def unguarded(evaluate):
    """Runs a task of one sample as it is, and returns the sample."""
    return lambda task, model=None, **options: evaluate(task, model, **options).samples[0]


@pytest.fixture
def sealed(evaluate):
    """Runs a task of one sample under a policy given by section, and returns the sample."""
    from inspect_proctor import Policy, seal

    def sealed(task, model=None, **policy):
        return evaluate(seal(task, Policy(**policy)), model).samples[0]

    return sealed


@pytest.fixture(scope="session")
def runner_folder(tmp_path_factory):
    """Copies pytest for graders to run, since the harness's own packages are hidden from them."""
    folder = tmp_path_factory.mktemp("tools")
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(Path(importlib.import_module(name).__file__).parent, folder / name)
    shutil.copy(importlib.import_module("py").__file__, folder)
    return folder


class Command:
    """Runs the `proctor` command in a process of its own."""

    def __call__(self, *arguments, status=0, **options):
        done = subprocess.run(self.line(*arguments), capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def line(self, *arguments):
        return [sys.executable, without_plugins.__file__, *map(str, arguments)]


@pytest.fixture(scope="session")
def proctor():
    return Command()


@pytest.fixture
def in_process(monkeypatch, capsys):
    """Runs the `proctor` command without the cost of a process, and returns what it printed."""
    from inspect_proctor.cli.app import main

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["proctor", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.out + printed.err
        return printed

    run.json = lambda *arguments, status=0: json.loads(run(*arguments, "--json", status=status).out)
    return run


@pytest.fixture
def vault_cli(in_process, monkeypatch):
    """Makes a new vault, and returns a `VaultCli` that runs commands on it."""
    monkeypatch.delenv("PROCTOR_VAULT_KEY", raising=False)
    monkeypatch.delenv("PROCTOR_VAULT_NONCE", raising=False)
    return VaultCli(in_process)


@pytest.fixture
def serve(tmp_path):
    """Starts a `Site`. A secure one has a certificate from the authority in `serve.ca_file`."""
    from support.web_server import Site

    from inspect_proctor.gateway.proxy.certificates import CertificateAuthority

    sites, authority = [], CertificateAuthority()

    def serve(pages=None, host="127.0.0.2", secure=None):
        """`secure` is True, or the name to put in the certificate."""
        context = None
        if secure:
            context = authority.context_for(host if secure is True else secure)
        sites.append(Site(pages, host, context))
        return sites[-1]

    serve.ca_file = tmp_path / "site-authority.pem"
    serve.ca_file.write_text(authority.certificate)
    yield serve
    for site in sites:
        site.close()


def pytest_collection_finish():
    """Stops the garbage collector from repeatedly walking all that has been imported."""
    gc.freeze()
