"""Times `proctor run` against `inspect eval` in the task's own sandbox, as whole commands."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from inspect_ai.log import read_eval_log


def seconds(folder, trials, sandbox, program, *arguments):
    """Returns how long a program takes on `commands_task.py`. Every trial must pass."""
    # The home is empty, since bash() starts a login shell and a full one would slow the peer.
    with tempfile.TemporaryDirectory() as home:
        line = [Path(sys.executable).with_name(program), *arguments, f"{home}/out"]
        line += ["-T", f"trials={trials}", "-T", f"kind={sandbox}"]
        line += ["--max-samples", "16", "--display", "none"]
        began = time.perf_counter()
        subprocess.run(
            line,
            cwd=folder,
            env={**os.environ, "HOME": home},
            check=True,
            capture_output=True,
        )
        took = time.perf_counter() - began
        (log,) = Path(home, "out").rglob("*.eval")
        result = read_eval_log(log, header_only=True).results
        assert (result.completed_samples, result.scores[0].metrics["accuracy"].value) == (trials, 1)
    return took


def against_plain_inspect(folder=Path(__file__).parent, trials=200, sandbox="local", rounds=3):
    plain, sealed = [], []
    for _ in range(rounds):
        plain.append(
            seconds(folder, trials, sandbox, "inspect", "eval", "commands_task.py", "--log-dir")
        )
        sealed.append(
            seconds(folder, trials, sandbox, "proctor", "run", "commands_task.py", "--out")
        )
    ratios = sorted(ours / theirs for ours, theirs in zip(sealed, plain, strict=True))
    return (
        f"{median(ratios):.2f} times plain Inspect (rounds {ratios[0]:.2f} to {ratios[-1]:.2f}; "
        f"{median(sealed):.1f} s against {median(plain):.1f} s for {trials} trials of 10 commands)"
    )
