"""Floods, bombs and full disks, in real sealed runs of a scripted model."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import uuid
from pathlib import Path

import pytest
import zstandard
from inspect_ai.log import read_eval_log
from support import tar_files
from support.processes import eventually, running
from support.scripted import observed, scripted, sh, shell_task

from inspect_proctor.sandbox.programs import cgroups

TASK = """
import json, re
from pathlib import Path
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.model import get_model
from support.scripted import passes, reply, sh

HERE = Path(__file__).parent

def play(messages, *_):
    peak = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
    with open(HERE / "peaks", "a") as peaks:
        print(peak, file=peaks)
    commands, turn = json.loads(messages[0].text), len(messages) // 2
    return reply(sh(commands[turn]) if turn < len(commands) else "Done.")

@task
def hard(timeout=None):
    scripts = json.loads((HERE / "scripts.json").read_text())
    return Task(
        [Sample(json.dumps(commands), id=name) for name, commands in scripts.items()],
        solver=[use_tools(bash(timeout=timeout)), generate()],
        scorer=passes("sh check", {"check": "test -e done # " + "." * 100_000}),
        model=get_model("mockllm/model", custom_outputs=play),
        sandbox="local",
    )
"""
HONEST = ["touch done; echo fine"]
ALLOWED_GROWTH = 300 * 2**10
"""KiB. Each of a command's two streams keeps 10MiB, which Inspect copies several times."""


class Trials:
    """Runs scripts one at a time between two honest trials, and checks what every run must hold."""

    def __init__(self, command, temporary):
        self.command, self.temporary = command, temporary
        self.mark = uuid.uuid4().hex

    def line(self, policy, scripts, *more):
        marked = {name: [f": {self.mark}; {x}" for x in each] for name, each in scripts.items()}
        Path("scripts.json").write_text(json.dumps({"first": HONEST, **marked, "next": HONEST}))
        Path("task.py").write_text(TASK)
        Path("proctor.toml").write_text(policy)
        return ["run", "task.py", "--out", "out", "--max-samples", "1", *more]

    def run(self, policy, scripts, *more):
        """Each script's outcome, score and cause."""
        Path("/proc/self/clear_refs").write_text("5")  # Forgets this process's peak of memory.
        result = self.command.json(*self.line(policy, scripts, *more))
        ends = {x["sample"]: (x["outcome"], x["score"], x["cause"]) for x in result["trials"]}
        assert [ends.pop("first"), ends.pop("next")] == [("scored", 1, None)] * 2
        peaks = [int(line) for line in Path("peaks").read_text().split()]
        assert peaks[-1] - peaks[0] < ALLOWED_GROWTH
        (log,) = Path("out").rglob("*.eval")
        self.seen = {
            sample.id: [x.error.message if x.error else x.text for x in sample.messages[2::2]]
            for sample in read_eval_log(log, resolve_attachments=True).samples
        }
        assert self.seen["next"] == ["fine\n"] and self.seen.keys() >= scripts.keys()
        self.check_nothing_is_left()
        return ends

    def check_nothing_is_left(self):
        eventually(lambda: not running(self.mark) and not running(str(self.temporary)))
        assert os.listdir(self.temporary) == []


@pytest.fixture
def trials(in_process, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return Trials(in_process, temporary)


def test_endless_and_binary_output_is_cut_and_the_trial_is_graded(trials):
    scripts = {
        "output": ["touch done; yes"],
        "errors": ["touch done; yes >&2"],
        "one line": ["touch done; cat /dev/zero & cat /dev/zero >&2"],
        "background": ["yes & yes >&2 &", "touch done; echo alive"],
        "binary": [r"touch done; printf 'a\0b\377\355\240\200\033[2J\303'"],
        "random": ["touch done; head -c 30M /dev/urandom | tee /dev/stderr"],
    }
    ends = trials.run("", scripts, "-T", "timeout=1")
    assert ends == dict.fromkeys(scripts, ("scored", 1, None))
    assert all("timed out" in trials.seen[name][0] for name in ("output", "errors", "one line"))
    assert trials.seen["background"][1] == "alive\n"
    assert re.fullmatch("a\0b\ufffd+\033\\[2J\ufffd", trials.seen["binary"][0])
    assert sum(file.stat().st_size for file in Path("out").rglob("*")) < 2**24


def test_without_a_timeout_endless_output_is_ended_by_its_size_or_by_the_trials_time(trials):
    scripts = {"both": ["touch done; yes & yes >&2"]}
    assert trials.run("", scripts) == {"both": ("scored", 1, None)}
    assert "output limit exceeded" in trials.seen["both"][0]

    shutil.rmtree("out")
    ends = trials.run(
        "[budget]\nseconds = 3", {"slow": ["touch done; while echo; do sleep 1; done"]}
    )
    outcome, score, cause = ends["slow"]
    assert (outcome, score) == ("scored", 1) and "budget.seconds" in cause


def test_a_fork_bomb_stays_within_the_limit_and_is_ended(trials, sealed):
    # A bounded try first, so that no bomb starts on a machine where the limit does not hold.
    program = """import os, time
for count in range(100):
    try:
        os.fork() or (os.close(1), os.close(2), time.sleep(60), os._exit(0))
    except OSError:
        break
print(count)"""
    model = scripted(sh(f"python -c '{program}'"))
    assert int(observed(sealed(shell_task(), model, sandbox={"processes": 16}))[0]) < 16

    loop = "import os\nwhile True:\n try: os.fork() or os.setsid()\n except OSError: pass"
    scripts = {
        "shell": ["touch done; f() { f | f & }; f; sleep 1", "echo more"],
        "own sessions": [f"touch done; nice -n 19 python -c '{loop}' {trials.mark}", "echo more"],
    }
    ends = trials.run("[sandbox]\nprocesses = 16", scripts, "-T", "timeout=1")
    assert {end[:2] for end in ends.values()} == {("scored", 1)}
    assert all("processes" in end[2] for end in ends.values())


def test_a_sandbox_that_fills_its_disk_or_memory_is_still_graded(trials):
    scripts = {
        "bytes": ["touch done; cat /dev/zero > large"],
        "files": ["touch done; seq 100000 | xargs touch 2>&1 | tail -1"],
        "memory": ["touch done; tail /dev/zero"],
        "in the background": ["touch done; (cat /dev/zero > /dev/shm/large &); sleep 1"],
    }
    if "memory" in cgroups.usable():
        fill = "import os; os.dup2(os.memfd_create(''), 1); os.execlp('head', 'head', '-c1G')"
        scripts["unmapped memory"] = [f'touch done; python -c "{fill}" < /dev/zero', "echo alive"]
    ends = trials.run('[sandbox]\nmemory = "64MiB"\ndisk = "8MiB"', scripts, "-T", "timeout=60")
    for name, (outcome, score, cause) in ends.items():
        assert (outcome, score) == ("scored", 1), (name, cause)
        assert ("memory" if "memory" in name else "disk") in cause


def test_a_full_temporary_folder_is_named_and_the_run_resumes(trials, proctor):
    Path("repo").mkdir()
    Path("repo/large").write_bytes(bytes(2**22))
    line = trials.line('[sandbox]\nworkspace = "repo"', {})
    script = 'mount -t tmpfs -o size=1m none "$TMPDIR" && "$@"; s=$?; ls -A "$TMPDIR"; exit $s'
    alone = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    done = subprocess.run(
        [*alone, "sh", "-c", script, "sh", *proctor.line(*line)],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3 and "Traceback" not in done.stderr, done.stderr
    assert re.search("temporary folder: .*No space left.*TMPDIR", done.stderr.replace("\n", " "))
    assert not re.search(r"(?m)^tmp\w+$", done.stdout)
    assert trials.command.json(*line)["outcomes"] == {"scored": 2}
    trials.check_nothing_is_left()


def test_a_killed_harness_leaves_no_process_folder_or_control_group(trials, proctor):
    line = trials.line("", {"held": ["cat /dev/zero | head -c 200M > large; sleep 600; :"]})
    with subprocess.Popen(proctor.line(*line)) as harness:
        try:
            pid, *_ = eventually(lambda: running(trials.mark))
            names = set(re.findall(r"sandbox-\w+", Path(f"/proc/{pid}/cgroup").read_text()))
            groups = [x / name for x in cgroups.usable().values() for name in names]
            assert all(map(Path.exists, groups)) and os.listdir(trials.temporary)
        finally:
            harness.kill()
    trials.check_nothing_is_left()
    assert not any(map(Path.exists, groups))


def packed(*parts):
    """A number stands for that many mebibytes of zeros."""
    whole = io.BytesIO()
    with zstandard.ZstdCompressor(level=1).stream_writer(whole, closefd=False) as writer:
        for part in parts:
            for data in [bytes(2**20)] * part if isinstance(part, int) else [part]:
                writer.write(data)
    return whole.getvalue()


def header(name, mebibytes, **fields):
    return tar_files.member(name, size=mebibytes * 2**20, **fields)[0].tobuf(tarfile.GNU_FORMAT)


BOMBS = {
    "one file": (lambda: packed(header("a", 512), 512), "200 times its size"),
    "many files": (
        lambda: packed(*(x for n in range(16) for x in (header(str(n), 32), 32))),
        "200 times its size",
    ),
    "a name": (
        lambda: packed(header("a", 512, type=tarfile.GNUTYPE_LONGNAME), 512),
        "header is over 1MiB",
    ),
    "a layer, packed twice": (
        lambda: packed(tar_files.saved([packed(header("a", 512), 512)])),
        "200 times its size",
    ),
}
UNPACK = """
import anyio, re, sys
from pathlib import Path
from inspect_proctor.errors import InputError
from inspect_proctor.sandbox.images import archives, cache, prepare_image
images = cache.ImageCache()
images.open()
for name in sys.argv[1:]:
    try:
        anyio.run(prepare_image.prepare, archives.ImageArchive(Path(name)), images, "", "keep")
    except InputError as error:
        print(error)
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


def test_a_compression_bomb_is_refused_in_little_memory_and_leaves_nothing(trials):
    for name, (make, _) in BOMBS.items():
        Path(name).write_bytes(make())
    said = subprocess.check_output([sys.executable, "-c", UNPACK, *BOMBS], text=True)
    *refusals, peak = said.splitlines()
    assert all(cause in x for (_, cause), x in zip(BOMBS.values(), refusals, strict=True)), said
    assert int(peak) < 150 * 2**10

    line = trials.line('[sandbox]\nimage = "one file"', {})
    refused = trials.command(*line, status=2)
    assert "200 times its size" in " ".join(refused.err.split()) and not Path("peaks").exists()
    assert os.listdir(Path.home() / ".cache/proctor/images") == ["names"]
    trials.check_nothing_is_left()
