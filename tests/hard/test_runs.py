"""`proctor run` under SIGKILL, on a full disk, and against a model server that misbehaves."""

import json
import os
import random
import re
import subprocess
import threading
import time
import uuid
from collections import Counter
from pathlib import Path

import pytest
from inspect_ai.log import read_eval_log
from support.processes import eventually, running
from support.web_server import Page

TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox


@scorer(metrics=[mean()])
def graded():
    async def score(state, target):
        if state.input_text == "judged":
            await get_model("openai-api/script/judge").generate("stall")
        return Score(value=(await sandbox().exec(["cat", "answer"])).success)

    return score


@task
def work(prompts):
    samples = [Sample(str(each), id=str(each)) for each in prompts]
    return Task(samples, solver=[use_tools(bash()), generate()], scorer=graded(), sandbox="local")
"""


class Server:
    """A scripted model behind OpenAI's protocol. While it is `ill`, a prompt names its fault."""

    def __init__(self, serve):
        self.ill = True
        self.begun = Counter()
        self.marker = f"600.{uuid.uuid4().int % 10**9}"
        self.closed = threading.Event()
        self.site = serve({"*": self._answer})

    def _answer(self, request):
        messages = json.loads(request.body)["messages"]
        prompt, is_first = messages[0]["content"], len(messages) == 1
        self.begun[prompt] += is_first
        if self.ill and prompt in ("stall", "drip"):
            request.wfile.write(
                b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n" * (prompt == "drip")
            )
            while not self.closed.wait(0.2):
                request.wfile.write(b" " * (prompt == "drip"))
            return None
        if self.ill and (prompt == "limited" or (prompt == "hiccup" and self.begun[prompt] == 1)):
            error = {"error": {"message": "Rate limit reached", "type": "rate_limit_error"}}
            return Page(json.dumps(error), "application/json", 429, {"Retry-After": 1})
        if self.ill and prompt == "garbage":
            return Page(b"\xff\x00<html>", "application/json")
        command = json.dumps({"command": f"touch answer; sleep {self.marker} > /dev/null 2>&1 &"})
        call = {"id": "a", "type": "function", "function": {"name": "bash", "arguments": command}}
        message = {
            "role": "assistant",
            **({"tool_calls": [call]} if is_first else {"content": "Done."}),
        }
        reply = {
            "id": "a",
            "model": "agent",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 5, "completion_tokens": 5, "total_tokens": 10},
        }
        return Page(json.dumps(reply), "application/json")


@pytest.fixture
def server(serve, monkeypatch, tmp_path):
    server = Server(serve)
    monkeypatch.setenv("SCRIPT_BASE_URL", server.site.url)
    monkeypatch.setenv("SCRIPT_API_KEY", "scripted")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/task.py").write_text(TASK)
    yield server
    server.closed.set()


def command(prompts, out="run"):
    model = ("--model", "openai-api/script/agent")
    return "run", "project/task.py", *model, "-T", f"prompts={json.dumps(prompts)}", "--out", out


def scored_in_logs(out):
    logs = (read_eval_log(log) for log in Path(out).glob("logs/*.eval"))
    return Counter(sample.id for log in logs for sample in log.samples or () if sample.scores)


def test_a_model_server_that_stalls_or_refuses_gives_named_outcomes_and_no_zero(server, proctor):
    run = command(["well", "hiccup", "stall", "drip", "limited", "garbage", "judged"])
    report = proctor.json(*run, "--timeout", 10)
    outcomes = {trial["sample"]: trial["outcome"] for trial in report["trials"]}
    assert outcomes == {
        **dict.fromkeys(("well", "hiccup"), "scored"),
        **dict.fromkeys(("stall", "drip", "limited", "garbage"), "infrastructure"),
        "judged": "void",
    }
    causes = {trial["sample"]: trial["cause"] for trial in report["trials"]}
    assert "timeout" in causes["stall"] and "timeout" in causes["drip"]
    assert "Rate limit" in causes["limited"]
    assert report["score"]["raw"] == 1 and report["score"]["bounds"] == [pytest.approx(2 / 7), 1]
    assert not running(server.marker)

    server.ill = False
    assert proctor.json(*run, "--rerun", "infrastructure")["outcomes"] == {"scored": 7}
    assert server.begun["well"] == 1


def test_kills_at_random_moments_lose_no_trial_and_repeat_none(server, proctor, tmp_path):
    prompts = [f"q{n}" for n in range(80)]
    run, dice = (*command(prompts), "--max-samples", 4), random.Random(11)
    journal, scratch = tmp_path / "run/journal.jsonl", tmp_path / "tmp"
    scratch.mkdir()
    env = {**os.environ, "TMPDIR": str(scratch)}
    finished = {}

    def ended():
        lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
        return [x["result"]["sample"] for x in map(json.loads, lines) if x["event"] == "ended"]

    # As the folder is made, while it is repaired, among trials, and as the last log is closed.
    moments = [lambda: journal.parent.exists(), *(None,) * 5, lambda: len(ended()) >= len(prompts)]
    for moment in moments:
        target = len(ended()) + dice.randrange(12)
        with subprocess.Popen(proctor.line(*run), stderr=subprocess.PIPE, env=env) as process:
            if moment is None:
                process.stderr.readline()
            has_come = moment or (lambda target=target: len(ended()) >= target)
            eventually(lambda has_come=has_come, p=process: has_come() or p.poll() is not None, 300)
            time.sleep(dice.random() / 10)
            process.kill()
        eventually(lambda: not running(server.marker) and not any(scratch.iterdir()))
        finished = {id: server.begun[id] for id in ended()} | finished

    report = proctor.json(*run)
    assert report["outcomes"] == {"scored": 80} and report["score"]["adjusted"] == 1
    assert scored_in_logs("run") == Counter(prompts)
    assert all(server.begun[id] == count for id, count in finished.items())
    assert all(trial["tries"] >= server.begun[trial["sample"]] for trial in report["trials"])
    assert sum(trial["tries"] for trial in report["trials"]) > 80


FULL = """
mount -t tmpfs -o size=$1k tmpfs disk && shift && cp -r "$HOME" disk/home || exit
"$@" > first.json 2> first.txt; echo $? > status
mount -o remount,size=200m disk && "$@" > second.json 2> second.txt; cp -r disk/run . 2> /dev/null
"""


@pytest.mark.parametrize(("full", "room"), [("run", 4), ("run", 40), ("run", 150), ("home", 200)])
def test_a_disk_that_fills_at_any_point_ends_the_run_by_name_and_it_resumes(
    server, proctor, tmp_path, full, room
):
    """Inspect keeps a database of running samples in the home folder."""
    prompts = [f"q{n}" for n in range(20)]
    (tmp_path / "disk").mkdir()
    line = proctor.line(*command(prompts, "disk/run" if full == "run" else "run"), "--json")
    env = {
        **os.environ,
        **({"XDG_DATA_HOME": str(tmp_path / "disk/home")} if full == "home" else {}),
    }
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    subprocess.run([*private, "sh", "-c", FULL, "sh", str(room), *line], env=env, check=False)

    errors = Path("first.txt").read_text()
    assert "Traceback" not in errors + Path("second.txt").read_text()
    assert Path("status").read_text() == "3\n", errors
    named = rf"proctor: (Cannot write )?\S*disk/{full}\S*: No space left on device"
    assert re.search(named, errors), errors
    assert json.loads(Path("second.json").read_text())["outcomes"] == {"scored": 20}
    assert scored_in_logs("run") == Counter(prompts)
    assert not running(server.marker)
