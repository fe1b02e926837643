import json
import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.ray_nodes import ADDRESS, Cluster
from support.web_server import Page

TASK = '''
import json, os, random, signal, urllib.request
from pathlib import Path
import anyio
from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, modelapi
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_proctor import web_fetch
from grader import graded


def ask(said):
    body = json.dumps({"said": said, "home": os.environ["HOME"]}).encode()
    request = urllib.request.Request(os.environ["SCRIPT_BASE_URL"], body)
    request.add_header("Authorization", os.environ["SCRIPT_API_KEY"])
    return json.load(urllib.request.urlopen(request))


@modelapi(name="script")
class Scripted(ModelAPI):
    """Makes one call for each line of the sample's input, once the test's server lets it."""

    async def generate(self, input, tools, tool_choice, config):
        said = [each.text for each in input if each.role != "system"]
        if await anyio.to_thread.run_sync(ask, said, abandon_on_cancel=True) == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        lines = said[0].splitlines()[len(said) // 2 :]
        if not lines or not tools:
            output = ModelOutput.from_content("script", "Done.")
        elif lines[0].startswith("http"):
            output = ModelOutput.for_tool_call("script", "web_fetch", {"url": lines[0]})
        else:
            output = ModelOutput.for_tool_call("script", "bash", {"command": lines[0]})
        output.usage = ModelUsage(total_tokens=10)
        return output


@task
def work(web=False, shuffle=False, reducer=None):
    return Task(
        dataset=json_dataset("../data/samples.jsonl", FieldSpec(files="files"), shuffle=shuffle),
        solver=[use_tools(bash(), *[web_fetch()] * web), generate()],
        scorer=graded(),
        sandbox="local",
        epochs=Epochs(1, reducer),
    )
'''
GRADER = """
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.util import sandbox


@scorer(metrics=[mean()])
def graded():
    async def score(state, target):
        return Score(value=int((await sandbox().exec(["cat", "answer"])).stdout.strip() or 0))

    return score
"""


@pytest.fixture(scope="session")
def head(tmp_path_factory):
    if not os.environ.get("RAY_IS_CONFINED"):
        assert not os.environ.get("REQUIRE_RAY"), "Run these through scripts/with-ray.sh."
        pytest.skip("needs `make test-ray`")
    cluster = Cluster(hidden=tmp_path_factory.getbasetemp())
    try:
        cluster.start("127.0.0.2")
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(head, monkeypatch):
    """Two nodes of one core each."""
    if "127.0.0.3" not in head.nodes:
        head.start("127.0.0.3")
    for name, value in head.settings.items():
        monkeypatch.setenv(name, value)
    (Path.home() / "ray_bootstrap_config.yaml").write_text("{}")
    return head


class Project:
    """A task in files that only the driver can see, and the server behind its scripted model."""

    def __init__(self, folder, serve, proctor):
        self.folder, self.out, self.proctor = folder / "project", folder / "run", proctor
        self.task = self.folder / "task.py"
        self.folder.mkdir()
        (folder / "data").mkdir()
        self.task.write_text(TASK)
        (self.folder / "grader.py").write_text(GRADER)
        self.server = serve({"*": self._answer})
        self.calls = []
        self.held = []
        self.hold = lambda call: False
        self.crash = lambda call: False
        self.released = threading.Event()
        self.here = ("run", self.task, "--model", "script/agent")
        self.run = (*self.here, "--out", self.out, "--ray", ADDRESS)

    def write(self, *inputs, policy=None, **more):
        rows = (json.dumps({"input": each, **more}) for each in inputs)
        (self.folder.parent / "data/samples.jsonl").write_text("\n".join(rows))
        if policy:
            (self.folder / "proctor.toml").write_text(policy)

    def begun(self):
        return sorted(call["said"][0] for call in self.calls if len(call["said"]) == 1)

    @contextmanager
    def started(self, *arguments):
        line = self.proctor.line(*self.run, "--json", *arguments)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(line, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def _answer(self, request):
        assert request.headers["Authorization"] == "scripted"
        self.calls.append(call := json.loads(request.body))
        if not self.released.is_set() and self.hold(call):
            self.held.append(call)
            self.released.wait(300)
        return Page(json.dumps("crash" if self.crash(call) else "go"))


@pytest.fixture
def project(tmp_path, serve, proctor, cluster, monkeypatch):
    project = Project(tmp_path, serve, proctor)
    monkeypatch.setenv("SCRIPT_BASE_URL", project.server.url)
    monkeypatch.setenv("SCRIPT_API_KEY", "scripted")
    yield project
    project.released.set()
