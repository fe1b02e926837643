"""Times trials on one image without the daemon, against plain Inspect with Docker.

It needs the tests' own engine:
`sh scripts/with-docker.sh .venv/bin/python benchmarks/run.py image`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from inspect_ai.log import read_eval_log

ROUNDS = 3
TRIALS = 60
STARTS = 20
NO_ENGINE = "not measured: run it under scripts/with-docker.sh"
FILES = {
    "compose.yaml": """services:
  default:
    image: debian-base
    x-local: true
    working_dir: /root
    command: tail -f /dev/null
    init: true
    network_mode: none
    stop_grace_period: 1s
""",
    "proctor.toml": '[sandbox]\nbackend = "namespace"\n',
}


def run(folder, side, trials, at_once):
    """Returns how long the whole command took, and its log."""
    out = tempfile.mkdtemp(dir=folder)
    program, *words = {
        "plain": ["inspect", "eval", "commands_task.py", "--log-dir", out],
        "ours": ["proctor", "run", "commands_task.py", "--out", f"{out}/run"],
    }[side]
    line = [Path(sys.executable).with_name(program), *words, "-T", f"trials={trials}"]
    line += ["-T", "kind=docker"]
    line += ["--max-samples", str(at_once), "--display", "none"]
    began = time.perf_counter()
    home = {"HOME": f"{folder}/home", "XDG_CACHE_HOME": f"{folder}/home/.cache"}
    subprocess.run(line, cwd=folder, env=os.environ | home, check=True, capture_output=True)
    took = time.perf_counter() - began
    (file,) = Path(out).rglob("*.eval")
    log = read_eval_log(file)
    assert log.results.completed_samples == trials
    assert log.results.scores[0].metrics["accuracy"].value == 1
    return took, log


def has_engine():
    return os.environ.get("DOCKER_HOST", "").endswith("/run/engine/docker.sock")


def task_folder():
    folder = tempfile.TemporaryDirectory()
    shutil.copy(Path(__file__).with_name("commands_task.py"), folder.name)
    for name, text in FILES.items():
        Path(folder.name, name).write_text(text)
    return folder


def end_to_end():
    if not has_engine():
        return NO_ENGINE
    with task_folder() as folder:
        first, _ = run(folder, "ours", TRIALS, 16)
        rounds = []
        for _ in range(ROUNDS):
            plain, _ = run(folder, "plain", TRIALS, 16)
            ours, _ = run(folder, "ours", TRIALS, 16)
            rounds.append((plain, ours))
    ratios = sorted(plain / ours for plain, ours in rounds)
    plain, ours = map(median, zip(*rounds, strict=True))
    return (
        f"{median(ratios):.1f} times as fast as plain Inspect with Docker (rounds {ratios[0]:.1f} "
        f"to {ratios[-1]:.1f}; {ours:.1f} s against {plain:.1f} s for {TRIALS} trials of 10 "
        f"commands; {first:.1f} s for the first run, which exports the image)"
    )


def seconds_until_ready(sample):
    """Returns the seconds from a sample's first event to its first model call."""
    ready = next(event for event in sample.events if event.event == "model")
    return (ready.timestamp - sample.events[0].timestamp).total_seconds()


def to_start():
    if not has_engine():
        return NO_ENGINE
    times = {"plain": [], "ours": []}
    with task_folder() as folder:
        for side in ("plain", "ours") * ROUNDS:
            _, log = run(folder, side, STARTS, 1)
            times[side] += map(seconds_until_ready, log.samples)
    plain, ours = map(median, times.values())
    return (
        f"{plain / ours:.1f} times as fast as plain Inspect with Docker ({ours * 1000:.0f} ms "
        f"against {plain * 1000:.0f} ms, medians of {ROUNDS * STARTS} trials, one at a time)"
    )
